-- Levels of the hidden-boundary model: fitting one and scoring with several, in either engine.

-- The tokens, with -1 for all that are not among `kept`.
CREATE OR REPLACE FUNCTION spoor._pool_others(tokens bigint[], kept bigint[])
RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT CASE WHEN token IN (SELECT unnest(kept)) THEN token ELSE -1 END
        FROM (SELECT unnest(tokens) AS token) AS given)
$$;

-- Gives all rare events one token. EM has too few examples of each to learn from.
CREATE OR REPLACE FUNCTION spoor._pool_rare(tokens bigint[])
RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._pool_others(tokens, ARRAY(
        SELECT token FROM (SELECT unnest(tokens) AS token) AS given
        GROUP BY token HAVING count(*) >= least(2 + cardinality(tokens) / 1000, 6)))
$$;

-- With no rounds, this counts the marked gaps and ignores the rest. With rounds, it runs EM,
-- and the start of an actor's events is a free example of a boundary.
CREATE OR REPLACE FUNCTION spoor._fit_level(
    engine text, stream spoor._stream, edges double precision[], size integer, rounds integer, gated boolean
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    tokens bigint[] := CASE WHEN rounds > 0 THEN spoor._pool_rare(stream.tokens) ELSE stream.tokens END;
    bins integer[] := spoor._gap_bins(stream.gaps, edges);
    marks integer[] := ARRAY(
        SELECT CASE WHEN known >= 0 THEN known WHEN mark = 2 AND rounds > 0 THEN 1 ELSE mark END
        FROM (SELECT unnest(stream.truth) AS known, unnest(stream.training_marks) AS mark) AS given);
    level jsonb;
BEGIN
    marks[1] := 2;
    IF engine = 'python' THEN
        level := spoor._py_fit_level(array_send(tokens), array_send(bins), array_send(marks), size, rounds, gated);
    ELSE
        level := spoor._sql_fit_level(tokens, bins, marks, size, rounds, gated);
    END IF;
    RETURN level || jsonb_build_object('edges', edges) || jsonb_strip_nulls(jsonb_build_object(
        'longest_pause', CASE WHEN edges[23] > edges[1] THEN greatest(
            spoor._binned_quantile(level -> 'inside', edges, 0.99),
            spoor._binned_quantile(level -> 'across', edges, 0.5)) END));
END
$$;

CREATE OR REPLACE FUNCTION spoor._level_scores(engine text, level jsonb, stream spoor._stream)
RETURNS double precision[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bins integer[] := spoor._gap_bins(stream.gaps, spoor._floats(level -> 'edges'));
    scores float8[];
BEGIN
    IF engine = 'python' THEN
        scores := spoor._py_level_scores(level, array_send(stream.tokens), array_send(bins), array_send(stream.marks));
    ELSE
        scores := spoor._sql_level_scores(level, stream.tokens, bins, stream.marks);
    END IF;
    RETURN spoor._with_lateness(scores, stream, (level ->> 'longest_pause')::float8);
END
$$;

-- The stream of the segments that the scores cut. A segment's token is a hash of its set of tokens.
CREATE OR REPLACE FUNCTION spoor._segments(stream spoor._stream, scores double precision[])
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (
        SELECT DISTINCT count(*) FILTER (WHERE score > 0) OVER (ROWS UNBOUNDED PRECEDING) AS segment, token
        FROM (SELECT unnest(scores) AS score, unnest(stream.tokens) % 2147483647 AS token) AS events
    ), names AS (
        SELECT segment, sum(mixed * mixed % 2147483647 * mixed % 2147483647)::bigint AS name
        FROM (SELECT segment, (token * 1103515245 + 12345) % 2147483647 AS mixed FROM members) AS hashed
        GROUP BY segment
    )
    SELECT ARRAY(SELECT name FROM names ORDER BY segment),
           array_agg(gap), array_agg(mark), array_agg(in_training), array_agg(known)
    FROM (SELECT unnest(scores) AS score, unnest(stream.gaps) AS gap, unnest(stream.marks) AS mark,
                 unnest(stream.training_marks) AS in_training, unnest(stream.truth) AS known) AS events
    WHERE score > 0
$$;

-- Scores for a stream from the scores of its segments. A gap inside a segment keeps its own.
CREATE OR REPLACE FUNCTION spoor._spread_scores(scores double precision[], of_segments double precision[])
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    segment integer := 0;
BEGIN
    FOR i IN 1..cardinality(scores) LOOP
        CONTINUE WHEN scores[i] <= 0;
        segment := segment + 1;
        scores[i] := least(scores[i], of_segments[segment]);
    END LOOP;
    RETURN scores;
END
$$;

-- In a query log, level 1 is the request, and the levels that requests are made of are kept apart.
CREATE OR REPLACE FUNCTION spoor._levels_in_use(parameters jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(parameters -> 'lower_levels', '[]')
           || jsonb_path_query_array(parameters, '$.levels[0 to $.level - 1]')
$$;

CREATE OR REPLACE FUNCTION spoor._hidden_scores(engine text, levels jsonb, stream spoor._stream)
RETURNS double precision[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    scores float8[] := spoor._level_scores(engine, levels -> 0, stream);
BEGIN
    IF jsonb_array_length(levels) = 1 THEN
        RETURN scores;
    END IF;
    RETURN spoor._spread_scores(
        scores, spoor._hidden_scores(engine, levels - 0, spoor._segments(stream, scores)));
END
$$;
