-- The times during which a web server's requests were open, on the clock of a query log.

-- Whether a number of seconds is whole, but for the rounding of a float. Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._is_whole_second(seconds double precision)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT pg_catalog.abs(seconds OPERATOR(pg_catalog.-) pg_catalog.round(seconds)) OPERATOR(pg_catalog.<) 1e-4 $$;

-- A work table (started, ended, response_ms, route_id, route) of an access log's requests, on its own clock.
-- Assets and WebSockets are left out. Paths that were never found are one route, as scanners try thousands.
CREATE OR REPLACE FUNCTION spoor._timed_requests(requests regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    columns text[] := spoor._column_names(requests);
    timed regclass;
BEGIN
    PERFORM spoor._check_source(requests), spoor._require(
        columns @> '{event, method, status}', format('%s is not an access log', requests),
        'Give the web server''s log. A table of your own needs event (the path), method, status, started_at and '
        'duration_ms.');
    IF NOT columns @> '{started_at, duration_ms}'
       OR spoor._count_rows(requests, 'started_at IS NOT NULL AND duration_ms IS NOT NULL') = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the request log has no durations',
            HINT = $hint$Log them, and record both logs again.
nginx:  log_format timed '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                         '"$http_referer" "$http_user_agent" $request_time $msec';
        access_log /var/log/nginx/access.log timed;
Apache: LogFormat "%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\" %D" timed
        and give that format to "spoor analyze" as --requests-format, or to "spoor load" as --log-format.$hint$;
    END IF;
    timed := spoor._work_table(spoor._fill($sql$
        WITH hits AS MATERIALIZED (
            SELECT date_part('epoch', started_at) AS started, duration_ms::float8 AS response_ms, status,
                   event::text COLLATE "C" AS path,
                   CASE WHEN upper(method) NOT IN ('GET', 'HEAD') THEN upper(method) || ' ' ELSE '' END AS verb
            FROM {requests}
            WHERE started_at > '-infinity' AND started_at < 'infinity' AND duration_ms BETWEEN 0 AND 1e9
              AND event IS NOT NULL AND status IS DISTINCT FROM 101
        ), paths AS MATERIALIZED (
            SELECT path, count(*) AS hits, bool_and(status IN (400, 404, 444)) IS TRUE AS is_missing
            FROM hits GROUP BY path
        ), pages AS MATERIALIZED (
            SELECT * FROM paths WHERE spoor.resource_type(path) NOT IN ('icon', 'image', 'code', 'robots')
        ), routes AS MATERIALIZED (
            SELECT route COLLATE "C" AS path, folded
            FROM (SELECT array_agg(path) AS paths, array_agg(hits) AS hits FROM pages WHERE NOT is_missing) AS found,
                 spoor._fold_routes(paths, hits)
            UNION ALL
            SELECT path, NULL FROM pages WHERE is_missing
        )
        SELECT started, started + response_ms / 1000 AS ended, response_ms, route,
               hashtextextended(route, 0) AS route_id
        FROM hits JOIN routes USING (path), coalesce(verb || folded COLLATE "C", '(not found)') AS route
    $sql$, 'requests', requests::text));
    PERFORM spoor._require(spoor._count_rows(timed) > 0, 'the request log has only images, styles and scripts',
                           'Give the log of the server that passes requests to the application.');
    RETURN timed;
END
$$;

-- When a query log's statement started, as an expression over the columns of _events_query.
CREATE OR REPLACE FUNCTION spoor._statement_start(events spoor._event_source)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT CASE WHEN events.ts_marks = 'start' THEN 'seconds' ELSE 'seconds - duration' END $$;

-- A work table of the requests that were open during the query log:
--   request            their numbers in order of start
--   route, route_id    the endpoint's name, and a hash of it
--   started, ended     seconds on the query log's clock, widened by as much as either log rounds its times
--   response_ms        as logged
--   clock_offset       the seconds by which the web server's clock is ahead; NULL if it could not be measured
CREATE OR REPLACE FUNCTION spoor._request_windows(events spoor._event_source, requests regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET timezone = 'UTC'
AS $$
DECLARE
    timed regclass := spoor._timed_requests(requests);
    statements regclass;
    queried record;
    served record;
    widened regclass;
    clock_offset float8;
    do_overlap boolean;
    windows regclass;
BEGIN
    PERFORM spoor._require_python('joining a request log'),
            spoor._require(events.ts IS NOT NULL, 'joining a request log needs the statements'' times'),
            spoor._progress('matching the two logs'' clocks');
    events.sessions := NULL;
    statements := spoor._work_table(format(
        'SELECT seconds, %s AS started, hashtextextended(event, 0) AS label FROM (%s) AS events',
        spoor._statement_start(events), spoor._events_query(events)));
    EXECUTE format($sql$
        SELECT min(started) AS first, max(seconds) AS last,
               CASE WHEN bool_and(spoor._is_whole_second(seconds)) THEN 1 ELSE 0.001 END AS tick
        FROM %s
    $sql$, statements) INTO queried;
    PERFORM spoor._require(queried.first IS NOT NULL, format('%s has no statement with a time', events.source));
    EXECUTE format($sql$
        SELECT min(started) AS first, max(ended) AS last,
               CASE WHEN bool_and(spoor._is_whole_second(started)) OR bool_and(spoor._is_whole_second(ended))
                    THEN 1 ELSE 0.001 END AS tick
        FROM %s
    $sql$, timed) INTO served;
    -- Logs cut their times off. So a request may have ended a tick later, and a statement may seem a tick early.
    widened := spoor._work_table(format(
        'SELECT started - %s AS started, ended + %s AS ended, response_ms, route_id, route FROM %s',
        queried.tick, served.tick, timed));
    clock_offset := spoor._kernel('requests.routines.clock_offset',
                                  jsonb_build_object('statements', statements, 'windows', widened)) #>> '{}';
    do_overlap := spoor._count_rows(widened, format('started <= %s AND ended >= %s', queried.last, queried.first)) > 0;
    -- Whole seconds can hide a match, so then the clocks are taken to agree.
    IF clock_offset IS NULL AND NOT (do_overlap AND greatest(queried.tick, served.tick) = 1) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = CASE WHEN NOT do_overlap THEN 'the query log and the request log do not overlap in time'
                           ELSE 'the statements do not rise and fall with the requests in the request log' END,
            DETAIL = format('The statements run from %s to %s, and the requests from %s to %s.',
                            to_timestamp(floor(queried.first)), to_timestamp(ceil(queried.last)),
                            to_timestamp(floor(served.first)), to_timestamp(ceil(served.last))),
            HINT = 'Give logs of one application over the same minutes, with times in milliseconds and their zone: '
                   'log_line_prefix = ''%m [%p] '' in PostgreSQL, and $request_time $msec in nginx''s log_format.';
    END IF;
    windows := spoor._work_table(spoor._fill($sql$
        SELECT row_number() OVER (ORDER BY started, ended, route) AS request, route, route_id,
               started - {offset} AS started, ended - {offset} AS ended, response_ms, {measured} AS clock_offset
        FROM {widened} WHERE started - {offset} <= {last} AND ended - {offset} >= {first}
    $sql$, 'widened', widened::text, 'offset', format('%L::float8', coalesce(clock_offset, 0)),
           'measured', format('%L::float8', clock_offset), 'first', queried.first::text, 'last', queried.last::text));
    EXECUTE format('ANALYZE %s', windows);
    RETURN windows;
END
$$;
