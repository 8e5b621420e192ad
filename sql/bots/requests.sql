-- Reading an access log. Each distinct path, URL, agent and address is judged once.

CREATE OR REPLACE FUNCTION spoor._access_log(source regclass, sessions regclass, labels text)
RETURNS spoor._event_source
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._column_type(source, name)
    FROM unnest(array_remove('{id, ts, actor, event, ip, method, path, status, referrer, user_agent}' || ARRAY[labels],
                             NULL)) AS name;
    IF NOT spoor._is_number(spoor._column_type(source, 'status')) THEN
        PERFORM spoor._wrong_column_type(source, 'status', 'a number');
    END IF;
    -- Every label but 'human' is a kind of bot, which false and 0 must not become.
    IF labels IS NOT NULL AND (spoor._is_number(spoor._column_type(source, labels))
                               OR spoor._column_type(source, labels) = 'boolean'::regtype) THEN
        PERFORM spoor._wrong_column_type(source, labels, 'text that is ''human'' or a kind of bot');
    END IF;
    IF sessions IS NOT NULL THEN
        PERFORM spoor._column_type(sessions, 'session'), spoor._column_type(sessions, 'id');
        PERFORM spoor._check_unique_ids(joined, 'id', spoor._session_engine('auto', joined, 'entropy'))
        FROM unnest(ARRAY[source, sessions]) AS joined;
    END IF;
    RETURN spoor._find_events(source, 'id', 'actor', 'ts', 'event', sessions => sessions);
END
$$;

-- The usable requests: the columns of _events_query, and an access log's own in fixed types.
-- A table without the column `forwarded` holds peers' addresses; where it is NULL, nobody knows.
CREATE OR REPLACE FUNCTION spoor._requests_query(events spoor._event_source, labels text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._events_query(events, ARRAY[
        CASE WHEN spoor._column_type(events.source, 'ip') = 'inet'::regtype THEN 'abbrev(ip)' ELSE 'ip::text' END
            || ' COLLATE "C" AS ip',
        'method::text COLLATE "C" AS method', 'status', 'coalesce(path::text, event::text) COLLATE "C" AS path',
        $sql$nullif(nullif(referrer::text COLLATE "C", ''), '-') AS referrer$sql$,
        $sql$nullif(nullif(user_agent::text COLLATE "C", ''), '-') AS user_agent$sql$,
        CASE WHEN has_bytes THEN 'bytes::bigint' ELSE 'NULL::bigint' END || ' AS bytes',
        CASE WHEN 'forwarded' = ANY(columns) THEN 'forwarded::boolean IS NOT FALSE' ELSE 'FALSE' END || ' AS forwarded',
        CASE WHEN labels IS NULL THEN 'NULL::text' ELSE spoor._fill(
            $sql$CASE WHEN lower(btrim({label}) COLLATE "C") IN ('human', 'person', 'people') THEN 'human'
                      WHEN btrim({label}) <> '' THEN {label} END$sql$,
            'label', format('%I::text', labels)) END || ' COLLATE "C" AS label'])
    FROM spoor._column_names(events.source) AS columns,
         LATERAL (SELECT CASE WHEN 'bytes' = ANY(columns)
                              THEN spoor._is_number(spoor._column_type(events.source, 'bytes')) END
         ) AS found (has_bytes)
$$;

-- A work table of who each visitor is and what it does.
-- An asset is `embedded` if a page made the client ask for it. The referrer shows that; in a log where browsers send
-- none, a style or script among the assets has to do. Icons do not count, since tools fetch them by themselves.
-- IS TRUE keeps the actor out of the join's key, so that it is hashed for one request of each visitor, not for all.
-- What the log as a whole shows is counted by address, so that one bot with many agents cannot change it.
CREATE OR REPLACE FUNCTION spoor._visitor_totals(log spoor._bot_log, query text)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH requests AS ({query}), totals AS MATERIALIZED (
            SELECT visitor, count(*) AS requests, sum(bytes)::bigint AS bytes, min(seconds) AS first_seconds,
                   max(seconds) AS last_seconds, 1 + count(*) FILTER (WHERE gap > 1800) AS visits,
                   sum(gap) FILTER (WHERE gap <= 1800) AS active_seconds,
                   count(DISTINCT url) AS urls, min(page) FILTER (WHERE place = 1) AS first_page,
                   count(*) FILTER (WHERE is_asset) AS assets, count(*) FILTER (WHERE type = 'code') AS code,
                   count(*) FILTER (WHERE type = 'icon') AS icons, count(referrer) AS referred,
                   count(referrer) FILTER (WHERE is_asset AND type <> 'icon') AS referred_assets,
                   count(*) FILTER (WHERE type = 'page' AND status < 400) AS read_pages,
                   count(referrer) FILTER (WHERE is_served AND NOT is_asset AND NOT is_post) AS linked_pages,
                   count(*) FILTER (WHERE type = 'home') AS homes, bool_or(status = 304) IS TRUE AS has_cache,
                   bool_or(status = 401 AND referrer IS NOT NULL) IS TRUE AS is_signed_out,
                   bool_or(status IN (201, 207)) IS TRUE AS has_account,
                   count(*) FILTER (WHERE status >= 400) AS errors, count(*) FILTER (WHERE is_post) AS posts,
                   count(*) FILTER (WHERE gap <= 1) AS quick, count(*) FILTER (WHERE type = 'feed') AS feeds,
                   bool_and(type = 'malformed') AS malformed, min(referrer) < max(referrer) AS changes_referrer,
                   min(label) AS label, bool_or(forwarded) AS forwarded,
                   coalesce(min(id) FILTER (WHERE type = 'code' AND is_served AND referrer IS NOT NULL), max(id)) AS id
            FROM {requests} GROUP BY visitor
        ), identified AS MATERIALIZED (
            SELECT totals.*, own_actor::text COLLATE "C" AS actor, ip, user_agent, referrer AS some_referrer
            FROM requests JOIN totals ON totals.id = requests.id AND (visitor = actor) IS TRUE
        ), agents AS MATERIALIZED (
            SELECT user_agent COLLATE "C", kind AS claimed, name,
                   CASE WHEN kind = 'human' THEN spoor._browser_year(user_agent) END AS browser_year,
                   CASE WHEN kind IS NULL OR kind = 'scanner or script' THEN spoor._is_app_agent(user_agent)
                        ELSE kind = 'human' AND user_agent ~ ' wp-(?:iphone|android)/' END AS names_app
            FROM spoor._agents(ARRAY(SELECT DISTINCT user_agent FROM identified))
        ), visitors AS MATERIALIZED (
            SELECT *, CASE WHEN coalesce(claimed, 'human') = 'human' THEN 'undeclared'
                           WHEN claimed = 'scanner or script' THEN 'script' ELSE 'crawler' END AS side,
                   names_app IS TRUE AS is_app,
                   floor(1970 + first_seconds / 31556952 - browser_year)::bigint AS browser_age
            FROM identified LEFT JOIN agents USING (user_agent)
        ), addresses AS (
            SELECT bool_or(referred_assets > 0) FILTER (WHERE code > 0) AS refers_assets,
                   bool_or(linked_pages > 0) AS follows_link,
                   bool_or(assets > icons AND assets < requests) AS has_assets
            FROM visitors WHERE side = 'undeclared' AND errors + posts < requests GROUP BY ip
        ), site AS (
            SELECT coalesce(avg(refers_assets::integer), avg(follows_link::integer), 0) >= 0.15 AS site_has_referrers,
                   coalesce(avg(has_assets::integer) FILTER (WHERE follows_link), avg(has_assets::integer), 0) >= 0.15
                       AS site_has_assets,
                   (SELECT avg((user_agent IS NOT NULL)::integer) > 0.5 FROM visitors) AS site_has_agents
            FROM addresses
        )
        SELECT visitors.*, site.*, embedded, side = 'undeclared' AND embedded > 0 AND assets >= 2 AS browses,
               side = 'undeclared' AND changes_referrer IS TRUE AND errors + posts <= requests / 2 AS follows_links
        FROM site, visitors, LATERAL (
            SELECT CASE WHEN site_has_referrers OR code = 0 THEN referred_assets ELSE assets - icons END
        ) AS counted (embedded)
    $sql$, 'query', query, 'requests', log.requests::text))
