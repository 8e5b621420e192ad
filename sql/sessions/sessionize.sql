-- Finding the sessions of a source.

CREATE OR REPLACE FUNCTION spoor._has_usable_event(events spoor._event_source)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    any_usable boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (%s LIMIT 1)', spoor._events_query(events)) INTO any_usable;
    RETURN any_usable;
END
$$;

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

CREATE OR REPLACE FUNCTION spoor._sessionize(
    source regclass, target text, model text, replace boolean, arguments jsonb, INOUT engine text,
    OUT events bigint, OUT sessions bigint, OUT unusable bigint, OUT method text, OUT reason text
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft text := spoor._draft_table(target);
    version spoor._model_versions;
    task spoor._session_task;
BEGIN
    IF model IS NULL THEN
        task := spoor._resolve_task(source, arguments);
    ELSE
        version := spoor._session_version(model, arguments);
        task := spoor._model_task(version, source, arguments);
    END IF;
    engine := spoor._session_engine(engine, source, task.method);
    PERFORM spoor._check_unique_ids(source, (task.events).id, engine);

    IF model IS NULL AND spoor._has_usable_event(task.events) THEN
        version := spoor._draft_sessions(task, engine);
    ELSIF model IS NULL THEN
        version.id := 0;
        version.parameters := '{"method": "timeout", "timeout": 0}';
        version.summary := '{"reason": "no row has an actor, an event and a finite time"}';
    END IF;
    PERFORM spoor._apply_sessions(version, task.events, task.cuts, draft, engine);
    IF model IS NULL THEN
        PERFORM spoor._discard_version(version.id);
    ELSIF NOT EXISTS (SELECT FROM spoor._model_versions v WHERE v.id = version.id) THEN
        RAISE serialization_failure USING MESSAGE = format('model %L was dropped while in use', model);
    END IF;

    EXECUTE format('SELECT count(*), %s, count(*) - count(session) FROM %s', CASE
        WHEN (task.events).id IS NULL THEN 'count(DISTINCT session)'
        ELSE format('count(*) FILTER (WHERE session = %s)', spoor._key_expression(draft::regclass, 'id')) END, draft)
    INTO events, sessions, unusable;
    PERFORM spoor._publish_table(draft::regclass, target, replace);
    PERFORM spoor._record_session_output(target::regclass, task.events, spoor._version_label(version));
    method := version.summary ->> 'method';
    reason := CASE WHEN version.parameters -> 'level' <> version.summary -> 'level'
        THEN format('hidden boundaries at level %s, as asked', version.parameters ->> 'level')
        ELSE version.summary ->> 'reason' END;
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
    seed bigint DEFAULT 0
)
RETURNS TABLE (
    events bigint, sessions bigint, unusable bigint, method text, engine text, reason text
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT found.events, found.sessions, found.unusable, found.method, found.engine, found.reason
    FROM spoor._sessionize(
        source, spoor._output_table(output, pg_catalog.current_schema(), replace, source, development), model, replace, (
        SELECT pg_catalog.to_jsonb(arguments) FROM (
            SELECT id, actor, ts, event, labels, duration, method, level, ngram_order, smoothing, rule,
                   lookahead, threshold, expected_sessions, start_words, end_words, words_in, key,
                   key_literal, ts_marks, duration_unit, seed, development::pg_catalog.oid,
                   pg_catalog.date_part('epoch', timeout) AS timeout
        ) AS arguments
    ), engine) AS found
$$;
COMMENT ON FUNCTION spoor.sessionize IS
'Writes (id, session, confidence) for every row of the source. A session''s number is the id of
its first event, or a hash of it. confidence is the probability that the event rightly does, or
does not, start a session. Rows that cannot be placed get NULL. With a model, it reads the columns
that the model was trained on, unless others are named, and level may pick another of its levels.
Without one, it takes the arguments of train_sessions and trains on the source. If the source has
no id, the output has actor, ts and event in its place.';
