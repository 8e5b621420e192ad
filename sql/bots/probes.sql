-- Requests for what the site does not have, and secrets that it gave away.
-- What a site serves, to anyone, is its content, and asking for content is no offence.

-- Lower case, with the escapes undone that probes hide behind, even twice.
CREATE OR REPLACE FUNCTION spoor._plain_url(url text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT pg_catalog.lower(CASE WHEN pg_catalog.strpos(url, '%') OPERATOR(pg_catalog.=) 0 THEN url
        ELSE pg_catalog.replace(spoor._url_decoded(pg_catalog.replace(url, '%25', '%')), pg_catalog.chr(92), '/') END)
$$;

-- A work table of what each visitor got for each URL that a rule's pattern matches.
-- Starting a match costs more than running it, so a pattern is first tried on a batch of texts, one a line.
-- The example is the event, which holds no token or query string.
CREATE OR REPLACE FUNCTION spoor._rule_hits(log spoor._bot_log, rules regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH texts AS (
            (SELECT 'path' AS matches, page AS target, spoor._plain_url(path) AS text FROM {pages} ORDER BY path)
            UNION ALL
            (SELECT 'url', url, replace(spoor._plain_url(text), '+', ' ') FROM {urls} AS urls ORDER BY urls.text)
        ), batches AS MATERIALIZED (
            SELECT matches, array_agg(target) AS targets, array_agg(text) AS texts, string_agg(text, E'\n') AS lines
            FROM (SELECT *, row_number() OVER () / 32 AS batch FROM texts) AS numbered GROUP BY matches, batch
        ), matched AS MATERIALIZED (
            SELECT matches, matcher, family, target FROM (
                SELECT matches, matcher, family, pattern, unnest(targets) AS target, unnest(texts) AS text
                FROM (SELECT DISTINCT matches, matcher, family, pattern FROM {rules}) AS matchers
                JOIN batches USING (matches) WHERE lines ~* ('(?w)' || pattern) OFFSET 0
            ) AS pairs WHERE text ~* pattern
        ), urls AS MATERIALIZED (
            SELECT url, matcher, family, target FROM matched JOIN {urls} ON page = target WHERE matches = 'path'
            UNION ALL
            SELECT target, matcher, family, target FROM matched WHERE matches = 'url'
        ), answers AS (
            SELECT visitor, matcher, family, target, page, status, bytes, is_served IS TRUE AS is_served, is_post,
                   is_odd, is_asset, referrer IS NOT NULL AS is_referred, count(*)::integer AS times,
                   min(place) AS place
            FROM {requests} JOIN urls USING (url) GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
        )
        SELECT answers.*, event AS example, browses OR follows_links AND NOT site_has_assets AS browses
        FROM answers JOIN {pages} USING (page) JOIN {visitors} USING (visitor)
    $sql$, 'pages', log.pages::text, 'urls', log.urls::text, 'requests', log.requests::text,
    'visitors', log.visitors::text, 'rules', rules::text))
$$;

