-- Training user tasks, which are level 2 of a query log. plpython/spoor_kernels/tasks/ has the method.
-- A model of the method 'tasks' holds its level 1 under "requests", in its parameters and its summary.

-- Whether the options leave level 1 as requests and level 2 as tasks.
CREATE OR REPLACE FUNCTION spoor._has_request_levels(task spoor._session_task)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN (spoor._session_method_named(task.method)).spans_actors THEN TRUE
                WHEN spoor._is_loaded_statements(task.events) THEN spoor._may_span_actors(task) ELSE FALSE END
$$;

CREATE OR REPLACE FUNCTION spoor._check_tasks_engine(engine text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT spoor._has_python() THEN
        RAISE feature_not_supported USING
            MESSAGE = 'finding user tasks here needs PL/Python, which this installation lacks',
            HINT = 'Use "spoor run --local sessionize ... level=2", which computes on the embedded server.';
    END IF;
    PERFORM spoor._require(engine = 'python', 'user tasks have no SQL engine here', 'Leave out engine.');
END
$$;

-- A first look at labels: whether many statements are in a labelled session that pauses as a person does.
CREATE OR REPLACE FUNCTION spoor._labels_have_think_times(task spoor._session_task)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    think_time CONSTANT float8 := 0.3;
    share float8;
BEGIN
    EXECUTE format($sql$
        WITH pauses AS (
            SELECT label, seconds - duration - lag(seconds) OVER (PARTITION BY label ORDER BY seconds) AS pause,
                   bool_and(seconds = floor(seconds)) OVER () AS is_coarse
            FROM (SELECT * FROM (%s) AS events WHERE label IS NOT NULL ORDER BY seconds, own_id LIMIT 20000) AS earliest
        )
        SELECT sum(events) FILTER (WHERE thinks) / sum(events)
        FROM (SELECT count(*) AS events, bool_or(pause > CASE WHEN is_coarse THEN 1 ELSE $1 END) AS thinks
              FROM pauses GROUP BY label) AS labels
    $sql$, spoor._sequences_query(task.events, task.cuts)) INTO share USING think_time;
    RETURN share > 0.4 IS TRUE;
END
$$;

-- Adds tasks to a model of requests. NULL if `only_if_labels_fit` and the labels are no groups of requests.
CREATE OR REPLACE FUNCTION spoor._with_tasks(
    version spoor._model_versions, task spoor._session_task, only_if_labels_fit boolean
)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    events spoor._event_source := task.events;
    part record := spoor._event_expressions(events);
    is_sampled text := spoor._sampled_times(spoor._sequences_query(events, task.cuts), part.seconds, 200000, task.seed);
    sample regclass;
    input record;
    trained jsonb;
    per_task numeric;
BEGIN
    IF is_sampled <> '(TRUE)' THEN
        sample := spoor._work_table(format('SELECT * FROM %s WHERE %s', events.source, is_sampled));
        events.source := sample;
    END IF;
    input := spoor._requests_input(version, events, task.cuts);
    PERFORM spoor._progress('joining requests into tasks');
    trained := spoor._kernel('tasks.routines.train', jsonb_build_object(
        'source', input.statements, 'columns', input.columns, 'seed', task.seed,
        'only_if_labels_fit', only_if_labels_fit));
    PERFORM spoor._drop_tables(input.requests);
    IF trained ->> 'parameters' IS NULL THEN
        RETURN NULL;
    END IF;

    per_task := (trained ->> 'requests')::numeric / (trained ->> 'sessions')::numeric;
    version.parameters := jsonb_build_object(
        'method', 'tasks', 'level', 2, 'requests', version.parameters, 'tasks', trained -> 'parameters');
    version.summary := jsonb_build_object(
        'method', 'tasks', 'level', 2, 'engine', 'python', 'sampled', version.summary -> 'sampled',
        'requests', version.summary,
        'expected_f', (trained ->> 'expected_f')::float8 * coalesce((version.summary ->> 'expected_f')::float8, 1),
        'reason', format('user tasks at level 2, of about %s requests %s, by %s; the requests come from %s',
            round(per_task, 1),
            CASE WHEN (trained #> '{parameters, keeps_connection}')::boolean THEN 'on one connection'
                ELSE 'across connections' END,
            CASE WHEN (task.cuts).labels IS NULL THEN 'their kinds, pauses and shared values'
                ELSE 'what the labels show' END,
            version.summary ->> 'reason'));
    RETURN version;
END
$$;

-- A draft model of tasks, or NULL if `only_if_labels_fit` and the labels are no groups of requests.
CREATE OR REPLACE FUNCTION spoor._draft_tasks(task spoor._session_task, is_kept boolean, only_if_labels_fit boolean)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    of_requests spoor._session_task := task;
    draft spoor._model_versions;
    tasks spoor._model_versions;
BEGIN
    of_requests.level := NULL;
    of_requests.cuts := jsonb_populate_record(task.cuts, '{"labels": null}');
    draft := spoor._draft_method(of_requests, 'python', is_kept);
    tasks := spoor._with_tasks(draft, task, only_if_labels_fit);
    IF tasks.id IS NULL THEN
        PERFORM spoor._discard_version(draft.id);
        RETURN NULL;
    END IF;
    UPDATE spoor._model_versions v
    SET settings = spoor._task_settings(task), parameters = tasks.parameters, summary = jsonb_strip_nulls(tasks.summary)
    WHERE v.id = draft.id
    RETURNING v.* INTO draft;
    RETURN draft;
END
$$;

-- Without Python, a second level of hidden boundaries stands in for tasks, where they keep their connection.
CREATE OR REPLACE FUNCTION spoor._tasks_in_sql(task spoor._session_task)
RETURNS spoor._session_task
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF task.method <> 'auto' OR spoor._tagged_share(task.events) >= 0.01 OR spoor._seems_to_hop(task.events) THEN
        PERFORM spoor._check_tasks_engine('sql');
    END IF;
    RAISE NOTICE 'level 2 in SQL uses no values, and finds fewer tasks than the Python engine does' USING HINT = CASE
        WHEN spoor._has_python() THEN 'Leave out engine.' ELSE 'Use "spoor run sessionize ... level=2 --local".' END;
    task.method := 'hidden';
    task.level := CASE WHEN (task.cuts).labels IS NULL THEN 2 END;
    RETURN task;
END
$$;

-- A model of requests that is asked for level 2 learns the tasks from the source that it is applied to.
CREATE OR REPLACE FUNCTION spoor._at_level_two(version spoor._model_versions, task spoor._session_task, engine text)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF engine = 'sql' AND jsonb_array_length(version.parameters -> 'levels') >= 2 THEN
        version.parameters := version.parameters || '{"level": 2}';
        RETURN version;
    END IF;
    PERFORM spoor._check_tasks_engine(engine);
    task.seed := coalesce((version.settings ->> 'seed')::bigint, 0);
    RETURN CASE WHEN spoor._has_usable_events(task.events) THEN spoor._with_tasks(version, task, FALSE)
        ELSE version END;
END
$$;
