-- From clusters to probabilities.

-- Fills in each cluster's share and spreads. A cluster that never saw a feature borrows its class's
-- mean and variance for it, or else the whole table's.
CREATE OR REPLACE FUNCTION spoor._bkm_regularised(bkm spoor._bkm)
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    bkm.clusters := ARRAY(
        WITH cells AS (
            SELECT label, cluster, members, weight, j, n, mean, variance,
                   sum(weight) OVER in_class AS class_weight, sum(weight) OVER overall AS total_weight,
                   sum(n * mean) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_mean,
                   sum(n * (variance + mean * mean)) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_square,
                   sum(n * mean) OVER overall / nullif(sum(n) OVER overall, 0) AS total_mean,
                   sum(n * (variance + mean * mean)) OVER overall / nullif(sum(n) OVER overall, 0) AS total_square,
                   sum(n * variance) OVER overall / nullif(sum(n) OVER overall, 0) AS pooled
            FROM unnest(bkm.clusters), unnest(counts, means, variances) WITH ORDINALITY AS cell (n, mean, variance, j)
            WINDOW overall AS (PARTITION BY j), in_class AS (PARTITION BY j, label)
        ), totalled AS (
            SELECT *, CASE WHEN total_square - total_mean ^ 2 > 1e-12 * total_square + 1e-90
                           THEN total_square - total_mean ^ 2 END AS total
            FROM cells
        ), spread AS (
            SELECT label, cluster, members, weight, j, n, variance,
                   CASE WHEN n > 0 OR weight = 0 THEN mean ELSE coalesce(class_mean, total_mean, 0) END AS mean,
                   weight / CASE WHEN bkm.balanced THEN class_weight * (SELECT count(DISTINCT label) FROM cells)
                                 ELSE total_weight END AS share,
                   (1 - bkm.shrinkage) * CASE WHEN n > 0 THEN variance
                                              ELSE greatest(coalesce(class_square - class_mean ^ 2, total), 0) END
                       + bkm.shrinkage * pooled + 0 * total
                       + coalesce((bkm.variance_floor + 1e-9) * total, 1e-9 * max(total) OVER ()) AS spread
            FROM totalled
        )
        SELECT (label, cluster, members, weight, array_agg(n ORDER BY j), array_agg(mean ORDER BY j),
                array_agg(variance ORDER BY j), min(share), array_agg(spread ORDER BY j))::spoor._bkm_cluster
        FROM spread GROUP BY label, cluster, members, weight ORDER BY label, cluster);
    RETURN bkm;
END
$$;

-- The array of each cluster's log(share * density) at z1, z2, ..., up to a constant.
CREATE OR REPLACE FUNCTION spoor._bkm_log_densities(bkm spoor._bkm, complete boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ARRAY[%s]', string_agg(
        format('%L::float8%s', ln(share) - CASE WHEN complete THEN coalesce(norm, 0) ELSE 0 END, terms),
        E',\n' ORDER BY ordinality))
    FROM unnest(bkm.clusters) WITH ORDINALITY, LATERAL (
        SELECT sum(ln(spread) / 2) AS norm, string_agg(CASE WHEN complete
            THEN format(' - (z%1$s - %2$L) * (z%1$s - %2$L) * %3$L', j, mean, 0.5 / spread)
            ELSE format(' - coalesce((z%1$s - %2$L) * (z%1$s - %2$L) * %3$L + %4$L, 0)',
                        j, mean, 0.5 / spread, ln(spread) / 2) END, '') AS terms
        FROM unnest(means, spreads) WITH ORDINALITY AS cell (mean, spread, j)
        WHERE spread IS NOT NULL
    ) AS product
    WHERE weight > 0
$$;

