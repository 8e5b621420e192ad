-- Training a session model.

CREATE OR REPLACE FUNCTION spoor._wants_visits(task spoor._session_task)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT task.method = 'auto' AND task.ngram_order IS NULL AND (task.events).ts IS NOT NULL
       AND spoor._is_access_log((task.events).source)
$$;

CREATE OR REPLACE FUNCTION spoor._choose_method(
    version_id bigint, task spoor._session_task, stream spoor._stream, usable bigint, engine text
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF task.timeout IS NOT NULL THEN
        RETURN spoor._timeout_candidate(task.timeout, NULL, 'as given', stream);
    ELSIF task.method = 'entropy' THEN
        RETURN spoor._train_entropy(version_id, task, stream, usable, engine);
    ELSIF spoor._wants_visits(task) AND NOT spoor._has_labels(stream) THEN
        RETURN spoor._timeout_candidate(1800, NULL, 'the usual one for visits in an access log', stream);
    END IF;
    RETURN spoor._choose_sessions(version_id, engine, stream, task.method, (task.events).ts IS NOT NULL,
                                  task.ngram_order, task.level, spoor._is_query_log((task.events).source));
END
$$;

-- Trains a draft version, which the caller publishes or discards. The ids are checked already.
CREATE OR REPLACE FUNCTION spoor._draft_sessions(task spoor._session_task, engine text)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    events spoor._event_source := task.events;
    version_id bigint := spoor._draft_version('sessions', events.source, spoor._task_settings(task));
    -- A timeout that is known beforehand needs no vocabulary and no large sample.
    is_settled boolean := task.timeout IS NOT NULL OR (task.cuts).labels IS NULL AND spoor._wants_visits(task);
    taken record := spoor._sample_events(
        events, task.cuts, CASE WHEN engine = 'python' AND NOT is_settled THEN 100000 ELSE 40000 END, task.seed);
    chosen spoor._candidate;
    version spoor._model_versions;
BEGIN
    IF taken.sampled = 0 THEN
        PERFORM spoor._no_events(events.source);
    END IF;
    PERFORM spoor._extend_vocabulary(version_id, CASE task.method
        WHEN 'entropy' THEN spoor._events_query(events) ELSE format('TABLE %s', taken.sample) END)
    WHERE NOT is_settled;
    chosen := spoor._choose_method(
        version_id, task, spoor._sample_stream(taken.sample, events, task.cuts, version_id), taken.usable, engine);
    PERFORM spoor._drop_tables(taken.sample);
    IF chosen.parameters ->> 'method' = 'timeout' THEN
        DELETE FROM spoor._vocabulary v WHERE v.version_id = version_id;
    END IF;

    UPDATE spoor._model_versions v
    SET parameters = chosen.parameters,
        summary = jsonb_strip_nulls(jsonb_build_object(
            'method', chosen.parameters -> 'method', 'level', chosen.parameters -> 'level',
            'timeout', chosen.parameters -> 'timeout', 'threshold', chosen.parameters -> 'threshold',
            'reason', chosen.reason, 'engine', engine, 'sampled', taken.sampled,
            'held_out_f', chosen.held_out_f, 'expected_f', chosen.expected_f, 'considered', chosen.considered))
    WHERE v.id = version_id
    RETURNING v.* INTO version;
    RETURN version;
END
$$;

CREATE OR REPLACE FUNCTION spoor._train_sessions(
    model text, source regclass, arguments jsonb, INOUT engine text,
    OUT version integer, OUT method text, OUT reason text, OUT events bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    task spoor._session_task;
    draft spoor._model_versions;
BEGIN
    PERFORM spoor._check_model_name(model, 'sessions');
    task := spoor._resolve_task(source, arguments);
    engine := spoor._session_engine(engine, source, task.method);
    PERFORM spoor._check_unique_ids(source, (task.events).id, engine);
    draft := spoor._draft_sessions(task, engine);
    SELECT * INTO events, unusable FROM spoor._count_events(task.events);
    PERFORM spoor._note_learnt_rows(draft.id, source, (spoor._event_expressions(task.events)).usable, NULL, NULL)
    WHERE task.method = 'entropy';
    method := draft.summary ->> 'method';
    reason := draft.summary ->> 'reason';
    version := spoor._publish_version(
        draft.id, model, draft.summary || jsonb_build_object('events', events, 'unusable', unusable));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_sessions(
    model text,
    source regclass,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    labels text DEFAULT NULL,
    duration text DEFAULT '',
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
Those not named are found by their usual names.
method: auto, hidden, entropy or timeout. For hidden: level (1 is the finest) and ngram_order.
For timeout: timeout (NULL: fitted). For entropy: ngram_order, smoothing, rule, lookahead, and
one of threshold, expected_sessions and development (a labelled table to tune on).
Evidence for any method: start_words and end_words, used as words_in says (splitting, training
or both), and a change in the column key, or in its statement''s literal number key_literal.
ts_marks (start or end) and duration_unit (s, ms or us) are worked out unless given.';
