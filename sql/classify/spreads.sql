-- From the clusters' statistics to what prediction needs. docs/methods/bkm.md has the formulas.

-- Each feature's moments over the whole table. `total` is its variance, or NULL for a category or a constant,
-- and `pooled` the mean variance within a cluster.
CREATE OR REPLACE FUNCTION spoor._bkm_table_moments(clusters spoor._bkm_cluster[], categories spoor._bkm_category[])
RETURNS TABLE (j bigint, table_mean double precision, total double precision, pooled double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH moments AS (
        SELECT j, sum(n * mean) / nullif(sum(n), 0) AS mean, sum(n * variance) / nullif(sum(n), 0) AS pooled,
               sum(n * (variance + mean * mean)) / nullif(sum(n), 0) AS square
        FROM unnest(clusters), unnest(counts, means, variances) WITH ORDINALITY AS cell (n, mean, variance, j)
        GROUP BY j
    )
    SELECT j, mean, CASE WHEN square - mean ^ 2 > 1e-12 * square + 1e-90
                              AND j NOT IN (SELECT feature FROM unnest(categories)) THEN square - mean ^ 2 END, pooled
    FROM moments
$$;

-- Fills in each cluster's share, spreads, frequencies and interactions.
CREATE OR REPLACE FUNCTION spoor._bkm_regularised(bkm spoor._bkm)
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    pulls float8[] := ARRAY(SELECT spoor._bkm_pull(bkm.shrinkage, bkm.correlated, members) FROM unnest(bkm.clusters));
    given spoor._bkm_cluster[] := bkm.clusters;
    classes integer := cardinality(spoor._bkm_labels(bkm));
BEGIN
    bkm.clusters := ARRAY(
        -- Naive Bayes adds 1e-9 of the largest variance to each, but where that would drown a feature in small
        -- units, 1e-9 of its own.
        WITH features AS MATERIALIZED (
            SELECT *, CASE
                WHEN bkm.variance_floor IS NOT NULL THEN (bkm.variance_floor + 1e-9) * total
                WHEN bkm.classic OR 1e-9 * max(total) OVER () <= 0.01 * pooled THEN 1e-9 * max(total) OVER ()
                ELSE 1e-9 * total END AS added
            FROM spoor._bkm_table_moments(given, bkm.categories)
        ), cells AS (
            SELECT c.ordinality::integer AS place, label, cluster, members, weight, j, n, mean, variance,
                   weight / CASE WHEN bkm.balanced THEN sum(weight) OVER in_class * classes
                                 ELSE sum(weight) OVER (PARTITION BY j) END AS share,
                   sum(n * mean) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_mean,
                   sum(n * (variance + mean * mean)) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_square
            FROM unnest(given) WITH ORDINALITY AS c,
                 unnest(counts, means, variances) WITH ORDINALITY AS cell (n, mean, variance, j)
            WINDOW in_class AS (PARTITION BY j, label)
        -- A cluster that never saw a feature borrows its class's mean and variance for it, or else the table's.
        ), filled AS (
            SELECT *,
                   CASE WHEN n > 0 OR weight = 0 THEN mean ELSE coalesce(class_mean, table_mean, 0) END AS own_mean,
                   CASE WHEN n > 0 THEN variance
                        ELSE greatest(coalesce(class_square - class_mean ^ 2, total), 0) END AS own_variance
            FROM cells JOIN features USING (j)
        ), spread AS (
            SELECT *, CASE WHEN total IS NOT NULL
                           THEN (1 - pulls[place]) * own_variance + pulls[place] * pooled + added END AS spread
            FROM filled
        )
        SELECT (label, cluster, members, weight, array_agg(n ORDER BY j), array_agg(own_mean ORDER BY j),
                array_agg(variance ORDER BY j), CASE WHEN bkm.correlated IS NOT NULL THEN (given[place]).products END,
                (given[place]).tallies, min(share), array_agg(spread ORDER BY j), NULL, NULL)::spoor._bkm_cluster
        FROM spread GROUP BY place, label, cluster, members, weight ORDER BY label, cluster);
    IF spoor._bkm_levels(bkm) > 0 THEN
        bkm.clusters := spoor._bkm_with_frequencies(bkm);
    END IF;
    IF bkm.correlated IS NOT NULL THEN
        bkm.clusters := spoor._bkm_with_interactions(bkm);
    END IF;
    RETURN bkm;
END
$$;
