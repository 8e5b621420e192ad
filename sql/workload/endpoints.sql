-- The database's time by endpoint. Each source of evidence gives three tables, which one query sums up.

DROP TYPE IF EXISTS spoor._endpoint_evidence CASCADE;
CREATE TYPE spoor._endpoint_evidence AS (
    uses text,       -- a query (endpoint, template, calls, ms)
    served text,     -- a query (endpoint, requests, response_ms, clock_offset), without background work
    sessions text    -- a query (endpoint, session)
);

-- A query (tag, route) for the route tags of `statements`, which has the columns `tag` and `tags`.
CREATE OR REPLACE FUNCTION spoor._tagged_routes_query(statements text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        WITH tags AS MATERIALIZED (
            SELECT tag, spoor.event_template(tag) AS pattern,
                   coalesce(nullif(count(DISTINCT spoor._request_tag(tags)), 0), count(*)) AS hits
            FROM %s WHERE tag IS NOT NULL GROUP BY tag
        ), patterns AS (
            SELECT array_agg(pattern) AS patterns, array_agg(hits) AS hits
            FROM (SELECT pattern, sum(hits)::bigint AS hits FROM tags GROUP BY pattern) AS counted
        )
        SELECT tag, folded AS route FROM patterns, spoor._fold_routes(patterns, hits) JOIN tags ON pattern = route
    $sql$, statements)
$$;

