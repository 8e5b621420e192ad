-- Finding the sessions of a source.

-- Names a model's version in an output's record. The hash tells it from one that was dropped and trained anew.
CREATE OR REPLACE FUNCTION spoor._version_label(version spoor._model_versions)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s, version %s (%s)', version.model, version.version,
                  left(md5(concat(version.id, version.settings, version.parameters - 'levels')), 8))
    WHERE version.model IS NOT NULL
$$;

-- The events that a model has never seen. A timeout knows no events, and misses none.
CREATE OR REPLACE FUNCTION spoor._count_unknown_events(version_id bigint, events spoor._event_source)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    known bigint[] := ARRAY(SELECT hash FROM spoor._whole_vocabulary(version_id));
    unknown bigint := 0;
BEGIN
    IF known <> '{}' THEN
        EXECUTE format('SELECT count(*) FROM (%2$s) AS events WHERE hashtextextended(event, 0) <> ALL(%1$L::bigint[])',
                       known, spoor._events_query(events)) INTO unknown;
    END IF;
    RETURN unknown;
END
$$;

-- The mean chance that a whole session is right, from its events' confidences.
CREATE OR REPLACE FUNCTION spoor._mean_session_confidence(output regclass)
RETURNS double precision
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    mean float8;
BEGIN
    EXECUTE format($sql$
        SELECT avg(exp(greatest(log_chance, -50)))
        FROM (SELECT sum(ln(greatest(confidence::float8, 1e-9))) AS log_chance FROM %s WHERE session IS NOT NULL
              GROUP BY session) AS sessions
    $sql$, output) INTO mean;
    RETURN mean;
END
$$;

CREATE OR REPLACE FUNCTION spoor._sessionize(
    source regclass, target text, model text, replace boolean, arguments jsonb, INOUT engine text,
    OUT events bigint, OUT sessions bigint, OUT unusable bigint, OUT method text, OUT reason text,
    OUT expected_f double precision, OUT unknown_events bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft text := spoor._draft_table(target);
    version spoor._model_versions;
    task spoor._session_task;
    tagged float8;
    adds_tasks boolean;
BEGIN
    IF model IS NULL THEN
        task := spoor._resolve_task(source, arguments);
    ELSE
        version := spoor._session_version(model, arguments);
        task := spoor._model_task(version, source, arguments);
        adds_tasks := arguments ->> 'level' = '2' AND version.summary @> '{"finds_requests": true}';
    END IF;
    engine := CASE WHEN adds_tasks THEN spoor._engine(engine, TRUE) ELSE spoor._task_engine(engine, task) END;
    PERFORM spoor._check_unique_ids(source, (task.events).id, engine);

    IF model IS NULL AND spoor._has_usable_events(task.events) THEN
        version := spoor._draft_sessions(task, engine, is_kept => FALSE);
    ELSIF model IS NULL THEN
        version.id := 0;
        version.parameters := '{"method": "timeout", "timeout": 0}';
        version.summary := '{"reason": "no row has an actor, an event and a finite time"}';
    ELSIF adds_tasks THEN
        version := spoor._at_level_two(version, task, engine);
    END IF;
    SELECT * INTO tagged, unknown_events FROM spoor._apply_sessions(version, task.events, task.cuts, draft, engine);
    unknown_events := CASE WHEN model IS NULL THEN 0
        ELSE coalesce(unknown_events, spoor._count_unknown_events(version.id, task.events)) END;
    IF model IS NULL THEN
        PERFORM spoor._discard_version(version.id);
    ELSIF NOT EXISTS (SELECT FROM spoor._model_versions v WHERE v.id = version.id) THEN
        RAISE serialization_failure USING MESSAGE = format('model %L was dropped while in use', model);
    END IF;

    EXECUTE format('SELECT count(*), %s, count(*) - count(session) FROM %s', CASE
        WHEN (task.events).id IS NULL THEN 'count(DISTINCT session)'
        ELSE format('count(*) FILTER (WHERE session = %s)', spoor._key_expression(draft::regclass, 'id')) END, draft)
    INTO events, sessions, unusable;
    method := CASE WHEN tagged = 0 THEN version.parameters #>> '{untagged, method}'
        ELSE version.summary ->> 'method' END;
    expected_f := CASE
        WHEN tagged = 1 THEN 1
        WHEN (spoor._session_method_named(method)).is_judged_by_output
            THEN spoor._mean_session_confidence(draft::regclass)
        WHEN version.parameters -> 'level' <> version.summary -> 'level' THEN (jsonb_path_query_first(
            version.summary, '$.considered[*] ? (@.level == $level)', version.parameters) ->> 'expected_f')::float8
        ELSE (version.summary ->> 'expected_f')::float8 END;
    engine := CASE WHEN tagged = 1 THEN 'sql' ELSE engine END;
    PERFORM spoor._publish_table(draft::regclass, target, replace);
    PERFORM spoor._record_session_output(target::regclass, task.events, spoor._version_label(version));
    reason := CASE WHEN version.parameters -> 'level' <> version.summary -> 'level'
        THEN format('the order of events and the pauses between them (hidden boundaries at level %s, as asked)',
                    version.parameters ->> 'level')
        WHEN tagged IS NOT NULL AND model IS NOT NULL
            THEN spoor._tag_reason(tagged, version.parameters #>> '{untagged, method}')
        ELSE version.summary ->> 'reason' END;
    SELECT * INTO reason, expected_f FROM spoor._unless_incomplete(task.events, reason, expected_f);
END
$$;

CREATE OR REPLACE FUNCTION spoor.sessionize(
    source regclass,
    output text,
    model text DEFAULT NULL,
    engine text DEFAULT 'auto',
    replace boolean DEFAULT FALSE,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    labels text DEFAULT NULL,
    duration text DEFAULT '',
    method text DEFAULT 'auto',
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
    seed bigint DEFAULT 0,
    requests regclass DEFAULT NULL
)
RETURNS TABLE (
    events bigint, sessions bigint, unusable bigint, method text, engine text, reason text,
    expected_f double precision, unknown_events bigint
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT found.events, found.sessions, found.unusable, found.method, found.engine, found.reason,
           found.expected_f, found.unknown_events
    FROM spoor._sessionize(
        source, spoor._output_table(output, pg_catalog.current_schema(), replace, source, development, requests),
        model, replace, (
        SELECT pg_catalog.to_jsonb(arguments) FROM (
            SELECT id, actor, ts, event, labels, duration, method, level, ngram_order, smoothing, rule,
                   lookahead, threshold, expected_sessions, start_words, end_words, words_in, key,
                   key_literal, ts_marks, duration_unit, seed, development::pg_catalog.oid, requests::pg_catalog.oid,
                   pg_catalog.date_part('epoch', timeout) AS timeout
        ) AS arguments
    ), engine) AS found
$$;
COMMENT ON FUNCTION spoor.sessionize IS
'Writes (id, session, confidence) for every row of the source. A session''s number is the id of
its first event, or a hash of it. confidence is the probability that the event rightly starts a session,
or rightly follows the one before it. expected_f estimates the share of sessions that are exactly right,
and is NULL where nothing can tell. unknown_events counts the events that the model has never seen.
Rows that cannot be placed get NULL. With a model, it reads the columns that the model was trained on,
unless others are named, and level may pick another of its levels. Without one, it takes the arguments
of train_sessions and trains on the source. requests is a loaded access log of the same time, with
durations: it helps to link a query log''s statements, and checks the result. If the source has
no id, the output has actor, ts and event in its place.';
