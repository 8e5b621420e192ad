-- The Python entry point for predictions.

-- The classes' log odds at a point, times 1e15.
-- It is NULL if this process does not hold the model called `key` and is not given it.
CREATE OR REPLACE FUNCTION spoor._py_bkm_log_odds(key text, point double precision[], bkm text)
RETURNS bigint[]
LANGUAGE plpython3u STABLE PARALLEL SAFE COST 4000
SET search_path = pg_catalog, pg_temp
AS $$
if bkm is not None:
    from spoor_kernels.classify import scoring
    SD.clear()
    SD[key] = scoring.scorer(bkm)
return SD[key](point) if key in SD else None
$$;

-- Before PostgreSQL 17, Python can run no query in a parallel worker, so SQL loads the kernels.
CREATE OR REPLACE FUNCTION spoor._bkm_first_log_odds(key text, point double precision[], bkm text)
RETURNS bigint[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._load_kernels();
    SELECT spoor._py_bkm_log_odds(key, point, bkm);
$$;
