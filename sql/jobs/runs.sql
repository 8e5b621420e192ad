-- Running a job. A run is noted in one transaction and does its work in the next, so that a crash
-- leaves a trace. Each holds the lock on the job's row, which keeps runs of one job apart.

-- SET ROLE and SET SESSION AUTHORIZATION can be undone by any code that the job's tables run,
-- such as a view's functions, so only the role that logged in counts.
CREATE OR REPLACE FUNCTION spoor._check_login(job spoor._jobs)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF (job.owner = ALL(ARRAY[current_user, session_user, (
        SELECT pg_get_userbyid(usesysid) FROM pg_stat_get_activity(pg_backend_pid()))])) IS NOT TRUE
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('job %L runs only on a connection that logged in as %I', job.name, job.owner);
    END IF;
END
$$;

-- The number of a new run, or NULL if there is nothing to do.
CREATE OR REPLACE FUNCTION spoor._start_run(job_name text, starter text, is_local boolean DEFAULT FALSE)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    run bigint;
BEGIN
    IF starter <> 'run_job' AND NOT EXISTS (
        SELECT FROM spoor._jobs WHERE name = job_name AND owner = current_user AND active
    ) THEN
        -- Another role may have dropped or paused the job, and could not reach its owner's entry.
        PERFORM spoor._update_cron_entry(job_name);
        RETURN NULL;
    END IF;
    PERFORM spoor._check_login(spoor._job(job_name));
    IF (spoor._job(job_name)).local AND NOT is_local THEN
        RAISE feature_not_supported USING
            MESSAGE = format('job %L does not run on this server', job_name), HINT = 'Use "spoor jobs run --local".';
    END IF;

    UPDATE spoor._jobs SET next_run = spoor.next_run(schedule, clock_timestamp())
    WHERE name = (SELECT name FROM spoor._jobs
                  WHERE name = job_name AND (starter <> 'run_due_jobs' OR next_run <= clock_timestamp())
                  FOR NO KEY UPDATE SKIP LOCKED);
    IF FOUND THEN
        DELETE FROM spoor._job_runs
        WHERE id IN (SELECT id FROM spoor._job_runs WHERE job = job_name ORDER BY id DESC OFFSET 999);
        INSERT INTO spoor._job_runs (job, started_by) VALUES (job_name, starter) RETURNING id INTO run;
    ELSIF starter = 'run_job' THEN
        RAISE lock_not_available USING MESSAGE = format('job %L is already running', job_name);
    END IF;
    RETURN run;
END
$$;

CREATE OR REPLACE FUNCTION spoor._do_job(job spoor._jobs)
RETURNS spoor._job_runs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outcome spoor._job_runs;
BEGIN
    IF spoor._trains_a_model(job.action) THEN
        RETURN spoor._do_training_job(job);
    END IF;
    outcome.result := spoor._call_action(job.action, job.arguments);
    outcome.rows := spoor._rows_in_summary(outcome.result);
    -- update_sessions reads only what has changed, and a check for drift would read everything.
    IF job.arguments ->> 'model' IS NOT NULL AND job.action <> 'update_sessions' THEN
        outcome.error := spoor._drift_of_job(job);
    END IF;
    outcome.status := CASE WHEN outcome.error IS NULL THEN 'succeeded' ELSE 'drifted' END;
    RETURN outcome;
END
$$;

-- Marks a run as under way until the transaction ends, and returns its job.
CREATE OR REPLACE FUNCTION spoor._hold_run(run bigint)
RETURNS spoor._jobs
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job spoor._jobs;
BEGIN
    PERFORM pg_advisory_xact_lock('spoor._job_runs'::regclass::oid::integer, run::oid::integer);
    SELECT j.* INTO job FROM spoor._jobs j JOIN spoor._job_runs r ON r.job = j.name
    WHERE r.id = run FOR NO KEY UPDATE OF j;
    PERFORM spoor._check_login(job);
    RETURN job;
END
$$;

