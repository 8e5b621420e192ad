-- Checks of a source and its columns, and the expressions that read them.

CREATE OR REPLACE FUNCTION spoor._check_source(source regclass)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require(source IS NOT NULL, 'source must not be NULL');
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND relkind IN ('r', 'p', 'v', 'm', 'f'))
    THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table or view', source);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._column_names(source regclass)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(array_agg(attname::text ORDER BY attnum), '{}')
    FROM pg_attribute
    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
$$;

-- The type of a column, with domains resolved to what they are made of.
CREATE OR REPLACE FUNCTION spoor._column_type(source regclass, wanted text)
RETURNS regtype
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_type regtype;
BEGIN
    PERFORM spoor._check_source(source);
    SELECT atttypid INTO found_type
    FROM pg_attribute
    WHERE attrelid = source AND attname = wanted AND attnum > 0 AND NOT attisdropped;

    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('%s has no column %s', source, coalesce(quote_ident(wanted), 'NULL')),
            HINT = format('Its columns are %s.', array_to_string(spoor._column_names(source), ', '));
    END IF;
    WHILE (SELECT typtype = 'd' FROM pg_type WHERE oid = found_type) LOOP
        found_type := (SELECT typbasetype FROM pg_type WHERE oid = found_type);
    END LOOP;
    RETURN found_type;
END
$$;

CREATE OR REPLACE FUNCTION spoor._is_integer(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT column_type = ANY('{smallint, integer, bigint}'::regtype[]) $$;

CREATE OR REPLACE FUNCTION spoor._is_number(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._is_integer(column_type) OR column_type = ANY('{real, float8, numeric}'::regtype[])
$$;

CREATE OR REPLACE FUNCTION spoor._wrong_column_type(source regclass, wanted text, expected text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE datatype_mismatch USING
        MESSAGE = format('column %I of %s is %s, not %s',
                         wanted, source, spoor._column_type(source, wanted), expected),
        HINT = 'Cast it in a view.';
END
$$;

-- Any column as text that compares byte by byte, whatever its collation.
CREATE OR REPLACE FUNCTION spoor._text_expression(source regclass, wanted text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Citus would leave a bare cast from varchar out of the workers' query.
    SELECT format('(%I::text COLLATE "C"%s)', wanted, CASE WHEN spoor._has_citus() THEN $sql$ || ''$sql$ END)
    WHERE spoor._column_type(source, wanted) IS NOT NULL
$$;

-- Any column as a bigint: an integer as it is, anything else as a 64-bit hash of its text.
-- A time is hashed by value, since its text depends on the caller's settings.
CREATE OR REPLACE FUNCTION spoor._key_expression(source regclass, wanted text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN spoor._is_integer(kind) THEN format('%I::bigint', wanted)
        WHEN kind = ANY('{timestamp, timestamptz, date}'::regtype[])
            THEN format($sql$hashfloat8extended(date_part('epoch', %I), 0)$sql$, wanted)
        ELSE format('hashtextextended(%s, 0)', spoor._text_expression(source, wanted))
    END
    FROM spoor._column_type(source, wanted) AS kind
$$;

CREATE OR REPLACE FUNCTION spoor._count_rows(source regclass, condition text DEFAULT 'TRUE')
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    counted bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s WHERE %s', source, condition) INTO counted;
    RETURN counted;
END
$$;

-- EXPLAIN makes Citus reach its own node by a second connection for the rest of the transaction,
-- where neither work tables nor drafts can be seen. So that setting is put back.
CREATE OR REPLACE FUNCTION spoor._plan_of_scan(source regclass)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    runs_locally text := current_setting('citus.enable_local_execution', TRUE);
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT JSON) SELECT 1 FROM %s', source) INTO plan;
    PERFORM set_config('citus.enable_local_execution', runs_locally, TRUE) WHERE runs_locally IS NOT NULL;
    RETURN plan;
END
$$;

-- The planner's guess at the number of rows: good enough to choose an engine or a sample.
-- Citus has one guess for every table, so there the rows are counted.
CREATE OR REPLACE FUNCTION spoor._estimated_rows(source regclass)
RETURNS double precision
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN spoor._is_distributed(source) THEN spoor._count_rows(source)
                ELSE coalesce((spoor._plan_of_scan(source) -> 0 -> 'Plan' ->> 'Plan Rows')::double precision, 0) END
$$;

-- Any column as a bigint that is equal where the column's type and collation call the values equal.
CREATE OR REPLACE FUNCTION spoor._group_expression(source regclass, wanted text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN EXISTS (SELECT FROM pg_attribute JOIN pg_collation c ON c.oid = attcollation
                     WHERE attrelid = source AND attname = wanted AND NOT collisdeterministic)
             OR NOT spoor._is_integer(kind) AND kind <> ALL('{text, uuid}'::regtype[]) AND EXISTS (
                SELECT FROM pg_amproc JOIN pg_opfamily f ON f.oid = amprocfamily JOIN pg_am am ON am.oid = opfmethod
                WHERE amname = 'hash' AND amproclefttype = kind AND amprocnum = 2)
        THEN format('CASE WHEN %1$I IS NOT NULL THEN hash_array_extended(ARRAY[%1$I], 0) END', wanted)
        ELSE spoor._key_expression(source, wanted) END
    FROM spoor._column_type(source, wanted) AS kind
$$;
