-- Models as rows of the registry.

-- Whether a cluster has as many products and tallies, or terms made from them, as its model calls for.
CREATE OR REPLACE FUNCTION spoor._bkm_fits_extras(
    correlated integer[], levels integer, products double precision[], tallies double precision[]
)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(cardinality(products), 0)
           = coalesce((cardinality(correlated) + 1) * (cardinality(correlated) + 2) / 2, 0)
       AND coalesce(cardinality(tallies), 0) = levels
       AND 1e230 > ALL(coalesce(products || tallies, '{}')) AND -1e230 < ALL(coalesce(products || tallies, '{}'))
$$;

-- The bounds are wider than any data can reach, and narrow enough that no square overflows.
CREATE OR REPLACE FUNCTION spoor._bkm_is_valid(bkm spoor._bkm)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT bkm.dimensions BETWEEN 1 AND 500 AND bkm.k BETWEEN 1 AND 256 AND bkm.iterations BETWEEN 0 AND 2e9
       AND cardinality(bkm.features) = CASE bkm.is_array WHEN TRUE THEN 1 WHEN FALSE THEN bkm.dimensions END
       AND array_position(bkm.features || bkm.label_column, NULL) IS NULL
       AND bkm.shrinkage BETWEEN 0 AND 1 AND coalesce(bkm.variance_floor, 0) BETWEEN 0 AND 100
       AND (SELECT count(*) FILTER (
                       WHERE abs(centre) < 1e60 AND scale BETWEEN 1e-60 AND 1e60
                         AND (width IS NULL OR width BETWEEN 1e-60 AND 1e60 AND abs(origin) < 1e60)) = bkm.dimensions
                   AND count(*) = bkm.dimensions
            FROM unnest(bkm.axes))
       AND (SELECT bool_or(weight > 0) AND bool_and(coalesce(
                label IS NOT NULL AND cluster BETWEEN 1 AND 256 AND members >= 0
                AND (weight = 0 OR weight > 0 AND share > 0) AND (0 < ALL(spreads)) IS NOT FALSE
                AND bkm.dimensions = ALL(ARRAY[cardinality(counts), cardinality(means), cardinality(variances),
                                               cardinality(spreads)])
                AND 0 <= ALL(counts || variances) AND -1e110 < ALL(means)
                AND 1e110 > ALL(counts || means || weight || share) AND 1e220 > ALL(variances)
                AND (weight = 0 OR spoor._bkm_fits_extras(bkm.correlated, levels, products, tallies)
                                   AND spoor._bkm_fits_extras(bkm.correlated, levels, interactions, log_frequencies)
                                   AND 0 <= ALL(coalesce(tallies, '{}') || coalesce(products[1], 0))), FALSE))
            FROM unnest(bkm.clusters), spoor._bkm_levels(bkm) AS levels)
       AND (bkm.correlated IS NULL OR cardinality(bkm.correlated) BETWEEN 2 AND 64
            AND bkm.correlation BETWEEN 0 AND 0.999
            AND 1 <= ALL(bkm.correlated) AND bkm.dimensions >= ALL(bkm.correlated))
       AND NOT EXISTS (
            SELECT FROM (SELECT *, sum(cardinality(levels)) OVER (ORDER BY feature) AS reached
                         FROM unnest(bkm.categories)) AS c
            WHERE (feature BETWEEN 1 AND bkm.dimensions AND NOT bkm.is_array AND after + cardinality(levels) = reached
                   AND array_position(levels, NULL) IS NULL) IS NOT TRUE)
       AND (SELECT count(DISTINCT label) FILTER (WHERE slope BETWEEN 0.01 AND 10 AND abs(shift) <= 50) = count(*)
            FROM unnest(bkm.calibration))
       AND coalesce(cardinality(bkm.parts), bkm.dimensions) = bkm.dimensions
       AND NOT EXISTS (SELECT FROM unnest(bkm.parts)
                       WHERE bkm.is_array OR kind NOT IN ('missing', 'trend', 'hour', 'weekday', 'month', 'key'))
       AND NOT EXISTS (
            SELECT FROM unnest(bkm.profile)
            WHERE (abs(centre) < 1e60 AND coalesce(width, 1) BETWEEN 1e-60 AND 1e60 AND 0 < ALL(sizes)) IS NOT TRUE)
       AND jsonb_typeof(coalesce(bkm.left_out, '{}')) = 'object'
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_parsed(parameters jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bkm spoor._bkm;
BEGIN
    bkm := jsonb_populate_record(NULL::spoor._bkm, parameters - '{ordering, newest}'::text[]);
    PERFORM spoor._require(spoor._bkm_is_valid(bkm), 'its clusters do not fit its features');
    RETURN bkm;
EXCEPTION WHEN data_exception THEN
    PERFORM spoor._damaged_model(SQLERRM);
END
$$;

-- The arguments that a version was trained with. Before there was a choice, every model was classic.
CREATE OR REPLACE FUNCTION spoor._bkm_stored_settings(version spoor._model_versions)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._bkm_check_settings(version.settings);
    RETURN '{"classic": true}' || version.settings;
EXCEPTION WHEN data_exception THEN
    PERFORM spoor._damaged_model(SQLERRM);
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_current(model text)
RETURNS spoor._bkm
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._bkm_parsed((spoor._current_version(model, 'bkm')).parameters) $$;

-- The reason for each column that has no effect. A constant number stays a feature, since an update may vary it.
CREATE OR REPLACE FUNCTION spoor._bkm_unused(bkm spoor._bkm)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(bkm.left_out, '{}') || coalesce(jsonb_object_agg((spoor._bkm_feature_names(bkm))[j], reason), '{}')
    FROM (
        SELECT j, CASE WHEN sum(n) > 0 THEN 'it has only one value' ELSE 'it has no values' END AS reason
        FROM unnest(bkm.clusters), unnest(counts, spreads) WITH ORDINALITY AS cell (n, spread, j)
        WHERE NOT bkm.is_array AND j NOT IN (SELECT feature FROM unnest(bkm.categories))
        GROUP BY j HAVING count(spread) = 0
    ) AS constants
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_summary(bkm spoor._bkm, settings jsonb)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object(
        'rows', sum(members), 'skipped', bkm.skipped, 'classes', count(DISTINCT label), 'features', bkm.dimensions,
        'k', bkm.k, 'clusters', count(*), 'variance_floor', bkm.variance_floor, 'shrinkage', bkm.shrinkage,
        'transform', CASE WHEN EXISTS (SELECT FROM unnest(bkm.axes) WHERE width > 0) THEN 'log' ELSE 'none' END,
        'iterations', bkm.iterations, 'movement', bkm.movement,
        'converged', bkm.k = 1 OR coalesce(bkm.movement <= (settings ->> 'tolerance')::float8, FALSE),
        'covariance', CASE WHEN bkm.correlated IS NULL THEN 'diagonal' ELSE 'full' END, 'correlation', bkm.correlation,
        'focus', bkm.focus, 'calibrated', bkm.calibration IS NOT NULL, 'left_out', spoor._bkm_unused(bkm),
        'engine', settings -> 'engine', 'validation', bkm.validation)
    FROM unnest(bkm.clusters) WHERE weight > 0
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_check_size(bkm spoor._bkm, classes bigint, k integer)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF classes > 2000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('column %I has more than 2000 classes', bkm.label_column),
            HINT = 'The label must be a category. Put a measurement into bins first.';
    ELSIF classes * k * bkm.dimensions > 100000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('%s classes with k = %s and %s features are too many', classes, k, bkm.dimensions),
            HINT = 'Their product may be at most 100000.';
    ELSIF classes * k * spoor._bkm_levels(bkm) > 1000000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('%s classes with k = %s and %s values in categories are too many',
                             classes, k, spoor._bkm_levels(bkm)),
            HINT = 'Their product may be at most 1000000.';
    END IF;
END
$$;

-- Stores a fitted model as a draft.
CREATE OR REPLACE FUNCTION spoor._bkm_store(
    bkm spoor._bkm, source regclass, settings jsonb, part_of bigint DEFAULT NULL
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
SET jit = off
AS $$
DECLARE
    draft bigint;
BEGIN
    PERFORM spoor._bkm_check_classes(source, bkm, cardinality(spoor._bkm_labels(bkm)), 2);
    bkm := spoor._bkm_regularised(bkm);
    draft := spoor._draft_version(
        'bkm', source, settings, to_jsonb(bkm) - '{validation, ordering, newest}'::text[], part_of);
    UPDATE spoor._model_versions v SET summary = spoor._bkm_summary(bkm, v.settings) WHERE id = draft;
    RETURN draft;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_check_classes(source regclass, bkm spoor._bkm, classes bigint, needed integer)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF classes < needed THEN
        RAISE data_exception USING
            MESSAGE = format('column %I of %s has %s', bkm.label_column, source,
                             CASE classes WHEN 0 THEN 'no labelled row' ELSE 'only one class' END),
            HINT = 'A classifier needs rows of at least two classes, with weights above zero.';
    END IF;
    PERFORM spoor._bkm_check_size(bkm, classes, coalesce(bkm.k, 1));
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_publish(draft bigint, model text)
RETURNS spoor.bkm_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(NULL::spoor.bkm_summary,
        summary || jsonb_build_object('version', spoor._publish_version(draft, _bkm_publish.model, summary)))
    FROM spoor._model_versions WHERE id = draft
$$;
