-- What linking reads of a query log.

-- Whether a source's events are SQL statements with times, by a look at a few. A bare BEGIN or a short SELECT
-- could be the name of an event, but not most of a table's.
CREATE OR REPLACE FUNCTION spoor._holds_statements(events spoor._event_source)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    share float8;
BEGIN
    IF num_nulls(events.actor, events.ts, events.event) > 0 THEN
        RETURN FALSE;
    ELSIF spoor._table_kind(events.source) = 'query log' THEN
        RETURN TRUE;
    END IF;
    EXECUTE format($sql$
        SELECT avg((spoor._is_statement(event) OR spoor._begins_transaction(event) IS NOT NULL
                    OR event ~ '^select ([?]|.* from )')::integer)
        FROM (SELECT left(event, 2000) AS event FROM (%s) AS events LIMIT 1000) AS few
    $sql$, spoor._events_query(events)) INTO share;
    RETURN share > 0.6 IS TRUE;
END
$$;

-- TRUE for a statement that begins a transaction, FALSE for one that ends it, else NULL.
CREATE OR REPLACE FUNCTION spoor._begins_transaction(event text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN event ~* '(^|;)\s*(commit|rollback|abort|end)(\s+(work|tran|transaction))?[\s;]*$' THEN FALSE
                WHEN event ~* '^\s*(begin|start\s+transaction)\M' THEN TRUE END
$$;

-- The hashes of a model's templates that begin or end a transaction.
CREATE OR REPLACE FUNCTION spoor._transaction_statements(version_id bigint)
RETURNS TABLE (hash bigint, begins boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT hashtextextended(event, 0), begins FROM spoor._vocabulary v, spoor._begins_transaction(event) AS begins
    WHERE v.version_id = _transaction_statements.version_id AND begins IS NOT NULL
$$;

-- The kernel's column `statement`, a text that holds the values: the bound ones, or else the statement's own.
CREATE OR REPLACE FUNCTION spoor._statement_column(events spoor._event_source)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object('statement', CASE WHEN events.raw IS NOT NULL THEN format(
        $sql$coalesce(%s CASE WHEN octet_length(%2$s) < 8000 THEN %2$s END, '')$sql$,
        $sql$'''' || left(array_to_string($sql$ || events.parameters || $sql$[1:20], ''' ''', ''), 4000) || '''',$sql$,
        events.raw) END))
$$;

-- Columns for the kernel beside the usual ones. Each `login` gets a model of its own. `lifetime` is 0 but in a pool
-- that opens a connection for each request.
CREATE OR REPLACE FUNCTION spoor._linking_columns(events spoor._event_source)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._statement_column(events) || jsonb_build_object(
        'pool', spoor._pool_expression(events.source),
        'login', spoor._pool_expression(events.source, '{db_user, database}'),
        'lifetime', coalesce(format('CASE %s ', spoor._pool_expression(events.source))
                             || string_agg(format('WHEN %L THEN %L::float8', pool, lifetime), ' ') || ' ELSE 0 END',
                             '0::float8'))
    FROM spoor._one_request_pools(events)
$$;

-- Stretches of time that hold about `size` events together: four of them, spread over the source.
-- With labels, a large source's stretches are taken from the seconds that have some.
-- Gives a condition on the expression `seconds`.
CREATE OR REPLACE FUNCTION spoor._sampled_times(query text, seconds text, size integer, seed bigint)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    bounds float8[];
BEGIN
    EXECUTE format($sql$
        WITH ticks AS MATERIALIZED (
            SELECT floor(seconds) AS tick, count(*) AS events, count(label) > 0 AS has_labels
            FROM (%s) AS events GROUP BY 1
        ), placed AS (
            SELECT tick, sum(events) OVER (ORDER BY tick) - events AS place, sum(events) OVER () / 4 AS quarter
            FROM ticks
            WHERE (SELECT sum(events) > $1 FROM ticks) AND has_labels = (SELECT bool_or(has_labels) FROM ticks)
        ), stretches AS (
            SELECT min(tick) AS low, max(tick) + 1 AS high
            FROM placed,
                 LATERAL (SELECT mod(place, quarter) - $2::numeric * greatest(quarter - $1 / 4, 0)) AS o (into_stretch)
            WHERE into_stretch >= 0 AND into_stretch < $1 / 4
            GROUP BY div(place, quarter)
        )
        SELECT array_agg(bound ORDER BY bound) FROM stretches, unnest(ARRAY[low, high]) AS bound
    $sql$, query) INTO bounds USING size, (hashint8(seed) & 1023) / 1024.0;
    RETURN CASE WHEN bounds IS NULL THEN '(TRUE)'
        ELSE format('(mod(width_bucket(%s, %L::float8[]), 2) = 1)', seconds, bounds) END;
END
$$;

-- Signs, in plain SQL, that sessions hop between connections. Any one is enough:
--   certain statements follow certain others on another connection far more often than by chance,
--   and not just in one burst or as that connection closes;
--   idle connections wake just as another falls idle, far more often than a little later (but a pooler's
--   clients do that while they queue);
--   the order within a connection tells little.
CREATE OR REPLACE FUNCTION spoor._seems_to_hop(events spoor._event_source, by_client boolean DEFAULT FALSE)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    hops boolean;
BEGIN
    EXECUTE format($sql$
        WITH placed AS (
            SELECT *, lag(event) OVER own AS on_connection, seconds - lag(seconds) OVER own >= 0.05 AS wakes,
                   lead(seconds) OVER own - seconds >= 0.05 AS falls_idle   -- NULL where the connection closes
            FROM (SELECT id, actor, seconds, hashtextextended(event, 0) AS event FROM (%s) AS events
                  ORDER BY seconds, id LIMIT 20000) AS earliest
            WINDOW own AS (PARTITION BY actor ORDER BY seconds, id)
        ), steps AS MATERIALIZED (
            SELECT event, seconds, on_connection, wakes, falls_idle, ntile(10) OVER log AS tenth,
                   CASE WHEN actor <> lag(actor) OVER log AND seconds - lag(seconds) OVER log < 0.1
                             AND lag(falls_idle) OVER log IS NOT NULL
                        THEN lag(event) OVER log END AS elsewhere
            FROM placed WINDOW log AS (ORDER BY seconds, id)
        ), crossings AS (
            SELECT count(*) AS seen, count(DISTINCT tenth) AS tenths,
                   sum(count(*)) OVER (PARTITION BY elsewhere) * sum(count(*)) OVER (PARTITION BY event)
                   / sum(count(*)) OVER () AS by_chance
            FROM steps WHERE elsewhere IS NOT NULL GROUP BY elsewhere, event
        ), handovers AS (
            SELECT sum(at_once) AS at_once, sum(later) / 6 AS later FROM (
                SELECT wakes AND NOT falls_idle AND seconds <> floor(seconds) AS counts,
                       count(*) FILTER (WHERE falls_idle) OVER (ORDER BY seconds RANGE 0.0045 PRECEDING) AS at_once,
                       count(*) FILTER (WHERE falls_idle)
                           OVER (ORDER BY seconds RANGE BETWEEN 0.0445 PRECEDING AND 0.0145 PRECEDING) AS later
                FROM steps
            ) AS recent WHERE counts
        ), likeliest_followers AS (
            SELECT max(seen) - 1 AS seen
            FROM (SELECT on_connection, count(*) AS seen FROM steps GROUP BY on_connection, event) AS pairs
            GROUP BY on_connection
        )
        SELECT (SELECT sum(seen - by_chance) FROM crossings
                WHERE seen >= 5 AND tenths >= 3 AND seen > 3 * by_chance AND seen > by_chance + 5 * sqrt(by_chance))
               > 0.003 * count(*)
            OR (SELECT at_once > 2.5 * later + 20 AND NOT $1 FROM handovers)
            OR count(*) >= 2000 AND bool_or(elsewhere IS NOT NULL)
                AND (SELECT sum(seen) FROM likeliest_followers) < 0.35 * count(*)
        FROM steps
    $sql$, spoor._events_query(events)) INTO hops USING by_client;
    RETURN hops IS TRUE;
END
$$;