-- A work table of (page, is_content, is_linked) for the paths that the tests for probes match.
--
-- Some sites answer every path with one fallback page, which is known by its size: that of the home page, or that of
-- the answers to unrelated probes, within about 1%. Where the log's sizes tell no pages apart, the site must also never
-- say 404. A path that a browser reached by a link is content whatever its size.
CREATE OR REPLACE FUNCTION spoor._probed_paths(log spoor._bot_log, hits regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH site AS MATERIALIZED (
            SELECT EXISTS (SELECT FROM {requests} WHERE status = 404 AND NOT is_asset) AS has_404,
                   EXISTS (SELECT FROM {requests} WHERE status = 200 AND bytes <> (
                       SELECT min(bytes) FROM {hits} WHERE status = 200)) AS has_sizes
        ), answers AS MATERIALIZED (
            SELECT page, matcher, family, status, is_served, is_referred, browses,
                   CASE WHEN has_sizes OR family = 'secret' AND NOT has_404 THEN bytes END AS size,
                   CASE WHEN has_sizes THEN round(100 * ln(greatest(bytes, 1)::float8)) ELSE 0 END::int AS rough_size
            FROM site, {hits} WHERE family IN ('secret', 'probe', 'missing')
        ), common_sizes AS (
            SELECT near AS rough_size, TRUE AS is_common
            FROM site, (SELECT DISTINCT page, matcher, rough_size + generate_series(-1, 1) AS near
                        FROM answers WHERE status = 200 AND family <> 'missing') AS alike
            GROUP BY near, has_sizes, has_404
            HAVING count(DISTINCT page) >= 3 AND count(DISTINCT matcher) >= 2 AND (has_sizes OR NOT has_404)
        ), home_sizes AS (
            SELECT DISTINCT bytes AS size, TRUE AS is_homes FROM {requests}
            WHERE type = 'home' AND status = 200 AND NOT is_odd AND bytes > 0
        )
        SELECT page, bool_or(is_served AND is_referred) AS is_linked,
               bool_or(is_served AND (status <> 200 OR coalesce(is_common, is_homes) IS NULL
                                      OR is_referred AND browses)) AS is_content
        FROM answers LEFT JOIN common_sizes USING (rough_size) LEFT JOIN home_sizes USING (size) GROUP BY page
    $sql$, 'requests', log.requests::text, 'hits', hits::text))
$$;

-- A work table of (visitor, uses, last_use, reads_by_link) for the visitors with a hit that the site served something
-- else: content other than a login, a secret, or what anyone gets without knowing the site.
CREATE OR REPLACE FUNCTION spoor._uses_of_site(log spoor._bot_log, hits regclass, paths regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH named AS MATERIALIZED (
            SELECT DISTINCT page FROM {hits} LEFT JOIN {paths} USING (page)
            WHERE family IN ('login', 'secret') OR NOT is_content
        )
        SELECT visitor, count(*) AS uses, max(place) AS last_use,
               bool_or(referrer IS NOT NULL AND type = 'page' AND NOT is_post) IS TRUE AS reads_by_link
        FROM {requests} AS requests
        WHERE visitor IN (SELECT visitor FROM {hits} WHERE family <> 'path')
          AND is_served AND type NOT IN ('home', 'robots', 'icon', 'malformed')
          AND NOT EXISTS (SELECT FROM named WHERE named.page = requests.page)
        GROUP BY visitor
    $sql$, 'requests', log.requests::text, 'hits', hits::text, 'paths', paths::text))
$$;

CREATE OR REPLACE FUNCTION spoor._match_rules(log spoor._bot_log, skipped text[], OUT matches spoor._rule_matches)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    matches.rules := spoor._active_bot_rules(skipped);
    matches.hits := spoor._rule_hits(log, matches.rules);
    EXECUTE format('ANALYZE %s (visitor, page, family, matcher)', matches.hits);
    matches.paths := spoor._probed_paths(log, matches.hits);
    matches.uses := spoor._uses_of_site(log, matches.hits, matches.paths);
    EXECUTE format('ANALYZE %s, %s (page), %s (visitor)', matches.rules, matches.paths, matches.uses);
END
$$;

