-- Choosing a way to find sessions. rules.sql has the rules that are named here.

CREATE OR REPLACE FUNCTION spoor._preferred(winner spoor._candidate, loser spoor._candidate, why text)
RETURNS spoor._candidate
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT winner.parameters, concat_ws('; ', winner.reason, why), winner.sessions, winner.held_out_f,
           winner.considered || coalesce(loser.considered, '[]'), winner.expected_f, winner.sampled
$$;

CREATE OR REPLACE FUNCTION spoor._better_on_labels(one spoor._candidate, other spoor._candidate)
RETURNS spoor._candidate
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN other.held_out_f > one.held_out_f THEN spoor._preferred(other, one, NULL)
                ELSE spoor._preferred(one, other, NULL) END
$$;

-- Why the timeout can be taken without fitting hidden boundaries, which is slow in SQL; else NULL.
CREATE OR REPLACE FUNCTION spoor._why_order_is_not_needed(timeout spoor._candidate, stream spoor._stream)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN spoor._shows_clear_visits(timeout, stream) THEN 'the pauses alone show the sessions clearly'
        WHEN (SELECT spoor._order_cannot_help(explained, predictability)
              FROM spoor._order_evidence(stream, (timeout.parameters ->> 'timeout')::float8))
            THEN 'the order of events says nothing about the pauses' END
$$;

CREATE OR REPLACE FUNCTION spoor._better_without_labels(
    timeout spoor._candidate, fit spoor._hidden_fit, stream spoor._stream, is_query_log boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    hidden spoor._candidate := fit.candidate;
    winner text := spoor._winner_by_level(
        timeout, fit.facts, (hidden.parameters ->> 'level')::integer,
        cardinality(array_positions(stream.marks, 2)), is_query_log);
BEGIN
    IF winner = 'timeout' THEN
        RETURN spoor._preferred(timeout, hidden, CASE WHEN (fit.facts).is_supported
            THEN 'the order of events shows only parts of these sessions'
            ELSE 'the order of events shows no clear boundaries' END);
    ELSIF winner IS NULL AND NOT spoor._wins_disputed_gaps(
        spoor._log_odds(fit.scores, (hidden.parameters ->> 'slope')::float8),
        spoor._log_odds(spoor._timeout_scores((timeout.parameters ->> 'timeout')::float8, stream),
                        (timeout.parameters ->> 'slope')::float8)
    ) THEN
        RETURN spoor._preferred(timeout, hidden, 'the order of events gives no surer boundaries');
    END IF;
    RETURN spoor._preferred(hidden, timeout, NULL);
END
$$;

CREATE OR REPLACE FUNCTION spoor._choose_without_labels(
    version_id bigint, engine text, stream spoor._stream, method text, has_times boolean,
    ngram_order integer, level integer, is_query_log boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    weighs_timeout boolean := method <> 'hidden' AND has_times;
    timeout spoor._candidate;
    fit spoor._hidden_fit;
    hidden spoor._candidate;
    clock_is_coarse boolean;
    why text;
BEGIN
    IF weighs_timeout THEN
        timeout := spoor._fitted_timeout(stream);
        IF cardinality(stream.tokens) < 100 THEN
            timeout.expected_f := NULL;
            why := CASE WHEN method <> 'timeout' THEN 'there are too few events to learn their order' END;
        END IF;
        IF method = 'timeout' OR why IS NOT NULL THEN
            RETURN spoor._preferred(timeout, NULL, why);
        END IF;
    END IF;

    clock_is_coarse := spoor._has_coarse_clock(stream.gaps) AND NOT spoor._outlasts_ticks(timeout, stream);
    IF weighs_timeout AND NOT clock_is_coarse AND NOT is_query_log AND ngram_order IS NULL THEN
        why := spoor._why_order_is_not_needed(timeout, stream);
        IF why IS NOT NULL THEN
            RETURN spoor._preferred(timeout, NULL, why);
        END IF;
    END IF;

    fit := spoor._train_levels(engine, stream, ngram_order, level, is_query_log);
    IF clock_is_coarse AND coalesce(level, 1) = 1 AND NOT spoor._ticks_mark_boundaries(fit) THEN
        RETURN spoor._preferred(
            spoor._train_on_coarse_clock(version_id, engine, stream, ngram_order, level, is_query_log), timeout, NULL);
    ELSIF weighs_timeout THEN
        RETURN spoor._better_without_labels(timeout, fit, stream, is_query_log);
    END IF;
    hidden := fit.candidate;
    hidden.expected_f := CASE WHEN has_times THEN hidden.expected_f END;
    RETURN hidden;
END
$$;

CREATE OR REPLACE FUNCTION spoor._choose_with_labels(
    engine text, stream spoor._stream, method text, has_times boolean, ngram_order integer
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unlabelled spoor._stream := stream;
    best spoor._candidate;
    rival spoor._candidate;
BEGIN
    IF method <> 'timeout' THEN
        best := spoor._train_labelled(engine, stream, ngram_order);
    END IF;
    IF method <> 'hidden' AND has_times THEN
        rival := spoor._tuned_timeout(stream);
        best := CASE method WHEN 'timeout' THEN rival ELSE spoor._better_on_labels(best, rival) END;
    END IF;

    -- With few labels, training on all events without them may do better. The labels then only choose its level.
    IF method <> 'timeout' AND has_times AND cardinality(array_positions(stream.truth, 1)) < 200 THEN
        unlabelled.truth := array_fill(-1, ARRAY[cardinality(stream.truth)]);
        rival := (spoor._train_levels(engine, unlabelled, ngram_order, NULL, FALSE)).candidate;
        FOR level IN 1..jsonb_array_length(rival.parameters -> 'levels') LOOP
            rival.parameters := rival.parameters || jsonb_build_object('level', level);
            rival.reason := format('hidden boundaries at level %s, learnt from all the events', level);
            rival.held_out_f := spoor._known_session_f(
                spoor._hidden_scores(engine, spoor._levels_in_use(rival.parameters), stream), stream.truth);
            rival.considered := jsonb_build_array(jsonb_build_object(
                'method', 'hidden', 'level', level, 'held_out_f', round(rival.held_out_f::numeric, 3)));
            best := spoor._better_on_labels(best, rival);
        END LOOP;
    END IF;
    best.expected_f := best.held_out_f;
    RETURN spoor._preferred(best, NULL, format(
        'it had the best session F on the labels, %s', round(best.held_out_f::numeric, 2)));
END
$$;

CREATE OR REPLACE FUNCTION spoor._has_labels(stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT cardinality(array_positions(stream.truth, 1)) >= 4 $$;

CREATE OR REPLACE FUNCTION spoor._choose_sessions(
    version_id bigint, engine text, stream spoor._stream, method text, has_times boolean,
    ngram_order integer, level integer, is_query_log boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._has_labels(stream) THEN
        RETURN spoor._choose_with_labels(engine, stream, method, has_times, ngram_order);
    END IF;
    RETURN spoor._choose_without_labels(version_id, engine, stream, method, has_times, ngram_order, level,
                                        is_query_log);
END
$$;
