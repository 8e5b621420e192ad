-- Jobs that train or update a model, and the check that the new version must pass.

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
    UPDATE spoor._model_versions SET source = job.arguments ->> 'source', learnt = learnt - source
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
        source, teaching, place, 'DESC', CASE WHEN is_fair THEN least(size, unseen_size) ELSE size END) #>> '{}',
        teaching);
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
    is_update boolean := spoor._updates_a_model(job.action);
    version spoor._model_versions := spoor._locked_version(model);
    teaching text := spoor._teaching_rows(
        job, CASE WHEN is_update THEN version.settings ELSE job.arguments END);
    seen jsonb := CASE WHEN version.id IS NOT NULL THEN spoor._seen_through(job, version, teaching) END;
    newest jsonb := CASE WHEN place IS NOT NULL THEN spoor._value_at(source, teaching, place, 'DESC', 0) END;
    unseen text := CASE WHEN place IS NULL THEN 'FALSE'
        ELSE format('%s <= %L', place, newest #>> '{}')
             || coalesce(' AND ' || place || ' > ' || quote_literal(seen #>> '{}'), '') END;
    batch text := CASE WHEN is_update THEN unseen ELSE 'TRUE' END;
    batch_rows bigint := spoor._count_rows(source, batch);
    settings jsonb := coalesce(version.settings, '{}') || job.arguments;
    split record;
    previous spoor._quality;
    trial spoor._job_runs;
    outcome spoor._job_runs;
BEGIN
    IF batch_rows = 0 AND is_update AND version.id IS NOT NULL THEN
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
        PERFORM spoor._note_seen_through(job, (spoor._locked_version(model)).id, newest);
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
