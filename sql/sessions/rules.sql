-- The rules by which the default weighs a fitted timeout against hidden boundaries. A rule is false
-- where it lacks a figure.

-- `explained` is the share of the variance in pauses that the events beside a gap explain: in the pause's
-- rank or in its being over the timeout, whichever is more, with each gap left out of its own estimate.
-- `predictability` is what knowing the event before adds to the chance of guessing an event.
CREATE OR REPLACE FUNCTION spoor._order_evidence(
    stream spoor._stream, timeout double precision,
    OUT explained double precision, OUT predictability double precision
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH gaps AS (
        SELECT before, after, (gap > timeout)::integer::float8 AS is_long, percent_rank() OVER (ORDER BY gap) AS rank
        FROM (SELECT unnest(0::bigint || stream.tokens) AS before, unnest(stream.tokens) AS after,
                     unnest(stream.gaps) AS gap) AS given
        WHERE gap IS NOT NULL
    ), overall AS (
        SELECT count(*)::float8 AS gaps, avg(is_long) AS long_mean, var_pop(is_long) AS long_variance,
               avg(rank) AS rank_mean, var_pop(rank) AS rank_variance
        FROM gaps
    ), groups AS (
        SELECT grouping(before, after) AS kind, before, count(*)::float8 AS n,
               sum(is_long - long_mean) AS long_sum, sum((is_long - long_mean) ^ 2) AS long_squares,
               sum(rank - rank_mean) AS rank_sum, sum((rank - rank_mean) ^ 2) AS rank_squares
        FROM gaps, overall
        GROUP BY GROUPING SETS ((before, after), before, after)
    ), errors AS (
        -- A gap's estimate is the sum of the others in its group over n + 9: their mean, drawn toward the overall one.
        SELECT sum(((n + 10) ^ 2 * long_squares - (n + 20) * long_sum ^ 2) / (n + 9) ^ 2) AS of_long,
               sum(((n + 10) ^ 2 * rank_squares - (n + 20) * rank_sum ^ 2) / (n + 9) ^ 2) AS of_rank
        FROM groups GROUP BY kind
    ), guesses AS (
        SELECT kind, sum(n * (n - 1)) / sum(n) AS hits FROM groups WHERE kind <> 1
        GROUP BY kind, CASE kind WHEN 0 THEN before END
    )
    SELECT (SELECT max(1 - least(of_long / nullif(long_variance, 0), of_rank / nullif(rank_variance, 0)) / gaps)
            FROM errors),
           (SELECT sum(CASE kind WHEN 0 THEN hits ELSE -hits END) / gaps FROM guesses)
    FROM overall
$$;

-- Whether the events explain too little of the pauses for hidden boundaries to help. Events that come in a
-- regular order need to explain less.
CREATE OR REPLACE FUNCTION spoor._order_cannot_help(explained double precision, predictability double precision)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT coalesce(explained, 0) < CASE WHEN predictability < 0.05 THEN 0.05 ELSE 0.002 END $$;

-- Pauses of minutes that stand well apart from all others end visits, whatever the order of events,
-- if there are enough of them and the visits are not too long to be one person's clicks.
CREATE OR REPLACE FUNCTION spoor._shows_clear_visits(timeout spoor._candidate, stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ((timeout.parameters ->> 'timeout')::float8 >= 60 AND timeout.expected_f >= 0.95
            AND timeout.sessions >= cardinality(array_positions(stream.marks, 2)) + 10
            AND cardinality(stream.tokens) <= 50 * timeout.sessions) IS TRUE
$$;

-- Whether a clock of whole seconds is fine enough for the timeout: it spans several ticks, and often.
CREATE OR REPLACE FUNCTION spoor._outlasts_ticks(timeout spoor._candidate, stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ((timeout.parameters ->> 'timeout')::float8 > 2
            AND cardinality(stream.tokens) < 100 * timeout.sessions) IS TRUE
$$;

-- Whether a clock of whole seconds ticks at nearly every boundary. If it does not, EM mistakes ticks for boundaries.
CREATE OR REPLACE FUNCTION spoor._ticks_mark_boundaries(hidden spoor._hidden_fit)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (hidden.facts).is_supported AND hidden.first_agreement >= 0.9 $$;

-- Whether the timeout cuts only at a few long pauses, such as nights or restarts, and so finds no real sessions.
CREATE OR REPLACE FUNCTION spoor._finds_only_breaks(timeout spoor._candidate, level spoor._level_facts, actors bigint)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT timeout.sessions - actors < 0.02 * level.sessions $$;

-- What the sizes and the support of two candidates decide: 'timeout', 'hidden', or NULL if they find the
-- same level, and the more accurate should win.
CREATE OR REPLACE FUNCTION spoor._winner_by_level(
    timeout spoor._candidate, hidden spoor._level_facts, level integer, actors bigint, is_query_log boolean
)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    same_size CONSTANT float8 := 0.8;
    timeout_is_coarser boolean := timeout.sessions <= same_size * hidden.sessions;
    timeout_is_finer boolean := hidden.sessions <= same_size * timeout.sessions;
    timeout_is_fitted boolean := timeout.expected_f IS NOT NULL;
    timeout_is_a_level boolean := (timeout.parameters -> 'is_clear')::boolean AND timeout.expected_f >= 0.75
                                  AND NOT spoor._finds_only_breaks(timeout, hidden, actors);
BEGIN
    IF NOT hidden.is_supported THEN
        RETURN CASE
            WHEN is_query_log AND spoor._finds_only_breaks(timeout, hidden, actors) THEN 'hidden'
            WHEN hidden.expected_f < 0.5 OR NOT timeout_is_fitted OR timeout_is_a_level THEN 'timeout' END;
    END IF;
    RETURN CASE
        WHEN timeout_is_coarser AND timeout_is_a_level AND NOT is_query_log THEN 'timeout'
        WHEN timeout_is_coarser OR NOT timeout_is_fitted THEN 'hidden'
        WHEN is_query_log AND timeout.sessions > 2 * hidden.sessions THEN 'hidden'
        WHEN timeout_is_finer AND level > 1 THEN 'hidden' END;
END
$$;
