-- Loads the kernels that link a query log's statements and share them among requests, where there is PL/Python.
-- Their first call would do that too, but a client can have it done while it reads a file.
CREATE OR REPLACE FUNCTION spoor._start_linking()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._has_python() THEN
        PERFORM spoor._kernel('requests.warmup.start_linking', '{}');
    END IF;
EXCEPTION WHEN external_routine_exception THEN
    NULL;  -- A call that needs them will say what is wrong.
END
$$;
