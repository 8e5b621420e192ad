-- Classifying one row, inside a query or a trigger.

-- The features of a record, a JSON object or an array, in the model's order.
CREATE OR REPLACE FUNCTION spoor._bkm_row_values(bkm spoor._bkm, given jsonb)
RETURNS double precision[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    missing text;
    bad record;
    cells jsonb := given;
BEGIN
    IF jsonb_typeof(given) = 'object' THEN
        missing := (SELECT feature FROM unnest(bkm.features) AS feature WHERE NOT given ? feature LIMIT 1);
        IF missing IS NOT NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('the row has no column %I', missing),
                HINT = format('The model reads %s. Pass NULL for one that is unknown.',
                              array_to_string(bkm.features, ', '));
        END IF;
        cells := CASE WHEN bkm.is_array THEN given -> bkm.features[1] ELSE (
            SELECT jsonb_agg(given -> feature ORDER BY j) FROM unnest(bkm.features) WITH ORDINALITY AS f (feature, j)
        ) END;
    END IF;
    IF cells = 'null' THEN
        RETURN '{}';
    ELSIF jsonb_typeof(cells) <> 'array' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('expected a row or an array with %s, not %s', array_to_string(bkm.features, ', '), cells);
    ELSIF jsonb_array_length(cells) <> bkm.dimensions THEN
        RAISE array_subscript_error USING MESSAGE = format('expected %s values for %s, not %s',
            bkm.dimensions, array_to_string(bkm.features, ', '), jsonb_array_length(cells));
    END IF;
    -- A number may come as a string, as NaN and infinity always do.
    SELECT (spoor._bkm_feature_names(bkm))[j] AS feature, x INTO bad
    FROM jsonb_array_elements(cells) WITH ORDINALITY AS cell (x, j)
    WHERE jsonb_typeof(x) NOT IN ('number', 'boolean', 'null')
      AND x #>> '{}' !~* '^\s*[-+]?(nan|inf(inity)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*$' LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING MESSAGE = format('column %s of the row holds %s, not a number', bad.feature, bad.x);
    END IF;
    RETURN ARRAY(SELECT CASE x WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE x::float8 END
                 FROM jsonb_array_elements_text(cells) AS x);
END
$$;

-- The arithmetic of _bkm_scored as a fixed query, since planning a generated one for each row is slow.
CREATE OR REPLACE FUNCTION spoor._bkm_row_probabilities(model text, given jsonb)
RETURNS TABLE (class text, probability double precision)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    bkm spoor._bkm := spoor._bkm_current(model);
    point float8[] := ARRAY(
        SELECT (CASE WHEN abs(x) > 1e50 THEN 'NaN' WHEN width IS NULL THEN x
                     ELSE asinh((x - (origin + 1e-50)) / width) END - (centre + 1e-50)) / scale
        FROM ROWS FROM (unnest(bkm.axes), unnest(spoor._bkm_row_values(bkm, given)))
            AS cell (centre, scale, origin, width, x));
BEGIN
    RETURN QUERY
        WITH logs AS MATERIALIZED (
            SELECT label, ln(share) - (
                SELECT coalesce(sum((z - mean) * (z - mean) / spread + ln(spread)) / 2, 0)
                FROM unnest(point, means, spreads) AS cell (z, mean, spread)) AS density
            FROM unnest(bkm.clusters) WHERE weight > 0
        ), classes AS (
            SELECT label, sum(exp(greatest(density - (SELECT max(density) FROM logs), -300))) AS odds
            FROM logs GROUP BY label
        )
        SELECT label COLLATE "default", odds / sum(odds) OVER () FROM classes WHERE odds <> 'NaN'
        ORDER BY odds DESC, classes.label;
END
$$;

CREATE OR REPLACE FUNCTION spoor.class_probabilities(model text, features anyelement)
RETURNS TABLE (label text, probability double precision)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$ SELECT * FROM spoor._bkm_row_probabilities(model, to_jsonb(features)) $$;
COMMENT ON FUNCTION spoor.class_probabilities IS
'The probability of each class for one row, likeliest first. features is a record or a JSON object with the
model''s columns, or an array of their values in order. NaN or infinity among them gives no rows.';

CREATE OR REPLACE FUNCTION spoor.predict_row(model text, features anyelement)
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT label FROM spoor.class_probabilities(model, features) LIMIT 1 $$;
COMMENT ON FUNCTION spoor.predict_row IS
'The likeliest class for one row, as text; features is as for class_probabilities. It reads the model on
every call, so for a whole table use predict.';
