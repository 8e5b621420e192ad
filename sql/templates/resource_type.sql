-- What kind of thing a request asks for.

CREATE OR REPLACE FUNCTION spoor.resource_type(event text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    path text COLLATE "C" := lower(event COLLATE "C");
BEGIN
    RETURN CASE
        WHEN path = '/' THEN 'home'
        WHEN path = '/robots.txt' THEN 'robots'
        WHEN path LIKE '%favicon%' OR path LIKE '%apple-touch-icon%' THEN 'icon'
        WHEN split_part(path, '.', -1) IN ('png', 'jpg', 'jpeg', 'gif', 'svg', 'webp', 'avif', 'bmp') THEN 'image'
        WHEN split_part(path, '.', -1) IN ('css', 'js', 'mjs', 'woff', 'woff2', 'ttf', 'eot') THEN 'code'
        WHEN path LIKE ANY('{%feed%, %rss%, %atom%, %.xml}') AND path ~ '\m(?:feeds?|rss|atom)\M|\.xml$' THEN 'feed'
        ELSE 'page'
    END;
END
$$;
COMMENT ON FUNCTION spoor.resource_type IS
'What a path without its query string looks like: home, robots, icon, image, code (styles, scripts
and fonts), feed (sitemaps too) or page.';
