-- What a visit does, as numbers. Nothing here reads the user agent, except to record its claim.

CREATE OR REPLACE FUNCTION spoor._bot_features(groups text[])
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(cardinality(groups) > 0, 'features must name behaviour, order or embeddings');
    SELECT spoor._choice('features', wanted, '{behaviour, order, embeddings}') FROM unnest(groups) AS wanted;
    SELECT CASE WHEN 'behaviour' = ANY(groups) THEN '{
               length, duration, quick, slow, variety, images, has_code, has_icon, has_robots, feeds, home,
               enters_home, errors, unchanged, unreferred, follows_links, posts, queries, actor_visits,
               actor_length, actor_robots, actor_unreferred, actor_images, actor_icons, actor_probes}'::text[] END
        || CASE WHEN 'order' = ANY(groups) THEN '{surprisal}'::text[] END
        || CASE WHEN 'embeddings' = ANY(groups) THEN '{rare, e1, e2, e3, e4, e5, e6, e7, e8}'::text[] END
$$;

CREATE OR REPLACE FUNCTION spoor._check_access_log(source regclass, sessions regclass, labels text)
RETURNS void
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
END
$$;

-- A work table of the requests that are in a visit, each with its place there. Without a table of
-- `sessions`, a visit ends at a pause of 30 minutes.
CREATE OR REPLACE FUNCTION spoor._bot_requests(source regclass, sessions regclass, labels text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    visits text := coalesce(sessions::text, spoor._draft_table());
    requests regclass;
BEGIN
    PERFORM spoor._check_access_log(source, sessions, labels);
    IF sessions IS NULL THEN
        PERFORM spoor.sessionize(source, visits, timeout => '30 minutes');
    END IF;
    requests := spoor._work_table(format($sql$
        SELECT *, row_number() OVER visit AS place, seconds - lag(seconds) OVER visit AS gap
        FROM (
            SELECT id, visits.session, coalesce(%s, 0) AS seconds, event::text COLLATE "C", status,
                   hashtext(nullif(nullif(referrer::text COLLATE "C", ''), '-')) AS referrer, method::text = 'POST' AS post,
                   method::text NOT IN ('GET', 'POST') AS probe, strpos(path::text, '?') > 0 AS query, %s AS label
            FROM %s AS log JOIN (SELECT id, session FROM %s WHERE session IS NOT NULL) AS visits USING (id)
            WHERE event IS NOT NULL
        ) AS requests
        WINDOW visit AS (PARTITION BY session ORDER BY seconds, id)
    $sql$, spoor._seconds_expression(source, 'ts'),
    CASE WHEN labels IS NULL THEN 'NULL::text' ELSE format($sql$
        CASE lower(btrim(log.%1$I::text) COLLATE "C") WHEN 'human' THEN 'human' WHEN '' THEN NULL ELSE log.%1$I::text END
    $sql$, labels) END, source, visits));
    PERFORM spoor._drop_tables(CASE WHEN sessions IS NULL THEN visits::regclass END);
    EXECUTE format('ANALYZE %s (session, place)', requests);
    RETURN requests;
END
$$;

CREATE OR REPLACE FUNCTION spoor.resource_type(event text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN path = '/' THEN 'home'
        WHEN path = '/robots.txt' THEN 'robots'
        WHEN path LIKE '%favicon%' OR path LIKE '%apple-touch-icon%' THEN 'icon'
        WHEN split_part(path, '.', -1) IN ('png', 'jpg', 'jpeg', 'gif', 'svg', 'webp', 'avif', 'bmp') THEN 'image'
        WHEN split_part(path, '.', -1) IN ('css', 'js', 'mjs', 'woff', 'woff2', 'ttf', 'eot') THEN 'code'
        WHEN path ~ '\m(?:feeds?|rss|atom)\M|\.xml$' THEN 'feed'
        ELSE 'page'
    END
    FROM lower(event COLLATE "C") AS path
$$;
COMMENT ON FUNCTION spoor.resource_type IS
'What a path without its query string looks like: home, robots, icon, image, code (styles, scripts
and fonts), feed (sitemaps too) or page.';

-- A work table of visits with their behaviour, and that of all their actor's visits.
-- `claimed` is the kind that the user agent gives, and `label` the owner's. The source is read first,
-- since a temporary table has no schema in its name, and a CTE before it could hide it.
CREATE OR REPLACE FUNCTION spoor._bot_visits(source regclass, requests regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(format($sql$
        WITH firsts AS MATERIALIZED (
            SELECT first.session, actor::text, ip::text, ts, user_agent::text COLLATE "C"
            FROM %1$s AS log JOIN (SELECT id, session FROM %2$s WHERE place = 1) AS first USING (id)
        ), resources AS MATERIALIZED (
            SELECT event, spoor.resource_type(event) AS type FROM %2$s GROUP BY event
        ), totals AS (
            SELECT session, count(*) AS requests, min(label COLLATE "C") AS label,
                   max(seconds) - min(seconds) AS seconds, count(DISTINCT hashtext(event)) AS pages,
                   count(*) FILTER (WHERE gap <= 1) AS quick, count(*) FILTER (WHERE gap > 10) AS slow,
                   count(*) FILTER (WHERE type = 'image') AS images, count(*) FILTER (WHERE type = 'feed') AS feeds,
                   count(*) FILTER (WHERE type = 'home') AS home, bool_or(type = 'code') AS has_code,
                   bool_or(type = 'icon') AS has_icon, bool_or(type = 'robots') AS has_robots,
                   bool_or(type = 'home' AND place = 1) AS enters_home,
                   count(*) FILTER (WHERE status >= 400) AS errors, count(*) FILTER (WHERE status = 304) AS unchanged,
                   count(*) - count(referrer) AS unreferred, (min(referrer) < max(referrer)) IS TRUE AS follows_links,
                   count(*) FILTER (WHERE post) AS posts,
                   count(*) FILTER (WHERE probe) AS probes, count(*) FILTER (WHERE query) AS queries
            FROM %2$s JOIN resources USING (event)
            GROUP BY session
        )
        SELECT session, actor, coalesce(ip, actor) AS ip, ts AS started, requests, claims.kind AS claimed, label,
               ln(n) AS length, ln(1 + seconds) AS duration, quick / greatest(n - 1, 1) AS quick,
               slow / greatest(n - 1, 1) AS slow, pages / n AS variety, images / n AS images, has_code::integer,
               has_icon::integer, has_robots::integer, feeds / n AS feeds, home / n AS home, enters_home::integer,
               errors / n AS errors, unchanged / n AS unchanged, unreferred / n AS unreferred, posts / n AS posts,
               follows_links::integer, queries / n AS queries, ln(count(*) OVER by_actor) AS actor_visits,
               (avg(ln(n)) OVER by_actor)::real AS actor_length,
               (bool_or(has_robots) OVER by_actor)::integer AS actor_robots,
               (avg(unreferred / n) OVER by_actor)::real AS actor_unreferred,
               (avg(images / n) OVER by_actor)::real AS actor_images,
               (avg(has_icon::integer::float8) OVER by_actor)::real AS actor_icons,
               (avg(probes / n) OVER by_actor)::real AS actor_probes
        FROM (SELECT *, requests::float8 AS n FROM totals) AS totals
        JOIN firsts USING (session)
        LEFT JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM firsts)) AS claims USING (user_agent)
        WINDOW by_actor AS (PARTITION BY hashtextextended(actor COLLATE "C", 0))
    $sql$, source, requests))