-- Records how a run went, and announces any trouble. Returns the error of a run that failed.
CREATE OR REPLACE FUNCTION spoor._note_outcome(run bigint, job spoor._jobs, outcome spoor._job_runs)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    UPDATE spoor._job_runs
    SET (finished_at, status, rows, measure, quality, previous_quality, result, error) = (
        clock_timestamp(), outcome.status, outcome.rows, outcome.measure, outcome.quality,
        outcome.previous_quality, outcome.result,
        -- A work table or view here stands for some rows of the job's own tables.
        regexp_replace(outcome.error, '\mspoor_[0-9a-f]{32}\w*', replace(
            concat_ws(' or ', _note_outcome.job.arguments ->> 'source', _note_outcome.job.holdout), '\', '\\'), 'g'))
    WHERE id = run;
    UPDATE spoor._jobs SET best_qualities = outcome.best_qualities
    WHERE name = job.name AND outcome.status = 'succeeded' AND outcome.best_qualities IS NOT NULL;
    -- Any role can listen, so the reason, which may quote a row, stays in spoor.job_runs.
    SELECT pg_notify('spoor_jobs', jsonb_build_object('job', job.name, 'run', run, 'status', outcome.status)::text)
    WHERE outcome.status <> 'succeeded';
    SELECT error FROM spoor._job_runs WHERE id = run AND status = 'failed';
$$;

-- Does the work and notes how it went. An error is returned, so that the note can be committed.
CREATE OR REPLACE FUNCTION spoor._finish_run(run bigint, OUT error_code text, OUT error text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job spoor._jobs := spoor._hold_run(run);
    outcome spoor._job_runs;
    hint text;
BEGIN
    BEGIN
        outcome := spoor._do_job(job);
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        error_code := SQLSTATE;
        outcome.error := concat_ws('. ', SQLERRM, nullif(hint, ''));
        outcome.status := 'failed';
    END;
    error := spoor._note_outcome(run, job, outcome);
END
$$;

-- A procedure that commits cannot pin its search_path, so these qualify every name.
CREATE OR REPLACE PROCEDURE spoor._run_job(job text, starter text)
LANGUAGE plpgsql
AS $$
DECLARE
    run bigint;
    error_code pg_catalog.text;
    error pg_catalog.text;
BEGIN
    COMMIT;
    -- At a stricter level, another runner's claim would be an error rather than a reason to skip.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    run := spoor._start_run(job, starter);
    COMMIT;
    IF run IS NULL THEN
        RETURN;
    END IF;
    SELECT * INTO error_code, error FROM spoor._finish_run(run);
    COMMIT;
    -- One failure must not hold up the other jobs that are due, but a cancel must.
    IF starter OPERATOR(pg_catalog.=) 'run_due_jobs' AND error_code OPERATOR(pg_catalog.<>) '57014' THEN
        RAISE WARNING 'job % failed: %', pg_catalog.quote_literal(job), error USING ERRCODE = error_code;
    ELSIF error IS NOT NULL THEN
        RAISE 'job % failed: %', pg_catalog.quote_literal(job), error USING ERRCODE = error_code;
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE spoor.run_job(job text)
LANGUAGE plpgsql
AS $$
BEGIN
    -- PL/pgSQL cannot catch a refused COMMIT to add a hint, but the error's context quotes this statement.
    CALL spoor._run_job(job, 'run_job' /* It commits: send the CALL without BEGIN, or turn autocommit on. */);
END
$$;
COMMENT ON PROCEDURE spoor.run_job IS
'Runs a job now, due or not. CALL it logged in as the job''s owner, and outside a transaction: in one it fails
with "invalid transaction termination". In a driver, turn autocommit on.';

CREATE OR REPLACE FUNCTION spoor._due_jobs()
RETURNS text[]
LANGUAGE sql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT name FROM spoor._jobs WHERE owner = current_user AND active AND NOT local
                 AND next_run <= clock_timestamp() ORDER BY next_run, name)
$$;

CREATE OR REPLACE PROCEDURE spoor.run_due_jobs()
LANGUAGE plpgsql
AS $$
DECLARE
    job pg_catalog.text;
BEGIN
    FOREACH job IN ARRAY spoor._due_jobs() LOOP
        CALL spoor._run_job(job, 'run_due_jobs' /* It commits: send the CALL without BEGIN, or turn autocommit on. */);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE spoor.run_due_jobs IS
'Runs each of your own jobs that is due, once, however many times it was missed. A job that is running
is skipped, and one that fails gives a warning. CALL it outside a transaction.';
