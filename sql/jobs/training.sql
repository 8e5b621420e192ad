-- Jobs that train or update a model, and the checks that the new version must pass.

-- The current version, held against other trainers, or NULLs if the caller has no such model.
CREATE OR REPLACE FUNCTION spoor._locked_version(model text)
RETURNS spoor._model_versions
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(name) FROM spoor._models WHERE name = model;
    SELECT v.* FROM spoor._models m, spoor._current_version(m.name, m.kind) AS v WHERE m.name = _locked_version.model;
$$;

-- The condition on the rows that the job's model can learn from, and so be measured on.
CREATE OR REPLACE FUNCTION spoor._usable_rows(job spoor._jobs, settings jsonb)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usable_rows regproc := (spoor._kind_trained_by(job.action)).usable_rows;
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

-- All of a training job's source.
CREATE OR REPLACE FUNCTION spoor._training_batch(job spoor._jobs, version spoor._model_versions, usable text)
RETURNS spoor._batch
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    batch spoor._batch;
    was_read text;
BEGIN
    batch.source := job.arguments ->> 'source';
    batch.size := spoor._count_rows(batch.source);
    was_read := spoor._read_so_far(version, batch.source, spoor._column_names(batch.source));
    batch.unseen := CASE
        WHEN job.newest_by IS NULL THEN 0
        WHEN was_read IS NOT NULL THEN spoor._count_rows(batch.source, format('NOT (%s) AND %s', was_read, usable))
        ELSE greatest(spoor._count_rows(batch.source, usable) - spoor._rows_in_summary(version.summary), 0) END;
    RETURN batch;
END
$$;

