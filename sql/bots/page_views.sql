-- The pages that people chose to see.

-- The event with the date of its path put back, as in /2016/02/15/title/, where the template has {id}s.
CREATE OR REPLACE FUNCTION spoor._dated_event(event text, path text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN starts_with(event, templated) THEN dated || substr(event, length(templated) + 1) ELSE event END
    FROM substring(path FROM '^[^0-9]*/(?:19|20)[0-9]{2}[-/][01][0-9](?:[-/][0-3][0-9])?(?![0-9])') AS dated,
         regexp_replace(dated, '[0-9]+', '{id}', 'g') AS templated
$$;

-- A form's post is answered with a redirect. Other posts are a page's scripts at work.
-- Browsers also fetch the page that they expect to be next, and scripts fetch data. Such a fetch is never a referrer
-- afterwards, and nor is a last page whose assets were cached. So a step from one page to another is taken for a
-- fetch only if, among those who show no sign of having arrived, it usually follows within seconds.
CREATE OR REPLACE FUNCTION spoor._page_views(
    source regclass, visitors regclass, target text, replace boolean, OUT people bigint, OUT views bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    requests regclass;
BEGIN
    PERFORM spoor._column_type(visitors, 'is_clear_person');
    requests := spoor._work_table(spoor._fill($sql$
        SELECT own_id AS id, actor AS visitor, ts, event, status, method = 'POST' AS is_post,
               split_part(path, '?', 1) AS path,
               hashtext(split_part(substr(referrer, 8 + strpos(substr(referrer, 9), '/')), '?', 1)) AS referring_page,
               own_actor AS actor
        FROM ({requests}) AS requests
        WHERE own_actor::text COLLATE "C" IN (SELECT actor FROM {visitors} WHERE is_clear_person)
    $sql$, 'requests', spoor._requests_query(spoor._access_log(source, NULL, NULL), NULL), 'visitors', visitors::text));
    PERFORM spoor._write_output(target, spoor._fill($sql$
        WITH pages AS MATERIALIZED (
            SELECT path, CASE WHEN event LIKE '%{id}%' THEN spoor._dated_event(event, path) ELSE event END AS event
            FROM (SELECT path, min(event) AS event FROM {requests} GROUP BY path) AS paths
            WHERE spoor.resource_type(path) IN ('home', 'page') AND lower(split_part(path, '.', -1)) NOT IN (
                'ico', 'cur', 'tif', 'otf', 'map', 'json', 'webmanifest', 'wasm', 'swf', 'mp3', 'mp4', 'webm', 'vtt')
        ), referrers AS (
            SELECT visitor, referring_page AS page, max(ts) AS last_referred FROM {requests}
            WHERE referring_page IS NOT NULL GROUP BY visitor, referring_page
        ), steps AS (
            SELECT id, visitor, actor, ts, pages.event, hashtext(path) AS page, referring_page, is_post,
                   ts - lag(ts) OVER by_visitor AS pause, lag(status) OVER by_visitor IN (302, 303) AS was_sent
            FROM {requests} JOIN pages USING (path)
            WHERE (status >= 400 OR status IN (301, 308)) IS NOT TRUE
              AND (NOT is_post OR status IN (302, 303)) IS NOT FALSE
            WINDOW by_visitor AS (PARTITION BY visitor ORDER BY ts, id)
        ), judged AS MATERIALIZED (
            SELECT steps.*, referring_page IS NOT NULL AND pause < '30 minutes'
                       AND (is_post OR was_sent OR last_referred >= ts) IS NOT TRUE AS is_doubtful
            FROM steps LEFT JOIN referrers USING (visitor, page)
        ), fetches AS (
            SELECT referring_page, page, TRUE AS is_doubtful FROM judged WHERE is_doubtful
            GROUP BY referring_page, page HAVING avg((pause <= '15 seconds')::integer) >= 0.5
        )
        SELECT id, ts, actor, event COLLATE "default" FROM judged
        WHERE NOT EXISTS (SELECT FROM fetches WHERE (fetches.referring_page, fetches.page, fetches.is_doubtful)
                                                  = (judged.referring_page, judged.page, judged.is_doubtful))
    $sql$, 'requests', requests::text), replace);
    EXECUTE format('SELECT count(*), coalesce(sum(n), 0) FROM (SELECT count(*) AS n FROM %s GROUP BY actor) AS each',
                   target) INTO people, views;
END
$$;

CREATE OR REPLACE FUNCTION spoor.page_views(
    source regclass, visitors regclass, output text, replace boolean DEFAULT FALSE
)
RETURNS TABLE (people bigint, views bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._page_views(
        source, visitors, spoor._output_table(output, pg_catalog.current_schema(), replace, source, visitors), replace)
$$;
COMMENT ON FUNCTION spoor.page_views IS
'Writes (id, ts, actor, event) for the pages that clear people saw, from an access log and its output of
judge_visitors. It leaves out assets, errors, permanent redirects, and what a browser or a script fetched by itself.
Dates in paths are kept.';