$$;

CREATE OR REPLACE FUNCTION spoor._read_bot_log(events spoor._event_source, labels text, OUT log spoor._bot_log)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query text;
BEGIN
    events.sessions := NULL;
    query := spoor._requests_query(events, labels);
    log.urls := spoor._work_table(format($sql$
        SELECT hashtextextended(path, 0) AS url, hashtextextended(bare, 0) AS page, left(path, 2000) AS text,
               left(bare, 2000) AS path, event
        FROM (SELECT path, spoor._bare_path(path) COLLATE "C" AS bare, min(event) AS event
              FROM (%s) AS requests GROUP BY path) AS urls
    $sql$, query));
    log.pages := spoor._work_table(format($sql$
        SELECT page, path, event, CASE path WHEN '-' THEN 'malformed' ELSE spoor.resource_type(path) END AS type
        FROM (SELECT page, min(path) AS path, min(event) AS event FROM %s GROUP BY page) AS pages
    $sql$, log.urls));
    EXECUTE format('ANALYZE %s (url, page), %s (page)', log.urls, log.pages);
    log.requests := spoor._work_table(spoor._fill($sql$
        SELECT visitor, id, seconds, url, page, bytes, row_number() OVER by_visitor AS place,
               seconds - lag(seconds) OVER by_visitor AS gap, status, referrer, is_post, is_odd, is_asset,
               status BETWEEN 200 AND 299 OR status = 304 AS is_served, forwarded, type, label
        FROM (
            SELECT actor AS visitor, id, own_id, seconds, hashtextextended(path, 0) AS url, bytes, status::integer,
                   hashtext(referrer) AS referrer, method = 'POST' AS is_post, method NOT IN ('GET', 'POST') AS is_odd,
                   forwarded, label
            FROM ({query}) AS requests OFFSET 0
        ) AS requests
        JOIN (SELECT url, page, type COLLATE "C", type IN ('image', 'code', 'icon') AS is_asset
              FROM {urls} JOIN {pages} USING (page) OFFSET 0) AS urls USING (url)
        WINDOW by_visitor AS (PARTITION BY visitor ORDER BY seconds, own_id ROWS UNBOUNDED PRECEDING)
    $sql$, 'query', query, 'urls', log.urls::text, 'pages', log.pages::text));
    log.visitors := spoor._visitor_totals(log, query);
END
$$;
