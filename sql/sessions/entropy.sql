-- The entropy jump of Yao, Huang and An. H is the mean surprisal of the session so far; it
-- restarts at a cut, while the n-gram context does not.

-- Scores for positions `low` to `high`. `running` carries the open session's count and its
-- sums of surprisal, under the model and under its bigrams, from one block to the next.
CREATE OR REPLACE FUNCTION spoor._entropy_scores(
    parameters jsonb, surprisals double precision[], bigrams double precision[], marks integer[],
    low integer, high integer, INOUT running double precision[], OUT scores double precision[]
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rule text := parameters ->> 'rule';
    is_absolute boolean := rule = 'absolute';
    threshold float8 := (parameters ->> 'threshold')::float8 + 1e-9;
    lookahead integer := parameters ->> 'lookahead';
    events float8 := running[1];
    total float8 := running[2];
    bigram_total float8 := running[3];
    entropy float8;
    jump float8;
    other float8;
    ahead float8;
BEGIN
    scores := array_fill(30, ARRAY[high - low + 1]);
    FOR i IN low..high LOOP
        IF marks[i] <= 0 THEN
            entropy := total / events;
            jump := ((total + surprisals[i]) / (events + 1) - entropy)
                    / CASE WHEN is_absolute THEN 1 ELSE greatest(entropy, 1e-9) END;
            IF lookahead > 0 THEN
                ahead := total + surprisals[i];
                FOR j IN i + 1..least(i + lookahead, cardinality(marks)) LOOP
                    EXIT WHEN marks[j] > 0;
                    ahead := ahead + surprisals[j];
                    jump := least(jump, (ahead / (events + 1 + j - i) - entropy) / greatest(entropy, 1e-9));
                END LOOP;
            ELSIF bigrams IS NOT NULL THEN
                entropy := bigram_total / events;
                other := ((bigram_total + bigrams[i]) / (events + 1) - entropy) / greatest(entropy, 1e-9);
                jump := CASE rule WHEN 'mix_1' THEN least(jump, other) ELSE jump + other END;
            END IF;
            scores[i - low + 1] := greatest(-20, least((jump - threshold) / greatest(threshold, 0.01), 20));
        END IF;
        IF scores[i - low + 1] > 0 THEN
            events := 1;
            total := surprisals[i];
            bigram_total := bigrams[i];
        ELSE
            events := events + 1;
            total := total + surprisals[i];
            bigram_total := bigram_total + bigrams[i];
        END IF;
    END LOOP;
    running := ARRAY[events, total, bigram_total];
END
$$;

CREATE OR REPLACE FUNCTION spoor._scores_at_threshold(
    parameters jsonb, threshold double precision, surprisals double precision[], bigrams double precision[],
    marks integer[]
)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT scores FROM spoor._entropy_scores(
        parameters || jsonb_build_object('threshold', threshold), surprisals,
        CASE WHEN parameters ->> 'rule' LIKE 'mix%' THEN bigrams END, marks, 1, cardinality(marks), NULL)
$$;

-- Each cut moves the later jumps, so the threshold for a number of sessions takes a search.
CREATE OR REPLACE FUNCTION spoor._threshold_for_count(
    version_id bigint, parameters jsonb, stream spoor._stream, wanted double precision
)
RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    surprisals float8[] := spoor._surprisals(version_id, parameters, stream);
    bigrams float8[] := spoor._surprisals(version_id, parameters, stream, 2);
    low float8 := 1e-4;
    high float8 := 1e3;
    middle float8;
    miss float8;
    best float8[];
BEGIN
    FOR step IN 1..18 LOOP
        middle := sqrt(low * high);
        miss := spoor._cut_count(spoor._scores_at_threshold(parameters, middle, surprisals, bigrams,
            stream.marks)) - wanted;
        best := least(best, ARRAY[abs(miss), middle]);
        IF miss > 0 THEN
            low := middle;
        ELSE
            high := middle;
        END IF;
    END LOOP;
    RETURN best[2];
END
$$;

-- Tries each order, and each threshold unless one is given, on a labelled stream.
CREATE OR REPLACE FUNCTION spoor._try_thresholds(
    version_id bigint, parameters jsonb, orders integer[], stream spoor._stream
)
RETURNS SETOF jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH bigrams AS MATERIALIZED (
        SELECT CASE WHEN parameters ->> 'rule' LIKE 'mix%'
                    THEN spoor._surprisals(version_id, parameters, stream, 2) END AS bits
    ), surprisals AS MATERIALIZED (
        SELECT size, spoor._surprisals(version_id, parameters, stream, size) AS bits FROM unnest(orders) AS size
    ), thresholds AS (
        SELECT DISTINCT coalesce((parameters ->> 'threshold')::float8, 0.01 * 2::float8 ^ (step / 2.0)) AS threshold
        FROM generate_series(0, 17) AS step
    )
    SELECT DISTINCT ON (size) parameters || jsonb_build_object('order', size, 'threshold', threshold, 'held_out_f', f)
    FROM surprisals, bigrams, thresholds, spoor._known_session_f(
        spoor._scores_at_threshold(parameters, threshold, surprisals.bits, bigrams.bits, stream.marks),
        stream.truth) AS f
    ORDER BY size, f DESC, threshold
$$;

CREATE OR REPLACE FUNCTION spoor._development_stream(version_id bigint, task spoor._session_task)
RETURNS spoor._stream
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    development regclass := task.development;
    own spoor._event_source := task.events;
    events spoor._event_source := spoor._find_events(
        development, own.id, own.actor, own.ts, own.event, own.duration, duration_unit => own.duration_unit,
        ts_marks => own.ts_marks);
    cuts spoor._known_cuts := task.cuts;
    taken record;
    stream spoor._stream;
BEGIN
    cuts.labels := task.development_labels;
    taken := spoor._sample_events(events, cuts, 40000, task.seed);
    IF taken.sampled = 0 THEN
        PERFORM spoor._no_events(development);
    END IF;
    stream := spoor._sample_stream(taken.sample, events, cuts, version_id);
    PERFORM spoor._require(cardinality(array_positions(stream.truth, 1)) >= 2,
                           format('%s has too few labelled sessions to tune on', development));
    RETURN stream;
END
$$;

-- Tunes whichever of the smoothing, the order and the threshold the user left open.
CREATE OR REPLACE FUNCTION spoor._tune_entropy(
    version_id bigint, size integer, parameters jsonb, task spoor._session_task, stream spoor._stream
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    smoothing text;
    tried jsonb[] := '{}';
    best jsonb;
BEGIN
    FOREACH smoothing IN ARRAY CASE WHEN task.smoothing IS NULL
        THEN '{witten_bell, interpolation, linear, absolute, good_turing}' ELSE ARRAY[task.smoothing] END
    LOOP
        tried := tried || ARRAY(SELECT spoor._try_thresholds(
            version_id, parameters || jsonb_build_object('smoothing', smoothing, 'threshold', task.threshold),
            CASE WHEN task.ngram_order IS NULL THEN '{2, 3, 4}' ELSE ARRAY[size] END, stream));
        PERFORM spoor._progress(format('tried the entropy jump with %s smoothing', smoothing));
    END LOOP;
    SELECT one INTO best FROM unnest(tried) WITH ORDINALITY AS tries (one, n) ORDER BY one -> 'held_out_f' DESC, n;
    RETURN (best - 'held_out_f', 'tuned on the labels'::text, NULL::bigint, (best ->> 'held_out_f')::float8,
            to_jsonb(tried), NULL::float8, NULL::bigint)::spoor._candidate;
END
$$;

CREATE OR REPLACE FUNCTION spoor._train_entropy(
    version_id bigint, task spoor._session_task, stream spoor._stream, usable bigint, engine text
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rule text := coalesce(task.rule, 'relative');
    labelled spoor._stream := CASE WHEN task.development IS NULL THEN stream
                                   ELSE spoor._development_stream(version_id, task) END;
    tunes boolean := cardinality(array_positions(labelled.truth, 1)) >= 2 AND task.expected_sessions IS NULL;
    size integer := coalesce(task.ngram_order, CASE WHEN tunes THEN 4 ELSE 3 END);
    counts regclass := spoor._count_ngrams(version_id, task.events, task.cuts, size, engine);
    chosen spoor._candidate;
BEGIN
    PERFORM spoor._store_ngrams(version_id, counts);
    chosen.parameters := jsonb_build_object(
        'method', 'entropy', 'order', size, 'smoothing', coalesce(task.smoothing, 'witten_bell'),
        'rule', rule, 'threshold', coalesce(task.threshold, 0.16), 'slope', 1,
        'lookahead', CASE rule WHEN 'forward_1' THEN 1
                               WHEN 'forward_n' THEN coalesce(task.lookahead, 3) ELSE 0 END);
    chosen.reason := CASE WHEN task.threshold IS NULL THEN 'the published one' ELSE 'as given' END;
    IF tunes THEN
        chosen := spoor._tune_entropy(version_id, size, chosen.parameters, task, labelled);
        size := chosen.parameters ->> 'order';
        PERFORM spoor._drop_longer_ngrams(version_id, size);
    END IF;
    PERFORM spoor._note_hubs(version_id, chosen.parameters);

    IF tunes THEN
        chosen.parameters := chosen.parameters || jsonb_build_object('slope', spoor._calibrated_slope(
            spoor._scores_at_threshold(
                chosen.parameters, (chosen.parameters ->> 'threshold')::float8,
                spoor._surprisals(version_id, chosen.parameters, labelled),
                spoor._surprisals(version_id, chosen.parameters, labelled, 2), labelled.marks), labelled.truth));
    ELSIF task.expected_sessions IS NOT NULL THEN
        chosen.parameters := chosen.parameters || jsonb_build_object('threshold', spoor._threshold_for_count(
            version_id, chosen.parameters, stream,
            task.expected_sessions::float8 * cardinality(stream.tokens) / usable));
        chosen.reason := format('found for %s sessions', task.expected_sessions);
    END IF;
    chosen.reason := format('the %s entropy jump under %s-grams with %s smoothing, at a threshold of %s, %s',
        rule, size, chosen.parameters ->> 'smoothing',
        trim_scale(round((chosen.parameters ->> 'threshold')::numeric, 4)), chosen.reason);
    RETURN chosen;
END
$$;
