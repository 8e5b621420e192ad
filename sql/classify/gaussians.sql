-- From clusters to probabilities.

-- Fills in what follows from each cluster's statistics. A cluster that never saw a feature borrows its class's
-- mean and variance for it, or else the whole table's. Naive Bayes adds 1e-9 of the largest variance to each,
-- but where that would drown a feature in small units, 1e-9 of its own.
CREATE OR REPLACE FUNCTION spoor._bkm_regularised(bkm spoor._bkm)
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    categories integer[] := ARRAY(SELECT feature FROM unnest(bkm.categories));
    pulls float8[] := ARRAY(SELECT spoor._bkm_pull(bkm.shrinkage, bkm.correlated, members) FROM unnest(bkm.clusters));
    given spoor._bkm_cluster[] := bkm.clusters;
BEGIN
    bkm.clusters := ARRAY(
        WITH cells AS (
            SELECT c.ordinality::integer AS place, label, cluster, members, weight, j, n, mean, variance,
                   sum(weight) OVER in_class AS class_weight, sum(weight) OVER overall AS total_weight,
                   sum(n * mean) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_mean,
                   sum(n * (variance + mean * mean)) OVER in_class / nullif(sum(n) OVER in_class, 0) AS class_square,
                   sum(n * mean) OVER overall / nullif(sum(n) OVER overall, 0) AS total_mean,
                   sum(n * (variance + mean * mean)) OVER overall / nullif(sum(n) OVER overall, 0) AS total_square,
                   sum(n * variance) OVER overall / nullif(sum(n) OVER overall, 0) AS pooled
            FROM unnest(given) WITH ORDINALITY AS c,
                 unnest(counts, means, variances) WITH ORDINALITY AS cell (n, mean, variance, j)
            WINDOW overall AS (PARTITION BY j), in_class AS (PARTITION BY j, label)
        ), totalled AS (
            SELECT *, CASE WHEN total_square - total_mean ^ 2 > 1e-12 * total_square + 1e-90 AND j <> ALL(categories)
                           THEN total_square - total_mean ^ 2 END AS total
            FROM cells
        ), spread AS (
            SELECT place, label, cluster, members, weight, j, n, variance,
                   CASE WHEN n > 0 OR weight = 0 THEN mean ELSE coalesce(class_mean, total_mean, 0) END AS mean,
                   weight / CASE WHEN bkm.balanced THEN class_weight * (SELECT count(DISTINCT label) FROM cells)
                                 ELSE total_weight END AS share,
                   (1 - pulls[place]) * CASE WHEN n > 0 THEN variance
                                             ELSE greatest(coalesce(class_square - class_mean ^ 2, total), 0) END
                       + pulls[place] * pooled + 0 * total + coalesce(
                           (bkm.variance_floor + 1e-9) * total,
                           1e-9 * CASE WHEN bkm.classic OR 1e-9 * max(total) OVER () <= 0.01 * pooled
                                       THEN max(total) OVER () ELSE total END) AS spread
            FROM totalled
        )
        SELECT (label, cluster, members, weight, array_agg(n ORDER BY j), array_agg(mean ORDER BY j),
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

-- The array of each cluster's log(share * density) at z1, z2, ... and `levels`, up to a constant.
CREATE OR REPLACE FUNCTION spoor._bkm_log_densities(bkm spoor._bkm, complete boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ARRAY[%s]', string_agg(
        format('%L::float8%s', ln(share) - CASE WHEN complete THEN coalesce(norm, 0) ELSE 0 END,
               concat(terms, ' + coalesce(' || spoor._bkm_polynomial(interactions, bkm.correlated) || ', 0)', lookups)),
        E',\n' ORDER BY own.ordinality))
    FROM unnest(bkm.clusters) WITH ORDINALITY AS own, LATERAL (
        SELECT sum(ln(spread) / 2) AS norm, string_agg(CASE WHEN complete
            THEN format(' - (z%1$s - %2$L) * (z%1$s - %2$L) * %3$L', j, mean, 0.5 / spread)
            ELSE format(' - coalesce((z%1$s - %2$L) * (z%1$s - %2$L) * %3$L + %4$L, 0)',
                        j, mean, 0.5 / spread, ln(spread) / 2) END, '') AS terms
        FROM unnest(means, spreads) WITH ORDINALITY AS cell (mean, spread, j)
        WHERE spread IS NOT NULL
    ) AS product, LATERAL (
        SELECT string_agg(format(' + coalesce((%L::float8[])[levels[%s] - %s], 0)',
                                 log_frequencies[after + 1:after + cardinality(levels)], c.ordinality, after), '') AS lookups
        FROM unnest(bkm.categories) WITH ORDINALITY AS c WHERE log_frequencies IS NOT NULL
    ) AS frequencies
    WHERE weight > 0
$$;

-- The same from array constants: slower for each row, but small enough to plan for any model.
CREATE OR REPLACE FUNCTION spoor._bkm_looped_log_densities(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$ARRAY(
        SELECT ln(share) - (
            SELECT coalesce(sum((z - mean) * (z - mean) / spread + ln(spread)) / 2, 0)
            FROM unnest(point, means, spreads) AS cell (z, mean, spread)){interactions}{frequencies}
        FROM (SELECT ARRAY[{point}] AS point, ARRAY[{products}]::float8[] AS products OFFSET 0) AS given,
             (VALUES {clusters}) AS clusters (place, share, means, spreads, interactions, log_frequencies)
        ORDER BY place)$sql$,
        'point', spoor._for_each('z%s', bkm.dimensions), 'products', spoor._bkm_for_each_product('%s', bkm.correlated),
        'interactions', CASE WHEN bkm.correlated IS NOT NULL THEN ' + CASE WHEN array_position(products, NULL) > 0 THEN 0'
            ' ELSE (SELECT sum(a * b) FROM unnest(products, interactions) AS term (a, b)) END' END,
        'frequencies', CASE WHEN spoor._bkm_levels(bkm) > 0
            THEN ' + (SELECT coalesce(sum(log_frequencies[level]), 0) FROM unnest(levels) AS level)' END,
        'clusters', (
            SELECT string_agg(format('(%s, %L::float8, %L::float8[], %L::float8[], %L::float8[], %L::float8[])',
                                     ordinality, share, means, spreads, interactions, log_frequencies), ', ')
            FROM unnest(bkm.clusters) WITH ORDINALITY WHERE weight > 0))
$$;

-- The points, with the array of their `levels` if the model has categories.
CREATE OR REPLACE FUNCTION spoor._bkm_levelled(points text, bkm spoor._bkm, carried text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN spoor._bkm_levels(bkm) = 0 THEN points ELSE spoor._bkm_layer(format('%s%s, ARRAY[%s] AS levels',
        carried, spoor._for_each('z%s', bkm.dimensions), array_to_string(spoor._bkm_point_levels(bkm), ', ')), points) END
$$;

-- From a FROM item with `odds`, one that also has their `total` and the place of the `best`, or
-- NULLs for an unusable row.
CREATE OR REPLACE FUNCTION spoor._bkm_totalled(below text, classes integer, carried text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._bkm_layer(format(
        $sql$%sodds, nullif(%s, 'NaN') AS total, array_position(odds, nullif(greatest(%s), 'NaN')) AS best$sql$,
        carried, spoor._for_each('odds[%s]', classes, ' + '), spoor._for_each('odds[%s]', classes)), below)
$$;

-- The form in which to score a table's rows. SQL takes 12 ns for a term, and several times that once the
-- terms outgrow the processor's cache, while a call of the kernel costs about as much as 3,000 terms.
-- Citus's workers may lack Python.
CREATE OR REPLACE FUNCTION spoor._bkm_bulk_form(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN terms > 3000 AND NOT spoor._has_citus() AND spoor._has_python() THEN 'kernel' ELSE 'unrolled' END
    FROM (SELECT sum(2 * bkm.dimensions + 4 + coalesce(cardinality(interactions), 0)) AS terms FROM unnest(bkm.clusters)) AS size
$$;

-- A FROM item with the `carried` columns and the `odds` from the kernel.
-- Each process gets the model with its first row.
CREATE OR REPLACE FUNCTION spoor._bkm_kernel_odds(points text, bkm spoor._bkm, carried text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT spoor._bkm_layer(
        format($sql$%sCASE WHEN logs IS NULL THEN array_fill('NaN'::float8, ARRAY[%s]) ELSE ARRAY[%s] END AS odds$sql$,
               carried, classes, spoor._for_each('exp(logs[%s] / 1e15::float8)', classes)),
        spoor._bkm_layer(carried || spoor._fill($sql$
            CASE WHEN 'NaN' = ANY(ARRAY[{used}]::float8[]) THEN NULL
                 ELSE coalesce(spoor._py_bkm_log_odds({key}, ARRAY[{point}], NULL),
                               spoor._bkm_first_log_odds({key}, ARRAY[{point}], {bkm})) END AS logs
        $sql$,
        'used', (SELECT string_agg(DISTINCT 'z' || j, ', ')
                 FROM unnest(bkm.clusters), unnest(spreads) WITH ORDINALITY AS cell (spread, j) WHERE spread IS NOT NULL),
        'key', quote_literal(encode(sha256(textsend(stored)), 'hex')),
        'point', spoor._for_each('z%s', bkm.dimensions), 'bkm', quote_literal(stored)), points))
    FROM (SELECT to_json(bkm)::text AS stored OFFSET 0) AS model, cardinality(spoor._bkm_labels(bkm)) AS classes
$$;

-- A FROM item with the `carried` columns (each followed by a comma), and the classes' uncalibrated `odds`, in the
-- order of _bkm_labels, with their `total` and `best`. The `form` is 'unrolled', 'kernel' or 'looped', which for
-- a few rows saves more planning than it costs.
CREATE OR REPLACE FUNCTION spoor._bkm_mixture(
    points text, bkm spoor._bkm, carried text, complete boolean DEFAULT FALSE, form text DEFAULT 'unrolled'
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    clusters integer;
    classes integer;
    odds text;
    layer text;
BEGIN
    IF form = 'kernel' THEN
        RETURN spoor._bkm_totalled(spoor._bkm_kernel_odds(points, bkm, carried), cardinality(spoor._bkm_labels(bkm)), carried);
    END IF;
    layer := spoor._bkm_layer(carried || CASE WHEN spoor._bkm_unrolls(bkm) AND form = 'unrolled'
        THEN spoor._bkm_log_densities(bkm, complete)
        ELSE spoor._bkm_looped_log_densities(bkm) END || ' AS logs', spoor._bkm_levelled(points, bkm, carried));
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
    RETURN spoor._bkm_totalled(spoor._bkm_layer(format('%sARRAY[%s] AS odds', carried, odds), layer), classes, carried);
END
$$;

-- The same, calibrated if the model is. Every prediction goes through this.
CREATE OR REPLACE FUNCTION spoor._bkm_posterior(points text, bkm spoor._bkm, carried text, form text)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mixture text := spoor._bkm_mixture(points, bkm, carried, FALSE, form);
BEGIN
    RETURN CASE WHEN bkm.calibration IS NULL THEN mixture ELSE spoor._bkm_totalled(
        spoor._bkm_layer(format('%s%s AS odds', carried, spoor._bkm_calibrated_odds(bkm)),
                         spoor._bkm_evidence(mixture, bkm, carried)),
        cardinality(spoor._bkm_labels(bkm)), carried) END;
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
        spoor._bkm_features(source, bkm, carried)), bkm, names,
        CASE WHEN source IS NULL THEN 'unrolled' ELSE spoor._bkm_bulk_form(bkm) END)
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
