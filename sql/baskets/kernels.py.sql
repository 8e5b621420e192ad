-- The Python entry points for baskets. The generators go through spoor._chunks.

CREATE OR REPLACE FUNCTION spoor._py_fit_counts(counts bytea, weights bytea, families text[])
RETURNS json
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.baskets import routines
return bridge.call_json(routines.fit_counts, counts, weights, families)
$$;

CREATE OR REPLACE FUNCTION spoor._py_frequent_itemsets(source text, columns jsonb, settings jsonb)
RETURNS TABLE (items text[], support double precision, count bigint)
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.baskets import routines
return bridge.stream(routines.frequent_itemsets, source, columns, settings)
$$;

CREATE OR REPLACE FUNCTION spoor._py_association_rules(source text, columns jsonb, settings jsonb)
RETURNS TABLE (
    antecedent text[], consequent text[], support double precision, confidence double precision,
    lift double precision, conviction double precision, count bigint
)
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
from spoor_kernels.baskets import routines
return bridge.stream(routines.association_rules, source, columns, settings)
$$;
