-- The choice between the SQL engine and the Python engine.

CREATE OR REPLACE FUNCTION spoor._has_python()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_subtransactions();
    SELECT coalesce(has_function_privilege(to_regprocedure('spoor._load_kernels()'), 'EXECUTE'), FALSE)
$$;

CREATE OR REPLACE FUNCTION spoor._require_python(feature text, remedy text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT spoor._has_python() THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s needs PL/Python, which this installation lacks', feature),
            HINT = coalesce(remedy, 'Make the call with "spoor run --local FUNCTION NAME=VALUE ...", which computes '
                   'on your own machine and writes the result back.') || ' "spoor doctor" says what the server lacks.';
    END IF;
END
$$;

-- 'sql' or 'python'. `worth_python` says whether the work would repay Python's start-up.
CREATE OR REPLACE FUNCTION spoor._engine(engine text, worth_python boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE spoor._choice('engine', engine, '{auto, sql, python}')
    WHEN 'auto' THEN
        RETURN CASE WHEN worth_python AND spoor._has_python() THEN 'python' ELSE 'sql' END;
    WHEN 'python' THEN
        PERFORM spoor._require_python('the Python engine');
        RETURN engine;
    ELSE
        RETURN engine;
    END CASE;
END
$$;

-- Reports a step of long work. A call that is over within two seconds stays silent.
CREATE OR REPLACE FUNCTION spoor._progress(message text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF clock_timestamp() - statement_timestamp() > interval '2 seconds' THEN
        RAISE NOTICE '%', message;
    END IF;
END
$$;
