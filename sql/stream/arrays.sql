-- Arithmetic on the arrays of a stream.

CREATE OR REPLACE FUNCTION spoor._floats(numbers jsonb)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ARRAY(SELECT number::float8 FROM jsonb_array_elements(numbers) AS number) $$;

CREATE OR REPLACE FUNCTION spoor._bigints(numbers jsonb)
RETURNS bigint[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ARRAY(SELECT number::bigint FROM jsonb_array_elements(numbers) AS number) $$;

-- The sum of `weights` in each of the groups 1 to `size`.
CREATE OR REPLACE FUNCTION spoor._group_sums(groups integer[], weights double precision[], size integer)
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sums float8[] := array_fill(0, ARRAY[size]);
BEGIN
    FOR i IN 1..cardinality(groups) LOOP
        sums[groups[i]] := sums[groups[i]] + weights[i];
    END LOOP;
    RETURN sums;
END
$$;

-- Every method gives each gap a score: its log odds of being a boundary. Marks overrule it.
CREATE OR REPLACE FUNCTION spoor._cut_count(scores double precision[])
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT count(*) FROM (SELECT unnest(scores) AS score) AS gaps WHERE score > 0 $$;

-- Session F over the sessions, true or found, that lie wholly where the truth is known.
CREATE OR REPLACE FUNCTION spoor._known_session_f(scores double precision[], truth integer[])
RETURNS double precision
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    true_start integer;
    found_start integer;
    sessions integer := 0;
    hits integer := 0;
BEGIN
    FOR i IN 1..cardinality(truth) LOOP
        CONTINUE WHEN truth[i] = 0 AND scores[i] <= 0;
        IF truth[i] < 0 THEN
            true_start := NULL;
            found_start := NULL;
            CONTINUE;
        END IF;
        hits := hits + (truth[i] = 1 AND scores[i] > 0 AND true_start = found_start IS TRUE)::integer;
        IF truth[i] = 1 THEN
            sessions := sessions + (true_start IS NOT NULL)::integer;
            true_start := i;
        END IF;
        IF scores[i] > 0 THEN
            sessions := sessions + (found_start IS NOT NULL)::integer;
            found_start := i;
        END IF;
    END LOOP;
    RETURN 2.0 * hits / greatest(sessions, 1);
END
$$;

-- The factor on the scores that makes them the best probabilities of the truth, by log loss.
CREATE OR REPLACE FUNCTION spoor._calibrated_slope(scores double precision[], truth integer[])
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH margins AS (
        SELECT round(score * (2 * known - 1) * 20) / 20 AS margin, count(*) AS gaps
        FROM (SELECT unnest(scores) AS score, unnest(truth) AS known) AS given
        WHERE known >= 0
        GROUP BY 1
    )
    SELECT slope
    FROM (SELECT 2::float8 ^ (step / 4.0) FROM generate_series(-16, 16) AS step) AS slopes (slope),
         margins
    GROUP BY slope
    ORDER BY sum(gaps * ln(1 + exp(greatest(-40, least(-slope * margin, 40))))), abs(ln(slope))
    LIMIT 1
$$;
