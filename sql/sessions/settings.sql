-- The arguments of train_sessions and sessionize, checked and completed. They arrive as one JSON object.

-- A loaded query log, or a loaded table of statements that has no durations.
CREATE OR REPLACE FUNCTION spoor._is_loaded_statements(events spoor._event_source)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN spoor._table_kind(events.source) = 'query log' THEN TRUE
                WHEN events.raw IS NOT NULL THEN spoor._holds_statements(events) ELSE FALSE END
$$;

-- An option that belongs to one method selects it.
CREATE OR REPLACE FUNCTION spoor._implied_method(task spoor._session_task)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method text := spoor._choice('method', task.method, '{auto, tag, linked, hidden, entropy, timeout}');
    option text;
    owner text;
BEGIN
    FOR option, owner IN SELECT unnest(options), name FROM spoor._session_methods() LOOP
        CONTINUE WHEN to_jsonb(task) ->> option IS NULL;
        PERFORM spoor._require(method IN ('auto', owner),
            format('%s is an option of the %s method, not of %s', option, owner, method));
        method := owner;
    END LOOP;
    RETURN method;
END
$$;

-- An option that would have no effect is an error too.
CREATE OR REPLACE FUNCTION spoor._check_options(task spoor._session_task)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cuts spoor._known_cuts := task.cuts;
    spans_actors boolean := (spoor._session_method_named(task.method)).spans_actors;
BEGIN
    PERFORM spoor._check_ranges(to_jsonb(task) || to_jsonb(cuts), '{
                "level": [1, 6], "timeout": [0, 1e12], "threshold": [0, 1e6], "lookahead": [1, 100],
                "expected_sessions": [1, 1e15], "key_literal": [1, 1e6]
            }' || jsonb_build_object('ngram_order', ARRAY[CASE task.method WHEN 'entropy' THEN 1 ELSE 2 END, 8])),
            spoor._choice('words_in', cuts.words_in, '{splitting, training, both}'),
            spoor._choice('rule', coalesce(task.rule, 'relative'),
                          '{absolute, relative, forward_1, forward_n, mix_1, mix_2}'),
            spoor._check_smoothing(coalesce(task.smoothing, 'witten_bell'));
    PERFORM spoor._require(is_wrong IS NOT TRUE, message) FROM (VALUES
        (cuts.key_literal IS NOT NULL AND cuts.key IS NULL,
         'key_literal needs key, the column that holds the statements'),
        (cuts.words_in <> 'both' AND coalesce(cuts.start_words, cuts.end_words) IS NULL,
         'words_in needs start_words or end_words'),
        (cuts.words_in = 'training' AND task.timeout IS NOT NULL,
         'a timeout that is given has no training to use words in'),
        (task.level IS NOT NULL AND cuts.labels IS NOT NULL,
         'level cannot be combined with labels, which set the level themselves'),
        (task.threshold IS NOT NULL AND task.expected_sessions IS NOT NULL,
         'give threshold or expected_sessions, not both'),
        (task.development IS NOT NULL AND task.expected_sessions IS NOT NULL,
         'give development or expected_sessions, not both'),
        (task.development IS NOT NULL AND cuts.labels IS NULL,
         'development needs labels, the column with its true sessions'),
        (task.rule LIKE 'mix%' AND task.ngram_order = 1, 'the mix rules need an ngram_order of at least 2'),
        (task.lookahead IS NOT NULL AND task.rule IS DISTINCT FROM 'forward_n',
         'lookahead is an option of the rule forward_n'),
        (task.ngram_order IS NOT NULL AND task.method = 'timeout', 'a timeout has no ngram_order'),
        (spans_actors AND num_nonnulls(task.ngram_order, cuts.start_words, cuts.end_words, cuts.key) > 0,
         format('method %s takes no ngram_order, boundary words or key', task.method)),
        (task.method = 'tag' AND cuts.labels IS NOT NULL, 'method tag takes its labels from the tags')
    ) AS rules (is_wrong, message);
END
$$;

-- What to train on, and how.
CREATE OR REPLACE FUNCTION spoor._resolve_task(source regclass, arguments jsonb)
RETURNS spoor._session_task
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    task spoor._session_task := jsonb_populate_record(NULL::spoor._session_task,
                                                      arguments || jsonb_build_object('cuts', arguments));
    given spoor._event_source := spoor._events_in(source, arguments);
    cuts spoor._known_cuts := task.cuts;
    events spoor._event_source;
    method spoor._session_method;
    in_query_log spoor._session_task;