CREATE OR REPLACE FUNCTION spoor._view_of(source regclass, condition text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning
AS $$
DECLARE
    view text := spoor._draft_table();
BEGIN
    EXECUTE format('CREATE VIEW %s AS SELECT * FROM %s WHERE %s', view, source, condition);
    RETURN view::regclass;
END
$$;

-- Publishes a version that has learnt a batch, and returns its summary. A trial, which the caller rolls back, is
-- without the rows that meet the condition `left_out`.
CREATE OR REPLACE FUNCTION spoor._learn_batch(job spoor._jobs, batch spoor._batch, left_out text)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source regclass := batch.source;
    known regclass;
    summary jsonb;
BEGIN
    IF NOT spoor._updates_a_model(job.action) THEN
        RETURN spoor._call_action(job.action, job.arguments || jsonb_build_object('source', CASE
            WHEN left_out IS NULL THEN source ELSE spoor._view_of(source, format('(%s) IS NOT TRUE', left_out)) END));
    END IF;
    IF left_out IS NOT NULL THEN
        source := spoor._view_of(source, format('(spoor_is_new AND %s) IS NOT TRUE', left_out));
    END IF;
    IF NOT batch.starts_anew THEN
        known := spoor._work_table(format('SELECT * FROM %s WHERE NOT spoor_is_new', source));
    END IF;
    EXECUTE format('SELECT %s($1, $2, $3, $4)', (spoor._updater(job.action)).adds_rows) INTO summary
    USING spoor._locked_version(job.arguments ->> 'model'), job.arguments, source, known;
    RETURN summary;
END
$$;

-- Records what the new current version has learnt, as rows of the job's source and not of the batch's table.
CREATE OR REPLACE FUNCTION spoor._note_batch(job spoor._jobs, batch spoor._batch, earlier bigint, newest jsonb)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._locked_version(job.arguments ->> 'model');
BEGIN
    newest := coalesce(version.learnt -> batch.source::text, '{}')
              || CASE WHEN newest IS NULL THEN '{}' ELSE jsonb_build_object(job.newest_by, newest) END;
    UPDATE spoor._model_versions
    SET source = job.arguments ->> 'source', learnt = spoor._merged_learnt(learnt - batch.source::text, (
        SELECT jsonb_object_agg(origin, newest) FROM spoor._origins((job.arguments ->> 'source')::regclass) AS origin))
    WHERE id = version.id;
    -- Other jobs may update the model from other sources.
    INSERT INTO spoor._learnt_rows
    SELECT version.id, source, newest_by, keys FROM spoor._learnt_rows
    WHERE version_id = earlier AND NOT batch.starts_anew AND source <> job.arguments ->> 'source';
    PERFORM spoor._record_keys(job, version.id, batch.keys);
END
$$;

-- The rows to measure on: the newest tenth of the usable ones or, in a small table, up to a third. Where enough of
-- them are new to the current version, only those are taken, and a trial that has not seen them `is_fair` to it.
-- `newest` is their condition, or NULL if they are too few for a trial.
CREATE OR REPLACE FUNCTION spoor._hold_out(
    job spoor._jobs, usable text, unseen bigint, OUT held regclass, OUT newest text, OUT is_fair boolean
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fewest CONSTANT integer := 30;
    source regclass := job.arguments ->> 'source';
    place text := coalesce(quote_ident(job.newest_by), format('hashtextextended(ROW(%s.*)::text, 0)', source));
    size bigint;
BEGIN
    IF job.holdout IS NOT NULL THEN
        SELECT spoor._work_table(format('TABLE %s', job.holdout::regclass)), FALSE INTO held, is_fair;
        RETURN;
    END IF;
    size := spoor._count_rows(source, usable);
    size := least(greatest(size / 10, least(size / 3, 100)), 20000);
    is_fair := least(size, unseen) >= fewest;
    newest := format('%s > %L', place, spoor._value_at(
        source, usable, place, 'DESC', CASE WHEN is_fair THEN least(size, unseen) ELSE size END) #>> '{}');
    held := spoor._work_table(format('SELECT * FROM %s WHERE %s AND %s', source, newest, usable));
    newest := CASE WHEN size >= fewest THEN newest END;
END
$$;

-- Why a new version must not become the current one, or NULL. `best` is the job's best quality, measured alike.
CREATE OR REPLACE FUNCTION spoor._reason_to_reject(
    job spoor._jobs, measured spoor._quality, previous spoor._quality, best double precision
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('the new version''s %s, %s, ', measured.measure, round(measured.value::numeric, 3)) || CASE
        WHEN previous.value - measured.value
             > job.tolerance * previous.value + 2 * sqrt(previous.variance + measured.variance)
            THEN format('is clearly under the current one''s, %s', round(previous.value::numeric, 3))
        WHEN NOT measured.beats_chance AND job.tolerance < 1
            THEN 'is no better than chance'
        WHEN measured.value < best - 5 * job.tolerance AND (spoor._updater(job.action)).is_exact IS NOT TRUE
            THEN format('is far under this job''s best, at least %s. To accept that, create the job again with '
                        'replace => true', round(best::numeric, 3)) END
$$;

-- Learns a batch and measures the new version on `held`. It is rolled back if there is a reason to reject it,
-- or if it is a trial without the rows `left_out`.
CREATE OR REPLACE FUNCTION spoor._try_version(
    job spoor._jobs, batch spoor._batch, left_out text, held regclass, settings jsonb, previous spoor._quality
)
RETURNS spoor._job_runs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outcome spoor._job_runs;
    measured spoor._quality;
    basis text;
    best float8;
BEGIN
    outcome.best_qualities := coalesce(job.best_qualities, '{}');
    BEGIN
        outcome.result := spoor._learn_batch(job, batch, left_out);
        measured := spoor._measure_quality(job.arguments ->> 'model', held, settings);
        -- A model does better on rows that it has seen, so the two have a best each.
        basis := concat(measured.measure, CASE WHEN left_out IS NOT NULL THEN ' of a trial' END);
        best := job.best_qualities ->> basis;
        outcome.error := spoor._reason_to_reject(job, measured, previous, best);
        outcome.status := CASE WHEN outcome.error IS NULL THEN 'succeeded' ELSE 'rejected' END;
        outcome.best_qualities := outcome.best_qualities || jsonb_strip_nulls(jsonb_build_object(
            basis, greatest(best, measured.value - 2 * sqrt(measured.variance))));
        IF left_out IS NOT NULL OR outcome.status = 'rejected' THEN
            RAISE SQLSTATE 'SP001';
        END IF;
    EXCEPTION
        WHEN SQLSTATE 'SP001' THEN
            outcome.result := outcome.result - 'version';
        -- A part of the rows may be unfit to train on, with one class only, say, when the whole is not.
        WHEN data_exception OR no_data_found THEN
            IF left_out IS NULL THEN
                RAISE;
            END IF;
    END;
    outcome.measure := measured.measure;
    outcome.quality := measured.value;
    outcome.previous_quality := previous.value;
    RETURN outcome;
END
$$;

CREATE OR REPLACE FUNCTION spoor._do_training_job(job spoor._jobs)
RETURNS spoor._job_runs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    model text := job.arguments ->> 'model';
    is_update boolean := spoor._updates_a_model(job.action);
    version spoor._model_versions := spoor._locked_version(model);
    settings jsonb := coalesce(version.settings, '{}') || job.arguments;
    usable text := spoor._usable_rows(job, CASE WHEN is_update THEN version.settings ELSE job.arguments END);
    batch spoor._batch := CASE WHEN is_update THEN spoor._update_batch(job, spoor._current_version(model, NULL))
                               ELSE spoor._training_batch(job, version, usable) END;
    newest jsonb := CASE WHEN job.newest_by IS NOT NULL THEN spoor._value_at(
        batch.source, CASE WHEN is_update THEN 'TRUE' ELSE usable END, quote_ident(job.newest_by), 'DESC', 0) END;
    split record;
    previous spoor._quality;
    trial spoor._job_runs;
    outcome spoor._job_runs;
BEGIN
    IF is_update AND batch.size = 0 THEN
        outcome.status := 'succeeded';
    ELSE
        split := spoor._hold_out(job, usable, batch.unseen);
        IF version.id IS NOT NULL THEN
            previous := spoor._quality_if_usable(model, split.held, settings);
        END IF;
        settings := CASE WHEN previous.value IS NULL THEN job.arguments ELSE settings END;
        -- Only rows that a model has not seen show whether it beats chance, and how it compares with its best.
        IF split.is_fair OR split.newest IS NOT NULL AND NOT is_update THEN
            trial := spoor._try_version(
                job, batch, split.newest, split.held, settings, CASE WHEN split.is_fair THEN previous END);
        END IF;
        IF trial.status IS NOT NULL THEN
            job.best_qualities := NULL;
        END IF;
        outcome := CASE WHEN trial.status = 'rejected' THEN trial
                        ELSE spoor._try_version(job, batch, NULL, split.held, settings, previous) END;
        IF outcome.status = 'succeeded' THEN
            outcome.quality := coalesce(CASE WHEN split.is_fair THEN trial.quality END, outcome.quality);
            outcome.best_qualities := CASE WHEN trial.status IS NULL THEN outcome.best_qualities
                                           ELSE trial.best_qualities END;
            PERFORM spoor._note_batch(job, batch, version.id, newest);
        END IF;
    END IF;
    outcome.rows := batch.size;
    IF is_update THEN
        outcome.result := coalesce(outcome.result, '{}') || jsonb_build_object(
            'held_back', batch.held_back, 'trained_anew', batch.starts_anew, 'unverified', batch.unverified);
    END IF;
    RETURN outcome;
END
$$;
