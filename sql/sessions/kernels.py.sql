-- The Python engine's entry points for sessions and n-grams.

CREATE OR REPLACE FUNCTION spoor._py_repeated_id(source text, id text)
RETURNS bigint
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.sessions import streams
return bridge.call(streams.repeated_id, source, id)
$$;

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

CREATE OR REPLACE FUNCTION spoor._py_apply(
    version_id bigint, parameters jsonb, settings jsonb, source text, columns jsonb, target text,
    block_size integer DEFAULT 500000, margin integer DEFAULT 10000
)
RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.sessions import routines
return bridge.call(
    routines.apply, version_id, parameters, settings, source, columns, target, block_size, margin
)
$$;

CREATE OR REPLACE FUNCTION spoor._py_count_ngrams(
    version_id bigint, settings jsonb, source text, columns jsonb, size integer, target text
)
RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.sessions import routines
return bridge.call(routines.count_ngrams, version_id, settings, source, columns, size, target)
$$;
