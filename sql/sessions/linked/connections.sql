-- What a query log's connections settle, before any model is asked.

-- An expression that keeps users, databases and applications apart. No session spans two pools.
CREATE OR REPLACE FUNCTION spoor._pool_expression(
    source regclass, names text[] DEFAULT '{db_user, database, application}'
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce('hashtextextended(concat(' || string_agg(name, $sql$, '/', $sql$ ORDER BY n) || '), 0)',
                    '0::bigint')
    FROM unnest(names) WITH ORDINALITY AS wanted (name, n)
    WHERE spoor._log_column(source, name, 'text') IS NOT NULL
$$;

-- The pools that open a connection for each request, as PHP does, by the first 50,000 statements. Such a connection
-- lasts at most `lifetime` seconds, and `share` of the statements are on them. No test rests on a fixed time:
--   Connections come and go, so most last a small part of the log.
--   None starts over. A common statement never runs twice on one, as it would if each served several requests.
--   They begin and end as requests do, whereas a pool opens and closes its connections at any statement.
CREATE OR REPLACE FUNCTION spoor._one_request_pools(events spoor._event_source)
RETURNS TABLE (pool bigint, lifetime double precision, share double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        WITH stretch AS MATERIALIZED (
            SELECT pool, actor, seconds, own_id, event FROM (%s ORDER BY seconds, own_id LIMIT 50000) AS earliest
        ), connections AS (
            SELECT pool, actor, min(seconds) AS opened, max(seconds) AS closed, count(*) AS calls
            FROM stretch GROUP BY pool, actor
        ), pools AS (
            SELECT pool, least(10 * percentile_disc(0.9) WITHIN GROUP (ORDER BY closed - opened),
                               (max(closed) - min(opened)) / 2) AS lifetime
            FROM connections GROUP BY pool
            HAVING count(*) >= 20 AND 5 * percentile_disc(0.5) WITHIN GROUP (ORDER BY closed - opened)
                                      < max(closed) - min(opened)
        ), brief AS MATERIALIZED (
            SELECT pool, actor, calls, lifetime, count(*) OVER (PARTITION BY pool) AS connections
            FROM connections JOIN pools USING (pool) WHERE closed - opened <= lifetime
        ), uses AS (
            SELECT pool, actor, connections, template, count(*) AS calls, min(place) AS place,
                   min(place) = max(min(place)) OVER (PARTITION BY pool, actor) AS is_last
            FROM (SELECT pool, actor, connections, hashtextextended(event, 0) AS template,
                         row_number() OVER (PARTITION BY pool, actor ORDER BY seconds, own_id) AS place
                  FROM stretch JOIN brief USING (pool, actor)) AS placed
            GROUP BY pool, actor, connections, template
        ), templates AS (
            SELECT pool, connections, count(*)::float8 AS users, count(*) FILTER (WHERE calls > 1) AS repeats,
                   count(*) FILTER (WHERE place = 1) AS firsts, count(*) FILTER (WHERE is_last) AS lasts,
                   -- The statements that set up any connection run once, however many requests it serves.
                   min(place) = max(place) AND max(calls) = 1 AND count(*) > 0.9 * connections AS sets_up
            FROM uses GROUP BY pool, connections, template
        ), verdicts AS (
            SELECT pool FROM templates,
                 LATERAL (SELECT users / (connections + 1)) AS used (share),
                 -- The repeats that a Poisson number of calls would give.
                 LATERAL (SELECT connections * (share + (1 - share) * ln(1 - share))) AS by_chance (expected)
            GROUP BY pool, connections
            HAVING avg((repeats <= 0.02 * expected)::integer) FILTER (WHERE expected >= 5 AND NOT sets_up) > 0.03
                   IS NOT FALSE
               AND sum(lasts ^ 2 / users) >= connections / 2.0
               AND sum(firsts ^ 2 / users) >= connections * (1 + connections / sum(users)) / 2
        )
        SELECT pool, greatest(lifetime, 1e-6), sum(calls)::float8 / (SELECT count(*) FROM stretch)
        FROM brief JOIN verdicts USING (pool) GROUP BY pool, lifetime
    $sql$, spoor._events_query(events, ARRAY[spoor._pool_expression(events.source) || ' AS pool']));
END
$$;

-- With application_name_add_host = 1, PgBouncer ends the application's name with its client's address and port.
CREATE OR REPLACE FUNCTION spoor._client_pattern()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ' - [][0-9a-f.:]+:[0-9]+$' $$;

-- Whether a pooler names its clients in the log, and the caller has left the actor to be the server's process.
CREATE OR REPLACE FUNCTION spoor._names_clients(events spoor._event_source)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    named boolean := FALSE;
BEGIN
    IF events.id IS NOT NULL AND events.actor = 'actor'
       AND spoor._log_column(events.source, 'application', 'text') IS NOT NULL THEN
        EXECUTE format($sql$
            SELECT EXISTS (SELECT FROM %s WHERE application COLLATE "C" LIKE '%% - %%' AND application COLLATE "C" ~ %L)
        $sql$, events.source, spoor._client_pattern()) INTO named;
    END IF;
    RETURN named;
END
$$;

-- The log as it is best read, in a work table if that differs from the source:
--   A pooler's client is the actor, and the pooler's own SETs, which name each client in turn, are left out.
--   A request id that is none is removed.
CREATE OR REPLACE FUNCTION spoor._checked_log(
    INOUT events spoor._event_source, cuts spoor._known_cuts, OUT by_client boolean
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    false_ids text[] := spoor._false_request_ids(events);
    changed jsonb := '{}';
    is_kept text := 'TRUE';
    client text := format('substring(application COLLATE "C" FROM %L)', spoor._client_pattern());
BEGIN
    by_client := spoor._names_clients(events);
    IF by_client THEN
        changed := jsonb_build_object(
            'actor', format('CASE WHEN actor IS NOT NULL THEN coalesce(%s, actor::text) END', client),
            'application', format($sql$regexp_replace(application COLLATE "C", %L, '')$sql$, spoor._client_pattern()));
        is_kept := format($sql$(%s ~* '^set .*application_name' AND %s IS NOT NULL) IS NOT TRUE$sql$,
                          (spoor._event_expressions(events)).event, client);
    END IF;
    IF false_ids <> '{}' THEN
        changed := changed || jsonb_build_object(events.tags, format(
            'CASE WHEN spoor._request_tag(%1$I) <> ALL(%2$L::text[]) THEN %1$I END', events.tags, false_ids));
    END IF;
    IF changed <> '{}' THEN
        events.plan_ms := NULL;
        SELECT spoor._work_table(format(
                   'SELECT %s FROM %s WHERE %s',
                   string_agg(format('%s AS %I', coalesce(changed ->> name, quote_ident(name)), name), ', '),
                   events.source, is_kept))
        INTO events.source
        FROM unnest(spoor._column_names(events.source)) AS name
        WHERE name IN (events.id, events.actor, events.ts, events.event, events.duration, events.parameters,
                       events.tags, events.raw, cuts.labels, cuts.key)
           OR name IN ('db_user', 'database', 'application') AND spoor._log_column(events.source, name, 'text') = name;
        EXECUTE format('ANALYZE %s (%I)', events.source, events.actor);
    END IF;
END
$$;

-- Fills a new table `target` from `placed`, the sessions of a _checked_log. A statement that was left out of that
-- joins the one that it prepared the server's connection for.
CREATE OR REPLACE FUNCTION spoor._write_with_poolers_statements(
    events spoor._event_source, placed regclass, target text
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    events.sessions := placed;
    PERFORM spoor._create_table(target, format($sql$
        SELECT own_id AS id,
               CASE WHEN usable THEN first_value(id) OVER (PARTITION BY usable, request ORDER BY seconds, own_id) END
                   AS session,
               CASE WHEN usable THEN coalesce(confidence, 1) END::real AS confidence
        FROM (SELECT id, own_id, seconds, usable, confidence, coalesce(
                         spoor._last_value(session) OVER (PARTITION BY actor ORDER BY seconds DESC, own_id DESC), id)
                         AS request
              FROM (%s) AS events) AS requests
    $sql$, spoor._events_query(events, all_rows => TRUE)));
END
$$;
