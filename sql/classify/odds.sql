-- The queries that give a point's odds. Each function wraps a FROM item in another, with one more step done:
--   x1, x2, ...  ->  z1, z2, ...  ->  logs (each cluster's log density)  ->  odds (each class's)  ->  total and best
-- `carried` lists the columns to pass through, each followed by a comma.

-- A cluster's log(share * density) at z1, z2, ... and `levels`, up to a constant, written out term by term.
-- A feature that is NULL adds nothing. Where points are `complete`, the logs of the spreads are summed beforehand.
CREATE OR REPLACE FUNCTION spoor._bkm_log_density(
    own spoor._bkm_cluster, correlated integer[], categories spoor._bkm_category[], complete boolean
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH normals AS (
        SELECT j, ln(spread) / 2 AS log_deviation,
               format('(z%1$s - %2$L) * (z%1$s - %2$L) * %3$L', j, mean, 0.5 / spread) AS half_square
        FROM unnest(own.means, own.spreads) WITH ORDINALITY AS cell (mean, spread, j) WHERE spread IS NOT NULL
    )
    SELECT concat(
        format('%L::float8', ln(own.share) - (SELECT coalesce(sum(log_deviation), 0) FROM normals WHERE complete)),
        (SELECT string_agg(CASE WHEN complete THEN ' - ' || half_square
                                ELSE format(' - coalesce(%s + %L, 0)', half_square, log_deviation) END, '' ORDER BY j)
         FROM normals),
        ' + coalesce(' || spoor._bkm_polynomial(own.interactions, correlated) || ', 0)',
        (SELECT string_agg(format(' + coalesce((%L::float8[])[levels[%s] - %s], 0)',
                                  own.log_frequencies[after + 1:after + cardinality(levels)], ordinality, after), '')
         FROM unnest(categories) WITH ORDINALITY WHERE own.log_frequencies IS NOT NULL))
$$;

-- The array of those for all clusters.
CREATE OR REPLACE FUNCTION spoor._bkm_log_densities(bkm spoor._bkm, complete boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN format('ARRAY[%s]', array_to_string(ARRAY(
        SELECT spoor._bkm_log_density(own, bkm.correlated, bkm.categories, complete)
        FROM unnest(bkm.clusters) AS own WHERE weight > 0), E',\n'));
END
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
        'interactions', CASE WHEN bkm.correlated IS NOT NULL THEN
            ' + CASE WHEN array_position(products, NULL) > 0 THEN 0'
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
    SELECT CASE WHEN spoor._bkm_levels(bkm) = 0 THEN points ELSE spoor._bkm_layer(
        format('%s%s, ARRAY[%s] AS levels', carried, spoor._for_each('z%s', bkm.dimensions),
               array_to_string(spoor._bkm_point_levels(bkm), ', ')), points) END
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

-- The classes' uncalibrated `odds`, in the order of _bkm_labels, with their `total` and `best`. `complete` says
-- that no point lacks a feature. For `one_row`, a loop saves more planning than it costs.
CREATE OR REPLACE FUNCTION spoor._bkm_mixture(
    points text, bkm spoor._bkm, carried text, complete boolean DEFAULT FALSE, one_row boolean DEFAULT FALSE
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
    layer := spoor._bkm_layer(carried || CASE WHEN spoor._bkm_unrolls(bkm) AND NOT one_row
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

-- The same, calibrated if the model is.
CREATE OR REPLACE FUNCTION spoor._bkm_posterior(points text, bkm spoor._bkm, carried text, one_row boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mixture text := spoor._bkm_mixture(points, bkm, carried, FALSE, one_row);
BEGIN
    RETURN CASE WHEN bkm.calibration IS NULL THEN mixture ELSE spoor._bkm_totalled(
        spoor._bkm_layer(format('%s%s AS odds', carried, spoor._bkm_calibrated_odds(bkm)),
                         spoor._bkm_evidence(mixture, bkm, carried)),
        cardinality(spoor._bkm_labels(bkm)), carried) END;
END
$$;

-- The same for a FROM item of _bkm_features.
CREATE OR REPLACE FUNCTION spoor._bkm_scored(given text, bkm spoor._bkm, carried text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT spoor._bkm_posterior(spoor._bkm_layer(
        carried || spoor._bkm_standardised(bkm.axes, $sql$CASE WHEN abs(x%1$s) > 1e50 THEN 'NaN' ELSE x%1$s END$sql$),
        given), bkm, carried, FALSE)
$$;
