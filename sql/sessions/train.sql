-- Training a session model.

CREATE OR REPLACE FUNCTION spoor._no_events(source regclass)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE no_data_found USING
        MESSAGE = format('%s has no usable event to train on', source),
        HINT = 'A row needs an id, an actor, an event and a finite time. Pass actor => NULL or '
               'ts => NULL for a column that is empty.';
END
$$;

CREATE OR REPLACE FUNCTION spoor._wants_visits(source regclass, settings jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT settings ->> 'method' = 'auto' AND settings ->> 'ts' IS NOT NULL AND spoor._is_access_log(source) $$;

CREATE OR REPLACE FUNCTION spoor._choose_method(
    version_id bigint, source regclass, stream spoor._stream, usable bigint, settings jsonb, engine text
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF settings ->> 'timeout' IS NOT NULL THEN
        RETURN spoor._timeout_candidate((settings ->> 'timeout')::float8, NULL, 'as given', stream);
    ELSIF settings ->> 'method' = 'entropy' THEN
        RETURN spoor._train_entropy(version_id, source, stream, usable, settings, engine);
    ELSIF cardinality(array_positions(stream.truth, 1)) >= 4 THEN
        RETURN spoor._choose_with_labels(engine, stream, settings);
    ELSIF spoor._wants_visits(source, settings) THEN
        RETURN spoor._timeout_candidate(1800, NULL, 'the custom for visits in an access log', stream);
    END IF;
    RETURN spoor._choose_without_labels(version_id, engine, stream, settings);
END
$$;

-- Trains a draft version, which the caller publishes or discards. The ids are checked already.
CREATE OR REPLACE FUNCTION spoor._draft_sessions(source regclass, settings jsonb, engine text)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    version_id bigint := spoor._draft_version('sessions', source, settings);
    -- A timeout that is known beforehand needs no vocabulary and no large sample.
    is_settled boolean := settings ->> 'timeout' IS NOT NULL
                          OR settings ->> 'labels' IS NULL AND spoor._wants_visits(source, settings);
    taken record := spoor._sample_events(
        source, settings, CASE WHEN engine = 'python' AND NOT is_settled THEN 100000 ELSE 40000 END);
    chosen spoor._candidate;
    version spoor._model_versions;
BEGIN
    IF taken.sampled = 0 THEN
        PERFORM spoor._no_events(source);
    END IF;
    settings := spoor._settle_durations(source, taken.sample, settings);
    PERFORM spoor._extend_vocabulary(version_id, CASE settings ->> 'method'
        WHEN 'entropy' THEN spoor._events_query(source, settings) ELSE format('TABLE %s', taken.sample) END)
    WHERE NOT is_settled;
    chosen := spoor._choose_method(
        version_id, source, spoor._sample_stream(taken.sample, settings, version_id),
        taken.usable, settings, engine);
    PERFORM spoor._drop_tables(taken.sample);
    IF chosen.parameters ->> 'method' = 'timeout' THEN
        DELETE FROM spoor._vocabulary v WHERE v.version_id = version_id;
    END IF;

    UPDATE spoor._model_versions v
    SET settings = settings, parameters = chosen.parameters,
        summary = jsonb_strip_nulls(jsonb_build_object(
            'method', chosen.parameters -> 'method', 'level', chosen.parameters -> 'level',
            'timeout', chosen.parameters -> 'timeout', 'threshold', chosen.parameters -> 'threshold',
            'reason', chosen.reason, 'engine', engine, 'sampled', taken.sampled,
            'held_out_f', chosen.held_out_f, 'considered', chosen.considered))
    WHERE v.id = version_id
    RETURNING v.* INTO version;
    RETURN version;
END
$$;

CREATE OR REPLACE FUNCTION spoor._count_events(source regclass, settings jsonb, OUT events bigint, OUT unusable bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('SELECT count(*), count(*) FILTER (WHERE %s IS NOT TRUE) FROM %s',
                   spoor._stream_columns(source, settings) ->> 'usable', source) INTO events, unusable;
END
$$;

-- EM in SQL is slow enough that Python's start-up pays from a few thousand events.
CREATE OR REPLACE FUNCTION spoor._session_engine(engine text, source regclass, method text)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._engine(engine, spoor._estimated_rows(source)
        > CASE WHEN method IN ('timeout', 'entropy') THEN 50000 ELSE 900 END)
$$;

CREATE OR REPLACE FUNCTION spoor._train_sessions(
    model text, source regclass, settings jsonb, INOUT engine text,
    OUT version integer, OUT method text, OUT reason text, OUT events bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft spoor._model_versions;
BEGIN
    PERFORM spoor._check_model_name(model, 'sessions');
    settings := spoor._checked_settings(source, settings);
    engine := spoor._session_engine(engine, source, settings ->> 'method');
    PERFORM spoor._check_unique_ids(source, settings ->> 'id', engine);
    draft := spoor._draft_sessions(source, settings, engine);
    SELECT * INTO events, unusable FROM spoor._count_events(source, settings);
    method := draft.summary ->> 'method';
    reason := draft.summary ->> 'reason';
    version := spoor._publish_version(
        draft.id, model, draft.summary || jsonb_build_object('events', events, 'unusable', unusable));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_sessions(
    model text,
    source regclass,
    id text DEFAULT 'id',
    actor text DEFAULT 'actor',
    ts text DEFAULT 'ts',
    event text DEFAULT 'event',
    labels text DEFAULT NULL,
    duration text DEFAULT NULL,
    method text DEFAULT 'auto',
    engine text DEFAULT 'auto',
    level integer DEFAULT NULL,
    timeout interval DEFAULT NULL,
    ngram_order integer DEFAULT NULL,
    smoothing text DEFAULT NULL,
    rule text DEFAULT NULL,
    lookahead integer DEFAULT NULL,
    threshold double precision DEFAULT NULL,
    expected_sessions bigint DEFAULT NULL,
    development regclass DEFAULT NULL,
    start_words text[] DEFAULT NULL,
    end_words text[] DEFAULT NULL,
    words_in text DEFAULT 'both',
    key text DEFAULT NULL,
    key_literal integer DEFAULT NULL,
    ts_marks text DEFAULT 'auto',
    duration_unit text DEFAULT NULL,
    seed bigint DEFAULT 0
)
RETURNS TABLE (
    version integer, method text, engine text, events bigint, unusable bigint, reason text
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT trained.version, trained.method, trained.engine, trained.events, trained.unusable, trained.reason
    FROM spoor._train_sessions(model, source, (
        SELECT pg_catalog.to_jsonb(arguments) FROM (
            SELECT id, actor, ts, event, labels, duration, method, level, ngram_order, smoothing, rule,
                   lookahead, threshold, expected_sessions, start_words, end_words, words_in, key,
                   key_literal, ts_marks, duration_unit, seed, development::pg_catalog.oid,
                   pg_catalog.date_part('epoch', timeout) AS timeout
        ) AS arguments
    ), engine) AS trained
$$;
COMMENT ON FUNCTION spoor.train_sessions IS
'Learns how a source''s events divide into sessions, and says which method it chose and why.
Columns: id, actor (NULL: one stream), ts (NULL: ordered by id), event, labels (the true session
where known) and duration (a number, an interval, or the time of the event''s other end).
method: auto, hidden, entropy or timeout. For hidden: level (1 is the finest) and ngram_order.
For timeout: timeout (NULL: fitted). For entropy: ngram_order, smoothing, rule, lookahead, and
one of threshold, expected_sessions and development (a labelled table to tune on).
Evidence for any method: start_words and end_words, used as words_in says (splitting, training
or both), and a change in the column key, or in its statement''s literal number key_literal.
ts_marks (start or end) and duration_unit (s, ms or us) are worked out unless given.';
