-- Training a session model.

CREATE OR REPLACE FUNCTION spoor._wants_visits(task spoor._session_task)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT task.method = 'auto' AND task.ngram_order IS NULL AND (task.events).ts IS NOT NULL
       AND spoor._table_kind((task.events).source) = 'access log'
$$;

-- A timeout that is known beforehand needs no vocabulary and no large sample.
CREATE OR REPLACE FUNCTION spoor._has_settled_timeout(task spoor._session_task)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT task.timeout IS NOT NULL OR (task.cuts).labels IS NULL AND spoor._wants_visits(task) $$;

-- Whether all pauses are whole days, give or take the hour by which clocks are changed.
CREATE OR REPLACE FUNCTION spoor._has_only_dates(gaps double precision[])
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM (SELECT unnest(gaps) AS gap) AS given WHERE gap > 0) AND NOT EXISTS (
        SELECT FROM (SELECT unnest(gaps) AS gap) AS given
        WHERE gap > 0 AND abs(gap - 86400 * greatest(round(gap / 86400), 1)) NOT IN (0, 3600))
$$;

CREATE OR REPLACE FUNCTION spoor._choose_method(
    version_id bigint, task spoor._session_task, stream spoor._stream, usable bigint, engine text
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    chosen spoor._candidate;
BEGIN
    IF task.timeout IS NOT NULL THEN
        RETURN spoor._timeout_candidate(task.timeout, NULL, 'as given', stream);
    ELSIF task.method = 'entropy' THEN
        chosen := spoor._train_entropy(version_id, task, stream, usable, engine);
        IF (task.events).ts IS NULL AND chosen.expected_f IS NULL THEN
            chosen.reason := format('a guess (%s): without times or labels, nothing shows where sessions end',
                                    chosen.reason);
        END IF;
        RETURN chosen;
    ELSIF spoor._wants_visits(task) AND spoor._has_labels(stream) IS NOT TRUE THEN
        RETURN spoor._timeout_candidate(1800, NULL, 'the usual one for visits in an access log', stream);
    ELSIF task.method <> 'hidden' AND spoor._has_labels(stream) IS NOT TRUE AND spoor._has_only_dates(stream.gaps) THEN
        -- A day lasts 23 hours when the clocks go forward.
        chosen := spoor._timeout_candidate(12 * 3600, NULL, NULL, stream);
        chosen.reason := 'the day: the times are dates, so nothing shows where sessions end within one';
        RETURN chosen;
    END IF;
    RETURN spoor._choose_sessions(version_id, engine, stream, task.method, (task.events).ts IS NOT NULL,
                                  task.ngram_order, task.level, spoor._is_loaded_statements(task.events));
END
$$;

-- The best of the methods that cut each actor's events into runs.
CREATE OR REPLACE FUNCTION spoor._train_cuts(version_id bigint, task spoor._session_task, engine text)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    events spoor._event_source := task.events;
    is_settled boolean := spoor._has_settled_timeout(task);
    -- Labels and higher levels give few examples for each event.
    wants_more boolean := engine = 'python' AND ((task.cuts).labels IS NOT NULL OR task.level > 1);
    taken record := spoor._sample_events(events, task.cuts, CASE WHEN wants_more THEN 100000 ELSE 40000 END, task.seed);
    chosen spoor._candidate;
BEGIN
    PERFORM spoor._fill_vocabulary(version_id, CASE task.method
        WHEN 'entropy' THEN spoor._events_query(events) ELSE format('TABLE %s', taken.sample) END)
    WHERE NOT is_settled;
    chosen := spoor._choose_method(
        version_id, task, spoor._sample_stream(taken.sample, events, task.cuts, version_id), taken.usable, engine);
    chosen.sampled := taken.sampled;
    IF chosen.parameters ->> 'method' = 'timeout' THEN
        DELETE FROM spoor._vocabulary v WHERE v.version_id = version_id;
    END IF;
    RETURN chosen;
END
$$;

CREATE OR REPLACE FUNCTION spoor._has_usable_events(events spoor._event_source, at_least integer DEFAULT 1)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    has_enough boolean;
BEGIN
    -- Without the LIMIT, Citus would fetch every row.
    EXECUTE format('SELECT EXISTS (%s OFFSET %s LIMIT 1)', spoor._events_query(events), at_least - 1) INTO has_enough;
    RETURN has_enough;
END
$$;

-- Linking has no SQL engine, so a query log that is long enough to link is worth Python.
CREATE OR REPLACE FUNCTION spoor._task_engine(engine text, task spoor._session_task)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN (spoor._session_method_named(task.method)).spans_actors OR task.method = 'auto' AND task.level = 2
                     OR spoor._estimated_rows((task.events).source) > 100 AND spoor._may_span_actors(task)
                THEN spoor._engine(engine, TRUE)
                ELSE spoor._session_engine(engine, (task.events).source, task.method) END
$$;

-- A draft of any method but tasks.
CREATE OR REPLACE FUNCTION spoor._draft_method(task spoor._session_task, engine text, is_kept boolean)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    events spoor._event_source := task.events;
    version_id bigint := spoor._draft_version('sessions', events.source, spoor._task_settings(task));
    finds_requests boolean := spoor._has_request_levels(task);
    chosen spoor._candidate;
    version spoor._model_versions;
BEGIN
    IF NOT spoor._has_usable_events(events) THEN
        PERFORM spoor._no_events(events.source);
    ELSIF spoor._has_settled_timeout(task) AND NOT is_kept THEN
        -- Only a kept model's summary needs a sample.
        chosen := spoor._choose_method(version_id, task, NULL, NULL, engine);
    ELSIF (spoor._session_method_named(task.method)).spans_actors OR spoor._may_span_actors(task) THEN
        chosen := spoor._train_requests(version_id, task, engine, is_kept);
    ELSE
        chosen := spoor._train_cuts(version_id, task, engine);
    END IF;

    UPDATE spoor._model_versions v
    SET parameters = chosen.parameters,
        summary = jsonb_strip_nulls(jsonb_build_object(
            'method', chosen.parameters -> 'method', 'level', chosen.parameters -> 'level',
            'timeout', chosen.parameters -> 'timeout', 'threshold', chosen.parameters -> 'threshold',
            'reason', chosen.reason, 'engine', engine, 'sampled', chosen.sampled,
            'finds_requests', nullif(finds_requests, FALSE),
            'held_out_f', chosen.held_out_f, 'expected_f', chosen.expected_f, 'considered', chosen.considered))
    WHERE v.id = version_id
    RETURNING v.* INTO version;
    RETURN version;
END
$$;

-- Trains a draft version, which the caller publishes or discards. The ids are checked already.
CREATE OR REPLACE FUNCTION spoor._draft_sessions(task spoor._session_task, engine text, is_kept boolean)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft spoor._model_versions;
BEGIN
    IF NOT spoor._has_request_levels(task) THEN
        NULL;
    ELSIF task.level = 1 THEN
        task.level := NULL;
    ELSIF task.level = 2 AND engine = 'sql' THEN
        task := spoor._tasks_in_sql(task);
    ELSIF task.level = 2 THEN
        RETURN spoor._draft_tasks(task, is_kept, only_if_labels_fit => FALSE);
    ELSIF engine = 'python' AND task.method = 'auto' AND (task.cuts).labels IS NOT NULL THEN
        IF spoor._labels_have_think_times(task) THEN
            draft := spoor._draft_tasks(task, is_kept, only_if_labels_fit => TRUE);
        END IF;
    END IF;
    RETURN CASE WHEN draft.id IS NULL THEN spoor._draft_method(task, engine, is_kept) ELSE draft END;
END
$$;

CREATE OR REPLACE FUNCTION spoor._train_sessions(
    model text, source regclass, arguments jsonb, INOUT engine text,
    OUT version integer, OUT method text, OUT reason text, OUT events bigint, OUT unusable bigint,
    OUT expected_f double precision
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
    engine := spoor._task_engine(engine, task);
    PERFORM spoor._check_unique_ids(source, (task.events).id, engine);
    draft := spoor._draft_sessions(task, engine, is_kept => TRUE);
    SELECT * INTO events, unusable FROM spoor._count_events(task.events);
    PERFORM spoor._note_learnt_rows(draft.id, source, (spoor._event_expressions(task.events)).usable, NULL, NULL)
    WHERE task.method = 'entropy';
    method := draft.summary ->> 'method';
    SELECT * INTO reason, expected_f FROM spoor._unless_incomplete(
        task.events, draft.summary ->> 'reason', (draft.summary ->> 'expected_f')::float8);
    draft.summary := CASE WHEN expected_f IS NULL THEN draft.summary - 'expected_f' ELSE draft.summary END;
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
    version integer, method text, engine text, events bigint, unusable bigint, reason text, expected_f double precision
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT trained.version, trained.method, trained.engine, trained.events, trained.unusable, trained.reason,
           trained.expected_f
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
method: auto, tag (request ids in statements'' comments), linked (a query log''s requests, also
where they hop between connections), hidden, entropy or timeout. expected_f is the model''s estimate of its session F.
In a query log, level 1 is the request and level 2 the user''s task; labels that span several requests mean tasks.
For hidden: level (1 is the finest) and ngram_order.
For timeout: timeout (NULL: fitted). For entropy: ngram_order, smoothing, rule, lookahead, and
one of threshold, expected_sessions and development (a labelled table to tune on).
Evidence for any method: start_words and end_words, used as words_in says (splitting, training
or both), and a change in the column key, or in its statement''s literal number key_literal.
ts_marks (start or end) and duration_unit (s, ms or us) are worked out unless given.';
