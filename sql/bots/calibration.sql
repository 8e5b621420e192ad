-- From a classifier's scores to probabilities that can be taken at their word.

CREATE OR REPLACE FUNCTION spoor._bot_chance(log_odds double precision)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT (1 OPERATOR(pg_catalog.+) pg_catalog.tanh(log_odds OPERATOR(pg_catalog./) 2)) OPERATOR(pg_catalog./) 2
$$;

-- Platt's method: the logistic regression of `is_bot` on `scores`. Its targets stop short of 0 and 1 by the rule of
-- succession, so that few cases give no certainty. The cases' own odds are taken out, which makes
-- slope * score + intercept a log likelihood ratio. A classifier that is worse than chance knows nothing.
CREATE OR REPLACE FUNCTION spoor._bot_calibration(
    scores double precision[], is_bot boolean[], OUT slope double precision, OUT intercept double precision
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT fit.slope, CASE WHEN fit.slope > 0 THEN fit.intercept - ln(bots / people) ELSE 0 END
    FROM (SELECT cardinality(array_remove(is_bot, FALSE))::float8, cardinality(array_remove(is_bot, TRUE))::float8)
             AS cases (bots, people),
         spoor._logistic_fit(
             scores,
             ARRAY(SELECT CASE WHEN bot THEN (bots + 1) / (bots + 2) ELSE 1 / (people + 2) END
                   FROM unnest(is_bot) AS bot),
             array_fill(1::float8, ARRAY[cardinality(scores)]),
             prior_slope => 0, prior_intercept => 0, prior_precision => 1e-4, least_slope => 0, most_slope => 100
         ) AS fit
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
