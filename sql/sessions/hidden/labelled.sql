-- Training the hidden-boundary model on labels.

-- The fold of each gap, for cross-validation. Each of the three folds holds consecutive sessions.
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

-- Where labels show that sessions follow each other with no unusual pause, as in a clerk's routine,
-- a long pause is a break in the work. It counts as late only from the usual timeout of 30 minutes.
CREATE OR REPLACE FUNCTION spoor._fit_labelled(
    engine text, stream spoor._stream, edges double precision[], size integer
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    level jsonb := spoor._fit_level(engine, stream, edges, size, 0, FALSE);
    pauses_mark_boundaries boolean :=
        spoor._binned_quantile(level -> 'across', edges, 0.5) > spoor._binned_quantile(level -> 'inside', edges, 0.75);
BEGIN
    IF NOT pauses_mark_boundaries AND (level ->> 'longest_pause')::float8 < 1800 THEN
        RETURN level || '{"longest_pause": 1800}';
    END IF;
    RETURN level;
END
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
            levels[fold] := spoor._fit_labelled(engine, rest, edges, size);
        END LOOP;
        FOREACH variant IN ARRAY ARRAY['{"pauses": []}', '{}']::jsonb[] LOOP
            CONTINUE WHEN variant = '{}' AND levels[1] -> 'pauses' = '[]';
            scores := '{}';
            FOR fold IN 1..3 LOOP
                CONTINUE WHEN array_position(folds, fold) IS NULL;
                scores := scores || spoor._level_scores(engine, levels[fold] || variant, spoor._stream_part(
                    stream, array_position(folds, fold),
                    cardinality(scores) + cardinality(array_positions(folds, fold))));
            END LOOP;
            f := spoor._known_session_f(scores, stream.truth);
            considered := considered || jsonb_build_object(
                'method', 'hidden', 'order', size, 'pauses_by_pair', variant = '{}',
                'held_out_f', round(f::numeric, 3));
            IF f > best.f THEN
                SELECT f, size, variant, scores INTO best;
            END IF;
        END LOOP;
        PERFORM spoor._progress(format('tried hidden boundaries of order %s', size));
    END LOOP;

    RETURN (
        jsonb_build_object(
            'method', 'hidden', 'level', 1, 'slope', spoor._calibrated_slope(best.scores, stream.truth),
            'levels', jsonb_build_array(spoor._fit_labelled(engine, stream, edges, best.size) || best.variant)),
        format('hidden boundaries of order %s, learnt from the labels', best.size),
        spoor._cut_count(best.scores), best.f, considered, best.f, NULL::bigint)::spoor._candidate;
END
$$;
