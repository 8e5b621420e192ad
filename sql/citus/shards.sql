-- Running a routine of ours once on each shard, within the caller's transaction. It is an ordinary
-- distributed query with one row from each shard, so Citus does all the routing and scheduling.
-- A routine is spoor.NAME(shard regclass, target regclass, job jsonb), and returns a set of jsonb.

CREATE OR REPLACE FUNCTION spoor._refuse_outdated_worker(detail text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'a Citus worker lacks this release of pg_spoor', DETAIL = detail,
        HINT = 'Run "spoor install" on the coordinator.';
END
$$;

-- The worker's end. A last row of NULL says that the shard is done. Where the coordinator holds
-- shards itself, this runs in the client's session, whose plans hide them from the catalog.
CREATE OR REPLACE FUNCTION spoor._on_shard(fingerprint text, routine text, shard text, target text, job jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
DECLARE
    shown_to text := current_setting('citus.show_shards_for_app_name_prefixes', TRUE);
    work regclass;
BEGIN
    IF fingerprint IS DISTINCT FROM spoor._installation() ->> 'fingerprint' THEN
        PERFORM spoor._refuse_outdated_worker(format('It has %s.', spoor._installation() ->> 'version'));
    END IF;
    PERFORM set_config('citus.show_shards_for_app_name_prefixes', '*', TRUE);
    IF NOT spoor._is_on_worker() THEN
        DISCARD PLANS;
    END IF;
    RETURN QUERY EXECUTE format('SELECT * FROM spoor.%I($1, $2, $3)', routine)
    USING shard::regclass, target::regclass, job;
    FOR work IN SELECT oid FROM pg_class WHERE relpersistence = 'u' AND spoor._is_work_table(relname) LOOP
        EXECUTE format('DROP TABLE %s', work);
    END LOOP;
    PERFORM set_config('citus.show_shards_for_app_name_prefixes', shown_to, TRUE);
    RETURN NEXT NULL;
END
$$;

-- For each shard that has rows: a value of the distribution column that is in it, its name, and that
-- of the matching shard of `target`.
CREATE OR REPLACE FUNCTION spoor._shards(
    source regclass, target regclass, OUT keys text[], OUT shards text[], OUT targets text[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
SET datestyle = 'ISO'
AS $$
DECLARE
    bounds integer[];
    places integer[];
BEGIN
    EXECUTE 'SELECT array_agg(shardminvalue::integer ORDER BY shardminvalue::integer) FROM pg_dist_shard'
            ' WHERE logicalrelid = $1' INTO bounds USING source;
    EXECUTE spoor._fill($sql$
        SELECT array_agg(key), array_agg(bound)
        FROM (SELECT min({key}::text COLLATE "C"),
                     ({bounds}::integer[])[width_bucket(worker_hash({key}), {bounds}::integer[])]
              FROM {source} GROUP BY 2) AS found (key, bound)
    $sql$, 'key', quote_ident((spoor._distribution(source)).key), 'source', source::text,
    'bounds', quote_nullable(bounds)) INTO keys, places;
    EXECUTE $sql$
        SELECT array_agg(name ORDER BY place) FILTER (WHERE logicalrelid = $1),
               array_agg(name ORDER BY place) FILTER (WHERE logicalrelid = $2)
        FROM unnest($3) WITH ORDINALITY AS wanted (bound, place)
        JOIN pg_dist_shard ON logicalrelid IN ($1, $2) AND shardminvalue = bound::text,
        regexp_replace(shard_name(logicalrelid, shardid), '^([^".]+|("[^"]*")+)$', 'public.\1') AS name
    $sql$ INTO shards, targets USING source, target, places;
END
$$;

-- What `routine` returns on all the shards of `source`. It may append to its shard of `target`.
CREATE OR REPLACE FUNCTION spoor._on_shards(source regclass, routine text, job jsonb, target regclass DEFAULT NULL)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    occupied record := spoor._shards(source, target);
    result jsonb;
    done integer := 0;
BEGIN
    IF occupied.keys IS NULL THEN
        RETURN;
    END IF;
    FOR result IN EXECUTE spoor._fill($sql$
        SELECT spoor._on_shard($1, $2, $3[place], $4[place], $5)
        FROM (SELECT array_position({keys}, {key}) AS place
              FROM {source} WHERE {key} = ANY({keys}) GROUP BY {key}) AS shards
    $sql$, 'key', quote_ident((spoor._distribution(source)).key), 'source', source::text,
    'keys', quote_literal(occupied.keys))
    USING spoor._installation() ->> 'fingerprint', routine, occupied.shards, occupied.targets, job
    LOOP
        IF result IS NULL THEN
            done := done + 1;
        ELSE
            RETURN NEXT result;
        END IF;
    END LOOP;
    IF done <> cardinality(occupied.keys) THEN
        RAISE serialization_failure USING
            MESSAGE = format('rows of %s were deleted while it was read', source), HINT = 'Try again.';
    END IF;
EXCEPTION WHEN invalid_schema_name THEN
    PERFORM spoor._refuse_outdated_worker(SQLERRM);
END
$$;
