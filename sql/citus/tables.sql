-- New distributed tables: outputs beside their source, and rows regrouped by another column.

-- Whether the table `target` can be distributed beside `source`.
CREATE OR REPLACE FUNCTION spoor._fits_beside(source regclass, target text)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._distribution(source)).key IS NOT NULL AND (parse_ident(target))[1] !~ '^pg_temp(_\d+)?$' $$;

-- A name for a work table that fits beside `source` if any does, and for a temporary one otherwise.
CREATE OR REPLACE FUNCTION spoor._draft_beside(source regclass)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._draft_table(
        CASE WHEN (spoor._distribution(source)).key IS NOT NULL THEN spoor._work_schema(source) END)
$$;

-- The distribution column, quoted, that an output must carry as spoor_key. NULL where `id` is that column.
CREATE OR REPLACE FUNCTION spoor._key_column(source regclass, id text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT quote_ident(nullif((spoor._distribution(source)).key, id)) $$;

-- Creates an empty table with the columns of `query`, colocated with `source`. It is distributed by
-- spoor_key, which gets the name that it has in the source, or else by id.
CREATE OR REPLACE FUNCTION spoor._create_beside(source regclass, target text, query text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key text := (spoor._distribution(source)).key;
    columns text[];
BEGIN
    EXECUTE format('CREATE TABLE %s AS %s WITH NO DATA', target, query);
    columns := spoor._column_names(target::regclass);
    IF 'spoor_key' = ANY(columns) THEN
        key := CASE WHEN key = ANY(columns) THEN 'source_' || key ELSE key END;
        EXECUTE format('ALTER TABLE %s RENAME spoor_key TO %I', target, key);
    ELSE
        key := 'id';
    END IF;
    EXECUTE 'SELECT create_distributed_table($1, $2, colocate_with => $3)' USING target::regclass, key, source::text;
END
$$;

-- CREATE TABLE AS for a query that has a row for each of the source's, beside the source where it fits.
CREATE OR REPLACE FUNCTION spoor._fill_beside(source regclass, target text, query text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._fits_beside(source, target) THEN
        PERFORM spoor._create_beside(source, target, query);
        EXECUTE format('INSERT INTO %s %s', target, query);
    ELSE
        PERFORM spoor._create_table(target, query);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._can_regroup(source regclass)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._is_distributed(source) AND spoor._work_schema(source) IS NOT NULL
       AND current_setting('citus.shard_replication_factor', TRUE) = '1'
$$;

-- The rows of a query of `source` as a FROM item, and a work table to drop afterwards. Where the
-- source is distributed, the workers first trade the rows so that those with one value in the bigint
-- column named `key` lie together. A GROUP BY with that column, and its HAVING, then run on the workers.
CREATE OR REPLACE FUNCTION spoor._regrouped(source regclass, query text, key text, OUT item text, OUT work regclass)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT spoor._can_regroup(source) THEN
        item := format('(%s) AS given', query);
        RETURN;
    END IF;
    item := spoor._draft_table(spoor._work_schema(source));
    EXECUTE format('CREATE UNLOGGED TABLE %s AS %s WITH NO DATA', item, query);
    work := item::regclass;
    EXECUTE $sql$
        SELECT create_distributed_table($1, $2, shard_count => 4 * count(*)::integer)
        FROM pg_dist_node HAVING count(*) > 0
    $sql$ USING work, key;
    EXECUTE format('INSERT INTO %s %s', work, query);
END
$$;

-- Whether TABLESAMPLE can read the source.
CREATE OR REPLACE FUNCTION spoor._has_pages(source regclass)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._heap_pages(source)).total IS NOT NULL OR (spoor._distribution(source)).key IS NOT NULL $$;
