-- The history of loads. It belongs to the table, and so to every role that may add rows to that.

CREATE OR REPLACE FUNCTION spoor._loaded_table(load spoor._loads)
RETURNS regclass
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        (SELECT c.oid FROM pg_class AS c WHERE c.oid = load.target_oid AND load.origin = 'spoor._loads'::regclass),
        (SELECT c.oid FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
         WHERE n.nspname = load.target_schema AND c.relname = load.target_name))::regclass
$$;

CREATE OR REPLACE FUNCTION spoor._storage(target regclass)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_object_agg(relid::oid, pg_relation_filenode(relid))
    FROM (SELECT relid FROM pg_partition_tree(target) UNION SELECT target) AS parts
$$;

-- Rows that were deleted stay in the history, so that they are not loaded again. After TRUNCATE or
-- DROP, the table has new files and none of its loaded rows.
CREATE OR REPLACE FUNCTION spoor._was_emptied(target regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    loads spoor._loads[] := ARRAY(
        SELECT l FROM spoor._loads AS l WHERE spoor._loaded_table(l) = target ORDER BY l.id DESC);
    earlier jsonb := loads[1].storage;
    has_rows boolean;
BEGIN
    IF loads = '{}' OR (
        SELECT bool_and(earlier -> part.key = part.value) FROM jsonb_each(spoor._storage(target)) AS part
    ) THEN
        RETURN FALSE;
    END IF;
    EXECUTE format($sql$
        SELECT EXISTS (
            SELECT FROM unnest($1) AS l, unnest(l.ids) AS r (ids), %s AS t
            WHERE t.id >= lower(r.ids) AND t.id < upper(r.ids))
    $sql$, target) INTO has_rows USING loads;
    RETURN NOT has_rows;
END
$$;

-- The loads into a table. Forgets those of tables that were truncated or dropped.
CREATE OR REPLACE FUNCTION spoor._loads_into(target regclass)
RETURNS SETOF spoor._loads
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    was_emptied boolean := spoor._was_emptied(target);
    files jsonb := spoor._storage(target);
BEGIN
    DELETE FROM spoor._loads WHERE id IN (
        SELECT l.id FROM spoor._loads AS l
        WHERE coalesce(spoor._loaded_table(l) = target AND was_emptied, FALSE) OR spoor._loaded_table(l) IS NULL
        FOR UPDATE SKIP LOCKED);
    UPDATE spoor._loads AS l
    SET origin = l.tableoid, target_oid = c.oid, target_schema = n.nspname, target_name = c.relname, storage = files
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid = target AND spoor._loaded_table(l) = target
      AND (l.origin, l.target_oid, l.target_schema, l.target_name, l.storage)
          IS DISTINCT FROM (l.tableoid, c.oid, n.nspname, c.relname, files);
    RETURN QUERY SELECT l.* FROM spoor._loads AS l WHERE spoor._loaded_table(l) = target ORDER BY l.id;
END
$$;

-- Adds a file to a table's history, in place of the loads that it repeats.
CREATE OR REPLACE FUNCTION spoor._record_load(
    target regclass, source text, file text, format text, kind text, lines bigint, events bigint, outline jsonb,
    ids int8range[], replaces bigint[]
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_id bigint;
BEGIN
    ids := ARRAY(SELECT unnest(range_agg(r)) FROM unnest(ids) AS r);
    INSERT INTO spoor._loads AS l (
        target_schema, target_name, target_oid, source, file, format, kind, lines, events, outline, ids,
        origin, storage)
    SELECT n.nspname, c.relname, c.oid, source, file, format, kind, lines, events, outline, ids,
        'spoor._loads'::regclass, spoor._storage(target)
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid = target
    RETURNING l.id INTO new_id;
    UPDATE spoor._load_digests SET load_id = new_id WHERE load_id = ANY(replaces);
    DELETE FROM spoor._loads WHERE id = ANY(replaces);
    RETURN new_id;
END
$$;

-- Stores how a source's files are read, and how the table's templates are made.
CREATE OR REPLACE FUNCTION spoor._record_reading(target regclass, source text, reading jsonb, templates jsonb)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    UPDATE spoor._loads AS l SET reading = $3
    WHERE l.source IS NOT DISTINCT FROM $2 AND l.reading IS DISTINCT FROM $3 AND spoor._loaded_table(l) = target;
    UPDATE spoor._loads AS l SET templates = $4
    WHERE l.templates IS DISTINCT FROM $4 AND spoor._loaded_table(l) = target;
$$;

CREATE OR REPLACE FUNCTION spoor.loads(target regclass)
RETURNS TABLE (file text, format text, lines bigint, events bigint, ids int8range[], loaded_at timestamptz)
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT l.file, l.format, l.lines, l.events, l.ids, l.loaded_at
    FROM spoor._loads AS l
    WHERE spoor._loaded_table(l) = target AND NOT (SELECT spoor._was_emptied(target))
    ORDER BY l.id
$$;
COMMENT ON FUNCTION spoor.loads(regclass) IS
'The files that have been loaded into a table, with the ids of their events.';

-- The loads of a table that is gone are left to their owner, who forgets them at the next load.
CREATE OR REPLACE FUNCTION spoor._may_load(load spoor._loads)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(has_table_privilege(spoor._loaded_table(load), 'INSERT'), spoor._acts_as(ARRAY[load.owner]))
$$;

SELECT spoor._protect_table('spoor._loads', 'spoor._may_load(_loads)', 'spoor._may_load(_loads)');

SELECT spoor._protect_table(
    'spoor._load_marks', 'load_id IN (SELECT l.id FROM spoor._loads l)', 'load_id IN (SELECT l.id FROM spoor._loads l)'
);

SELECT spoor._protect_table(
    'spoor._load_digests',
    'load_id IN (SELECT l.id FROM spoor._loads l)',
    'load_id IN (SELECT l.id FROM spoor._loads l)'
);
