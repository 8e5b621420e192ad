-- Checks of plain arguments. Each returns its value, so that it can stand in an expression.

CREATE OR REPLACE FUNCTION spoor._require(holds boolean, message text, hint text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF holds IS TRUE THEN
        RETURN;
    ELSIF hint IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = message;
    END IF;
    RAISE invalid_parameter_value USING MESSAGE = message, HINT = hint;
END
$$;

CREATE OR REPLACE FUNCTION spoor._choice(argument text, given text, allowed text[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require(
        given = ANY(allowed),
        format('unknown %s %L', argument, given),
        format('Use one of %s.', array_to_string(allowed, ', ')));
    RETURN given;
END
$$;

CREATE OR REPLACE FUNCTION spoor._in_range(
    argument text, given double precision, low double precision, high double precision
)
RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require(
        given BETWEEN low AND high,
        format('%s must be between %s and %s, not %s',
               argument, low, high, coalesce(given::text, 'NULL')));
    RETURN given;
END
$$;

-- Checks those of a record's fields that are not NULL against limits such as '{"level": [1, 6]}'.
CREATE OR REPLACE FUNCTION spoor._check_ranges(given jsonb, limits jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._in_range(key, (given ->> key)::float8, (value -> 0)::float8, (value -> 1)::float8)
    FROM jsonb_each(limits) WHERE given ->> key IS NOT NULL;
END
$$;
