CREATE OR REPLACE FUNCTION spoor._py_chunks(generator text, arguments jsonb)
RETURNS SETOF text[]
LANGUAGE plpython3u STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge, generators
return bridge.stream(generators.chunks, generator, arguments)
$$;
