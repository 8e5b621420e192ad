-- Reads events into a spoor._workload, which every public function of this folder starts from.

-- A query for all of the source's events, whether or not they have a session or an actor.
CREATE OR REPLACE FUNCTION spoor._unplaced_query(events spoor._event_source, extras text[] DEFAULT '{}')
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    events.sessions := NULL;
    events.actor := NULL;
    RETURN spoor._events_query(events, extras);
END
$$;

CREATE OR REPLACE FUNCTION spoor._templates_query(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        WITH texts AS MATERIALIZED (SELECT event FROM (%s) AS events GROUP BY event)
        SELECT hashtextextended(event, 0) AS template, event, role, main_table FROM texts, spoor._statement_parts(event)
    $sql$, spoor._unplaced_query(events))
$$;

-- A work table for a query that joins events to their sessions and groups them by session. A log is nearly in order
-- of session already, so sorting it into groups costs less than hashing does.
CREATE OR REPLACE FUNCTION spoor._sorted_work_table(query text)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_mergejoin = on
SET enable_hashagg = off
AS $$ SELECT spoor._work_table(query) $$;

-- Sorts the sessions into kinds, which are numbered from the costliest.
CREATE OR REPLACE FUNCTION spoor._find_kinds(INOUT workload spoor._workload, sessions regclass)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shapes regclass := spoor._work_table(format($sql$
        SELECT shape, min(route) AS route, count(*) AS sessions, sum(ms) AS ms, min(session) AS example,
               round(1e9 * (count(*) / sum(count(*)::float8) OVER ()
                            + coalesce(sum(ms) / nullif(sum(sum(ms)) OVER (), 0), 0))) AS share
        FROM %s GROUP BY shape
    $sql$, sessions));
    placed regclass := spoor._group_shapes(shapes, workload.steps, workload.templates);
BEGIN
    workload.kinds := spoor._work_table(spoor._fill($sql$
        WITH groups AS (
            SELECT coalesce(group_id, 0) AS group_id, min(route) AS route,
                   row_number() OVER (
                       ORDER BY round(sum(ms)::numeric, 6) DESC NULLS LAST, sum(sessions) DESC, min(example)) AS kind
            FROM {shapes} LEFT JOIN {placed} USING (shape) GROUP BY 1
        ), named AS (
            SELECT group_id, kind, route, coalesce(route, name, 'other') COLLATE "default" AS name
            FROM groups LEFT JOIN ({names}) AS names USING (group_id)
        )
        SELECT group_id, kind, route,
               name || coalesce(' (' || nullif(row_number() OVER (PARTITION BY name ORDER BY kind), 1) || ')', '')
                   AS name
        FROM named
    $sql$, 'shapes', shapes::text, 'placed', placed::text,
           'names', spoor._group_names_query(shapes, placed, workload.steps, workload.templates)));
    workload.sessions := format(
        '(SELECT s.*, kind FROM %s AS s LEFT JOIN %s AS p USING (shape)'
        ' JOIN %s AS k ON k.group_id = coalesce(p.group_id, 0))',
        sessions, placed, workload.kinds);
END
$$;

-- Takes the kinds from saved rows of session_summary.
CREATE OR REPLACE FUNCTION spoor._saved_kinds(INOUT workload spoor._workload, sessions regclass, summary regclass)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    saved regclass := spoor._work_table(format(
        'SELECT %s AS session, min(%s) AS kind, min(%s) AS name FROM %s GROUP BY 1',
        spoor._key_expression(summary, 'session'), spoor._key_expression(summary, 'kind'),
        spoor._text_expression(summary, 'kind_name'), summary));
    has_no_kind text := format(
        'NOT EXISTS (SELECT FROM %s AS saved WHERE saved.session = %s.session AND kind IS NOT NULL)', saved, sessions);
BEGIN
    PERFORM spoor._require(spoor._count_rows(sessions, has_no_kind) = 0,
                           format('%s gives no kind to some of the sessions', summary),
                           'Save session_summary again, for the same source and sessions.');
    workload.sessions := format(
        '(SELECT s.*, kind FROM %s AS s LEFT JOIN %s AS saved USING (session))', sessions, saved);
    workload.kinds := spoor._work_table(format(
        'SELECT kind, min(name) COLLATE "default" AS name FROM %s GROUP BY kind', saved));
END
$$;

