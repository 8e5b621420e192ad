-- Training the hidden-boundary model: its levels without labels, or its order with them.

-- The chance that a boundary's gap is longer than another's, with boundaries weighted by score, and
-- how many standard errors that is above chance. A gap is ranked among its neighbours only, or a
-- busy hour's short gaps would pass for the inside of a session.
CREATE OR REPLACE FUNCTION spoor._gap_agreement(
    gaps double precision[], scores double precision[], OUT agreement double precision, OUT z double precision
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(0.5 + sum(p * rank) / sum(p) - sum((1 - p) * rank) / sum(1 - p), 0.5),
           coalesce(corr(round(p * 1e6), rank) * sqrt(count(*)), 0)
    FROM (
        SELECT p, (rank() OVER by_gap - 1 + count(*) OVER by_gap) / 2::float8 / count(*) OVER block AS rank
        FROM (SELECT gap, 1 / (1 + exp(-score)) AS p, (row_number() OVER () - 1) / 50 AS block
              FROM (SELECT unnest(gaps) AS gap, unnest(scores) AS score) AS given
              WHERE gap IS NOT NULL AND score IS NOT NULL) AS known
        WINDOW block AS (PARTITION BY block), by_gap AS (block ORDER BY gap)
    ) AS ranked
$$;

CREATE OR REPLACE FUNCTION spoor._stream_part(stream spoor._stream, low integer, high integer)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT stream.tokens[low:high], stream.gaps[low:high], 2 || stream.marks[low + 1:high],
           2 || stream.taught[low + 1:high], stream.truth[low:high]
$$;

CREATE OR REPLACE FUNCTION spoor._without_gaps(stream spoor._stream)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT stream.tokens, array_fill(NULL::float8, ARRAY[cardinality(stream.tokens)]),
           stream.marks, stream.taught, stream.truth
$$;

-- A stream that is largely copies of itself, such as one log loaded under several names, would be
-- known by heart in its held-out half. This keeps the first copy of each long run of tokens and gaps.
CREATE OR REPLACE FUNCTION spoor._without_copies(stream spoor._stream)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH runs AS (
        SELECT *, sum(hashint8extended(token, coalesce(hashfloat8(gap), 0))) OVER (ORDER BY i ROWS 31 PRECEDING) AS run
        FROM unnest(stream.tokens, stream.gaps, stream.marks, stream.taught, stream.truth)
             WITH ORDINALITY AS events (token, gap, mark, taught, known, i)
    )
    SELECT CASE WHEN count(*) BETWEEN 300 AND 0.9 * cardinality(stream.tokens)
        THEN (array_agg(token ORDER BY i), array_agg(gap ORDER BY i), array_agg(mark ORDER BY i),
              array_agg(taught ORDER BY i), array_agg(known ORDER BY i))::spoor._stream
        ELSE stream END
    FROM (SELECT DISTINCT ON (run) * FROM runs ORDER BY run, i) AS firsts
$$;

-- A level is real if two kinds of evidence agree: the boundaries that the order of events alone
-- predicts also have the longer gaps. Above the first level there is little data and EM could
-- fit noise, so each half of the stream is predicted by a model of the other.
CREATE OR REPLACE FUNCTION spoor._level_agreement(
    engine text, level jsonb, stream spoor._stream, held_out boolean,
    OUT agreement double precision, OUT z double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    edges float8[] := spoor._floats(level -> 'edges');
    size integer := cardinality(stream.tokens);
    halves spoor._stream[];
    scores float8[];
BEGIN
    IF NOT held_out THEN
        scores := spoor._level_scores(engine, level, spoor._without_gaps(stream));
    ELSIF size >= 100 THEN
        halves := ARRAY[spoor._stream_part(stream, 1, size / 2), spoor._stream_part(stream, size / 2 + 1, size)];
        FOR half IN 1..2 LOOP
            scores := scores || spoor._level_scores(
                engine, spoor._fit_level(engine, halves[3 - half], edges, (level ->> 'order')::integer, 20, FALSE),
                spoor._without_gaps(halves[half]));
        END LOOP;
    END IF;
    SELECT * INTO agreement, z FROM spoor._gap_agreement(stream.gaps, scores);
END
$$;

-- Fits level upon level, until one is not supported or `wanted` is reached. Every fitted level
-- is kept, so that sessionize can be asked for another.
CREATE OR REPLACE FUNCTION spoor._train_levels(
    engine text, stream spoor._stream, size integer, wanted integer, least_agreement double precision DEFAULT 0.6
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events integer := cardinality(stream.tokens);
    levels jsonb := '[]';
    found jsonb := '[]';
    level jsonb;
    scores float8[];
    agreement float8;
    z float8;
    supported boolean;
    chosen integer := 1;
BEGIN
    FOR depth IN 1..greatest(wanted, 4) LOOP
        level := spoor._fit_level(
            engine, stream, spoor._gap_edges(stream.gaps), CASE depth WHEN 1 THEN coalesce(size, 5) ELSE 3 END,
            40, depth = 1);
        scores := spoor._level_scores(engine, level, stream);
        SELECT * INTO agreement, z FROM spoor._level_agreement(
            engine, level, CASE depth WHEN 1 THEN stream ELSE spoor._without_copies(stream) END, depth > 1);
        supported := agreement >= least_agreement AND CASE depth WHEN 1 THEN (level ->> 'doubt')::float8 <= 0.15
            ELSE z >= 3 AND spoor._cut_count(scores) >= 10 + cardinality(array_positions(stream.marks, 2)) END;
        levels := levels || level;
        found := found || jsonb_build_object(
            'method', 'hidden', 'level', depth, 'sessions', spoor._cut_count(scores), 'supported', supported,
            'agreement', round(agreement::numeric, 2), 'doubt', round((level ->> 'doubt')::numeric, 2));
        chosen := CASE WHEN supported THEN depth ELSE chosen END;
        EXIT WHEN depth >= coalesce(wanted, 1) AND depth > 1 AND NOT supported;
        stream := spoor._segments(stream, scores);
    END LOOP;

    chosen := coalesce(wanted, chosen);
    -- The model takes pauses and events to be independent, which overstates its odds: hence the slope.
    RETURN (
        jsonb_build_object('method', 'hidden', 'levels', levels, 'level', chosen, 'slope', 0.5),
        format('hidden boundaries at level %s, %s: sessions have about %s events, and where the order '
               'of events alone points to a boundary, the pause is the longer one %s%% of the time',
               chosen,
               CASE WHEN wanted IS NOT NULL THEN 'as asked'
                    WHEN (found -> chosen - 1 -> 'supported')::boolean THEN 'the coarsest that the data supports'
                    ELSE 'though the data supports no level clearly' END,
               round(events / (found -> chosen - 1 ->> 'sessions')::numeric),
               round(100 * (found -> chosen - 1 ->> 'agreement')::numeric)),
        (found -> chosen - 1 ->> 'sessions')::bigint, NULL::float8, found, NULL::float8)::spoor._candidate;
END
$$;

-- The labelled gaps dealt into three folds of consecutive sessions.
CREATE OR REPLACE FUNCTION spoor._label_folds(truth integer[])
RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT 1 + 3 * count(*) FILTER (WHERE known = 1) OVER (ROWS UNBOUNDED PRECEDING)
                   / (SELECT cardinality(array_positions(truth, 1)) + 1)
        FROM (SELECT unnest(truth) AS known) AS given)::integer[]
$$;

-- Counts from the labelled gaps. The order, and whether each pair of events has its own
-- distribution of pauses, are chosen by session F on held-out folds.
CREATE OR REPLACE FUNCTION spoor._train_labelled(engine text, stream spoor._stream, size integer)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    edges float8[] := spoor._gap_edges(stream.gaps);
    folds integer[] := spoor._label_folds(stream.truth);
    rest spoor._stream := stream;
    levels jsonb[];
    variant jsonb;
    scores float8[];
    f float8;
    best record;
    considered jsonb := '[]';
BEGIN
    SELECT -1::float8 AS f, size, variant, scores INTO best;
    FOREACH size IN ARRAY CASE WHEN size IS NULL THEN '{2, 3, 4, 6}' ELSE ARRAY[size] END LOOP
        FOR fold IN 1..3 LOOP
            rest.truth := ARRAY(
                SELECT CASE n WHEN fold THEN -1 ELSE known END
                FROM (SELECT unnest(folds) AS n, unnest(stream.truth) AS known) AS given);
            levels[fold] := spoor._fit_level(engine, rest, edges, size, 0, FALSE);
        END LOOP;
        FOREACH variant IN ARRAY ARRAY['{"pauses": []}', '{}']::jsonb[] LOOP
            CONTINUE WHEN variant = '{}' AND levels[1] -> 'pauses' = '[]';
            scores := '{}';
            FOR fold IN 1..3 LOOP
                CONTINUE WHEN array_position(folds, fold) IS NULL;
                scores := scores || spoor._level_scores(engine, levels[fold] || variant, spoor._stream_part(
                    stream, array_position(folds, fold), cardinality(scores) + cardinality(array_positions(folds, fold))));
            END LOOP;
            f := spoor._known_session_f(scores, stream.truth);
            considered := considered || jsonb_build_object(
                'method', 'hidden', 'order', size, 'pauses_by_pair', variant = '{}', 'held_out_f', round(f::numeric, 3));
            IF f > best.f THEN
                SELECT f, size, variant, scores INTO best;
            END IF;
        END LOOP;
        PERFORM spoor._progress(format('tried hidden boundaries of order %s', size));
    END LOOP;

    RETURN (
        jsonb_build_object(
            'method', 'hidden', 'level', 1, 'slope', spoor._calibrated_slope(best.scores, stream.truth),
            'levels', jsonb_build_array(spoor._fit_level(engine, stream, edges, best.size, 0, FALSE) || best.variant)),
        format('hidden boundaries of order %s, learnt from the labels', best.size),
        spoor._cut_count(best.scores), best.f, considered, best.f)::spoor._candidate;
END
$$;
