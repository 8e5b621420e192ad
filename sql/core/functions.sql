-- What each public name declares of itself in functions.csv. Nothing else may guess it from a name.
--
--   topic     its section of the reference, where the names keep the file's order
--   one_row   it returns a set that always has one row, so the Python API gives a dict
--   local     it may run on another server, where it only `reads`, `trains` a model or `updates` one;
--             a function without this works on this database's own records, such as jobs, grants and loads
--   reads     the columns that it uses without their being named: those of a log of `statements` or of `requests`,
--             those that may show the `boundaries` of sessions, or all that could be `features`
CREATE OR REPLACE FUNCTION spoor._declared(function_name text, OUT name text, OUT local text, OUT reads text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT field[1], field[4], field[5]
    FROM string_to_table('@DATA core/functions.csv@', chr(10)) AS line, string_to_array(line, ',', '') AS field
    WHERE field[1] = function_name
$$;
