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
SET work_mem = '32MB'
AS $$
DECLARE
    clear_people regclass;
    requests regclass;
BEGIN
    PERFORM spoor._column_type(visitors, 'is_clear_person');
    clear_people := spoor._work_table(format(
        'SELECT row_number() OVER ()::integer AS person, actor COLLATE "C" FROM %s WHERE is_clear_person', visitors));
    EXECUTE format('ANALYZE %s', clear_people);
    requests := spoor._work_table(spoor._fill($sql$
        SELECT own_id AS id, ts, person, status, method = 'POST' AS is_post, event, split_part(path, '?', 1) AS path,
               hashtext(split_part(substr(referrer, 8 + strpos(substr(referrer, 9), '/')), '?', 1)) AS referring_page
        FROM ({requests}) AS requests JOIN {people} AS people ON own_actor::text COLLATE "C" = people.actor
    $sql$, 'requests', spoor._requests_query(spoor._access_log(source, NULL, NULL), NULL),
    'people', clear_people::text));
    EXECUTE format('ANALYZE %s (person, path, referring_page)', requests);
    PERFORM spoor._write_output(target, spoor._fill($sql$
        WITH pages AS MATERIALIZED (
            SELECT path, CASE WHEN event LIKE '%{id}%' THEN spoor._dated_event(event, path) ELSE event END AS event
            FROM (SELECT path, min(event) AS event FROM {requests} GROUP BY path OFFSET 0) AS paths
            WHERE spoor.resource_type(path) IN ('home', 'page') AND lower(split_part(path, '.', -1)) NOT IN (
                'ico', 'htc', 'tif', 'otf', 'map', 'json', 'webmanifest', 'wasm', 'swf', 'mp3', 'mp4', 'webm', 'vtt')
        ), referrers AS (
            SELECT person, referring_page AS page, max(ts) AS last_referred FROM {requests}
            WHERE referring_page IS NOT NULL GROUP BY person, referring_page
        ), steps AS (
            SELECT id, person, ts, pages.event, hashtext(path) AS page, referring_page, is_post,
                   ts - lag(ts) OVER by_person AS pause, lag(status) OVER by_person IN (302, 303) AS was_sent
            FROM {requests} JOIN pages USING (path)
            WHERE (status >= 400 OR status IN (301, 308)) IS NOT TRUE
              AND (NOT is_post OR status IN (302, 303)) IS NOT FALSE
            WINDOW by_person AS (PARTITION BY person ORDER BY ts, id ROWS UNBOUNDED PRECEDING)
        ), judged AS MATERIALIZED (
            SELECT id, person, ts, event, page, pause, CASE
                WHEN pause < '30 minutes' AND (is_post OR was_sent OR last_referred >= ts) IS NOT TRUE
                THEN referring_page END AS doubtful_from
            FROM steps LEFT JOIN referrers USING (person, page)
        ), fetches AS (
            SELECT doubtful_from, page, TRUE AS is_fetch FROM judged WHERE doubtful_from IS NOT NULL
            GROUP BY doubtful_from, page HAVING avg((pause <= '15 seconds')::integer) >= 0.5
        )
        SELECT id, ts, actor COLLATE "default", event COLLATE "default"
        FROM judged LEFT JOIN fetches USING (doubtful_from, page) JOIN {people} USING (person) WHERE is_fetch IS NULL
    $sql$, 'requests', requests::text, 'people', clear_people::text), replace);
    people := spoor._count_rows(clear_people);
    views := spoor._count_rows(target::regclass);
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
Dates in paths are kept. Returns the numbers of clear people and of their views.';
