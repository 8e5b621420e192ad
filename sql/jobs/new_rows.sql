-- Which rows of a job's source its model has not learnt from.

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
                             WHERE name = job.arguments ->> 'model' AND job.action LIKE 'update%'), job.arguments);
    candidate text;
    column_type regtype;
BEGIN
    FOREACH candidate IN ARRAY CASE WHEN job.newest_by IS NOT NULL THEN ARRAY[job.newest_by] ELSE ARRAY(
        SELECT coalesce(names ->> name, name)
        FROM unnest(CASE job.action WHEN 'train_baskets' THEN '{basket, ts, id}' ELSE '{id, ts}' END::text[]) AS name
        WHERE coalesce(names ->> name, name) = ANY(spoor._column_names(source))) END
    LOOP
        column_type := spoor._column_type(source, candidate);
        IF spoor._is_number(column_type) OR column_type = ANY('{timestamp, timestamptz, date}'::regtype[]) THEN
            RETURN candidate;
        ELSIF candidate = job.newest_by THEN
            PERFORM spoor._wrong_column_type(source, candidate, 'a number or a time');
        END IF;
    END LOOP;
    PERFORM spoor._require(
        job.action LIKE 'train%', format('%s has no column that tells its new rows from its old ones', source),
        'Pass newest_by, a number or a time that grows as rows are added.');
    RETURN NULL;
END
$$;

-- The condition on rows that can teach the job's model. A classifier's newest rows often have no label yet.
CREATE OR REPLACE FUNCTION spoor._teaching_rows(job spoor._jobs, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN job.action LIKE '%bkm' AND settings ? 'label'
        THEN format('%s IS NOT NULL', spoor._bkm_teaching((job.arguments ->> 'source')::regclass, bkm) ->> 'label')
        ELSE 'TRUE' END
    FROM jsonb_populate_record(NULL::spoor._bkm, jsonb_build_object(
        'label_column', settings ->> 'label', 'weights', settings ->> 'weights')) AS bkm
$$;

-- How many rows a call learnt from or wrote, by its summary.
CREATE OR REPLACE FUNCTION spoor._rows_in_summary(summary jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(summary ->> 'rows', summary ->> 'events', summary ->> 'requests')::bigint
$$;

-- Among the rows that meet a condition, the value of `place` in the one that comes after `skipped`
-- others, as text that any session reads alike.
CREATE OR REPLACE FUNCTION spoor._value_at(source regclass, among text, place text, direction text, skipped bigint)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO'
SET extra_float_digits = 1
AS $$
DECLARE
    value text;
BEGIN
    EXECUTE format('SELECT place::text FROM (SELECT %1$s AS place FROM %2$s WHERE %1$s IS NOT NULL AND %3$s'
                   ' ORDER BY 1 %4$s OFFSET %5$s LIMIT 1) AS found', place, source, among, direction, skipped)
    INTO value;
    RETURN value;
END
$$;

-- The newest row of the job's source that a version has learnt from, or NULL for none. The job that made
-- the version knows. One that was made by hand from that source is taken to have read as many of its
-- oldest teaching rows as it counts.
CREATE OR REPLACE FUNCTION spoor._seen_through(job spoor._jobs, version spoor._model_versions, teaching text)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        (SELECT maker.seen_through FROM spoor._jobs maker
         WHERE maker.seen_version = version.id AND maker.arguments ->> 'source' = given.source
           AND maker.newest_by = job.newest_by LIMIT 1),
        CASE WHEN version.source <> given.source THEN job.seen_through END,
        CASE WHEN given.source IN (SELECT v.source FROM spoor._model_versions v WHERE v.model = version.model)
        THEN coalesce(
            spoor._value_at(given.source::regclass, teaching, quote_ident(job.newest_by), 'ASC',
                            coalesce(spoor._rows_in_summary(version.summary) - 1, 1e18::bigint)),
            spoor._value_at(given.source::regclass, teaching, quote_ident(job.newest_by), 'DESC', 0)) END)
    FROM (SELECT job.arguments ->> 'source') AS given (source)
    WHERE job.newest_by IS NOT NULL
$$;
