-- K-means within each class: seeds, the E step, the M step and their loop.

-- The planner expects far more groups than there are, and work tables have no statistics. So it might
-- sort every point, or join them in a quadratic loop.
CREATE OR REPLACE FUNCTION spoor._bkm_summed(assigned text, bkm spoor._bkm, weighted boolean)
RETURNS spoor._bkm_sums[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET enable_sort = off
AS $$
DECLARE
    sums spoor._bkm_sums[];
BEGIN
    EXECUTE format('SELECT array_agg(found::spoor._bkm_sums) FROM (%s LIMIT %s) AS found',
        spoor._bkm_sums_query(assigned, bkm, weighted), coalesce(cardinality(bkm.clusters), 0) + 2002) INTO sums;
    -- Only more classes than are allowed can reach that limit.
    PERFORM spoor._bkm_check_size(bkm, count(DISTINCT label), 1) FROM unnest(sums);
    RETURN sums;
END
$$;

-- The E step. `form` may give `distance` and `nearest`, and say that the points are `weighted` or `complete`.
-- A `bare` step gathers only what K-means needs, and no products or tallies.
CREATE OR REPLACE FUNCTION spoor._bkm_expect(points text, bkm spoor._bkm, form jsonb)
RETURNS spoor._bkm_sums[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step record := spoor._bkm_assigned(points, bkm, form);
    sums spoor._bkm_sums[] := spoor._bkm_summed(
        step.assigned,
        CASE WHEN form ? 'bare' THEN jsonb_populate_record(bkm, '{"correlated": null, "categories": null}')
            ELSE bkm END,
        bkm.weights IS NOT NULL OR form @> '{"weighted": true}');
BEGIN
    PERFORM spoor._drop_tables(VARIADIC step.work);
    RETURN sums;
END
$$;

-- The E step on a user's table, whose values may be anything.
CREATE OR REPLACE FUNCTION spoor._bkm_scan(source regclass, bkm spoor._bkm, form jsonb)
RETURNS spoor._bkm_sums[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_sums spoor._bkm_sums[];
BEGIN
    IF (spoor._distribution(source)).key IS NOT NULL
       AND (form ->> 'distance' <> 'horizontal' OR form ->> 'nearest' = 'aggregate'
            OR spoor._bkm_levels(bkm) > 0 OR spoor._bkm_has_too_many_sums(bkm)) THEN
        RETURN spoor._bkm_expect_on_shards(source, bkm, form);
    END IF;
    BEGIN
        found_sums := spoor._bkm_expect(spoor._bkm_points(source, bkm), bkm, form);
    EXCEPTION WHEN numeric_value_out_of_range THEN
        PERFORM spoor._bkm_refuse_bad_values(source, bkm);
        -- It was a huge value in a row without a label.
        found_sums := spoor._bkm_expect(
            spoor._bkm_points(source, bkm, 'CASE WHEN label IS NOT NULL THEN x%1$s END'), bkm, form);
    END;
    IF EXISTS (SELECT FROM unnest(found_sums) WHERE label IS NOT NULL AND 1e50 < ANY(squares || weight)) THEN
        PERFORM spoor._bkm_refuse_bad_values(source, bkm);
    END IF;
    RETURN found_sums;
END
$$;

-- New centres for the clusters of `before` that lost all their members. Each lies just beside the
-- centre of a widely scattered cluster of its class, so that the next E step splits that one.
CREATE OR REPLACE FUNCTION spoor._bkm_reseeded(before spoor._bkm_cluster[], after spoor._bkm_cluster[])
RETURNS spoor._bkm_cluster[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH emptied AS (
        SELECT label, row_number() OVER (PARTITION BY label ORDER BY cluster) AS turn
        FROM (SELECT label, cluster FROM unnest(before) EXCEPT SELECT label, cluster FROM unnest(after)) AS gone
    ), donors AS (
        SELECT label, means[:j - 1] || (means[j] + 0.01 * sqrt(variance)) || means[j + 1:] AS means,
               row_number() OVER (PARTITION BY label ORDER BY (n * variance)::real DESC, cluster, j) AS turn
        FROM unnest(after), unnest(counts, variances) WITH ORDINALITY AS cell (n, variance, j)
        WHERE variance > 1e-4 AND label IN (SELECT label FROM emptied)
    )
    SELECT ARRAY(
        SELECT (label, NULL, 0, 0, zeros, means, zeros, NULL, NULL, NULL, NULL, NULL, NULL)::spoor._bkm_cluster
        FROM emptied JOIN donors USING (label, turn), array_fill(0::float8, ARRAY[cardinality(means)]) AS zeros
        ORDER BY label, turn)
$$;

-- The M step. Movement is NULL when a cluster is new or reseeded, and so cannot have settled.
CREATE OR REPLACE FUNCTION spoor._bkm_maximise(bkm spoor._bkm, sums spoor._bkm_sums[])
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    moved spoor._bkm_cluster[] := spoor._bkm_clusters(sums);
BEGIN
    moved := moved || spoor._bkm_reseeded(bkm.clusters, moved);
    SELECT CASE WHEN count(step) = count(*) THEN sum(new.weight * step) / sum(new.weight) END INTO bkm.movement
    FROM unnest(moved) AS new LEFT JOIN unnest(bkm.clusters) AS old USING (label, cluster), LATERAL (
        SELECT avg(CASE WHEN n > 0 THEN (here - there) ^ 2 WHEN there IS NOT NULL THEN 0 END) AS step
        FROM unnest(new.counts, new.means, old.means) AS cell (n, here, there)
    ) AS steps;

    bkm.clusters := ARRAY(
        SELECT (label, row_number() OVER (PARTITION BY label ORDER BY cluster, ordinality),
                members, weight, counts, means, variances, products, tallies,
                NULL, NULL, NULL, NULL)::spoor._bkm_cluster
        FROM unnest(moved) WITH ORDINALITY ORDER BY label, cluster, ordinality);
    bkm.skipped := (SELECT coalesce(sum(members), 0) FROM unnest(sums) WHERE label IS NULL);
    IF bkm.ordering IS NOT NULL THEN
        bkm.newest := spoor._bkm_newest(ARRAY(SELECT newest FROM unnest(sums) WHERE label IS NOT NULL));
    END IF;
    bkm.iterations := coalesce(bkm.iterations, 0) + 1;
    RETURN bkm;
END
$$;

-- Once K-means has settled, one more iteration gathers the products and tallies, if the model has
-- any. It is not counted.
CREATE OR REPLACE FUNCTION spoor._bkm_completed(points text, bkm spoor._bkm, form jsonb, source regclass DEFAULT NULL)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF bkm.correlated IS NOT NULL OR spoor._bkm_levels(bkm) > 0 THEN
        bkm.clusters := (spoor._bkm_maximise(bkm, CASE WHEN source IS NULL THEN spoor._bkm_expect(points, bkm, form)
                                                       ELSE spoor._bkm_scan(source, bkm, form) END)).clusters;
    END IF;
    RETURN bkm;
END
$$;

-- Iterates on a sample's points until the centres stop moving.
CREATE OR REPLACE FUNCTION spoor._bkm_settle(
    points text, bkm spoor._bkm, form jsonb, max_iterations integer, tolerance double precision
)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    FOR iteration IN 1..max_iterations LOOP
        bkm := spoor._bkm_maximise(bkm, spoor._bkm_expect(points, bkm, form || '{"bare": true}'));
        EXIT WHEN bkm.movement <= tolerance;
    END LOOP;
    RETURN bkm;
END
$$;

-- Up to k distinct points of each class. In every round the points race, each with an exponential
-- time drawn from its key, at a speed that is its weight or, for k-means++, its weight times its
-- squared distance from the nearest seed so far. `points` also has the columns n and key.
CREATE OR REPLACE FUNCTION spoor._bkm_seeds(points text, bkm spoor._bkm, labels text[], init text)
RETURNS spoor._bkm_cluster[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    seeds spoor._bkm_cluster[] := '{}';
    newest spoor._bkm_cluster[];
    numbers bigint[];
    gaps float8[];
    winners bigint[];
BEGIN
    FOR round IN 1..bkm.k LOOP
        EXECUTE format($sql$
            WITH runners AS MATERIALIZED (
                SELECT n, label, w, least(gap, %s) AS gap,
                       -ln((1 + (key & 2147483647) * $3 %% 2147483647) / 2147483648::float8) AS time
                FROM %s LEFT JOIN unnest($1, $2) AS known (n, gap) USING (n)
            )
            SELECT array_agg(n), array_agg(gap), ARRAY(
                SELECT (min(ARRAY[time / w / CASE WHEN $4 THEN coalesce(gap, 1) ELSE 1 END, n]))[2]::bigint
                FROM runners WHERE gap IS NULL OR gap > 1e-6 GROUP BY label)
            FROM runners
        $sql$, (
            SELECT coalesce('CASE label' || string_agg(
                format(' WHEN %L THEN %s', label, spoor._bkm_squared_distance(means)), '') || ' END', 'NULL')
            FROM unnest(newest)
        ), points)
        INTO numbers, gaps, winners USING numbers, gaps, round * 2654435761 % 2147483647, init = 'kmeans++';
        EXIT WHEN winners = '{}';

        EXECUTE format(
            'SELECT array_agg((%s, $2, 0, 0, NULL, ARRAY[%s], NULL, NULL, NULL, NULL, NULL, NULL, NULL)'
            '::spoor._bkm_cluster) FROM %s WHERE n = ANY($1)',
            spoor._bkm_class_expression(labels), spoor._for_each('coalesce(z%s, 0)', bkm.dimensions), points)
        INTO newest USING winners, round;
        seeds := seeds || newest;
    END LOOP;
    RETURN seeds;
END
$$;