$$;

-- Only the opening of a visit is embedded, so that one long crawl cannot outweigh the rest.
CREATE OR REPLACE FUNCTION spoor._opening_requests(requests regclass, visits text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT row_number() OVER (ORDER BY session, place) AS id, session, event, ip, label'
        ' FROM (SELECT session, place, event FROM %s WHERE place <= 50) AS opening JOIN (%s) AS visits USING (session)',
        requests, visits)
$$;

-- A work table of `visits` with the features that come from the model: the mean embedding, the share
-- of rare pages, and the mean surprisal. To the n-grams, every rare page is the event ''.
CREATE OR REPLACE FUNCTION spoor._described_visits(version_id bigint, requests regclass, visits regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    opening regclass := spoor._work_table(format($sql$
        SELECT id, session, CASE WHEN vector IS NULL THEN '' ELSE event END AS event, vector
        FROM (%s) AS opening
        LEFT JOIN (SELECT event, vector FROM spoor._embeddings WHERE version_id = %s AND event <> '') AS known
            USING (event)
    $sql$, spoor._opening_requests(requests, format('TABLE %s', visits)),
    (spoor._bot_part(version_id, 'embeddings')).id));
    surprisals regclass := spoor._surprisal_table(
        spoor._bot_part(version_id, 'order'), opening, spoor._draft_table(), 'auto');
    described regclass;
BEGIN
    described := spoor._work_table(format($sql$
        SELECT * FROM %s JOIN (
            SELECT session, avg(surprisal)::real AS surprisal, 1 - count(vector) / count(*)::float8 AS rare, %s
            FROM %s JOIN %s USING (id) GROUP BY session
        ) AS learnt USING (session)
    $sql$, visits, spoor._bkm_each('avg(coalesce(vector[%1$s], 0))::real AS e%1$s', 8), opening, surprisals));
    PERFORM spoor._drop_tables(opening, surprisals);
    RETURN described;
END
$$;
