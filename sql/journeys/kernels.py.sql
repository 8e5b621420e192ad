-- The Python entry point for sequences.

CREATE OR REPLACE FUNCTION spoor._py_frequent_sequences(query text, settings jsonb)
RETURNS TABLE (
    events text[], count bigint, support double precision,
    outcome_rate double precision, other_rate double precision, lift double precision
)
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.journeys import routines
return bridge.stream(routines.frequent_sequences, query, settings)
$$;
