-- Logistic regression on one score, for calibrating a classifier.

-- The line through the log odds that best gives `hits` out of `totals` at each score, by Newton's method with bounded
-- steps. A normal prior about prior_slope and prior_intercept, of this precision, keeps the fit finite.
-- A slope and an intercept that are given are where it starts.
CREATE OR REPLACE FUNCTION spoor._logistic_fit(
    scores double precision[], hits double precision[], totals double precision[], prior_slope double precision,
    prior_intercept double precision, prior_precision double precision, least_slope double precision,
    most_slope double precision, INOUT slope double precision DEFAULT NULL,
    INOUT intercept double precision DEFAULT NULL
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step record;
    shortened_by float8;
BEGIN
    slope := coalesce(slope, 0.7);
    intercept := coalesce(intercept, prior_intercept);
    FOR iteration IN 1..30 LOOP
        SELECT (bb * a - ab * b) / (aa * bb - ab * ab) AS slope, (aa * b - ab * a) / (aa * bb - ab * ab) AS intercept
        INTO step
        FROM (
            SELECT sum((hit - total * p) * x) + prior_precision * (prior_slope - slope) AS a,
                   sum(hit - total * p) + prior_precision * (prior_intercept - intercept) AS b,
                   sum(total * p * (1 - p) * x * x) + prior_precision AS aa, sum(total * p * (1 - p) * x) AS ab,
                   sum(total * p * (1 - p)) + prior_precision AS bb
            FROM (SELECT *, (1 + tanh((slope * x + intercept) / 2)) / 2 AS p
                  FROM unnest(scores, hits, totals) AS cases (x, hit, total) OFFSET 0) AS fitted
        ) AS derivatives;
        shortened_by := greatest(1, 3 * abs(step.slope), abs(step.intercept));
        slope := least(greatest(slope + step.slope / shortened_by, least_slope), most_slope);
        intercept := intercept + step.intercept / shortened_by;
        EXIT WHEN abs(step.slope) + abs(step.intercept) < 1e-3;
    END LOOP;
END
$$;
