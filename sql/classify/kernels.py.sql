-- The Python engine's entry points for the classifier.

CREATE OR REPLACE FUNCTION spoor._py_fit_bkm(source text, job jsonb)
RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.classify import routines
return bridge.call_json(routines.fit, source, job)
$$;

CREATE OR REPLACE FUNCTION spoor._py_bkm_chances(points text, clusters jsonb, label text, target text)
RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.classify import chances
bridge.call(chances.write_chances, points, clusters, label, target)
$$;
