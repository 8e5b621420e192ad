-- What Citus knows of a table and of this session. Citus's own objects are named only in dynamic SQL,
-- since most servers lack them. Each node has an installation of its own, and only the coordinator keeps models.

CREATE OR REPLACE FUNCTION spoor._has_citus()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL $$;

-- `colocation` is NULL unless Citus holds the table's rows. `key` is the distribution column, where
-- the rows are hashed into shards that each have one copy.
CREATE OR REPLACE FUNCTION spoor._distribution(source regclass, OUT colocation integer, OUT key text)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._has_citus() THEN
        EXECUTE $sql$
            SELECT colocationid,
                   CASE WHEN partmethod = 'h' AND repmodel = 's' THEN column_to_column_name(logicalrelid, partkey) END
            FROM pg_dist_partition WHERE logicalrelid = $1
        $sql$ INTO colocation, key USING source;
    END IF;
END
$$;

-- Whether Citus answers a query of this table or view.
CREATE OR REPLACE FUNCTION spoor._is_distributed(source regclass)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN NOT spoor._has_citus() THEN FALSE
        WHEN (SELECT relkind <> 'v' FROM pg_class WHERE oid = source)
            THEN (spoor._distribution(source)).colocation IS NOT NULL
        ELSE spoor._plan_of_scan(source) @? '$.**."Distributed Query"' END
$$;

-- A schema for work tables that cannot be temporary: that of `near` if the caller may create
-- tables there, or else any such. NULL if there is none.
CREATE OR REPLACE FUNCTION spoor._work_schema(near regclass DEFAULT NULL)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT quote_ident(nspname) FROM pg_namespace
    WHERE has_schema_privilege(oid, 'CREATE') AND nspname !~ '^(pg_|(information_schema|spoor)$|citus|columnar)'
    ORDER BY oid = (SELECT relnamespace FROM pg_class WHERE oid = near) DESC, oid
    LIMIT 1
$$;

-- Whether this session is a worker's, running its part of a distributed query.
CREATE OR REPLACE FUNCTION spoor._is_on_worker()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT starts_with(current_setting('application_name'), 'citus_internal') $$;

-- The schema of a worker's work tables, and NULL elsewhere. A worker commits in two phases, which a
-- transaction cannot do once it has touched a temporary table.
CREATE OR REPLACE FUNCTION spoor._workers_schema()
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._work_schema() WHERE spoor._is_on_worker() $$;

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
