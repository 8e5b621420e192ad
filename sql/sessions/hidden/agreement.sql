-- Whether the order of events and the pauses point to the same boundaries.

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
           2 || stream.training_marks[low + 1:high], stream.truth[low:high]
$$;

CREATE OR REPLACE FUNCTION spoor._without_gaps(stream spoor._stream)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT stream.tokens, array_fill(NULL::float8, ARRAY[cardinality(stream.tokens)]),
           stream.marks, stream.training_marks, stream.truth
$$;

-- Keeps only the first copy of each long run of tokens and gaps. If one log was loaded under several names,
-- the held-out half would otherwise repeat the training half.
CREATE OR REPLACE FUNCTION spoor._without_copies(stream spoor._stream)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH runs AS (
        SELECT *, sum(hashint8extended(token, coalesce(hashfloat8(gap), 0))) OVER (ORDER BY i ROWS 31 PRECEDING) AS run
        FROM unnest(stream.tokens, stream.gaps, stream.marks, stream.training_marks, stream.truth)
             WITH ORDINALITY AS events (token, gap, mark, in_training, known, i)
    )
    SELECT CASE WHEN count(*) BETWEEN 300 AND 0.9 * cardinality(stream.tokens)
        THEN (array_agg(token ORDER BY i), array_agg(gap ORDER BY i), array_agg(mark ORDER BY i),
              array_agg(in_training ORDER BY i), array_agg(known ORDER BY i))::spoor._stream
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
