-- The entry point of skip-gram training.

CREATE OR REPLACE FUNCTION spoor._py_train_embeddings(
    version_id bigint, earlier bigint, settings jsonb, source text, columns jsonb, vocabulary text
)
RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.embeddings import routines
return bridge.call_json(routines.train, version_id, earlier, settings, source, columns, vocabulary)
$$;