BEGIN
    PERFORM spoor._check_source(source);
    -- In a query log these levels are requests and tasks, and so select no method.
    IF task.level IN (1, 2) AND task.ngram_order IS NULL
       AND (spoor._session_method_named(task.method)).spans_actors IS NOT FALSE THEN
        in_query_log := spoor._resolve_task(source, arguments - 'level');
        IF spoor._has_request_levels(in_query_log) THEN
            in_query_log.level := task.level;
            RETURN in_query_log;
        END IF;
    END IF;
    task.method := spoor._implied_method(task);
    method := spoor._session_method_named(task.method);
    PERFORM spoor._check_options(task);
    IF given.duration = '' AND spoor._table_kind(source) <> 'query log' THEN
        given.duration := NULL;
    END IF;
    events := spoor._find_events(
        source, given.id, given.actor, given.ts, given.event, given.duration, duration_unit => given.duration_unit,
        ts_marks => given.ts_marks,
        needs => CASE WHEN NOT method.needs_events THEN '{actor, ts}' ELSE '{actor, ts, event}' END::text[]);
    PERFORM spoor._require(events.duration IS NOT NULL OR given.ts_marks = 'auto', 'ts_marks needs a duration column');
    IF given.duration_unit <> 'auto' THEN
        PERFORM spoor._require(CASE WHEN events.duration IS NOT NULL
                               THEN spoor._is_number(spoor._column_type(source, events.duration)) END,
                               'duration_unit needs a duration column of numbers');
    END IF;

    IF NOT method.needs_events THEN
        PERFORM spoor._require(events.ts IS NOT NULL, 'a timeout needs a ts column');
        -- A timeout reads no events, so a NULL in a column that only looks like theirs must not cost a row its session.
        IF given.event = '' AND events.event <> 'event' AND events.id IS NOT NULL
           AND coalesce(cuts.start_words, cuts.end_words) IS NULL THEN
            events.event := NULL;
        END IF;
    ELSE
        PERFORM spoor._require(events.event IS NOT NULL,
            format('method %s needs an event column', task.method), 'Only a timeout can do without one.');
    END IF;
    PERFORM spoor._require(method.spans_actors IS NOT TRUE OR events.ts IS NOT NULL,
                           format('method %s needs a ts column', task.method));
    IF task.development IS NOT NULL THEN
        task.development_labels := cuts.labels;
        PERFORM spoor._sequences_query(spoor._events_in(task.development, spoor._stored_columns(events)), cuts);
        cuts.labels := CASE WHEN cuts.labels = ANY(spoor._column_names(source)) THEN cuts.labels END;
    END IF;
    IF num_nonnulls(events.ts, cuts.labels, cuts.start_words, cuts.end_words, cuts.key) = 0 THEN
        PERFORM spoor._require(task.method <> 'hidden',
            'hidden boundaries cannot be learnt without times, labels, boundary words or a key',
            'Give one of those, or use method => ''entropy''.');
        task.method := 'entropy';
    END IF;
    PERFORM spoor._cut_expressions(events, cuts);
    task.events := events;
    task.cuts := cuts;
    RETURN task;
END
$$;

-- A task as a model's settings: one flat object.
CREATE OR REPLACE FUNCTION spoor._task_settings(task spoor._session_task)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT to_jsonb(task) - '{events, cuts, requests}'::text[] || to_jsonb(task.cuts)
           || spoor._stored_columns(task.events)
$$;

-- A model's current version, at the level that `arguments` ask for. They must hold no option of training.
-- A model of a query log's requests stays as it is at level 2, where the caller adds the tasks.
CREATE OR REPLACE FUNCTION spoor._session_version(model text, arguments jsonb DEFAULT '{}')
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._whole_stream_model(spoor._current_version(model, 'sessions'));
    level integer := arguments ->> 'level';
    misplaced text := (
        SELECT min(key) FROM jsonb_each(arguments - '{id, actor, ts, event, duration, key, level}'::text[])
        WHERE value <> coalesce('{"method": "auto", "words_in": "both", "ts_marks": "auto", "seed": 0}'::jsonb -> key,
                                'null'));
BEGIN
    PERFORM spoor._require(misplaced IS NULL,
        format('%s is an option for training, and model %L is already trained', misplaced, model),
        CASE misplaced WHEN 'requests' THEN 'Leave out the model.'
            ELSE 'Leave out the model, or pass the option to spoor.train_sessions.' END);
    IF version.parameters ->> 'method' = 'tasks' AND level IS NOT NULL THEN
        PERFORM spoor._require(level IN (1, 2), format('model %L has no level %s', model, level),
                               'It has requests (1) and tasks (2).');
        version := CASE level WHEN 1 THEN spoor._requests_version(version) ELSE version END;
    ELSIF level IS NOT NULL AND NOT (level IN (1, 2) AND version.summary @> '{"finds_requests": true}') THEN
        -- A model without levels, such as a timeout, has just the first.
        PERFORM spoor._require(level BETWEEN 1 AND coalesce(jsonb_array_length(version.parameters -> 'levels'), 1),
                               format('model %L has no level %s', model, level), 'Train it with that level.');
        version.parameters := version.parameters || jsonb_build_object('level', level);
    END IF;
    RETURN version;
END
$$;

-- What a model is applied to: its own columns in `source`, unless `arguments` name others.
CREATE OR REPLACE FUNCTION spoor._model_task(
    version spoor._model_versions, source regclass, arguments jsonb DEFAULT '{}', ts_unit text DEFAULT NULL
)
RETURNS spoor._session_task
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given spoor._event_source := spoor._events_in(source,
                                                  '{"id": "", "actor": "", "ts": "", "event": ""}' || arguments);
    method spoor._session_method := spoor._session_method_named(version.parameters ->> 'method');
    task spoor._session_task;
BEGIN
    task.method := method.name;
    task.events := spoor._find_events(source, given.id, given.actor, given.ts, given.event,
                                      coalesce(given.duration, ''),
                                      ts_marks => 'auto', model => version, ts_unit => ts_unit);
    task.cuts := jsonb_populate_record(NULL::spoor._known_cuts, version.settings - 'labels' || jsonb_strip_nulls(
        jsonb_build_object('key', arguments -> 'key')));
    PERFORM spoor._cut_expressions(task.events, task.cuts), spoor._require(
        CASE WHEN method.needs_events THEN (task.events).event ELSE (task.events).ts END IS NOT NULL
            AND (NOT method.spans_actors OR (task.events).ts IS NOT NULL),
        format('model %L cannot do without the column that it was trained on', version.model));
    RETURN task;
END
$$;
