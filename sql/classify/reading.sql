-- Queries that read a source as rows (label, w, x1, x2, ...) or, in standard units, as points
-- (label, w, z1, z2, ...). A row that cannot be learnt has a NULL label.

-- A subquery whose columns are computed once, however often the query above names them. The planner
-- never flattens one with a volatile column, and this one folds to NULL. OFFSET 0 would do the same,
-- but would keep the query from being sent to shards.
CREATE OR REPLACE FUNCTION spoor._bkm_layer(columns text, below text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(E'(SELECT %s, CASE WHEN false THEN clock_timestamp() END AS fence\n%s) AS layer',
                  columns, 'FROM ' || below)
$$;

-- Types whose equal values can print differently, or that compare faster as they are, are left
-- alone. Any other label is compared as text.
CREATE OR REPLACE FUNCTION spoor._bkm_label_expression(source regclass, label text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN spoor._is_number(found) OR found = ANY('{date, timestamp, timestamptz, interval}'::regtype[])
             OR found = 'boolean'::regtype AND NOT spoor._has_citus()  -- It cannot pass on CASE b WHEN 'true'.
        THEN format('%I::%s', label, found)
        ELSE spoor._text_expression(source, label)
    END
    FROM spoor._column_type(source, label) AS found
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_is_vector(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT EXISTS (SELECT FROM pg_type WHERE typarray = column_type AND spoor._is_number(oid)) $$;

CREATE OR REPLACE FUNCTION spoor._bkm_check_features(source regclass, bkm spoor._bkm)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._wrong_column_type(source, name, expected)
    FROM spoor._bkm_listed_features(bkm), spoor._column_type(source, name) AS type, LATERAL (SELECT CASE
        WHEN bkm.is_array THEN CASE WHEN NOT spoor._bkm_is_vector(type) THEN 'an array of numbers' END
        WHEN (part).kind = 'missing' THEN NULL
        WHEN (part).kind = 'key' THEN CASE WHEN type <> 'jsonb'::regtype THEN 'jsonb' END
        WHEN (part).kind IS NOT NULL THEN
            CASE WHEN NOT (spoor._bkm_is_time(type) OR (part).is_text AND spoor._bkm_is_category(type))
                THEN 'a time' END
        WHEN j IN (SELECT feature FROM unnest(bkm.categories)) THEN
            CASE WHEN NOT (spoor._bkm_is_category(type) OR name = ANY(bkm.booleans) AND spoor._is_number(type))
                 THEN 'text, an enum or a boolean' END
        WHEN NOT spoor._is_number(type) AND type <> 'boolean'::regtype THEN 'a number' END) AS wrong (expected)
    WHERE expected IS NOT NULL;
END
$$;

-- What to call each feature: its column with any part, or its place in the array.
CREATE OR REPLACE FUNCTION spoor._bkm_feature_names(bkm spoor._bkm)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN bkm.is_array
        THEN ARRAY(SELECT format('%s[%s]', bkm.features[1], j) FROM generate_series(1, bkm.dimensions) AS j)
        ELSE ARRAY(SELECT name || coalesce('.' || (part).key, ' (' || (part).kind || ')', '')
                   FROM spoor._bkm_listed_features(bkm) ORDER BY j) END
$$;

-- The expression of each feature as a number. With no source, columns have the types that they had in training.
CREATE OR REPLACE FUNCTION spoor._bkm_column_expressions(source regclass, bkm spoor._bkm)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(CASE
        WHEN category.feature IS NOT NULL THEN spoor._bkm_level_expression(
            CASE WHEN name = ANY(bkm.booleans) AND spoor._is_number(found) AND value = quote_ident(name)
                 THEN format('(%s <> 0)', value) ELSE value END, category)
        WHEN coalesce(found = 'boolean'::regtype, name = ANY(bkm.booleans)) THEN value || '::integer::float8'
        ELSE value || '::float8' END ORDER BY j)
    FROM unnest(bkm.features, spoor._bkm_value_expressions(source, bkm)) WITH ORDINALITY AS listed (name, value, j)
    LEFT JOIN unnest(bkm.categories) AS category ON category.feature = j,
    LATERAL (SELECT CASE WHEN source IS NOT NULL THEN spoor._column_type(source, name) END AS found) AS typed
$$;

-- A FROM item with x1, x2, ... and the columns in `carried`, a map from name to expression.
-- An array of the wrong shape reads as NaN throughout. With no source it reads an outer query's row.
CREATE OR REPLACE FUNCTION spoor._bkm_features(source regclass, bkm spoor._bkm, carried jsonb)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    computed text := (SELECT string_agg(format('%s AS %I, ', value, key), '') FROM jsonb_each_text(carried));
BEGIN
    IF source IS NOT NULL THEN
        PERFORM spoor._bkm_check_features(source, bkm);
    END IF;
    IF NOT bkm.is_array THEN
        RETURN format('(SELECT %s%s %s) AS given', computed, (
            SELECT string_agg(format('%s AS x%s', x, j), ', ' ORDER BY j)
            FROM unnest(spoor._bkm_column_expressions(source, bkm)) WITH ORDINALITY AS listed (x, j)
        ), 'FROM ' || source::text);
    END IF;
    -- The slice unpacks a stored array once, and makes it start at 1.
    RETURN format(
        '(SELECT %s%s FROM %s) AS given',
        (SELECT string_agg(format('%I, ', key), '') FROM jsonb_object_keys(carried) AS key),
        spoor._for_each('x[%1$s] AS x%1$s', bkm.dimensions),
        spoor._bkm_layer(format($sql$%1$s
            CASE WHEN %2$I IS NULL OR array_ndims(%2$I) = 1 AND cardinality(%2$I) = %3$s THEN (%2$I::float8[])[:]
                 ELSE array_fill('NaN'::float8, ARRAY[%3$s]) END AS x$sql$,
            computed, bkm.features[1], bkm.dimensions), source::text));
END
$$;

-- The expressions for `label` and `w`. A negative weight reads as NaN.
CREATE OR REPLACE FUNCTION spoor._bkm_label_and_weight(source regclass, bkm spoor._bkm)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    label text := spoor._bkm_label_expression(source, bkm.label_column);
BEGIN
    IF bkm.weights IS NULL THEN
        RETURN jsonb_build_object('label', label, 'w', '1::float8');
    ELSIF NOT spoor._is_number(spoor._column_type(source, bkm.weights)) THEN
        PERFORM spoor._wrong_column_type(source, bkm.weights, 'a number');
    END IF;
    RETURN jsonb_build_object(
        'label', format('CASE WHEN abs(%I::float8) > 1e-50 THEN %s END', bkm.weights, label),
        'w', format($sql$CASE WHEN %1$I >= 0 THEN %1$I::float8 ELSE 'NaN' END$sql$, bkm.weights));
END
$$;

-- The select list z1, z2, ..., where `x` is the template of a feature's value. PostgreSQL raises an
-- error when a product underflows; no difference from a centre of at least 1e-50 is that small.
CREATE OR REPLACE FUNCTION spoor._bkm_standardised(axes spoor._bkm_axis[], x text DEFAULT 'x%1$s')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('(%s - %L) / %L AS z%s',
        CASE WHEN width IS NULL THEN format(x, j)
             ELSE format('asinh((%s - %L) / %L)', format(x, j), origin + 1e-50, width) END,
        centre + 1e-50, scale, j), ', ' ORDER BY j)
    FROM unnest(axes) WITH ORDINALITY AS axis (centre, scale, origin, width, j)
$$;

-- The columns of a point besides its coordinates, each followed by a comma. o1, o2, ... are the ordering columns.
CREATE OR REPLACE FUNCTION spoor._bkm_kept(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT concat('label, w, ', spoor._for_each('o%s, ', cardinality(bkm.ordering), '')) $$;

CREATE OR REPLACE FUNCTION spoor._bkm_points(source regclass, bkm spoor._bkm, x text DEFAULT 'x%1$s')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._bkm_layer(spoor._bkm_kept(bkm) || spoor._bkm_standardised(bkm.axes, x), spoor._bkm_features(
        source, bkm,
        spoor._bkm_label_and_weight(source, bkm) || coalesce(jsonb_object_agg('o' || n, quote_ident(name)), '{}')))
    FROM unnest(bkm.ordering) WITH ORDINALITY AS listed (name, n)
$$;

-- Names the column that would spoil a sum. It costs a scan, of the source or else of a `copy` of some rows.
CREATE OR REPLACE FUNCTION spoor._bkm_refuse_bad_values(source regclass, bkm spoor._bkm, copy regclass DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bad record;
    carried jsonb := spoor._bkm_label_and_weight(source, bkm) || jsonb_build_object('shape', CASE WHEN bkm.is_array
        THEN format($sql$CASE WHEN %1$I IS NOT NULL THEN coalesce(array_dims(%1$I[:]), 'empty') END$sql$,
                    bkm.features[1])
        ELSE 'NULL::text' END);
BEGIN
    EXECUTE format($sql$
        SELECT j::integer, x, shape
        FROM %s, unnest(ARRAY[%s, w]) WITH ORDINALITY AS cell (x, j)
        WHERE label IS NOT NULL AND abs(x) > 1e50 LIMIT 1
    $sql$, spoor._bkm_features(coalesce(copy, source), bkm, carried), spoor._for_each('x%s', bkm.dimensions)) INTO bad;

    IF bad.shape <> format('[1:%s]', bkm.dimensions) THEN
        RAISE array_subscript_error USING
            MESSAGE = format('column %I of %s holds arrays of different shapes: [1:%s] and %s',
                             bkm.features[1], source, bkm.dimensions, bad.shape),
            HINT = 'Give every array the same length, with NULL for a missing value.';
    ELSIF bad.j > bkm.dimensions THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('column %I of %s holds a weight that is negative or not finite', bkm.weights, source),
            HINT = 'A weight lies between 0 and 1e50. Rows with 0 or NULL are left out.';
    ELSIF bad.j IS NOT NULL THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('column %s of %s holds %s', (spoor._bkm_feature_names(bkm))[bad.j], source, bad.x),
            HINT = 'A feature lies between -1e50 and 1e50. Make other values NULL in a view.';
    END IF;
END
$$;
