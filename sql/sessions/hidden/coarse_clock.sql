-- Logs stamped in whole seconds, such as RDS's and syslog's, where nearly every gap is zero.
-- The longer a true gap is, the likelier the second changes during it. So the mean of the logged
-- gaps between the same events still estimates their true length.

CREATE OR REPLACE FUNCTION spoor._has_coarse_clock(gaps double precision[])
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT (avg((gap = 0)::integer) >= 0.8 AND count(*) FILTER (WHERE gap > 0) >= 10) IS TRUE
    FROM (SELECT unnest(gaps) AS gap) AS given
$$;

-- Each gap as the mean in its context, drawn toward the mean in the next narrower context.
CREATE OR REPLACE FUNCTION spoor._pooled_gaps(stream spoor._stream)
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    contexts bigint[] := array_fill(0, ARRAY[cardinality(stream.tokens)]);
    means float8[] := array_fill((SELECT avg(gap) FROM unnest(stream.gaps) AS gap), ARRAY[cardinality(contexts)]);
    tokens bigint[] := stream.tokens;
    -- As many gaps as hold one tick between them.
    prior float8 := (SELECT 1 / avg((gap > 0)::integer) FROM unnest(stream.gaps) AS gap);
    shift integer;
BEGIN
    FOREACH shift IN ARRAY '{0, -1, 1, 2}'::integer[] LOOP
        SELECT array_agg(context ORDER BY i), array_agg(mean ORDER BY i) INTO contexts, means
        FROM (
            SELECT i, context, CASE WHEN gap IS NOT NULL
                       THEN (sum(gap) OVER alike + prior * mean) / (count(gap) OVER alike + prior) END AS mean
            FROM (SELECT i, gap, mean, hashint8extended(coalesce(tokens[i + shift], 0), context) AS context
                  FROM unnest(stream.gaps, means, contexts) WITH ORDINALITY AS given (gap, mean, context, i)) AS gaps
            WINDOW alike AS (PARTITION BY context)
        ) AS pooled;
    END LOOP;
    RETURN means;
END
$$;

-- The stream's training marks, with no boundary inside a transaction that is seen to close.
CREATE OR REPLACE FUNCTION spoor._whole_transactions(version_id bigint, stream spoor._stream)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    marks integer[] := stream.training_marks;
    tokens bigint[] := stream.tokens;
    opening bigint[];
    closing bigint[];
    opened integer;
BEGIN
    SELECT array_agg(token) FILTER (WHERE event ~* '^(begin|start transaction)\M[^;]*;?$'),
           array_agg(token) FILTER (WHERE event ~* '^(commit|end|rollback)( work| tran\w*)?;?$')
    INTO opening, closing
    FROM spoor._vocabulary v WHERE v.version_id = version_id;
    FOR i IN 1..cardinality(tokens) LOOP
        IF tokens[i] = ANY(opening) THEN
            opened := i;
        ELSIF marks[i] > 0 THEN
            opened := NULL;
        ELSIF tokens[i] = ANY(closing) AND opened IS NOT NULL THEN
            FOR inside IN opened + 1..i LOOP
                marks[inside] := 0;
            END LOOP;
            opened := NULL;
        END IF;
    END LOOP;
    RETURN marks;
END
$$;

-- The share of the time inside sessions that passes in gaps at least half as long as the median boundary.
-- Mean pauses follow from the events, so EM is sure of itself even where it misses a whole kind of
-- boundary. Such a kind shows here.
CREATE OR REPLACE FUNCTION spoor._unexplained_time(gaps double precision[], scores double precision[])
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH given AS (
        SELECT unnest(gaps) AS gap, unnest(scores) AS score
    ), boundaries AS (
        SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY gap) AS median FROM given WHERE score > 0
    )
    SELECT coalesce(sum(gap) FILTER (WHERE gap > median / 2) / nullif(sum(gap), 0), 0)
    FROM given, boundaries WHERE score <= 0
$$;

-- Finds boundaries with pooled gaps, then learns those boundaries with the gaps as they are.
-- Clients that never pause show almost none, and then each transaction is a session.
CREATE OR REPLACE FUNCTION spoor._train_on_coarse_clock(
    version_id bigint, engine text, stream spoor._stream, size integer, wanted integer, is_query_log boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    slope CONSTANT float8 := 0.3;
    pooled spoor._stream := stream;
    fit spoor._hidden_fit;
    found spoor._candidate;
    level jsonb;
    shows_no_pauses boolean;
BEGIN
    pooled.gaps := spoor._pooled_gaps(stream);
    pooled.training_marks := spoor._whole_transactions(version_id, stream);
    pooled.marks := pooled.training_marks;
    -- Pooled gaps follow from the events, noise and all, so they agree with any level somewhat.
    fit := spoor._train_levels(engine, pooled, coalesce(size, 4), wanted, is_query_log, 0.9);
    found := fit.candidate;
    shows_no_pauses := 0 = ANY(pooled.training_marks)
        AND found.sessions < 2 * cardinality(array_positions(stream.marks, 2)) + 0.002 * cardinality(stream.tokens);
    stream.truth := CASE WHEN shows_no_pauses THEN ARRAY(SELECT (unnest(pooled.training_marks) <> 0)::integer)
                         ELSE ARRAY(SELECT (unnest(fit.scores) > 0)::integer) END;
    level := spoor._fit_level(engine, stream, spoor._gap_edges(stream.gaps), coalesce(size, 5), 0, FALSE)
             || '{"pauses": []}';

    found.parameters := jsonb_build_object(
        'method', 'hidden', 'level', 1, 'slope', slope, 'levels', jsonb_build_array(level));
    found.expected_f := CASE WHEN NOT shows_no_pauses THEN
        spoor._expected_f(spoor._level_scores(engine, level, stream), spoor._log_odds(fit.scores, slope))
        * (1 - spoor._unexplained_time(pooled.gaps, fit.scores) ^ 2) END;
    found.reason := format(
        'hidden boundaries %s, since the clock is too coarse to time single pauses; '
        'times with milliseconds would give better sessions',
        CASE WHEN shows_no_pauses THEN 'around transactions' ELSE 'from the mean pause between the same events' END);
    RETURN found;
END
$$;
