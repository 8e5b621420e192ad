-- The sufficient statistics of clusters: gathering, merging, and taking them back out of a model.

-- The query of the assigned points' statistics. Parallel workers each sum their own pages.
-- Without weights, avg and var_pop share one state, which is cheaper to keep than two sums.
-- With categories, a point is repeated for each of its levels, so that the same scan tallies those.
CREATE OR REPLACE FUNCTION spoor._bkm_sums_query(assigned text, bkm spoor._bkm, weighted boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    levels text := array_to_string(spoor._bkm_point_levels(bkm), ', ');
    once text := CASE WHEN levels IS NULL THEN 'TRUE' ELSE 'level = 0' END;
    filter text := CASE WHEN levels IS NULL THEN '' ELSE ' FILTER (WHERE level = 0)' END;
    forms text[] := CASE WHEN weighted
        THEN '{"sum(w + 0 * z%1$s){filter}", "sum(w * z%1$s){filter}", "sum(w * z%1$s * z%1$s){filter}"}'::text[]
        ELSE '{"count(z%1$s){filter}", "count(z%1$s){filter} * avg(z%1$s){filter}",
               "count(z%1$s){filter} * (var_pop(z%1$s){filter} + avg(z%1$s){filter} ^ 2)"}' END;
    lists text[] := ARRAY(
        SELECT spoor._for_each('coalesce(' || replace(form, '{filter}', filter) || ', 0)', bkm.dimensions)
        FROM unnest(forms) AS form);
BEGIN
    IF bkm.correlated IS NOT NULL OR levels IS NOT NULL THEN
        assigned := spoor._bkm_layer(format(
            'cluster, %s, CASE WHEN (%s) IS NOT NULL THEN w END AS complete',
            spoor._bkm_kept(bkm) || spoor._for_each('z%s', bkm.dimensions),
            coalesce('z' || array_to_string(bkm.correlated, ', z'), 'NULL')), '(' || assigned || ') AS assigned');
        assigned := format('SELECT *%s FROM %s', ', unnest(ARRAY[0, ' || levels || ']) AS level', assigned);
    END IF;
    RETURN spoor._fill(CASE WHEN levels IS NULL THEN $sql$
        SELECT class, cluster, members, weight, counts, sums, squares, products, NULL::float8[], newest
        FROM ({sums}) AS sums
    $sql$ ELSE $sql$
        SELECT class, cluster, max(members) FILTER (WHERE level = 0), max(weight) FILTER (WHERE level = 0),
               max(counts), max(sums), max(squares), max(products),
               spoor._bkm_dense(array_agg(level), array_agg(weight), {levels}),
               (array_agg(newest) FILTER (WHERE level = 0))[1]
        FROM ({sums}) AS sums GROUP BY class, cluster
    $sql$ END, 'levels', spoor._bkm_levels(bkm)::text, 'sums', spoor._fill($sql$
        SELECT {class} AS class, cluster{level}, count(*) AS members, {weight} AS weight,
               CASE WHEN {once} THEN ARRAY[{counts}]::float8[] END AS counts,
               CASE WHEN {once} THEN ARRAY[{sums}] END AS sums,
               CASE WHEN {once} THEN ARRAY[{squares}] END AS squares, CASE WHEN {once} THEN {products} END AS products,
               {newest} AS newest
        FROM ({assigned}{serial}) AS assigned GROUP BY assigned.label, cluster{level}
    $sql$, 'class', spoor._bkm_class_expression(spoor._bkm_labels(bkm)), 'once', once, 'assigned', assigned,
    'newest', spoor._bkm_newest_expression(bkm.ordering),
    'level', CASE WHEN levels IS NOT NULL THEN ', level' END,
    'weight', CASE WHEN weighted THEN 'sum(w)' ELSE 'count(*)::float8' END,
    'counts', lists[1], 'sums', lists[2], 'squares', lists[3],
    'products', coalesce('ARRAY[' || spoor._bkm_for_each_product(
        'coalesce(sum(complete * %s)' || filter || ', 0)', bkm.correlated) || ']', 'NULL::float8[]'),
    'serial', CASE WHEN spoor._bkm_has_too_many_sums(bkm) THEN ' OFFSET 0' END));
END
$$;

-- A row holds 1664 columns at most, and a worker or shard passes each partial sum as one.
CREATE OR REPLACE FUNCTION spoor._bkm_has_too_many_sums(bkm spoor._bkm)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT 3 * bkm.dimensions + (size + 1) * (size + 2) / 2 > 1600 FROM cardinality(bkm.correlated) AS size $$;

-- Adds up the rows of each cluster.
CREATE OR REPLACE FUNCTION spoor._bkm_merged(partial_sums spoor._bkm_sums[])
RETURNS spoor._bkm_sums[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH totals AS (
        SELECT label, cluster, j, sum(members)::bigint AS members, sum(weight) AS weight, sum(n) AS n,
               sum(linear) AS linear, sum(square) AS square, sum(product) AS product, sum(tally) AS tally
        FROM unnest(partial_sums),
             unnest(counts, sums, squares, products, tallies) WITH ORDINALITY
                 AS cell (n, linear, square, product, tally, j)
        GROUP BY label, cluster, j
    )
    SELECT ARRAY(
        SELECT (label, cluster, min(members), min(weight),
                array_agg(n ORDER BY j) FILTER (WHERE n IS NOT NULL),
                array_agg(linear ORDER BY j) FILTER (WHERE n IS NOT NULL),
                array_agg(square ORDER BY j) FILTER (WHERE n IS NOT NULL),
                array_agg(product ORDER BY j) FILTER (WHERE product IS NOT NULL),
                array_agg(tally ORDER BY j) FILTER (WHERE tally IS NOT NULL), NULL)::spoor._bkm_sums
        FROM totals GROUP BY label, cluster)
$$;

-- A cluster for each total. A feature that a cluster never saw is put at 0, the middle of the data.
CREATE OR REPLACE FUNCTION spoor._bkm_clusters(partial_sums spoor._bkm_sums[])
RETURNS spoor._bkm_cluster[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT (label, cluster, members, weight, counts, means, variances, products, tallies,
                NULL, NULL, NULL, NULL)::spoor._bkm_cluster
        FROM unnest(spoor._bkm_merged(partial_sums)), LATERAL (
            SELECT array_agg(mean ORDER BY j) AS means,
                   array_agg(greatest(square / nullif(n, 0) - mean * mean, 0) ORDER BY j) AS variances
            FROM unnest(counts, sums, squares) WITH ORDINALITY AS cell (n, linear, square, j),
                 LATERAL (SELECT coalesce(linear / nullif(n, 0), 0) AS mean) AS centred
        ) AS moments
        WHERE label IS NOT NULL ORDER BY label, cluster)
$$;

-- The sums that a model's clusters were made of.
CREATE OR REPLACE FUNCTION spoor._bkm_stored_sums(bkm spoor._bkm)
RETURNS spoor._bkm_sums[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg((label, cluster, members, weight, counts, sums, squares, products, tallies, NULL)::spoor._bkm_sums)
    FROM unnest(bkm.clusters), LATERAL (
        SELECT array_agg(n * mean ORDER BY j) AS sums, array_agg(n * (variance + mean * mean) ORDER BY j) AS squares
        FROM unnest(counts, means, variances) WITH ORDINALITY AS cell (n, mean, variance, j)
    ) AS moments
    WHERE weight > 0
$$;
