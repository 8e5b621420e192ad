-- What the basket functions share in checking arguments and reading columns.

-- `limits` maps each argument's name to its least and greatest value.
CREATE OR REPLACE FUNCTION spoor._check_limits(given jsonb, limits jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_ranges(given, limits);
    PERFORM spoor._require(given -> name IS DISTINCT FROM 'null', format('%s must not be NULL', name))
    FROM jsonb_object_keys(limits || '{"seed": null}') AS name;
END
$$;

-- A key column as text. A numeric without a fixed scale may spell one value as 1.0 and as 1.00.
CREATE OR REPLACE FUNCTION spoor._key_text(source regclass, wanted text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(CASE WHEN spoor._column_type(source, wanted) = 'numeric'::regtype
                            AND (SELECT atttypmod FROM pg_attribute WHERE attrelid = source AND attname = wanted) < 0
                       THEN 'trim_scale(%I)::text' ELSE '%I::text' END, wanted)
$$;

-- A key column as Python reads it, [expression, type]: whole, since hashes can collide.
CREATE OR REPLACE FUNCTION spoor._whole_key(source regclass, wanted text)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN spoor._is_integer(kind) THEN jsonb_build_array(
            format('coalesce(%I, 0)', wanted), CASE kind WHEN 'bigint'::regtype THEN 'bigint' ELSE 'integer' END)
        ELSE jsonb_build_array(format($sql$coalesce(%s, '')$sql$, spoor._key_text(source, wanted)), 'text')
    END
    FROM spoor._column_type(source, wanted) AS kind
$$;

-- For a composite value, IS NOT NULL would ask about each of its fields.
CREATE OR REPLACE FUNCTION spoor._is_given(wanted text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT '(' || quote_ident(wanted) || ' IS DISTINCT FROM NULL)' $$;
