-- Tables that hold rows during a call. A work table goes by itself, and a draft is published or dropped.

-- An unused table name in the schema of `target`, or else where work tables go.
CREATE OR REPLACE FUNCTION spoor._draft_table(target text DEFAULT NULL)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%I.spoor_%s', (parse_ident(coalesce(target, spoor._workers_schema(), 'pg_temp')))[1],
                  replace(gen_random_uuid()::text, '-', ''))
$$;

-- CREATE TABLE AS. Nothing that a Citus worker creates outlives the call, so it is not logged.
CREATE OR REPLACE FUNCTION spoor._create_table(name text, query text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('CREATE %s TABLE %s AS %s',
                   CASE WHEN spoor._workers_schema() IS NOT NULL THEN 'UNLOGGED' END, name, query);
    RETURN name::regclass;
END
$$;

-- A table of a query's rows, which lasts until the transaction ends. It must not go sooner: a long value in a
-- variable, or in a row that a function returns, is only a pointer into the table's TOAST data. Waiting costs no
-- room, since PostgreSQL keeps the files of a dropped table until then too.
-- A Citus worker cannot use temporary tables, so there _on_shard drops the work tables when its routine is done.
CREATE OR REPLACE FUNCTION spoor._work_table(query text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text := spoor._draft_table() || '_work';
BEGIN
    IF spoor._workers_schema() IS NOT NULL THEN
        RETURN spoor._create_table(name, query);
    END IF;
    EXECUTE format('CREATE TEMPORARY TABLE %s ON COMMIT DROP AS %s', name, query);
    RETURN name::regclass;
END
$$;

CREATE OR REPLACE FUNCTION spoor._is_work_table(name name)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT name ~ '^spoor_[0-9a-f]{32}_work$' $$;

-- Drops the tables, but for NULLs and work tables.
CREATE OR REPLACE FUNCTION spoor._drop_tables(VARIADIC tables regclass[])
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names text := (SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
                   WHERE oid = ANY(tables) AND NOT spoor._is_work_table(relname));
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('DROP TABLE %s', names);
    END IF;
END
$$;
