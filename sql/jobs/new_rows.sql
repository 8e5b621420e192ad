-- Which rows of a job's source its model has not learnt.
--
-- An update job records the key of each row that it passes on, so it does not matter in which order rows arrive.
-- Any other training records only its newest values (see core/learnt.sql), and the job turns those into keys.

-- The column that says which rows are the newest, or NULL if there is none. An update reads the
-- columns that its model was trained on.
CREATE OR REPLACE FUNCTION spoor._newest_by(job spoor._jobs)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source regclass := job.arguments ->> 'source';
    names jsonb := coalesce((SELECT settings FROM spoor.models
                             WHERE name = job.arguments ->> 'model' AND spoor._updates_a_model(job.action)),
                            job.arguments);
    candidate text;
BEGIN
    FOREACH candidate IN ARRAY CASE WHEN job.newest_by IS NOT NULL THEN ARRAY[job.newest_by] ELSE ARRAY(
        SELECT named FROM unnest((spoor._kind_trained_by(job.action)).ordered_by) AS name,
             coalesce(nullif(names ->> name, ''), spoor._find_column(source, name, '', FALSE)) AS named
        WHERE named = ANY(spoor._column_names(source))) END
    LOOP
        IF spoor._orders_rows(spoor._column_type(source, candidate)) THEN
            RETURN candidate;
        ELSIF candidate = job.newest_by THEN
            PERFORM spoor._wrong_column_type(source, candidate, 'a number or a time');
        END IF;
    END LOOP;
    PERFORM spoor._require(
        NOT spoor._updates_a_model(job.action),
        format('%s has no column that tells its new rows from its old ones', source),
        'Pass newest_by, a number or a time that grows as rows are added.');
    RETURN NULL;
END
$$;

-- How many rows a call learnt from or wrote, by its summary.
CREATE OR REPLACE FUNCTION spoor._rows_in_summary(summary jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(summary ->> 'rows', summary ->> 'events', summary ->> 'requests')::bigint
$$;

-- The condition on the rows of `source` that are no newer than what a version has read. It is FALSE for a table
-- that the version has not read, and NULL if it is not known how far it has.
CREATE OR REPLACE FUNCTION spoor._read_so_far(version spoor._model_versions, source regclass, present text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN newest IS NULL THEN 'FALSE' ELSE (
        SELECT string_agg(format('(%I > %L) IS NOT TRUE', key, value), ' AND ')
        FROM jsonb_each_text(newest) WHERE key = ANY(present)) END
    -- The job may read a view of the table that the model was trained on.
    FROM coalesce(version.learnt -> source::text, (
        SELECT coalesce(version.learnt -> version.source, '{}') FROM spoor._origins(source) AS origin
        WHERE origin::text = version.source)) AS newest
$$;

-- The columns of a job's source that its model reads.
CREATE OR REPLACE FUNCTION spoor._columns_learnt(job spoor._jobs, version spoor._model_versions)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(name)
    FROM unnest(spoor._column_names((job.arguments ->> 'source')::regclass)) AS name,
         spoor._session_output((job.arguments ->> 'sessions')::regclass) AS sessions
    WHERE name = job.newest_by OR jsonb_path_exists(
        jsonb_build_array(version.settings, sessions.columns), '$[*].* ? (@ == $name)',
        jsonb_build_object('name', name), silent => TRUE)
$$;

-- Copies the rows that a version can learn into a work table, with a key for each in spoor_row: its id, or a hash.
-- Rows with one id are numbered, so that each has a key of its own. Hashes are of text, so its form is pinned.
CREATE OR REPLACE FUNCTION spoor._keyed_rows(job spoor._jobs, offered spoor._offered_rows)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET timezone = 'UTC'
SET datestyle = 'ISO'
SET intervalstyle = 'iso_8601'
SET extra_float_digits = 3
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        SELECT *, CASE row_number() OVER alike WHEN 1 THEN spoor_id
                       ELSE hashint8extended(row_number() OVER alike, spoor_id) END AS spoor_row
        FROM ({offered}) AS offered WINDOW alike AS (PARTITION BY spoor_id ORDER BY {newest_by})
    $sql$, 'offered', offered.query, 'newest_by', quote_ident(job.newest_by)))
$$;

CREATE OR REPLACE FUNCTION spoor._keys_of(keyed regclass, condition text)
RETURNS int8multirange
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    keys int8multirange;
BEGIN
    EXECUTE format($sql$
        WITH numbered AS (
            SELECT spoor_row, spoor_row - row_number() OVER (ORDER BY spoor_row) AS run FROM %s WHERE %s
        ), runs AS (
            SELECT int8range(min(spoor_row), max(spoor_row), '[]') AS run FROM numbered GROUP BY numbered.run
        )
        SELECT coalesce(range_agg(run), '{}') FROM runs
    $sql$, keyed, condition) INTO keys;
    RETURN keys;
END
$$;

CREATE OR REPLACE FUNCTION spoor._recorded_keys(job spoor._jobs, version_id bigint)
RETURNS int8multirange
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT keys + '{}' FROM spoor._learnt_rows l   -- The sum is a copy in memory, which a query can search quickly.
    WHERE (l.version_id, source, newest_by) = (_recorded_keys.version_id, job.arguments ->> 'source', job.newest_by)
$$;

