-- A job's run that another server computes, as for `spoor jobs run --local`.

CREATE OR REPLACE FUNCTION spoor.local_start_run(job text, only_if_due boolean)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._start_run(job, CASE WHEN only_if_due THEN 'run_due_jobs' ELSE 'run_job' END, is_local => TRUE)
$$;
COMMENT ON FUNCTION spoor.local_start_run IS
'For "spoor jobs run --local": notes a new run and returns its number, or NULL if there is nothing to do.
Commit it, so that a crash leaves a trace.';

CREATE OR REPLACE FUNCTION spoor.local_hold_run(run bigint)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._hold_run(run) $$;
COMMENT ON FUNCTION spoor.local_hold_run IS
'For "spoor jobs run --local": shows a run as running, and keeps others of its job away, until the transaction ends.';

CREATE OR REPLACE FUNCTION spoor.local_plan_run(run bigint)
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
    PERFORM spoor._settle_seen_through(job);
    RETURN plan || jsonb_build_object('job', job);
END
$$;
COMMENT ON FUNCTION spoor.local_plan_run IS
'For "spoor jobs run --local": local_plan for a run, with its job under the key job.';

CREATE OR REPLACE FUNCTION spoor.local_do_job(job jsonb)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT to_jsonb(outcome) FROM spoor._do_job(jsonb_populate_record(NULL::spoor._jobs, job)) AS outcome $$;
COMMENT ON FUNCTION spoor.local_do_job IS
'For "spoor jobs run --local": does the work of a job from local_plan_run, with its check of quality, on the copied
tables. Returns the outcome for local_finish_run.';

CREATE OR REPLACE FUNCTION spoor.local_finish_run(run bigint, outcome jsonb)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._note_outcome(run, spoor._hold_run(run), jsonb_populate_record(NULL::spoor._job_runs, outcome)) $$;
COMMENT ON FUNCTION spoor.local_finish_run IS 'For "spoor jobs run --local": notes how a run went.';
