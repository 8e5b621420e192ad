-- Sessions from the request ids in statements' comments. A model of the method 'tag' holds another
-- under "untagged", which was trained with the tags as labels and places the statements without one.

-- The route, controller or job that a statement's tags name. Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._route(tags jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT coalesce(
        nullif(tags ->> 'route', ''),
        coalesce(tags ->> 'namespaced_controller', tags ->> 'controller') || coalesce('#' || (tags ->> 'action'), ''),
        tags ->> 'job')
$$;

-- The values of request tags that many requests share:
--   a trace over several routes;
--   a placeholder, or the comment of a prepared statement, which stays that of its first use. Such a value lasts
--   long, and its first statements come again and again, whereas a long job does not start over.
CREATE OR REPLACE FUNCTION spoor._false_request_ids(events spoor._event_source)
RETURNS text[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    ids text[];
BEGIN
    IF events.tags IS NULL THEN
        RETURN '{}';
    END IF;
    EXECUTE format($sql$
        WITH tagged AS NOT MATERIALIZED (
            SELECT spoor._request_tag(tags) COLLATE "C" AS tag, spoor._route(tags) COLLATE "C" AS route,
                   tags, seconds, own_id, event
            FROM (%s) AS events WHERE tags IS NOT NULL
        ), ids AS MATERIALIZED (
            SELECT tag, min(seconds) AS began, max(seconds) AS ended,
                   min(route) <> max(route) AND bool_and(tags ?| '{traceparent, trace_id, traceId, trace-id}'
                       AND spoor._request_tag(tags - '{traceparent, trace_id, traceId, trace-id}'::text[]) IS NULL)
                       AS spans_routes
            FROM tagged WHERE tag IS NOT NULL GROUP BY tag
        ), long_lived AS MATERIALIZED (
            SELECT tag FROM ids WHERE ended - began > (SELECT least((max(ended) - min(began)) / 4, 60) FROM ids)
        ), templates AS (
            SELECT tag, count(*) AS calls, row_number() OVER (PARTITION BY tag ORDER BY min(place)) AS rank
            FROM (SELECT tag, hashtextextended(event, 0) AS template,
                         row_number() OVER (PARTITION BY tag ORDER BY seconds, own_id) AS place
                  FROM tagged JOIN long_lived USING (tag) WHERE EXISTS (TABLE long_lived)) AS calls
            GROUP BY tag, template
        )
        SELECT ARRAY(SELECT tag FROM ids WHERE spans_routes
                     UNION SELECT tag FROM templates WHERE rank <= 3 GROUP BY tag HAVING min(calls) >= 3)
    $sql$, spoor._events_query(events)) INTO ids;
    RETURN ids;
END
$$;

-- The share of the events that have a request id.
CREATE OR REPLACE FUNCTION spoor._tagged_share(events spoor._event_source)
RETURNS double precision
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    share float8;
BEGIN
    IF events.tags IS NOT NULL THEN
        EXECUTE format('SELECT count(spoor._request_tag(tags)) / nullif(count(*), 0)::float8 FROM (%s) AS events',
                       spoor._events_query(events)) INTO share;
    END IF;
    RETURN coalesce(share, 0);
END
$$;

CREATE OR REPLACE FUNCTION spoor._tag_reason(share double precision, untagged text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE share
        WHEN 1 THEN 'the request ids in the statements'' comments'
        WHEN 0 THEN format('the method %s, as learnt from tagged statements', untagged)
        ELSE format('the request ids in the comments of %s%% of the statements; the method %s placed the others',
                    floor(100 * share), untagged) END
$$;

-- Fills a new table `target`. `modelled` is the other model's output, and is NULL if every statement has a tag.
-- An untagged BEGIN or COMMIT takes the tag of its neighbour in the transaction. Any other untagged
-- statement takes the tag before it in its modelled session, or else the one after.
CREATE OR REPLACE FUNCTION spoor._write_tagged_sessions(events spoor._event_source, modelled regclass, target text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    identity record := spoor._identity_columns(events);
    columns text[] := ARRAY(SELECT format('%I AS spoor_%s', own, name)
                            FROM unnest(identity.columns, identity.names) AS c (own, name));
    kept text := (SELECT string_agg('spoor_' || name, ', ')
                  FROM unnest(identity.names) AS name) || ', id, own_id, seconds';
    requests text :=
        'SELECT {kept}, CASE WHEN usable THEN tag END AS request, 1 AS confidence FROM ({events}) AS events';
BEGIN
    events.sessions := modelled;
    IF modelled IS NOT NULL THEN
        requests := $sql$
            WITH anchored AS (
                SELECT {kept}, session, CASE WHEN tag IS NULL THEN confidence ELSE 1 END AS confidence,
                       coalesce(tag, CASE spoor._begins_transaction(event)
                           WHEN TRUE THEN lead(tag) OVER connection WHEN FALSE THEN lag(tag) OVER connection END) AS tag
                FROM ({events}) AS events
                WINDOW connection AS (PARTITION BY actor ORDER BY seconds, own_id)
            )
            SELECT {kept}, confidence, CASE WHEN session IS NOT NULL THEN coalesce(
                       spoor._last_value(tag) OVER (PARTITION BY session ORDER BY seconds, own_id),
                       spoor._last_value(tag) OVER (PARTITION BY session ORDER BY seconds DESC, own_id DESC),
                       hashint8extended(session, 0)) END AS request
            FROM anchored
        $sql$;
    END IF;
    PERFORM spoor._create_table(target, format($sql$
        SELECT %s,
               CASE WHEN request IS NOT NULL
                    THEN first_value(id) OVER (PARTITION BY request ORDER BY seconds, own_id) END AS session,
               CASE WHEN request IS NOT NULL THEN confidence END::real AS confidence
        FROM (%s) AS requests
    $sql$,
    (SELECT string_agg(format('spoor_%1$s AS %1$s', name), ', ') FROM unnest(identity.names) AS name),
    spoor._fill(requests, 'kept', kept, 'events', spoor._events_query(
        events, columns || format('hashtextextended(spoor._request_tag(%s), 0) AS tag', events.tags),
        all_rows => TRUE))));
END
$$;
