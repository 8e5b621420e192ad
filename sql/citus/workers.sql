-- Each Citus node has an installation of its own, since Citus copies to its workers neither a plain
-- table nor a function that depends on one. Models are kept only on the coordinator.

-- Runs a GRANT or a REVOKE on the schema here and, if this is a coordinator, on every worker.
-- The workers commit it at once. Citus does this itself once a distributed object depends on the schema.
CREATE OR REPLACE FUNCTION spoor._on_every_node(command text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    failure text;
BEGIN
    EXECUTE command;
    IF spoor._has_citus() THEN
        EXECUTE $sql$
            SELECT (SELECT min(result) FROM run_command_on_workers($1) WHERE NOT success)
            WHERE citus_is_coordinator() AND NOT EXISTS (
                SELECT FROM pg_dist_object WHERE classid = 'pg_namespace'::regclass AND objid = 'spoor'::regnamespace)
        $sql$ INTO failure
        USING format('DO %L', format('BEGIN SET LOCAL citus.enable_ddl_propagation = off; %s; END', command));
    END IF;
    IF failure IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('a Citus worker refused %s', command), DETAIL = failure,
            HINT = 'Commit a new role first, and run "spoor install" on the coordinator after adding a worker.';
    END IF;
END
$$;

-- Citus cannot open a subtransaction while it copies rows to its workers. PL/Python opens one for each
-- query, and that error would unwind its interpreter and crash the server, so it is provoked here first.
CREATE OR REPLACE FUNCTION spoor._check_subtransactions()
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._has_citus() THEN
        BEGIN
        EXCEPTION WHEN connection_failure THEN
            RAISE;
        END;
    END IF;
END
$$;
