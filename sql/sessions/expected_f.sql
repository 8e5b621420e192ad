-- The session F to expect where there are no labels to measure it on.

-- Scores as calibrated log odds. A score above 27 is certain whatever the slope.
CREATE OR REPLACE FUNCTION spoor._log_odds(scores double precision[], slope double precision)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT CASE WHEN score > 27 THEN 30 ELSE greatest(-30, least(slope * score, 30)) END
        FROM (SELECT unnest(scores) AS score) AS given)
$$;

-- The F of the sessions that `scores` cut, if each gap is a boundary by `log_odds`, independently.
-- A session is a hit when both its ends are boundaries and no gap within it is.
CREATE OR REPLACE FUNCTION spoor._expected_f(scores double precision[], log_odds double precision[])
RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    chance float8;
    right_so_far float8 := 0;
    hits float8 := 0;
    sessions float8 := 0;   -- found and true ones together
BEGIN
    FOR i IN 1..cardinality(scores) LOOP
        chance := 1 / (1 + exp(-log_odds[i]));
        sessions := sessions + chance;
        IF scores[i] > 0 THEN
            hits := hits + right_so_far * chance;
            right_so_far := chance;
            sessions := sessions + 1;
        ELSIF right_so_far > 1e-30 THEN   -- PostgreSQL treats underflow as an error
            right_so_far := right_so_far * (1 - chance);
        END IF;
    END LOOP;
    RETURN 2 * (hits + right_so_far) / sessions;
END
$$;

-- Whether the first of two ways to cut a stream has the higher expected F, on one scale: both are
-- judged by the mean of their log odds, so each disputed gap goes to the one that is surer of it.
CREATE OR REPLACE FUNCTION spoor._wins_disputed_gaps(one double precision[], other double precision[])
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._expected_f(one, log_odds) > spoor._expected_f(other, log_odds)
    FROM (SELECT ARRAY(SELECT (unnest(one) + unnest(other)) / 2) OFFSET 0) AS joint (log_odds)
$$;
