-- Choosing a way to find sessions.

CREATE OR REPLACE FUNCTION spoor._preferred(winner spoor._candidate, loser spoor._candidate, why text)
RETURNS spoor._candidate
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT winner.parameters, concat_ws('; ', winner.reason, why), winner.sessions, winner.held_out_f,
           winner.considered || coalesce(loser.considered, '[]'), coalesce(winner.held_out_f, winner.expected_f)
$$;

CREATE OR REPLACE FUNCTION spoor._better_on_labels(one spoor._candidate, other spoor._candidate)
RETURNS spoor._candidate
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN other.held_out_f > one.held_out_f THEN spoor._preferred(other, one, NULL)
                ELSE spoor._preferred(one, other, NULL) END
$$;

CREATE OR REPLACE FUNCTION spoor._choose_without_labels(
    version_id bigint, engine text, stream spoor._stream, settings jsonb
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method text := settings ->> 'method';
    timeout spoor._candidate;
    hidden spoor._candidate;
    chosen_level jsonb;
BEGIN
    IF method <> 'hidden' AND settings ->> 'ts' IS NOT NULL THEN
        timeout := spoor._fitted_timeout(stream);
        IF method = 'timeout' THEN
            RETURN timeout;
        ELSIF cardinality(stream.tokens) < 100 THEN
            RETURN spoor._preferred(timeout, NULL, 'there are too few events to learn their order');
        END IF;
    END IF;

    hidden := spoor._train_levels(
        engine, stream, (settings ->> 'ngram_order')::integer, (settings ->> 'level')::integer);
    chosen_level := hidden.considered -> (hidden.parameters ->> 'level')::integer - 1;
    -- A coarse clock serves as it is only if it ticks at nearly every boundary; else EM finds the ticks.
    IF settings ->> 'level' IS NULL AND spoor._has_coarse_clock(stream.gaps)
       AND NOT ((chosen_level -> 'supported')::boolean AND (hidden.considered #>> '{0, agreement}')::float8 >= 0.9)
       AND (timeout.sessions > 0.01 * cardinality(stream.tokens)
            AND (timeout.parameters ->> 'timeout')::float8 > 2) IS NOT TRUE THEN
        RETURN spoor._preferred(spoor._train_on_coarse_clock(version_id, engine, stream), timeout, NULL);
    ELSIF timeout.parameters IS NULL THEN
        RETURN hidden;
    ELSIF NOT (chosen_level -> 'supported')::boolean
          AND ((timeout.parameters ->> 'times_median')::float8 >= 10
               OR (timeout.parameters ->> 'is_clear')::boolean
               OR (chosen_level ->> 'agreement')::float8 < 0.6) THEN
        RETURN spoor._preferred(timeout, hidden, 'the order of events shows no clear boundaries');
    ELSIF (timeout.parameters ->> 'is_clear')::boolean
          AND timeout.sessions - cardinality(array_positions(stream.marks, 2)) >= 0.05 * hidden.sessions
          -- Where both find about the same sessions, a pause of minutes outweighs any order.
          AND timeout.sessions <= hidden.sessions
              * (CASE WHEN (timeout.parameters ->> 'timeout')::float8 >= 60 THEN 1.25 ELSE 0.8 END) THEN
        RETURN spoor._preferred(timeout, hidden, 'the order of events shows nothing clearly coarser');
    END IF;
    RETURN spoor._preferred(hidden, timeout, NULL);
END
$$;

CREATE OR REPLACE FUNCTION spoor._choose_with_labels(engine text, stream spoor._stream, settings jsonb)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method text := settings ->> 'method';
    has_times boolean := settings ->> 'ts' IS NOT NULL;
    unlabelled spoor._stream := stream;
    best spoor._candidate;
    rival spoor._candidate;
BEGIN
    IF method <> 'timeout' THEN
        best := spoor._train_labelled(engine, stream, (settings ->> 'ngram_order')::integer);
    END IF;
    IF method <> 'hidden' AND has_times THEN
        rival := spoor._tuned_timeout(stream);
        best := CASE method WHEN 'timeout' THEN rival ELSE spoor._better_on_labels(best, rival) END;
    END IF;

    -- A few labels may teach less than the whole stream does, and then serve to pick a level.
    IF method <> 'timeout' AND has_times AND cardinality(array_positions(stream.truth, 1)) < 200 THEN
        unlabelled.truth := array_fill(-1, ARRAY[cardinality(stream.truth)]);
        rival := spoor._train_levels(engine, unlabelled, (settings ->> 'ngram_order')::integer, NULL);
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
    RETURN spoor._preferred(best, NULL, format(
        'it had the best session F on the labels, %s', round(best.held_out_f::numeric, 2)));
END
$$;

CREATE OR REPLACE FUNCTION spoor._levels_in_use(parameters jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT jsonb_path_query_array(parameters, '$.levels[0 to $.level - 1]') $$;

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
DECLARE
    settings jsonb := jsonb_build_object(
        'method', method, 'ts', CASE WHEN has_times THEN 'ts' END, 'ngram_order', ngram_order, 'level', level);
BEGIN
    IF spoor._has_labels(stream) THEN
        RETURN spoor._choose_with_labels(engine, stream, settings);
    END IF;
    RETURN spoor._choose_without_labels(version_id, engine, stream, settings);
END
$$;
