-- Creating, changing and listing jobs.

SELECT spoor._protect_table(target, 'spoor._acts_as(ARRAY[owner])', 'spoor._acts_as(ARRAY[owner])')
FROM pg_catalog.unnest('{spoor._jobs, spoor._job_runs}'::pg_catalog.regclass[]) AS target;

CREATE OR REPLACE FUNCTION spoor._job(job text)
RETURNS spoor._jobs
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_job spoor._jobs := (SELECT j FROM spoor._jobs j WHERE j.name = job);
BEGIN
    IF found_job.name IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no job %L', job), HINT = 'spoor.jobs lists the jobs that you own.';
    END IF;
    RETURN found_job;
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_owns_job(job spoor._jobs)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.owner <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('job %L belongs to %I', job.name, job.owner), HINT = 'Connect as that role.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._create_job(
    job spoor._jobs, holdout regclass, replace boolean, schemas name[], default_schema name
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    earlier spoor._jobs;
BEGIN
    PERFORM spoor._require(length(job.name) BETWEEN 1 AND 200, 'a job needs a name of 1 to 200 characters'),
            spoor._require((SELECT rolcanlogin FROM pg_roles WHERE rolname = current_user),
                           format('a job runs by logging in as its owner, and %I cannot log in', current_user)),
            spoor._in_range('tolerance', job.tolerance, 0, 1);
    SELECT * INTO earlier FROM spoor._jobs j WHERE j.name = job.name AND replace FOR NO KEY UPDATE;
    PERFORM spoor._check_owns_job(earlier);

    job.owner := current_user;
    job.active := TRUE;
    job.next_run := spoor.next_run(job.schedule, clock_timestamp());
    job.arguments := spoor._job_arguments(
        job.action, job.arguments, schemas, default_schema, earlier.arguments);
    PERFORM spoor._require(job.local IS NOT NULL, 'local must not be NULL');
    IF job.local THEN
        PERFORM spoor._check_runs_elsewhere(job.action);
    ELSE
        PERFORM spoor._check_server_can_run(job.action, job.arguments);
    END IF;
    job.holdout := CASE WHEN holdout IS NOT NULL THEN spoor._lasting_table(holdout::text, schemas) END;
    IF NOT spoor._trains_a_model(job.action) THEN
        PERFORM spoor._require(coalesce(job.holdout, job.newest_by) IS NULL,
                               'holdout and newest_by are for jobs that train or update a model');
    ELSE
        job.newest_by := spoor._newest_by(job);
        PERFORM spoor._note_keys(job);
    END IF;

    IF earlier.name IS NULL THEN
        INSERT INTO spoor._jobs SELECT (job).* ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE duplicate_object USING
                MESSAGE = format('job %L already exists', job.name),
                HINT = 'Use another name or, if the job is yours, pass replace => true.';
        END IF;
    ELSE
        UPDATE spoor._jobs j
        SET (schedule, action, arguments, holdout, newest_by, tolerance, active, next_run, local, best_qualities) = (
                job.schedule, job.action, job.arguments, job.holdout, job.newest_by, job.tolerance, TRUE, job.next_run,
                job.local, NULL)
        WHERE j.name = job.name;
    END IF;
    PERFORM spoor._update_cron_entry(job.name);
END
$$;