-- A subquery for the events of a workload. `database` is a hash, or 0 if the log names none.
CREATE OR REPLACE FUNCTION spoor._workload_events(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('(SELECT *, hashtextextended(event, 0) AS template%s FROM (%s) AS events)',
                  CASE WHEN events.sessions IS NULL THEN ', NULL::bigint AS session, NULL::real AS confidence' END,
                  spoor._events_query(events, ARRAY[
                      format($sql$coalesce(hashtextextended(%s COLLATE "C", 0), 0) AS database$sql$,
                             coalesce(spoor._log_column(events.source, 'database', 'text'), 'NULL::text')),
                      coalesce(spoor._log_column(events.source, 'prepared', 'boolean'), 'FALSE') || ' AS prepared']))
$$;

-- A query (session, shape, events, ms, route) over a workload's steps. Sessions with a route have its shape.
CREATE OR REPLACE FUNCTION spoor._shapes_query(steps regclass, has_routes boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$
        WITH tags AS MATERIALIZED (
            -- A route may be a whole URL, with values in it.
            SELECT route AS tag, spoor.event_template(route) AS path, count(DISTINCT session) AS hits
            FROM {steps} WHERE route IS NOT NULL GROUP BY route
        ), paths AS (
            SELECT array_agg(path) AS paths, array_agg(hits) AS hits
            FROM (SELECT path, sum(hits)::bigint AS hits FROM tags GROUP BY path) AS counted
        ), routes AS (
            SELECT tag, folded COLLATE "C" AS pattern
            FROM paths, spoor._fold_routes(paths, paths.hits) JOIN tags ON path = route
        )
        SELECT session, coalesce(hashtextextended({route}, 1), bit_xor(template)) AS shape,
               sum(repeats::float8) AS events, sum(ms) AS ms, {route} AS route
        FROM {steps} {join_routes} GROUP BY session
    $sql$, 'steps', steps::text,
           'route', CASE WHEN has_routes THEN 'mode() WITHIN GROUP (ORDER BY pattern)' ELSE 'NULL::text' END,
           'join_routes', CASE WHEN has_routes THEN 'LEFT JOIN routes ON tag = route' END)
$$;

-- The work tables have no statistics, so the caller turns off nested loops and merge joins.
-- Without events.sessions, the workload has all the events, but no steps, sessions or kinds.
CREATE OR REPLACE FUNCTION spoor._read_workload(
    events spoor._event_source, summary regclass, OUT workload spoor._workload
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sessions regclass;
BEGIN
    PERFORM spoor._require(events.event IS NOT NULL, 'event must not be NULL');
    workload.events := spoor._workload_events(events);
    PERFORM spoor._progress('reading the sessions');
    -- Citus restricts queries that mix its tables with local ones.
    IF spoor._is_distributed(events.source) OR spoor._is_distributed(events.sessions) THEN
        workload.events := format(
            '(TABLE %s)', spoor._work_table(format('SELECT * FROM %s AS events', workload.events)));
    END IF;
    workload.steps := spoor._sorted_work_table(spoor._fill($sql$
        SELECT session, template, count(*) AS repeats, {ms} AS ms, {route} AS route
        FROM {events} AS events WHERE {has_sessions} GROUP BY session, template
    $sql$, 'events', workload.events, 'has_sessions', (events.sessions IS NOT NULL)::text,
           'ms', CASE WHEN events.duration IS NULL THEN 'NULL::float8' ELSE 'sum(duration_ms)' END,
           'route', CASE WHEN events.tags IS NULL THEN 'NULL::text' ELSE 'min(spoor._route(tags) COLLATE "C")' END));
    workload.templates := spoor._work_table(spoor._templates_query(events));
    sessions := spoor._work_table(spoor._shapes_query(
        workload.steps, events.tags IS NOT NULL AND spoor._count_rows(workload.steps, 'route IS NOT NULL') > 0));
    PERFORM spoor._progress('sorting the sessions into kinds');
    workload := CASE WHEN summary IS NULL THEN spoor._find_kinds(workload, sessions)
                     ELSE spoor._saved_kinds(workload, sessions, summary) END;
END
$$;

-- The same, for the functions that are about sessions.
CREATE OR REPLACE FUNCTION spoor._read_sessions(events spoor._event_source, summary regclass)
RETURNS spoor._workload
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(
        events.sessions IS NOT NULL, 'sessions must not be NULL', 'Pass an output of spoor.sessionize.');
    SELECT spoor._read_workload(events, summary)
$$;

-- Fills the holes {events}, {steps}, {templates}, {sessions} and {kinds} of a query, and any that are named.
CREATE OR REPLACE FUNCTION spoor._workload_query(workload spoor._workload, query text, holes text[] DEFAULT '{}')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill(query, VARIADIC ARRAY[
        'events', workload.events, 'steps', workload.steps::text, 'templates', workload.templates::text,
        'sessions', workload.sessions, 'kinds', workload.kinds::text] || holes)
$$;

-- A work table of such a query's rows.
CREATE OR REPLACE FUNCTION spoor._workload_table(workload spoor._workload, query text, holes text[] DEFAULT '{}')
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._work_table(spoor._workload_query(workload, query, holes)) $$;