-- The same from array constants: slower for each row, but small enough to plan for any model.
CREATE OR REPLACE FUNCTION spoor._bkm_looped_log_densities(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$ARRAY(
        SELECT ln(share) - (
            SELECT coalesce(sum((z - mean) * (z - mean) / spread + ln(spread)) / 2, 0)
            FROM unnest(point, means, spreads) AS cell (z, mean, spread))
        FROM (SELECT ARRAY[%s] AS point OFFSET 0) AS given, (VALUES %s) AS clusters (place, share, means, spreads)
        ORDER BY place)$sql$,
        spoor._for_each('z%s', bkm.dimensions),
        string_agg(format('(%s, %L::float8, %L::float8[], %L::float8[])', ordinality, share, means, spreads), ', '))
    FROM unnest(bkm.clusters) WITH ORDINALITY WHERE weight > 0
$$;

-- A FROM item with the `carried` columns (each followed by a comma), `odds`, an array in the order
-- of _bkm_labels, its `total`, and the place of the `best`. The total is NULL for an unusable row.
CREATE OR REPLACE FUNCTION spoor._bkm_posterior(
    points text, bkm spoor._bkm, carried text, complete boolean DEFAULT FALSE
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    clusters integer;
    classes integer;
    odds text;
    layer text := spoor._bkm_layer(carried || CASE WHEN spoor._bkm_unrolls(bkm)
        THEN spoor._bkm_log_densities(bkm, complete)
        ELSE spoor._bkm_looped_log_densities(bkm) END || ' AS logs', points);
BEGIN
    -- exp raises an error where it would underflow.
    SELECT sum(size), count(*), string_agg(terms, ', ' ORDER BY label) INTO clusters, classes, odds
    FROM (
        SELECT label, count(*) AS size,
               string_agg(format('exp(greatest(logs[%s] - peak, -300))', place), ' + ' ORDER BY place) AS terms
        FROM (
            SELECT label, row_number() OVER (ORDER BY ordinality) AS place
            FROM unnest(bkm.clusters) WITH ORDINALITY WHERE weight > 0
        ) AS placed
        GROUP BY label
    ) AS by_class;

    layer := spoor._bkm_layer(
        format('%slogs, greatest(%s) AS peak', carried, spoor._for_each('logs[%s]', clusters)), layer);
    layer := spoor._bkm_layer(format('%sARRAY[%s] AS odds', carried, odds), layer);
    RETURN spoor._bkm_layer(format(
        $sql$%sodds, nullif(%s, 'NaN') AS total, array_position(odds, nullif(greatest(%s), 'NaN')) AS best$sql$,
        carried, spoor._for_each('odds[%s]', classes, ' + '), spoor._for_each('odds[%s]', classes)), layer);
END
$$;

-- The same for the rows of a source, or with no source for an outer query's row.
CREATE OR REPLACE FUNCTION spoor._bkm_scored(source regclass, bkm spoor._bkm, carried jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT spoor._bkm_posterior(spoor._bkm_layer(
        names || spoor._bkm_standardised(bkm.axes, $sql$CASE WHEN abs(x%1$s) > 1e50 THEN 'NaN' ELSE x%1$s END$sql$),
        spoor._bkm_features(source, bkm, carried)), bkm, names)
    FROM (SELECT coalesce(string_agg(format('%I, ', key), ''), '') FROM jsonb_object_keys(carried) AS key) AS c (names)
$$;

-- The `best` class as a value of the label column's type. A domain, or a type that may hold one,
-- could run its owner's code as whoever uses the model, so those come back as text.
CREATE OR REPLACE FUNCTION spoor._bkm_best_label(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('CASE best %s ELSE NULL::%s END',
                  string_agg(format('WHEN %s THEN %L::%s', place, label, type_name), ' '), type_name)
    FROM unnest(spoor._bkm_labels(bkm)) WITH ORDINALITY AS class (label, place), coalesce((
        SELECT format_type(oid, CASE WHEN typmodin::oid <> 0 THEN bkm.label_typmod END) FROM pg_type
        WHERE (typnamespace = 'pg_catalog'::regnamespace OR typtype IN ('b', 'e') AND typelem = 0)
          AND oid::regtype::text = bkm.label_type
    ), 'text') AS type_name
    GROUP BY type_name
$$;