CREATE OR REPLACE FUNCTION spoor.create_job(
    job text,
    schedule text,
    action text,
    arguments jsonb,
    holdout regclass DEFAULT NULL,
    newest_by text DEFAULT NULL,
    tolerance double precision DEFAULT 0.02,
    replace boolean DEFAULT FALSE,
    local boolean DEFAULT FALSE
)
RETURNS TABLE (next_run timestamptz, runner text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT spoor._create_job(
        ROW(job, NULL, schedule, action, arguments, NULL, newest_by, tolerance, NULL, NULL, local, NULL)::spoor._jobs,
        holdout, replace, pg_catalog.current_schemas(TRUE), pg_catalog.current_schema());
    SELECT j.next_run, j.runner FROM spoor.jobs j WHERE j.name OPERATOR(pg_catalog.=) job;
$$;
COMMENT ON FUNCTION spoor.create_job IS
'Schedules a call. action names a train_ or update_ function, or sessionize, surprisals, predict, score_bots or
judge_visitors, and arguments holds its named arguments. schedule is a cron schedule (see next_run). A new version
of a model is rejected if its quality falls by more than the share `tolerance`, plus chance, or five times that under
the job''s best, or is no better than chance. It is measured on the table
holdout or else on the source''s newest rows by the column newest_by (by default id or ts). local => true makes a job
that only "spoor jobs run --local" runs, for an action that needs the PL/Python that this server lacks.';

CREATE OR REPLACE FUNCTION spoor.alter_job(job text, schedule text DEFAULT NULL, active boolean DEFAULT NULL)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_owns_job(spoor._job(job)) WHERE schedule IS NOT NULL OR active IS NOT FALSE;
    UPDATE spoor._jobs j
    SET schedule = coalesce(alter_job.schedule, j.schedule), active = coalesce(alter_job.active, j.active),
        next_run = spoor.next_run(coalesce(alter_job.schedule, j.schedule), clock_timestamp())
    WHERE j.name = (spoor._job(job)).name;
    SELECT spoor._update_cron_entry((spoor._job(job)).name);
$$;
COMMENT ON FUNCTION spoor.alter_job IS
'Changes a job''s schedule, or pauses it with active => false. It also hands the job to a pg_cron that
was installed after the job was made.';

CREATE OR REPLACE FUNCTION spoor.drop_job(job text)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._job(job);
    DELETE FROM spoor._jobs WHERE name = job;
    SELECT spoor._update_cron_entry(job);
$$;
COMMENT ON FUNCTION spoor.drop_job IS 'Drops a job and its history, once any run has ended. Its model or output stays.';

-- A view reads as its owner, who passes row-level security, so these filter for themselves.
-- A run holds an advisory lock while it works, which no crash outlives.
CREATE OR REPLACE VIEW spoor.job_runs WITH (security_barrier) AS
SELECT
    r.id AS run,
    r.job,
    r.started_by,
    r.started_at,
    r.rows,
    r.measure,
    r.quality,
    r.previous_quality,
    r.error,
    r.result,
    r.finished_at - r.started_at AS duration,
    coalesce(r.status, CASE
        WHEN r.id::oid IN (
            SELECT l.objid FROM pg_catalog.pg_locks AS l
            INNER JOIN pg_catalog.pg_database AS d ON l.database = d.oid AND d.datname = current_database()
            WHERE l.locktype = 'advisory' AND l.classid = 'spoor._job_runs'::regclass
        ) THEN 'running'
        ELSE 'interrupted'
    END) AS status
FROM spoor._job_runs AS r
WHERE spoor._acts_as(ARRAY[r.owner]) OR NOT pg_catalog.row_security_active('spoor._job_runs');
COMMENT ON VIEW spoor.job_runs IS
'The last 1000 runs of each of your jobs. status is running, succeeded, rejected (the new model was not good enough,
so the old one stays), drifted (the output was written, but from rows unlike the model''s), failed or interrupted.
error says why.';

CREATE OR REPLACE VIEW spoor.jobs WITH (security_barrier) AS
WITH latest AS (
    SELECT DISTINCT ON (job) job, started_at, status FROM spoor.job_runs
    ORDER BY job ASC, run DESC
)

SELECT
    j.name,
    j.owner,
    j.schedule,
    j.action,
    j.arguments,
    j.holdout,
    j.newest_by,
    j.tolerance,
    j.active,
    latest.started_at AS last_run,
    latest.status AS last_status,
    CASE WHEN j.active THEN j.next_run END AS next_run,
    CASE
        WHEN j.local THEN 'spoor jobs run --local'
        WHEN spoor._is_in_pg_cron(j.name, j.owner) THEN 'pg_cron'
        ELSE 'spoor jobs run'
    END AS runner
FROM spoor._jobs AS j
LEFT JOIN latest ON j.name = latest.job
WHERE spoor._acts_as(ARRAY[j.owner]) OR NOT pg_catalog.row_security_active('spoor._jobs');
COMMENT ON VIEW spoor.jobs IS 'Your jobs, each with what runs it, its last run and its next.';

CREATE OR REPLACE VIEW spoor.job_alerts AS
WITH last_finished AS (
    SELECT DISTINCT ON (job) job, status, started_at, error FROM spoor.job_runs
    WHERE status <> 'running'
    ORDER BY job ASC, run DESC
)

SELECT r.job, r.status AS problem, r.started_at AS since, r.error AS detail
FROM last_finished AS r
INNER JOIN spoor.jobs AS j ON r.job = j.name
WHERE j.active AND r.status <> 'succeeded'
UNION ALL
SELECT name AS job, 'overdue' AS problem, next_run AS since, 'its runner is ' || runner AS detail
FROM spoor.jobs
WHERE next_run < now() - interval '1 hour' AND last_status IS DISTINCT FROM 'running';
COMMENT ON VIEW spoor.job_alerts IS
'Your active jobs that need attention, for a monitor to poll: it is empty when all is well. problem is the status of
a last run that did not succeed, or overdue for a job that is over an hour late.';

GRANT SELECT ON spoor.jobs, spoor.job_runs, spoor.job_alerts TO public;
