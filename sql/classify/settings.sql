-- The arguments of training.

CREATE OR REPLACE FUNCTION spoor._bkm_form(distance text, nearest text)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object(
        'distance', spoor._choice('distance', distance, '{horizontal, temporary, nested, hybrid, vertical, udf}'),
        'nearest', CASE WHEN nearest IS NOT NULL THEN spoor._choice('nearest', nearest, '{case, aggregate}') END)
$$;

-- The columns with no other job, as the settings `features` and, with the reason for each, `left_out`.
-- `picks_features` lets training leave more out.
-- An array of numbers is taken only if it is the one numeric column, and then stands alone.
CREATE OR REPLACE FUNCTION spoor._bkm_default_features(source regclass, taken text[], classic boolean, derives boolean)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH columns AS (
        SELECT name, place, found, spoor._is_number(found) AS is_number, spoor._bkm_is_vector(found) AS is_vector
        FROM unnest(spoor._column_names(source)) WITH ORDINALITY AS listed (name, place),
             spoor._column_type(source, name) AS found
        WHERE array_position(taken, name) IS NULL
    ), judged AS (
        SELECT name, place, CASE
            WHEN takes_array THEN CASE WHEN NOT is_vector THEN 'an array cannot be used beside other features' END
            WHEN is_vector THEN 'an array cannot be used beside other features'
            WHEN NOT classic AND EXISTS (
                SELECT FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
                WHERE conrelid = source AND contype = 'p' AND attname = name) THEN 'it is the primary key'
            WHEN is_number THEN NULL
            WHEN derives AND (spoor._bkm_is_time(found) OR found = 'jsonb'::regtype) THEN NULL
            WHEN NOT spoor._bkm_is_category(found) THEN format('its type is %s', found)
            WHEN classic THEN 'the classic model takes only numbers' END AS reason
        FROM columns, (SELECT count(*) = 1 AND bool_and(is_vector) AS takes_array
                       FROM columns WHERE is_number OR is_vector) AS numeric_columns
    )
    SELECT jsonb_build_object(
        'picks_features', TRUE,
        'features', coalesce(array_agg(name ORDER BY place) FILTER (WHERE reason IS NULL), '{}'),
        'left_out', coalesce(jsonb_object_agg(name, reason) FILTER (WHERE reason IS NOT NULL), '{}'))
    FROM judged
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_require_features(source regclass, bkm spoor._bkm)
RETURNS void
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(bkm.dimensions > 0, format('%s has no feature to learn from', source), concat(
        string_agg(format('Column %I is left out: %s. ', key, value), ''),
        'Name numeric, text, enum, boolean, time or jsonb columns, or one array column, in features.'))
    FROM jsonb_each_text(bkm.left_out)
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_too_many_features(bkm spoor._bkm)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE program_limit_exceeded USING
        MESSAGE = format('%s features, from column %I on, are more than the limit of 500',
                         bkm.dimensions, bkm.features[1]);
END
$$;

