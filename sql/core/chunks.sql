-- Streaming from Python. A generator is an unpinned SQL function, so that the planner inlines it,
-- which unnests `SELECT spoor._chunks(spoor._generator(name), arguments)`. A set-returning function
-- in a select list runs only as far as its rows are wanted; in FROM, all its rows are stored first.

-- Returns its argument. It runs before _chunks, whose body cannot be parsed without PL/Python.
CREATE OR REPLACE FUNCTION spoor._generator(generator text)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require_python('spoor.' || generator);
    RETURN generator;
END
$$;

-- A chunk of rows holds an array literal for each column. Under Citus the chunks are stored first,
-- since Python cannot run a query once their rows are on the way to the workers.
CREATE OR REPLACE FUNCTION spoor._chunks(generator text, arguments jsonb)
RETURNS SETOF text[]
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._py_chunks(generator, arguments) WHERE NOT spoor._has_citus()
    UNION ALL
    SELECT * FROM spoor._py_chunks(generator, arguments) WHERE spoor._has_citus()
$$;
