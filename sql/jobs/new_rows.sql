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
                             WHERE name = job.arguments ->> 'model' AND spoor._updates_a_model(job.action)),
                            job.arguments);
    candidate text;
BEGIN
    FOREACH candidate IN ARRAY CASE WHEN job.newest_by IS NOT NULL THEN ARRAY[job.newest_by] ELSE ARRAY(
        SELECT named FROM unnest((spoor._kind_taught_by(job.action)).ordered_by) AS name,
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
        NOT spoor._updates_a_model(job.action), format('%s has no column that tells its new rows from its old ones', source),
        'Pass newest_by, a number or a time that grows as rows are added.');
    RETURN NULL;
END
$$;

-- The condition on the rows that the job's model can learn from.
CREATE OR REPLACE FUNCTION spoor._teaching_rows(job spoor._jobs, settings jsonb)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usable_rows regproc := (spoor._kind_taught_by(job.action)).usable_rows;
    source regclass := job.arguments ->> 'source';
    sessions regclass := job.arguments ->> 'sessions';
    condition text;
    events spoor._event_source;
BEGIN
    IF usable_rows IS NOT NULL THEN
        EXECUTE format('SELECT %s($1, $2)', usable_rows) INTO condition USING source, settings;
    END IF;
    -- The newest rows may not have their sessions yet.
    IF sessions IS NOT NULL THEN
        events := spoor._held_events(source, sessions, coalesce(settings, '{}'));
        condition := concat_ws(' AND ', condition, spoor._reached_by_sessions(sessions, events.id, events.ts));
    END IF;
    RETURN coalesce(condition, 'TRUE');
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

-- Adds to a version's record that it has learnt the job's source up to the value `newest`.
CREATE OR REPLACE FUNCTION spoor._note_seen_through(job spoor._jobs, version_id bigint, newest jsonb)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    UPDATE spoor._model_versions
    SET learnt = spoor._merged_learnt(
        learnt, jsonb_build_object(job.arguments ->> 'source', jsonb_build_object(job.newest_by, newest)))
    WHERE id = version_id AND newest IS NOT NULL
$$;

-- The newest row of the job's source that a version has learnt from, or NULL for none.
CREATE OR REPLACE FUNCTION spoor._seen_through(job spoor._jobs, version spoor._model_versions, teaching text)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    source regclass := job.arguments ->> 'source';
    -- A version without a record was made by release 0.1.0, or from statistics and not from rows.
    learnt jsonb := coalesce(version.learnt, coalesce((
        SELECT v.learnt FROM spoor._model_versions v
        WHERE v.model = version.model AND v.id < version.id AND v.learnt IS NOT NULL ORDER BY v.id DESC LIMIT 1
    ), '{}') || jsonb_build_object(version.source, '{}'::jsonb));
    -- The job may read a view of the table that the model was trained on.
    newest jsonb := coalesce(learnt -> source::text, (
        SELECT learnt -> version.source FROM spoor._origins(source) AS origin WHERE origin::text = version.source));
    place text := quote_ident(job.newest_by);
BEGIN
    IF newest IS NULL OR place IS NULL OR newest ? job.newest_by THEN
        RETURN newest -> job.newest_by;
    END IF;
    -- Nothing is recorded for this column, so the version has read as many of the oldest rows as it counts.
    RETURN coalesce(
        spoor._value_at(source, teaching, place, 'ASC', coalesce(spoor._rows_in_summary(version.summary) - 1, 1e18::bigint)),
        spoor._value_at(source, teaching, place, 'DESC', 0));
END
$$;

-- Counting rows goes wrong once old ones are deleted, so a new update job records the answer at once.
CREATE OR REPLACE FUNCTION spoor._settle_seen_through(job spoor._jobs)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._note_seen_through(job, v.id, spoor._seen_through(job, v, spoor._teaching_rows(job, v.settings)))
    FROM spoor._models m JOIN spoor._model_versions v ON v.model = m.name AND v.version = m.current_version
    WHERE m.name = job.arguments ->> 'model' AND spoor._updates_a_model(job.action)
      AND v.learnt #> ARRAY[job.arguments ->> 'source', job.newest_by] IS NULL
$$;