-- A work table of (visitor, name, n, example, is_offence, leaked) for the tests secret, probe, attack and missing.
--
-- A hit is refused if the path is no content or, for an attack, if the answer is an error. A redirect, a 401 or a
-- server's error may come before content, so they count only if nothing that the rule matches is served: to anyone
-- where it looks for software, and to this visitor where it looks for secrets.
-- Any client meets a few dead links. So refusals are an offence only if they ask for a secret or for several kinds of
-- software, or are a tenth of all that the visitor does. A single URL is no offence if a current browser asks for it,
-- which may be a bookmark or a typed search. Nor is what a program polls, as one does that was never told of a move.
-- File managers and mirrors ask for hidden files in the folders that they read, so there a secret is like a dead link.
-- A scanner guesses at the top folders. A client that names a file far below them knows the site.
-- A secret is leaked if it is served to a visitor that also probes, or that came for nothing else and by no link.
-- A server runs a script and does not hand it over. What a page made a browser ask for is never held against it.
CREATE OR REPLACE FUNCTION spoor._probe_counts(log spoor._bot_log, matches spoor._rule_matches)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH hits AS MATERIALIZED (
            SELECT * FROM {hits} LEFT JOIN {paths} USING (page)
            WHERE family IN ('secret', 'probe', 'attack') OR family = 'missing' AND NOT is_content
        ), answered AS (
            SELECT *, CASE
                WHEN family = 'attack' THEN status >= 400 OR NOT is_content
                WHEN is_content THEN FALSE
                WHEN family = 'missing' THEN status IN (200, 404, 410) AND NOT browses
                WHEN status = 200 OR status BETWEEN 400 AND 499 AND status <> 401 THEN TRUE
                WHEN family = 'probe' THEN NOT serves_some
                ELSE NOT bool_or(is_content) OVER (PARTITION BY visitor, matcher) END IS TRUE AS is_refused
            FROM hits
            JOIN (SELECT matcher, bool_or(is_content) AS serves_some FROM hits GROUP BY 1) AS site USING (matcher)
            WHERE NOT (is_referred AND (is_asset OR browses))
        ), totalled AS (
            SELECT *, coalesce(sum(times) FILTER (WHERE is_refused) OVER by_visitor, 0) AS refusals,
                   sum(times) OVER (PARTITION BY address, visitor, matcher, target) >= 10 AS is_polled,
                   example ~ '^(?:/[^/.][^/]*){3,}/' AND (is_odd OR example LIKE '%/.%') AS is_deep,
                   min(target) FILTER (WHERE is_refused) OVER by_visitor
                       = max(target) FILTER (WHERE is_refused) OVER by_visitor AS has_one_target,
                   min(matcher) FILTER (WHERE is_refused AND family = 'probe') OVER by_address
                       < max(matcher) FILTER (WHERE is_refused AND family = 'probe') OVER by_address AS tries_several
            FROM answered
            JOIN (SELECT visitor, address, requests, claimed IS NOT DISTINCT FROM 'human' AS is_browser,
                         claimed = 'human' AND coalesce(browser_age, 0) < 2 AS is_current
                  FROM {visitors} WHERE NOT has_account) AS visitors USING (visitor)
            WHERE is_refused OR family IN ('secret', 'attack')
            WINDOW by_address AS (PARTITION BY address), by_visitor AS (PARTITION BY address, visitor)
        ), judged AS (
            SELECT visitor, matcher, family, target, example, browses, is_refused,
                   is_refused AND CASE
                       WHEN family = 'secret'
                           THEN NOT is_deep AND (uses IS NULL OR uses <= refusals OR example !~ '^/[^.].*/[.]')
                       WHEN tries_several THEN TRUE
                       WHEN is_polled AND NOT is_post AND (has_one_target OR NOT is_browser) THEN FALSE
                       WHEN has_one_target AND is_current AND NOT (is_post OR is_odd)
                           AND (family <> 'attack' OR is_referred) THEN FALSE
                       ELSE 10 * refusals >= requests END AS is_offence,
                   family = 'secret' AND is_content AND status IN (200, 206) AND NOT (is_post OR is_odd)
                       AND bytes IS DISTINCT FROM 0 AND example NOT ILIKE '%.php' AND NOT browses
                       AND (refusals > 0 OR last_use IS NULL AND NOT (is_linked OR is_deep)) AS is_leak
            FROM totalled LEFT JOIN {uses} USING (visitor)
        ), counts AS (
            SELECT visitor, matcher, count(DISTINCT target) AS n,
                   coalesce(min(example) FILTER (WHERE is_refused), min(example)) AS example,
                   bool_or(is_offence) AS is_offence, array_agg(DISTINCT example) FILTER (WHERE is_leak) AS leaked
            FROM judged WHERE is_refused OR is_leak OR family = 'attack' AND NOT browses GROUP BY visitor, matcher
        )
        SELECT visitor, name, n, example, is_offence, leaked FROM counts JOIN {rules} USING (matcher)
    $sql$, 'hits', matches.hits::text, 'paths', matches.paths::text, 'uses', matches.uses::text,
    'visitors', log.visitors::text, 'rules', matches.rules::text))
$$;