CREATE OR REPLACE FUNCTION spoor._record_keys(job spoor._jobs, version_id bigint, keys int8multirange)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO spoor._learnt_rows SELECT version_id, job.arguments ->> 'source', job.newest_by, keys
    WHERE keys IS NOT NULL
    ON CONFLICT ON CONSTRAINT _learnt_rows_pkey DO UPDATE SET keys = excluded.keys
$$;

-- The keys of the rows that a version has learnt, which it records if it has not yet. They are the rows up to its
-- newest. If those are more than it has learnt, nothing says which it missed, and `keys` is NULL. If they are fewer,
-- some were deleted or are out of view, and a count cannot show that none of the rest is late: they are `unverified`.
CREATE OR REPLACE FUNCTION spoor._learnt_keys(
    job spoor._jobs, version spoor._model_versions, keyed regclass, rows_learnt bigint,
    OUT keys int8multirange, OUT unverified bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    was_read text := spoor._read_so_far(version, (job.arguments ->> 'source')::regclass, spoor._column_names(keyed));
    present bigint;
BEGIN
    SELECT spoor._recorded_keys(job, version.id), 0 INTO keys, unverified;
    IF keys IS NOT NULL THEN
        RETURN;
    END IF;
    present := spoor._count_rows(keyed, coalesce(was_read, 'TRUE'));
    IF present = rows_learnt OR present < rows_learnt AND was_read IS NOT NULL THEN
        keys := spoor._keys_of(keyed, coalesce(was_read, 'TRUE'));
        unverified := CASE WHEN present < rows_learnt THEN present ELSE 0 END;
        PERFORM spoor._record_keys(job, version.id, keys);
    END IF;
END
$$;

-- Counts say less once old rows are deleted, so an update job records its model's keys as soon as it can.
CREATE OR REPLACE FUNCTION spoor._note_keys(job spoor._jobs)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions;
    offered spoor._offered_rows;
    unverified bigint;
BEGIN
    IF spoor._updates_a_model(job.action) THEN
        version := spoor._locked_version(job.arguments ->> 'model');
    END IF;
    IF version.id IS NULL OR spoor._recorded_keys(job, version.id) IS NOT NULL THEN
        RETURN;
    END IF;
    offered := spoor._offered_by(job, version);
    unverified := (spoor._learnt_keys(job, version, spoor._keyed_rows(job, offered), offered.rows_learnt)).unverified;
    IF unverified > 0 THEN
        RAISE WARNING USING
            MESSAGE = format('job %L takes %s rows of %s as learnt, and would skip any of them that committed late',
                             job.name, unverified, job.arguments ->> 'source'),
            DETAIL = format('Model %L has learnt %s rows, so the others are deleted or elsewhere.',
                            version.model, offered.rows_learnt),
            HINT = 'If rows can commit late, train the model again on the job''s source.';
    END IF;
END
$$;

-- The caller's jobs that update a model.
CREATE OR REPLACE FUNCTION spoor._update_jobs(model text)
RETURNS SETOF spoor._jobs
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._jobs
    WHERE owner = current_user AND arguments ->> 'model' = model AND spoor._updates_a_model(action)
$$;

-- Whoever makes a version current, its update jobs record its keys at the commit, when trials have been rolled back.
CREATE OR REPLACE FUNCTION spoor._note_keys_of_new_version()
RETURNS trigger
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job spoor._jobs;
BEGIN
    FOR job IN SELECT * FROM spoor._update_jobs(NEW.name) LOOP
        BEGIN
            PERFORM spoor._note_keys(job);
        EXCEPTION WHEN OTHERS THEN
            -- A job whose source is gone must not undo the training.
            RAISE WARNING 'job % cannot update this version: %', quote_literal(job.name), SQLERRM;
        END;
    END LOOP;
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS note_keys ON spoor._models;
CREATE CONSTRAINT TRIGGER note_keys AFTER INSERT OR UPDATE OF current_version ON spoor._models
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spoor._note_keys_of_new_version();

-- A work table of the rows whose keys are not among the `learnt` ones, marked spoor_is_new, and of the learnt rows
-- that lie within `reach` of them in their sequences.
CREATE OR REPLACE FUNCTION spoor._new_rows(keyed regclass, learnt int8multirange, reach integer)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    batch regclass := spoor._work_table(format('SELECT *, TRUE AS spoor_is_new FROM %s LIMIT 0', keyed));
BEGIN
    EXECUTE spoor._fill($sql$
        WITH continued AS (
            SELECT *, NOT $1 @> spoor_row AS spoor_is_new FROM {keyed}
            WHERE spoor_sequence IN (SELECT spoor_sequence FROM {keyed} WHERE NOT $1 @> spoor_row)
        ), marked AS (
            SELECT *, bool_or(spoor_is_new) OVER (PARTITION BY spoor_sequence ORDER BY spoor_place
                                                  GROUPS BETWEEN $2 PRECEDING AND $2 FOLLOWING) AS spoor_is_near
            FROM continued
        )
        INSERT INTO {batch} SELECT {columns} FROM marked WHERE spoor_is_near
    $sql$, 'keyed', keyed::text, 'batch', batch::text, 'columns', spoor._column_list(spoor._column_names(batch)))
    USING coalesce(learnt, '{}'), reach;
    EXECUTE format('ANALYZE %s', batch);
    RETURN batch;
END
$$;
