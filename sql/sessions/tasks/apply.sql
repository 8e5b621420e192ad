-- Applying a model of user tasks: find the requests, and then join them.

-- The level 1 of a model of tasks, as a model by itself.
CREATE OR REPLACE FUNCTION spoor._requests_version(version spoor._model_versions)
RETURNS spoor._model_versions
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(version, jsonb_build_object(
        'parameters', version.parameters -> 'requests', 'summary', version.summary -> 'requests'))
$$;

-- What the kernel reads, in two tables. `requests`, for the caller to drop, is the output of `version`,
-- a model of requests, and `statements` has the `columns`, in which a request stands for the actor.
CREATE OR REPLACE FUNCTION spoor._requests_input(
    version spoor._model_versions, events spoor._event_source, cuts spoor._known_cuts,
    OUT requests regclass, OUT statements regclass, OUT columns jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft text := spoor._draft_table();
    input record;
BEGIN
    PERFORM spoor._apply_sessions(version, events, cuts, draft, 'python');
    requests := draft::regclass;
    -- A source without ids is joined by the columns that this record names.
    PERFORM spoor._record_session_output(requests, events, NULL) WHERE events.id IS NULL;
    events.sessions := requests;
    input := spoor._engine_input(events, cuts, extras => spoor._statement_column(events) || jsonb_build_object(
        'connection', coalesce((spoor._event_expressions(events)).actor, '0::bigint')));
    statements := input.work_table;
    columns := input.columns;
END
$$;

-- Fills a new table `target`. The confidence of a request's place in a task goes to its first statement.
CREATE OR REPLACE FUNCTION spoor._apply_tasks(
    version spoor._model_versions, events spoor._event_source, cuts spoor._known_cuts, target text,
    block_size integer DEFAULT 120000, margin integer DEFAULT 30000
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    identity record := spoor._identity_columns(events);
    input record := spoor._requests_input(spoor._requests_version(version), events, cuts);
    tasks regclass := spoor._work_table(
        'SELECT NULL::bigint AS request, NULL::bigint AS task, NULL::real AS chance LIMIT 0');
BEGIN
    PERFORM spoor._kernel('tasks.routines.apply', jsonb_build_object(
        'parameters', version.parameters -> 'tasks', 'source', input.statements, 'columns', input.columns,
        'target', tasks, 'block_size', block_size, 'margin', margin));
    events.sessions := input.requests;
    PERFORM spoor._create_table(target, spoor._fill($sql$
        SELECT {identity}, tasks.task AS session,
               round((events.confidence * CASE WHEN events.id = request THEN chance ELSE 1 END)::numeric, 4)::real
                   AS confidence
        FROM ({events}) AS events
        -- A request that falls silent for longer than the margin is written twice.
        LEFT JOIN (SELECT request, min(task) AS task, min(chance) AS chance FROM {tasks} GROUP BY request) AS tasks
            ON request = events.session AND usable
    $sql$, 'tasks', tasks::text,
    'identity', (SELECT string_agg(format('spoor_%1$s AS %1$s', name), ', ') FROM unnest(identity.names) AS name),
    'events', spoor._events_query(events, ARRAY(
        SELECT format('%I AS spoor_%s', own, name) FROM unnest(identity.columns, identity.names) AS c (own, name)),
               all_rows => TRUE)));
    PERFORM spoor._drop_tables(input.requests);
END
$$;
