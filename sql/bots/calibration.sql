-- From a classifier's scores to probabilities that can be taken at their word.

CREATE OR REPLACE FUNCTION spoor._bot_chance(log_odds double precision)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT (1 OPERATOR(pg_catalog.+) pg_catalog.tanh(log_odds OPERATOR(pg_catalog./) 2)) OPERATOR(pg_catalog./) 2
$$;

-- Platt's method: the logistic regression of `is_bot` on `scores`, by Newton steps. Its targets stop short of
-- 0 and 1 by the rule of succession, so that few cases give no certainty. The cases' own odds are taken out,
-- which makes slope * score + intercept a log likelihood ratio.
CREATE OR REPLACE FUNCTION spoor._bot_calibration(
    scores double precision[], is_bot boolean[], OUT slope double precision, OUT intercept double precision
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bots float8 := cardinality(array_remove(is_bot, FALSE));
    people float8 := cardinality(is_bot) - bots;
    step record;
BEGIN
    slope := 0;
    intercept := 0;
    FOR round IN 1..30 LOOP
        SELECT (gx * h - g * hx) / (hxx * h - hx * hx) AS slope, (g * hxx - gx * hx) / (hxx * h - hx * hx) AS intercept
        INTO step
        FROM (
            SELECT sum(miss) AS g, sum(miss * x) AS gx, sum(curve) + 1e-4 AS h, sum(curve * x) AS hx,
                   sum(curve * x * x) + 1e-4 AS hxx
            FROM (
                SELECT x, CASE WHEN y THEN (bots + 1) / (bots + 2) ELSE 1 / (people + 2) END - p AS miss,
                       p * (1 - p) AS curve
                FROM (SELECT x, y, spoor._bot_chance(slope * x + intercept) AS p
                      FROM unnest(scores, is_bot) AS cases (x, y) OFFSET 0) AS fitted OFFSET 0
            ) AS terms
        ) AS sums;
        slope := slope + step.slope;
        intercept := intercept + step.intercept;
        EXIT WHEN abs(step.slope) + abs(step.intercept) < 1e-6;
    END LOOP;
    -- A classifier that is worse than chance knows nothing.
    intercept := CASE WHEN slope > 0 THEN intercept - ln(bots / people) ELSE 0 END;
    slope := greatest(slope, 0);
END
$$;

-- The log odds of a bot among visitors with these log likelihood ratios, by EM (Saerens, Latinne and
-- Decaestecker, 2002). The labelled visitors cannot give it: their mix is not that of the ones in question.
-- The odds are capped, so that even where nearly all are bots, a visitor needs to act like one.
CREATE OR REPLACE FUNCTION spoor._bot_prior(ratios double precision[])
RETURNS double precision
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    prior float8 := 0;
    earlier float8;
BEGIN
    FOR round IN 1..30 LOOP
        earlier := prior;
        SELECT ln((bots + 1) / (visitors - bots + 1)) INTO prior
        FROM (SELECT coalesce(sum(spoor._bot_chance(ratio + prior)), 0), count(*) FROM unnest(ratios) AS ratio)
            AS expected (bots, visitors);
        EXIT WHEN abs(prior - earlier) < 0.01;
    END LOOP;
    RETURN least(prior, 1);
END
$$;
