-- A job's run that another server computes, as for `spoor jobs run --local`.

-- Notes a new run and returns its number, or NULL if there is nothing to do. Commit it, so that a crash leaves a trace.
CREATE OR REPLACE FUNCTION spoor._local_start_run(job text, only_if_due boolean)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._start_run(job, CASE WHEN only_if_due THEN 'run_due_jobs' ELSE 'run_job' END, is_local => TRUE)
$$;

-- As local_plan, for a run, with its job under the key job.
CREATE OR REPLACE FUNCTION spoor._local_plan_run(run bigint)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job spoor._jobs := spoor._hold_run(run);
    plan jsonb;
BEGIN
    PERFORM spoor._check_runs_elsewhere(job.action);
    plan := spoor._local_plan(job.action, job.arguments, NULL, job);
    -- The other server has neither the model's older versions nor the tables behind a view.
    PERFORM spoor._note_keys(job);
    RETURN plan || jsonb_build_object('job', job);
END
$$;

-- Does the work of a job from _local_plan_run, with its check of quality, on the copied tables. Returns the outcome for
-- _local_finish_run.
CREATE OR REPLACE FUNCTION spoor._local_do_job(job jsonb)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT to_jsonb(outcome) FROM spoor._do_job(jsonb_populate_record(NULL::spoor._jobs, job)) AS outcome $$;

-- Notes how a run went.
CREATE OR REPLACE FUNCTION spoor._local_finish_run(run bigint, outcome jsonb)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._note_outcome(run, spoor._hold_run(run), jsonb_populate_record(NULL::spoor._job_runs, outcome)) $$;
