-- The history of loads. Each role has its own.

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

-- A row is known by its time if it has one, since people rewrite or blank the other columns.
CREATE OR REPLACE FUNCTION spoor._witnesses(target regclass, ids bigint[])
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    witnesses jsonb;
BEGIN
    EXECUTE format($sql$
        SELECT coalesce(jsonb_object_agg(id, left(encode(sha256(convert_to(
            coalesce(extract(epoch FROM ts)::text, raw, ''), 'UTF8')), 'hex'), 8)), '{}')
        FROM %s WHERE id = ANY($1)
    $sql$, target) INTO witnesses USING ids;
    RETURN witnesses;
END
$$;

-- Whether any of a load's rows are left. After TRUNCATE, other rows may have taken their ids.
CREATE OR REPLACE FUNCTION spoor._holds_load(target regclass, load spoor._loads)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holds boolean;
BEGIN
    SELECT bool_or(load.witnesses -> w.key = w.value) INTO holds
    FROM jsonb_each(spoor._witnesses(target, ARRAY(SELECT jsonb_object_keys(load.witnesses)::bigint))) AS w;
    IF holds IS NULL THEN
        EXECUTE format(
            'SELECT EXISTS (SELECT 1 FROM unnest($1) AS r, %s AS t'
            ' WHERE t.id >= lower(r.r) AND t.id < upper(r.r) LIMIT 1)',
            target) INTO holds USING load.ids;
    END IF;
    RETURN holds;
END
$$;

CREATE OR REPLACE FUNCTION spoor.earlier_loads(target regclass)
RETURNS SETOF spoor._loads
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM spoor._loads WHERE id IN (
        SELECT l.id FROM spoor._loads AS l
        WHERE CASE spoor._loaded_table(l)
            WHEN target THEN NOT spoor._holds_load(target, l)
            ELSE spoor._loaded_table(l) IS NULL
        END
        FOR UPDATE SKIP LOCKED);
    UPDATE spoor._loads AS l
    SET origin = l.tableoid, target_oid = c.oid, target_schema = n.nspname, target_name = c.relname
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid = target AND spoor._loaded_table(l) = target
      AND (l.origin, l.target_oid, l.target_schema, l.target_name) <> (l.tableoid, c.oid, n.nspname, c.relname);
    RETURN QUERY
        SELECT l.* FROM spoor._loads AS l
        WHERE spoor._loaded_table(l) = target AND spoor._holds_load(target, l)
        ORDER BY l.id;
END
$$;
COMMENT ON FUNCTION spoor.earlier_loads(regclass) IS
'For `spoor load`: the caller''s loads of which a table still holds rows. Forgets its other loads,
and those of dropped tables.';

CREATE OR REPLACE FUNCTION spoor.record_load(
    target regclass, file text, format text, kind text, lines bigint, events bigint, outline jsonb,
    ids int8range[], beginning bytea, replaces bigint[] DEFAULT '{}'
)
RETURNS SETOF spoor._loads
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM spoor._loads WHERE id = ANY(replaces);
    ids := ARRAY(SELECT unnest(range_agg(r)) FROM unnest(ids) AS r);
    RETURN QUERY
        INSERT INTO spoor._loads AS l (
            target_schema, target_name, target_oid, file, format, kind, lines, events, outline, ids, beginning,
            origin, witnesses)
        SELECT n.nspname, c.relname, c.oid, file, format, kind, lines, events, outline, ids, beginning,
            'spoor._loads'::regclass, spoor._witnesses(target, ARRAY(
                SELECT lower(r) + (upper(r) - 1 - lower(r)) * step / 7
                FROM unnest(ids) AS r, generate_series(0, 7) AS step
                ORDER BY 1 DESC LIMIT 32))
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
        WHERE c.oid = target
        RETURNING l.*;
END
$$;
COMMENT ON FUNCTION spoor.record_load(regclass, text, text, text, bigint, bigint, jsonb, int8range[], bytea, bigint[])
IS 'For `spoor load`: adds a file to a table''s history, in place of the loads that it holds whole.';

CREATE OR REPLACE FUNCTION spoor.record_load_marks(load_id bigint, part integer, marks bytea)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ INSERT INTO spoor._load_marks VALUES (load_id, part, marks) $$;
COMMENT ON FUNCTION spoor.record_load_marks(bigint, integer, bytea) IS
'For `spoor load`: stores one part of the checksums of a loaded file''s lines.';

CREATE OR REPLACE FUNCTION spoor.load_marks(load_id bigint, part integer)
RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT m.marks FROM spoor._load_marks AS m WHERE m.load_id = $1 AND m.part = $2 $$;
COMMENT ON FUNCTION spoor.load_marks(bigint, integer) IS
'For `spoor load`: one part of the checksums of a loaded file''s lines, or NULL past the last.';

CREATE OR REPLACE FUNCTION spoor.loads(target regclass)
RETURNS TABLE (file text, format text, lines bigint, events bigint, ids int8range[], loaded_at timestamptz)
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT l.file, l.format, l.lines, l.events, l.ids, l.loaded_at
    FROM spoor._loads AS l
    WHERE CASE WHEN spoor._loaded_table(l) = target THEN spoor._holds_load(target, l) END
    ORDER BY l.id
$$;
COMMENT ON FUNCTION spoor.loads(regclass) IS
'The files that the caller has loaded into a table, with the ids of their events.';

SELECT spoor._protect_table('spoor._loads', 'spoor._acts_as(ARRAY[owner])', 'spoor._acts_as(ARRAY[owner])');

SELECT spoor._protect_table(
    'spoor._load_marks', 'load_id IN (SELECT l.id FROM spoor._loads l)', 'load_id IN (SELECT l.id FROM spoor._loads l)'
);