-- Shares the statements among the requests that were open at the time. It does not rest on the sessions.
CREATE OR REPLACE FUNCTION spoor._endpoints_of_requests(
    events spoor._event_source, requests regclass, OUT evidence spoor._endpoint_evidence
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    windows regclass := spoor._request_windows(events, requests);
    uses regclass := spoor._work_table(
        'SELECT 0::bigint AS route_id, 0::bigint AS template, 0::float8 AS calls, 0::float8 AS ms LIMIT 0');
    placed regclass := spoor._work_table('SELECT 0::bigint AS session, 0::bigint AS route_id LIMIT 0');
    has_sessions boolean := events.sessions IS NOT NULL;
    all_rows text := format('(SELECT *, spoor._route(tags) AS tag FROM (%s) AS events WHERE usable) AS events',
                            spoor._events_query(events, all_rows => TRUE));
    templates regclass := spoor._work_table(format($sql$
        SELECT hashtextextended(event, 0) AS template, event,
               CASE WHEN length(event) < 200 THEN (spoor._statement_parts(event)).role END AS role
        FROM %s GROUP BY event
    $sql$, all_rows));
    statements regclass;
    names text := format($sql$
        (SELECT DISTINCT route_id, route AS endpoint FROM %s UNION ALL SELECT 0, '(background)') AS names
    $sql$, windows);
BEGIN
    PERFORM spoor._progress('sharing the statements among the requests');
    statements := spoor._work_table(spoor._fill($sql$
        WITH covered AS MATERIALIZED (
            -- The request log has ended, or not begun, where it is silent for longer than it ever is within.
            SELECT min(started) - coalesce(max(silence), 0) - 1 AS first,
                   max(ended) + coalesce(max(silence), 0) + 1 AS last
            FROM (SELECT *, started - lag(started) OVER (ORDER BY request) AS silence FROM {windows}) AS windows
        )
        SELECT id, actor, {start} AS started, coalesce(duration_ms, 0) AS ms, hashtextextended(event, 0) AS template,
               hashtextextended(coalesce(route, event), 0) AS label, coalesce({session}, 0) AS session,
               {session} IS NOT NULL AS has_session,
               hashtextextended(event, 0) IN (SELECT template FROM {templates} WHERE role = 'begin') AS begins,
               hashtextextended(event, 0) IN (SELECT template FROM {templates} WHERE role = 'end') AS closes,
               seconds BETWEEN (SELECT first FROM covered) AND (SELECT last FROM covered) AS is_covered
        FROM {events} LEFT JOIN ({routes}) AS routes USING (tag)
    $sql$, 'windows', windows::text, 'start', spoor._statement_start(events), 'templates', templates::text,
           'session', CASE WHEN has_sessions THEN 'session' ELSE 'NULL::bigint' END, 'events', all_rows,
           'routes', spoor._tagged_routes_query(all_rows)));
    PERFORM spoor._kernel('requests.routines.share_statements', jsonb_build_object(
        'statements', statements, 'windows', windows, 'uses', uses,
        'sessions', CASE WHEN has_sessions THEN placed END));
    evidence.uses := spoor._fill($sql$
        SELECT endpoint, event AS template, calls, {ms} AS ms
        FROM (SELECT endpoint, template, calls, ms FROM {uses} JOIN {names} USING (route_id)
              UNION ALL
              SELECT '(outside the request log)', template, count(*), sum(ms)
              FROM {statements} WHERE NOT is_covered GROUP BY template) AS uses
        JOIN {templates} USING (template)
    $sql$, 'uses', uses::text, 'names', names, 'statements', statements::text, 'templates', templates::text,
           'ms', CASE WHEN spoor._count_rows(statements, 'ms > 0') > 0 THEN 'ms' ELSE 'NULL::float8' END);
    evidence.served := format($sql$
        SELECT route AS endpoint, count(*) AS requests, avg(response_ms) AS response_ms,
               min(clock_offset) AS clock_offset
        FROM %s GROUP BY route
    $sql$, windows);
    evidence.sessions := format('SELECT endpoint, session FROM %s JOIN %s USING (route_id)', placed, names);
END
$$;

-- Takes each kind of session for an endpoint. Route tags name the kinds, where there are any.
CREATE OR REPLACE FUNCTION spoor._endpoints_of_sessions(
    events spoor._event_source, OUT evidence spoor._endpoint_evidence
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    summary regclass := spoor._work_table(format(
        'SELECT kind_name AS endpoint, session FROM spoor._session_summary(%L::spoor._event_source)', events));
BEGIN
    evidence.sessions := format('TABLE %s', summary);
    evidence.uses := format($sql$
        SELECT coalesce(endpoint, '(in no session)') AS endpoint, event AS template, count(*) AS calls,
               sum(duration_ms) AS ms
        FROM (%s) AS events LEFT JOIN %s USING (session) WHERE usable GROUP BY 1, 2
    $sql$, spoor._events_query(events, all_rows => TRUE), summary);
    evidence.served := format($sql$
        SELECT endpoint, count(*) AS requests, NULL::float8 AS response_ms, NULL::float8 AS clock_offset
        FROM %s GROUP BY endpoint
    $sql$, summary);
END
$$;

-- Takes each statement's own route tag. Requests can be counted only if they are tagged too.
CREATE OR REPLACE FUNCTION spoor._endpoints_of_tags(events spoor._event_source, OUT evidence spoor._endpoint_evidence)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statements text := format('(SELECT *, spoor._route(tags) AS tag FROM (%s) AS events) AS events',
                              spoor._events_query(events));
    routes regclass := spoor._work_table(spoor._tagged_routes_query(statements));
BEGIN
    PERFORM spoor._require(
        spoor._count_rows(routes) > 0, format('no statement of %s has a tag that names its route', events.source),
        'Pass the web server''s log as requests => ..., or an output of spoor.sessionize as sessions => ....');
    evidence.sessions := 'SELECT NULL::text AS endpoint, NULL::bigint AS session';
    evidence.uses := format($sql$
        SELECT coalesce(route, '(untagged)') AS endpoint, event AS template, count(*) AS calls, sum(duration_ms) AS ms
        FROM %s LEFT JOIN %s USING (tag) GROUP BY 1, 2
    $sql$, statements, routes);
    evidence.served := format($sql$
        SELECT route AS endpoint, nullif(count(DISTINCT spoor._request_tag(tags)), 0) AS requests,
               NULL::float8 AS response_ms, NULL::float8 AS clock_offset
        FROM %s JOIN %s USING (tag) GROUP BY route
    $sql$, statements, routes);
END
$$;

-- PL/pgSQL lets no result column share an argument's name, so the public function wraps this one.
CREATE OR REPLACE FUNCTION spoor._endpoints(events spoor._event_source, request_log regclass)
RETURNS TABLE (
    endpoint text, requests bigint, calls bigint, total_ms double precision, share double precision,
    response_ms double precision, database_ms double precision, database_part double precision, background boolean,
    templates text[], template_calls double precision[], template_ms double precision[], session_ids bigint[],
    clock_offset_ms double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    evidence spoor._endpoint_evidence;
BEGIN
    PERFORM spoor._require(events.event IS NOT NULL, 'event must not be NULL');
    evidence := CASE WHEN request_log IS NOT NULL THEN spoor._endpoints_of_requests(events, request_log)
                     WHEN events.sessions IS NOT NULL THEN spoor._endpoints_of_sessions(events)
                     ELSE spoor._endpoints_of_tags(events) END;
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH uses AS (
            SELECT endpoint COLLATE "C", template COLLATE "C", calls::float8, ms, calls >= 0.5 AS is_listed
            FROM ({uses}) AS uses
        ), totals AS (
            SELECT endpoint, sum(calls) AS calls, sum(ms) AS total_ms,
                   array_agg(template ORDER BY ms DESC, calls DESC, template) FILTER (WHERE is_listed) AS templates,
                   array_agg(calls ORDER BY ms DESC, calls DESC, template) FILTER (WHERE is_listed) AS template_calls,
                   array_agg(ms ORDER BY ms DESC, calls DESC, template) FILTER (WHERE is_listed) AS template_ms
            FROM uses GROUP BY endpoint
        ), served AS (
            SELECT endpoint COLLATE "C", requests, response_ms, clock_offset, TRUE AS is_served
            FROM ({served}) AS served
        ), placed AS (
            SELECT endpoint COLLATE "C", array_agg(session ORDER BY session) AS session_ids
            FROM ({sessions}) AS sessions GROUP BY 1
        ), joined AS (
            SELECT *, coalesce(total_ms, 0 * max(total_ms) OVER ()) AS ms
            FROM totals FULL JOIN served USING (endpoint) LEFT JOIN placed USING (endpoint)
            WHERE is_served OR calls >= 0.5
        )
        SELECT endpoint COLLATE "default", requests, round(coalesce(calls, 0))::bigint, ms,
               ms / nullif(sum(ms) OVER (), 0), response_ms, ms / requests,
               CASE WHEN response_ms > 0 AND ms >= 0 THEN least(ms / requests / response_ms, 1) END, is_served IS NULL,
               coalesce(templates, '{}') COLLATE "default", coalesce(template_calls, '{}'), coalesce(template_ms, '{}'),
               coalesce(session_ids, '{}'), 1000 * max(clock_offset) OVER ()
        FROM joined ORDER BY ms DESC, calls DESC NULLS LAST, joined.endpoint
    $sql$, 'uses', evidence.uses, 'served', evidence.served, 'sessions', evidence.sessions);
END
$$;

CREATE OR REPLACE FUNCTION spoor.endpoints(
    source regclass,
    sessions regclass DEFAULT NULL,
    requests regclass DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT ''
)
RETURNS TABLE (
    endpoint text, requests bigint, calls bigint, total_ms double precision, share double precision,
    response_ms double precision, database_ms double precision, database_part double precision, background boolean,
    templates text[], template_calls double precision[], template_ms double precision[], session_ids bigint[],
    clock_offset_ms double precision
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._endpoints(spoor._find_events(source, id, actor, ts, event, duration, sessions), requests)
$$;
COMMENT ON FUNCTION spoor.endpoints IS
'A row for each endpoint of a query log, costliest first. requests is a loaded access log of the same
time, with durations; the statements are shared among the requests that were open when they ran, which
needs PL/Python. Without it, endpoints are the kinds of the sessions, or else the statements'' route tags.
response_ms and database_ms are means for a request, and database_part is their ratio. A background row
holds statements of no request. templates, template_calls and template_ms list the endpoint''s statements,
costliest first. session_ids are the sessions that are most likely its own. clock_offset_ms is how far
the web server''s clock is ahead of the database''s.';
