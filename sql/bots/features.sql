-- What a visitor does, as numbers for the model. Nothing here reads the user agent, the address or a rule.

CREATE OR REPLACE FUNCTION spoor._bot_features(groups text[])
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(cardinality(groups) > 0, 'features must name behaviour, order or embeddings');
    SELECT spoor._choice('features', wanted, '{behaviour, order, embeddings}') FROM unnest(groups) AS wanted;
    SELECT CASE WHEN 'behaviour' = ANY(groups) THEN '{
               length, returns, quick, slow, variety, images, has_code, has_icon, has_robots, feeds, home, embeds,
               errors, unchanged, unreferred, follows_links, posts, odd_methods, enters_at_asset}'::text[] END
        || CASE WHEN 'order' = ANY(groups) THEN '{surprisal}'::text[] END
        || CASE WHEN 'embeddings' = ANY(groups) THEN '{rare, e1, e2, e3, e4}'::text[] END
$$;

-- A query of each visitor's first 30 requests, so that a long crawl costs no more than a visit. `key` is the visitor.
-- The embeddings and n-grams see the steps: the first request and the next pages.
CREATE OR REPLACE FUNCTION spoor._bot_openings(log spoor._bot_log)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT visitor AS key, place, url, page, gap, status, place = 1 OR NOT is_asset AND place <= 10 AS is_step,
               referrer, is_post, is_odd, is_asset, type
        FROM %s WHERE place <= 30
    $sql$, log.requests)
$$;

-- A work table of the same for the variants among `cases` (key, visitor, variant). A variant is the visitor as it would
-- look with a browser that has the styles and scripts in its cache (1), has the images there too (2), sends no
-- referrers (3), shows the images in another site's page (4), or is both 2 and 3 (5).
CREATE OR REPLACE FUNCTION spoor._varied_openings(log spoor._bot_log, cases regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        SELECT key, place, url, page, seconds - lag(seconds) OVER by_key AS gap, status,
               row_number() OVER by_key = 1 OR NOT is_asset AND place <= 10 AS is_step,
               CASE WHEN variant NOT IN (3, 5) THEN referrer END AS referrer, is_post, is_odd, is_asset, type
        FROM {requests} JOIN (SELECT key, visitor, variant FROM {cases} WHERE variant > 0) AS cases USING (visitor)
        WHERE place <= 30 AND CASE variant
            WHEN 1 THEN type NOT IN ('code', 'icon') WHEN 2 THEN type NOT IN ('code', 'image')
            WHEN 3 THEN TRUE WHEN 4 THEN type = 'image' WHEN 5 THEN NOT is_asset END
        WINDOW by_key AS (PARTITION BY key ORDER BY place ROWS UNBOUNDED PRECEDING)
    $sql$, 'requests', log.requests::text, 'cases', cases::text))
$$;

-- A query of (id, session, event) for the steps among the query `openings`.
CREATE OR REPLACE FUNCTION spoor._bot_steps(log spoor._bot_log, openings text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$
        SELECT id, key AS session, event FROM {pages} JOIN (
            SELECT row_number() OVER (ORDER BY key, place ROWS UNBOUNDED PRECEDING) AS id, key, page
            FROM ({openings}) AS openings WHERE is_step
        ) AS steps USING (page)
    $sql$, 'openings', openings, 'pages', log.pages::text)
$$;

-- A work table of each key's features.
CREATE OR REPLACE FUNCTION spoor._described_visitors(version_id bigint, log spoor._bot_log, openings text)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        SELECT key, ln(n) AS length, ln(1 + returns) AS returns, quick / n AS quick, slow / n AS slow,
               urls / n AS variety, images / n AS images, has_code::integer, has_icon::integer, has_robots::integer,
               feeds / n AS feeds, home / n AS home,
               least(embeds, 3) AS embeds, errors / n AS errors, unchanged / n AS unchanged,
               unreferred / n AS unreferred, follows_links::integer, posts / n AS posts, odd / n AS odd_methods,
               enters_at_asset::integer, learnt.*
        FROM (
            SELECT key, count(*)::float8 AS n, count(*) FILTER (WHERE gap > 1800) AS returns,
                   count(*) FILTER (WHERE gap <= 1) AS quick, count(*) FILTER (WHERE gap > 10) AS slow,
                   count(DISTINCT url) AS urls, count(*) FILTER (WHERE type = 'image') AS images,
                   bool_or(type = 'code') AS has_code, bool_or(type = 'icon') AS has_icon,
                   bool_or(type = 'robots') AS has_robots, count(*) FILTER (WHERE type = 'feed') AS feeds,
                   count(*) FILTER (WHERE type = 'home') AS home, count(referrer) FILTER (WHERE is_asset) AS embeds,
                   count(*) FILTER (WHERE status >= 400 AND NOT is_asset) AS errors,
                   count(*) FILTER (WHERE status = 304) AS unchanged, count(*) - count(referrer) AS unreferred,
                   (min(referrer) < max(referrer)) IS TRUE AS follows_links, count(*) FILTER (WHERE is_post) AS posts,
                   count(*) FILTER (WHERE is_odd) AS odd, bool_or(is_asset AND gap IS NULL) AS enters_at_asset
            FROM ({openings}) AS openings GROUP BY key
        ) AS totals JOIN {learnt} AS learnt ON session = key
    $sql$, 'openings', openings,
    'learnt', spoor._sequence_features(version_id, spoor._bot_steps(log, openings))::text))
$$;
