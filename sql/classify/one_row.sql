-- Classifying one row, inside a query or a trigger.

CREATE OR REPLACE FUNCTION spoor._bkm_check_row_length(columns text[], expected integer, cells jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF jsonb_array_length(cells) <> expected THEN
        RAISE array_subscript_error USING MESSAGE = format(
            'expected %s values for %s, not %s', expected, array_to_string(columns, ', '), jsonb_array_length(cells));
    END IF;
END
$$;

-- A part of one value, by the expression that reads it from a table.
CREATE OR REPLACE FUNCTION spoor._bkm_part_of(cell jsonb, part spoor._bkm_part)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    found_part jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(%s)', spoor._bkm_part_expression(
        CASE WHEN part.kind = 'key' THEN '$1' WHEN part.kind = 'missing' OR part.is_text THEN '$2'
             ELSE '$2::timestamptz' END, part, part.is_text IS TRUE))
    INTO found_part USING cell, cell #>> '{}';
    RETURN found_part;
END
$$;

-- The features of a record, a JSON object or an array, in the model's order.
CREATE OR REPLACE FUNCTION spoor._bkm_row_cells(bkm spoor._bkm, given jsonb)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    missing text;
    bad record;
    columns text[] := spoor._bkm_columns(bkm);
    cells jsonb := given;
BEGIN
    IF jsonb_typeof(given) = 'array' AND bkm.parts IS NOT NULL THEN
        PERFORM spoor._bkm_check_row_length(columns, cardinality(columns), given);
        given := (SELECT jsonb_object_agg(name, cell)
                  FROM ROWS FROM (unnest(columns), jsonb_array_elements(given)) AS listed (name, cell));
    END IF;
    IF jsonb_typeof(given) = 'object' THEN
        missing := (SELECT feature FROM unnest(bkm.features) AS feature WHERE NOT given ? feature LIMIT 1);
        IF missing IS NOT NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('the row has no column %I', missing),
                HINT = format('The model reads %s. Pass NULL for one that is unknown.',
                              array_to_string(columns, ', '));
        END IF;
        cells := CASE WHEN bkm.is_array THEN given -> bkm.features[1] ELSE (
            SELECT jsonb_agg(CASE WHEN (part).kind IS NULL THEN given -> name
                                  ELSE spoor._bkm_part_of(given -> name, part) END ORDER BY j)
            FROM spoor._bkm_listed_features(bkm)
        ) END;
    END IF;
    IF cells = 'null' THEN
        RETURN '[]';
    ELSIF jsonb_typeof(cells) <> 'array' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('expected a row or an array with %s, not %s', array_to_string(columns, ', '), cells);
    END IF;
    PERFORM spoor._bkm_check_row_length(columns, bkm.dimensions, cells);
    -- A number may come as a string, as NaN and infinity always do.
    SELECT (spoor._bkm_feature_names(bkm))[j] AS feature, x INTO bad
    FROM jsonb_array_elements(cells) WITH ORDINALITY AS cell (x, j)
    WHERE jsonb_typeof(x) NOT IN ('number', 'boolean', 'null')
      AND (j NOT IN (SELECT feature FROM unnest(bkm.categories))
           OR bkm.features[j] = ANY(bkm.booleans) AND x #>> '{}' NOT IN ('true', 'false'))
      AND x #>> '{}' !~* '^\s*[-+]?(nan|inf(inity)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*$' LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s of the row holds %s, not a number', bad.feature, bad.x);
    END IF;
    RETURN cells;
END
$$;

-- Those features in standard units. A boolean may come as a number.
CREATE OR REPLACE FUNCTION spoor._bkm_row_point(bkm spoor._bkm, cells jsonb)
RETURNS double precision[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        WITH numbers AS MATERIALIZED (
            SELECT j, centre, scale, origin, width, CASE
                WHEN levels IS NULL THEN CASE cell WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE cell::float8 END
                WHEN bkm.features[j] = ANY(bkm.booleans) AND cell NOT IN ('true', 'false')
                    THEN after + array_position(levels, (cell::float8 <> 0)::text)
                ELSE after + array_position(levels, rtrim(cell)) END AS x
            FROM ROWS FROM (unnest(bkm.axes), jsonb_array_elements_text(cells))
                WITH ORDINALITY AS given (centre, scale, origin, width, cell, j)
            LEFT JOIN unnest(bkm.categories) ON feature = j
        )
        SELECT (CASE WHEN abs(x) > 1e50 THEN 'NaN' WHEN width IS NULL THEN x
                     ELSE asinh((x - (origin + 1e-50)) / width) END - (centre + 1e-50)) / scale
        FROM numbers ORDER BY j);
END
$$;

-- A FROM item of the one point in the parameter $1.
CREATE OR REPLACE FUNCTION spoor._bkm_row_source(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT format('(SELECT %s) AS given', spoor._for_each('$1[%1$s] AS z%1$s', bkm.dimensions)) $$;

CREATE OR REPLACE FUNCTION spoor._bkm_row_odds(bkm spoor._bkm, point double precision[])
RETURNS double precision[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
DECLARE
    odds float8[];
BEGIN
    EXECUTE 'SELECT odds FROM ' || spoor._bkm_posterior(spoor._bkm_row_source(bkm), bkm, '', one_row => TRUE)
    INTO odds USING point;
    RETURN odds;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_row_probabilities(model text, given jsonb, probability_of text)
RETURNS TABLE (class text, probability double precision)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bkm spoor._bkm := spoor._bkm_current(model);
    found_odds float8[] := spoor._bkm_row_odds(bkm, spoor._bkm_row_point(bkm, spoor._bkm_row_cells(bkm, given)));
    wanted integer := spoor._bkm_class_place(model, bkm, probability_of);
BEGIN
    RETURN QUERY
        SELECT label, odds / (SELECT sum(each) FROM unnest(found_odds) AS each)
        FROM unnest(spoor._bkm_labels(bkm), found_odds) WITH ORDINALITY AS classes (label, odds, place)
        WHERE given IS NOT NULL AND odds <> 'NaN' AND place = coalesce(wanted, place) ORDER BY odds DESC, place;
END
$$;

CREATE OR REPLACE FUNCTION spoor.class_probabilities(model text, features anyelement, probability_of text DEFAULT NULL)
RETURNS TABLE (label text, probability double precision)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$ SELECT * FROM spoor._bkm_row_probabilities(model, to_jsonb(features), probability_of) $$;
COMMENT ON FUNCTION spoor.class_probabilities IS
'The probability of each class for one row, likeliest first. features is a record or a JSON object with the
model''s columns, or an array of their values in order. NaN or infinity among them gives no rows.
probability_of keeps only that class.';

CREATE OR REPLACE FUNCTION spoor.predict_row(model text, features anyelement)
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT label FROM spoor.class_probabilities(model, features) LIMIT 1 $$;
COMMENT ON FUNCTION spoor.predict_row IS
'The likeliest class for one row, as text; features is as for class_probabilities. It reads the model on
every call, so for a whole table use predict.';