-- Whether training looks for features in parts of columns unasked. Naive Bayes and fixed settings do not.
CREATE OR REPLACE FUNCTION spoor._bkm_derives_features(settings jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._bkm_is_tuned(settings) AND NOT spoor._bkm_is_naive(settings) $$;

-- What can be checked without the source.
CREATE OR REPLACE FUNCTION spoor._bkm_check_settings(settings jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_ranges(settings, '{"k": [1, 256], "variance_floor": [0, 100], "shrinkage": [0, 1],
        "max_iterations": [1, 10000], "tolerance": [0, 100], "scans": [0, 3]}');
    PERFORM spoor._choice('transform', settings ->> 'transform', '{auto, none, log}'),
            spoor._choice('covariance', coalesce(settings ->> 'covariance', 'auto'), '{auto, diagonal, full}'),
            spoor._choice('init', settings ->> 'init', '{kmeans++, random}'),
            spoor._bkm_form(settings ->> 'distance', settings ->> 'nearest');
    PERFORM spoor._require(label IS NOT NULL AND seed IS NOT NULL, 'label and seed must not be NULL'),
            spoor._require(coalesce(array_ndims(features), 1) = 1, 'features must be a list of column names')
    FROM jsonb_to_record(settings)
        AS given (label text, seed bigint, features text[], balanced boolean, classic boolean, k integer);
END
$$;

-- `given` with defaults for what it leaves out, checked.
CREATE OR REPLACE FUNCTION spoor._bkm_settings(source regclass, given jsonb)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    settings jsonb := '{"id": "id", "engine": "auto", "balanced": false, "transform": "auto", "init": "kmeans++",
        "max_iterations": 50, "tolerance": 1e-4, "distance": "horizontal", "seed": 0,
        "covariance": "auto", "classic": false}' || jsonb_strip_nulls(given);
BEGIN
    PERFORM spoor._column_type(source, settings ->> 'label'), spoor._bkm_check_settings(settings);
    PERFORM spoor._column_type(source, settings ->> name) FROM unnest('{weights, groups}'::text[]) AS name
    WHERE settings ? name;

    IF settings ->> 'id' = 'id' AND 'id' <> ALL(spoor._column_names(source)) THEN
        settings := settings - 'id';
    ELSE
        PERFORM spoor._column_type(source, settings ->> 'id');
    END IF;
    IF NOT settings ? 'features' THEN
        settings := settings || spoor._bkm_default_features(source, ARRAY[
            settings ->> 'label', settings ->> 'id', settings ->> 'weights', settings ->> 'groups'
        ], (settings -> 'classic')::boolean, spoor._bkm_derives_features(settings));
    END IF;
    RETURN settings;
END
$$;

-- A model that knows its columns and nothing else yet.
CREATE OR REPLACE FUNCTION spoor._bkm_blank(source regclass, settings jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bkm spoor._bkm := jsonb_populate_record(NULL::spoor._bkm, settings);
BEGIN
    bkm.label_column := settings ->> 'label';
    bkm.label_type := spoor._column_type(source, bkm.label_column);
    bkm.label_typmod := (SELECT atttypmod FROM pg_attribute WHERE attrelid = source AND attname = bkm.label_column);
    bkm.dimensions := cardinality(bkm.features);
    bkm.left_out := coalesce(bkm.left_out, '{}');
    PERFORM spoor._bkm_require_features(source, bkm);
    PERFORM spoor._require(array_position(bkm.features, bkm.label_column) IS NULL,
                           format('column %I cannot be both the label and a feature', bkm.label_column));
    PERFORM spoor._require(count(*) = 1, format('column %s is among the features twice', feature))
    FROM unnest(bkm.features) AS feature GROUP BY feature;

    bkm.is_array := bkm.dimensions = 1 AND spoor._bkm_is_vector(spoor._column_type(source, bkm.features[1]));
    bkm.booleans := ARRAY(SELECT feature FROM unnest(bkm.features) AS feature
                          WHERE spoor._column_type(source, feature) = 'boolean'::regtype);
    -- This reason, like all others, is dropped for a column that turns out to give a feature.
    bkm.left_out := bkm.left_out || (
        SELECT coalesce(jsonb_object_agg(feature, 'it holds no object with numbers'), '{}')
        FROM unnest(bkm.features) AS feature WHERE spoor._column_type(source, feature) = 'jsonb'::regtype);
    bkm := spoor._bkm_with_features(source, bkm, spoor._bkm_first_features(source, bkm.features, bkm.classic));
    PERFORM spoor._bkm_check_features(source, bkm);
    IF bkm.is_array THEN
        EXECUTE format('SELECT cardinality(%1$I) FROM %2$s WHERE cardinality(%1$I) > 0 AND %3$s IS NOT NULL LIMIT 1',
                       bkm.features[1], source, spoor._bkm_label_and_weight(source, bkm) ->> 'label')
        INTO bkm.dimensions;
        PERFORM spoor._require(bkm.dimensions > 0,
                               format('column %I of %s has no values in labelled rows', bkm.features[1], source));
    END IF;
    IF bkm.dimensions > 500 THEN
        PERFORM spoor._bkm_too_many_features(bkm);
    END IF;
    RETURN bkm;
END
$$;

-- The select list of every column that training reads.
CREATE OR REPLACE FUNCTION spoor._bkm_read_columns(bkm spoor._bkm, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(DISTINCT quote_ident(name), ', ')
    FROM unnest(bkm.features || ARRAY[bkm.label_column, bkm.weights, settings ->> 'id', settings ->> 'groups']) AS name
$$;
