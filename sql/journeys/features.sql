-- Features of each actor's past, from which a classifier can predict their future.

CREATE OR REPLACE FUNCTION spoor._actor_features(
    stream spoor._event_source, before timestamptz, top integer, counted text[]
)
RETURNS TABLE (
    actor text, recency_days double precision, age_days double precision, events bigint, active_days bigint,
    visits bigint, visits_per_week double precision, counts jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    -- A time without a zone is read in the caller's, as `before` was.
    past text := spoor._fill($sql$
        SELECT actor, {name} AS name, event, {session} AS session, moment FROM ({events}) AS events
        WHERE {name} IS NOT NULL AND moment < {before}
    $sql$, 'events', spoor._events_query(stream, ARRAY[spoor._moment_expression(stream) || '::timestamptz AS moment']),
    'name', CASE WHEN stream.has_blanks THEN spoor._cleaned('own_actor', '{""}') ELSE 'own_actor::text COLLATE "C"' END,
    'session', CASE WHEN stream.sessions IS NULL THEN 'NULL::bigint' ELSE 'session' END,
    'before', quote_literal(coalesce(before, 'infinity')));
BEGIN
    IF counted IS NULL THEN
        EXECUTE format('SELECT ARRAY(SELECT event FROM (%s) AS past GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT %s)',
                       past, top) INTO counted;
    END IF;
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH past AS MATERIALIZED (
            SELECT actor, name, date_part('epoch', moment) AS seconds, moment, session,
                   CASE WHEN event = ANY($1) THEN event END AS event
            FROM ({past}) AS past
        ), paused AS (
            SELECT *, seconds - lag(seconds) OVER (PARTITION BY actor ORDER BY seconds) AS pause FROM past
        ), actors AS (
            SELECT actor, min(name) AS name, min(seconds) AS first, max(seconds) AS last, count(*) AS events,
                   count(DISTINCT moment::date) AS days, {visits} AS visits,
                   coalesce(date_part('epoch', $2), max(max(seconds)) OVER ()) AS now
            FROM paused GROUP BY actor
        ), uses AS (
            SELECT actor, jsonb_object_agg(event, times) AS counts
            FROM (SELECT actor, event, count(*) AS times FROM past WHERE event IS NOT NULL GROUP BY 1, 2) AS each
            GROUP BY actor
        )
        SELECT name COLLATE "default", (now - last) / 86400, (now - first) / 86400, events, days, visits,
               visits / greatest((now - first) / (7 * 86400), 1), $3 || coalesce(counts, '{}')
        FROM actors LEFT JOIN uses USING (actor) ORDER BY name
    $sql$, 'past', past,
    'visits', CASE WHEN stream.sessions IS NULL THEN '1 + count(*) FILTER (WHERE pause > spoor._visit_pause())'
                   ELSE 'count(DISTINCT session)' END)
    USING counted, before, (SELECT coalesce(jsonb_object_agg(name, 0), '{}') FROM unnest(counted) AS name);
END
$$;

CREATE OR REPLACE FUNCTION spoor.actor_features(
    source regclass,
    sessions regclass DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    top integer DEFAULT 20,
    counted text[] DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    actor text, recency_days double precision, age_days double precision, events bigint, active_days bigint,
    visits bigint, visits_per_week double precision, counts jsonb
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(actor IS NOT NULL AND ts IS NOT NULL AND event IS NOT NULL,
                          'actor_features needs an actor, a ts and an event column'),
           spoor._require(coalesce(isfinite(before), TRUE), format('before must be a finite time, not %s', before)),
           spoor._require(array_position(counted, NULL) IS NULL, 'counted must not hold NULL'),
           spoor._in_range('top', top, 0, 1000);
    SELECT features.*
    FROM spoor._find_events(source, id, actor, ts, event, NULL, sessions, needs => '{actor, ts, event}') AS stream,
         spoor._actor_features(spoor._noting_blanks(stream, stream.actor, stream.event), before, top, counted)
         AS features
$$;
COMMENT ON FUNCTION spoor.actor_features IS
'A row for each actor, ready for train_bkm, from the events before the time `before` and no others. Days are
counted back from then, or else from the last event of all: to the actor''s last event (recency_days) and first
(age_days). Visits are `sessions` if given, and otherwise end with a pause of half an hour. counts holds the number
of times for each of the `top` commonest events, or for those in `counted`. Actors with no event yet have no row.';
