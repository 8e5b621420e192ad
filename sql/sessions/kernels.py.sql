-- The Python engine's entry points for hidden boundaries. Their arrays are too long for JSON.

CREATE OR REPLACE FUNCTION spoor._py_fit_level(
    tokens bytea, bins bytea, marks bytea, size integer, rounds integer, gated boolean
)
RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.sessions import routines
return bridge.call_json(routines.fit_level, tokens, bins, marks, size, rounds, gated)
$$;

CREATE OR REPLACE FUNCTION spoor._py_level_scores(level jsonb, tokens bytea, bins bytea, marks bytea)
RETURNS double precision[]
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.sessions import routines
return bridge.call(routines.level_scores, level, tokens, bins, marks)
$$;
