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
               round(1e9 * (count(*) / sum(count(*)::float8) OVER () + coalesce(sum(ms) / nullif(sum(sum(ms)) OVER (), 0), 0))) AS share
        FROM %s GROUP BY shape
    $sql$, sessions));
    placed regclass := spoor._group_shapes(shapes, workload.steps, workload.templates);
BEGIN
    workload.kinds := spoor._work_table(spoor._fill($sql$
        WITH groups AS (
            SELECT coalesce(group_id, 0) AS group_id, min(route) AS route,
                   row_number() OVER (ORDER BY round(sum(ms)::numeric, 6) DESC NULLS LAST, sum(sessions) DESC, min(example)) AS kind
            FROM {shapes} LEFT JOIN {placed} USING (shape) GROUP BY 1
        ), named AS (
            SELECT group_id, kind, route, coalesce(route, name, 'other') COLLATE "default" AS name
            FROM groups LEFT JOIN ({names}) AS names USING (group_id)
        )
        SELECT group_id, kind, route,
               name || coalesce(' (' || nullif(row_number() OVER (PARTITION BY name ORDER BY kind), 1) || ')', '') AS name
        FROM named
    $sql$, 'shapes', shapes::text, 'placed', placed::text,
           'names', spoor._group_names_query(shapes, placed, workload.steps, workload.templates)));
    workload.sessions := format(
        '(SELECT s.*, kind FROM %s AS s LEFT JOIN %s AS p USING (shape) JOIN %s AS k ON k.group_id = coalesce(p.group_id, 0))',
        sessions, placed, workload.kinds);
    workload.work_tables := workload.work_tables || ARRAY[shapes, placed, workload.kinds];
END
$$;

-- Takes the kinds from saved rows of session_summary.
CREATE OR REPLACE FUNCTION spoor._saved_kinds(INOUT workload spoor._workload, sessions regclass, summary regclass)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    saved regclass := spoor._work_table(format(
        'SELECT %s AS session, min(%s) AS kind, min(%s) AS name FROM %s GROUP BY 1', spoor._key_expression(summary, 'session'),
        spoor._key_expression(summary, 'kind'), spoor._text_expression(summary, 'kind_name'), summary));
BEGIN
    workload.sessions := format('(SELECT s.*, kind FROM %s AS s LEFT JOIN %s AS saved USING (session))', sessions, saved);
    PERFORM spoor._require(
        spoor._count_rows(sessions, format('NOT EXISTS (SELECT FROM %s AS saved WHERE saved.session = %s.session AND kind IS NOT NULL)',
                                           saved, sessions)) = 0,
        format('%s gives no kind to some of the sessions', summary), 'Save session_summary again, for the same source and sessions.');
    workload.kinds := spoor._work_table(format('SELECT kind, min(name) COLLATE "default" AS name FROM %s GROUP BY kind', saved));
    workload.work_tables := workload.work_tables || ARRAY[saved, workload.kinds];
END
$$;

-- The caller drops work_tables. They have no statistics, so it also turns off nested loops and merge joins.
CREATE OR REPLACE FUNCTION spoor._read_workload(
    events spoor._event_source, summary regclass, OUT workload spoor._workload
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sessions regclass;
    has_routes boolean;
BEGIN
    PERFORM spoor._require(events.sessions IS NOT NULL, 'sessions must not be NULL', 'Pass an output of spoor.sessionize.'),
            spoor._require(events.event IS NOT NULL, 'event must not be NULL');
    workload.events := format('(SELECT *, hashtextextended(event, 0) AS template FROM (%s) AS events)', spoor._events_query(events));
    PERFORM spoor._progress('reading the sessions');
    -- Citus restricts queries that mix its tables with local ones.
    IF spoor._is_distributed(events.source) OR spoor._is_distributed(events.sessions) THEN
        workload.work_tables := ARRAY[spoor._work_table(format('SELECT * FROM %s AS events', workload.events))];
        workload.events := format('(TABLE %s)', workload.work_tables[1]);
    END IF;
    workload.steps := spoor._sorted_work_table(format($sql$
        SELECT session, template, count(*) AS repeats, %s AS ms, %s AS route FROM %s AS events GROUP BY session, template
    $sql$, CASE WHEN events.duration IS NULL THEN 'NULL::float8' ELSE 'sum(duration_ms)' END,
           CASE WHEN events.tags IS NULL THEN 'NULL::text' ELSE 'min(spoor._route(tags) COLLATE "C")' END, workload.events));
    workload.templates := spoor._work_table(spoor._templates_query(events));
    has_routes := events.tags IS NOT NULL AND spoor._count_rows(workload.steps, 'route IS NOT NULL') > 0;
    sessions := spoor._work_table(format($sql$
        WITH routes AS MATERIALIZED (
            -- A route may be a whole URL, with values in it.
            SELECT route AS tag, spoor.event_template(route) COLLATE "C" AS pattern FROM %2$s WHERE route IS NOT NULL GROUP BY route
        )
        SELECT session, coalesce(hashtextextended(%1$s, 1), bit_xor(template)) AS shape, sum(repeats::float8) AS events,
               sum(ms) AS ms, %1$s AS route
        FROM %2$s %3$s GROUP BY session
    $sql$, CASE WHEN has_routes THEN 'mode() WITHIN GROUP (ORDER BY pattern)' ELSE 'NULL::text' END, workload.steps,
           CASE WHEN has_routes THEN 'LEFT JOIN routes ON tag = route' END));
    workload.work_tables := workload.work_tables || ARRAY[workload.steps, workload.templates, sessions];
    PERFORM spoor._progress('sorting the sessions into kinds');
    workload := CASE WHEN summary IS NULL THEN spoor._find_kinds(workload, sessions)
                     ELSE spoor._saved_kinds(workload, sessions, summary) END;
END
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
