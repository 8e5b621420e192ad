-- The classifier's E step on shards. Its usual form is one query that Citus sends to the workers by
-- itself. The other forms make work tables or correlated subqueries, so they run once on each shard.
-- So do the steps that tally categories or have too many sums for one row.

CREATE OR REPLACE FUNCTION spoor._bkm_expect_on_shard(shard regclass, target regclass, job jsonb)
RETURNS SETOF jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO'
SET intervalstyle = 'iso_8601'
AS $$
    SELECT to_jsonb(found)
    FROM jsonb_populate_record(NULL::spoor._bkm, job -> 'bkm') AS bkm,
         unnest(spoor._bkm_scan(shard, bkm, job -> 'form')) AS found
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_expect_on_shards(source regclass, bkm spoor._bkm, form jsonb)
RETURNS spoor._bkm_sums[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(jsonb_populate_record(NULL::spoor._bkm_sums, found))
    FROM spoor._on_shards(source, '_bkm_expect_on_shard', jsonb_build_object('bkm', bkm, 'form', form)) AS found
$$;
