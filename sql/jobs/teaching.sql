-- Jobs that train or update a model, and the check that the new version must pass.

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

-- Runs the job's action on the rows of its source that meet a condition, or on all of them.
CREATE OR REPLACE FUNCTION spoor._call_on_rows(job spoor._jobs, condition text)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view text := spoor._draft_table();
    summary jsonb;
BEGIN
    IF condition = 'TRUE' THEN
        RETURN spoor._call_action(job.action, job.arguments);
    END IF;
    EXECUTE format('CREATE VIEW %s AS SELECT * FROM %s WHERE %s', view, (job.arguments ->> 'source')::regclass, condition);
    summary := spoor._call_action(job.action, job.arguments || jsonb_build_object('source', view));
    UPDATE spoor._model_versions SET source = job.arguments ->> 'source'
    WHERE model = job.arguments ->> 'model' AND source = view::regclass::text;
    EXECUTE format('DROP VIEW %s', view::regclass);
    RETURN summary;
END
$$;

-- Teaches the model from some rows and measures it on `held`. The new version is rolled back if it
-- is clearly worse than `previous`, or if this is only a trial.
CREATE OR REPLACE FUNCTION spoor._try_version(
    job spoor._jobs, condition text, held regclass, settings jsonb, previous spoor._quality, is_trial boolean
)
RETURNS spoor._job_runs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outcome spoor._job_runs;
    measured spoor._quality;
BEGIN
    BEGIN
        outcome.result := spoor._call_on_rows(job, condition);
        measured := spoor._measure_quality(job.arguments ->> 'model', held, settings);
        outcome.status := CASE
            WHEN previous.value - measured.value
                 > job.tolerance * previous.value + 2 * sqrt(previous.variance + measured.variance)
            THEN 'rejected' ELSE 'succeeded' END;
        IF is_trial OR outcome.status = 'rejected' THEN
            RAISE SQLSTATE 'SP001';
        END IF;
    EXCEPTION
        WHEN SQLSTATE 'SP001' THEN
            outcome.result := outcome.result - 'version';
        -- A part of the rows may be unfit to train on, with one class only, say, when the whole is not.
        WHEN data_exception OR no_data_found THEN
            IF NOT is_trial THEN
                RAISE;
            END IF;
    END;
    outcome.measure := measured.measure;
    outcome.quality := measured.value;
    outcome.previous_quality := previous.value;
    RETURN outcome;
END
$$;

-- The rows to measure on: the newest tenth of a batch's teaching rows. Where enough of them are new to the
-- current version, only those are taken, and `rest` is the condition for training a trial that has not seen
-- them either. Otherwise both versions are measured on rows that both have seen.
CREATE OR REPLACE FUNCTION spoor._hold_out(
    job spoor._jobs, batch text, teaching text, unseen text, OUT held regclass, OUT rest text
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source regclass := job.arguments ->> 'source';
    place text := coalesce(quote_ident(job.newest_by), format('hashtextextended(ROW(%s.*)::text, 0)', source));
    size bigint;
    unseen_size bigint;
    is_fair boolean;
    newest text;
BEGIN
    IF job.holdout IS NOT NULL THEN
        held := spoor._work_table(format('TABLE %s', job.holdout::regclass));
        RETURN;
    END IF;
    EXECUTE format('SELECT least(count(*) / 10, 20000), count(*) FILTER (WHERE %s) FROM %s WHERE %s AND %s',
                   unseen, source, batch, teaching) INTO size, unseen_size;
    is_fair := least(size, unseen_size) >= 30;
    newest := format('%s > %L AND %s', place, spoor._value_at(
        source, teaching, place, 'DESC', CASE WHEN is_fair THEN least(size, unseen_size) ELSE size END), teaching);
    held := spoor._work_table(format('SELECT * FROM %s WHERE %s', source, newest));
    rest := CASE WHEN is_fair THEN format('%s AND (%s) IS NOT TRUE', batch, newest) END;
END
$$;

CREATE OR REPLACE FUNCTION spoor._teach_model(job spoor._jobs)
RETURNS spoor._job_runs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    model text := job.arguments ->> 'model';
    source regclass := job.arguments ->> 'source';
    place text := quote_ident(job.newest_by);
    version spoor._model_versions := spoor._locked_version(model);
    teaching text := spoor._teaching_rows(
        job, CASE WHEN job.action LIKE 'update%' THEN version.settings ELSE job.arguments END);
    seen text := CASE WHEN version.id IS NOT NULL THEN spoor._seen_through(job, version, teaching) END;
    newest text := CASE WHEN place IS NOT NULL THEN spoor._value_at(source, teaching, place, 'DESC', 0) END;
    unseen text := CASE WHEN place IS NULL THEN 'FALSE'
        ELSE format('%s <= %L', place, newest) || coalesce(' AND ' || place || ' > ' || quote_literal(seen), '') END;
    batch text := CASE WHEN job.action LIKE 'update%' THEN unseen ELSE 'TRUE' END;
    batch_rows bigint := spoor._count_rows(source, batch);
    settings jsonb := coalesce(version.settings, '{}') || job.arguments;
    split record;
    previous spoor._quality;
    trial spoor._job_runs;
    outcome spoor._job_runs;
BEGIN
    IF batch_rows = 0 AND job.action LIKE 'update%' AND version.id IS NOT NULL THEN
        outcome.status := 'succeeded';
        outcome.rows := 0;
        RETURN outcome;
    END IF;
    split := spoor._hold_out(job, batch, teaching, unseen);
    IF version.id IS NOT NULL THEN
        previous := spoor._quality_if_usable(model, split.held, settings);
    END IF;
    IF previous.value IS NULL THEN
        settings := job.arguments;
    ELSIF split.rest IS NOT NULL THEN
        trial := spoor._try_version(job, split.rest, split.held, settings, previous, is_trial => TRUE);
    END IF;
    outcome := CASE WHEN trial.status = 'rejected' THEN trial
                    ELSE spoor._try_version(job, batch, split.held, settings, previous, is_trial => FALSE) END;
    PERFORM spoor._drop_tables(split.held);

    IF outcome.status = 'succeeded' THEN
        outcome.quality := coalesce(trial.quality, outcome.quality);
        UPDATE spoor._jobs SET seen_through = newest, seen_version = (spoor._locked_version(model)).id
        WHERE name = job.name;
    END IF;
    outcome.rows := batch_rows;
    RETURN outcome;
END
$$;

-- The current version, held against other trainers, or NULLs if the caller has no such model.
CREATE OR REPLACE FUNCTION spoor._locked_version(model text)
RETURNS spoor._model_versions
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(name) FROM spoor._models WHERE name = model;
    SELECT v.* FROM spoor._models m, spoor._current_version(m.name, m.kind) AS v WHERE m.name = _locked_version.model;
$$;
