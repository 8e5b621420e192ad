-- Evidence about visitors that needs no training: the tests behind the rules of rules.sql.

-- Evidence of this weight is enough to block an address, if one rule gives most of it.
CREATE OR REPLACE FUNCTION spoor._strong_evidence()
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT 8::pg_catalog.float8 $$;

-- A work table of what each visitor got for each path or URL (`target`) that a rule's pattern matches.
-- Starting a match costs more than running it, so a pattern is first tried on a batch of texts, one a line.
-- The example is the event, which holds no token or query string.
CREATE OR REPLACE FUNCTION spoor._bot_matches(log spoor._bot_log, rules regclass)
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
            SELECT matches, pattern, target FROM (
                SELECT matches, pattern, unnest(targets) AS target, unnest(texts) AS text
                FROM (SELECT DISTINCT matches, pattern FROM {rules}) AS patterns JOIN batches USING (matches)
                WHERE lines ~* ('(?w)' || pattern) OFFSET 0
            ) AS pairs WHERE text ~* pattern
        ), hits AS (
            SELECT requests.*, pattern, target, event AS example
            FROM matched JOIN {pages} ON page = target AND matches = 'path' JOIN {requests} AS requests USING (page)
            UNION ALL
            SELECT requests.*, pattern, target, event
            FROM matched JOIN {urls} ON url = target AND matches = 'url' JOIN {requests} AS requests USING (url)
        )
        SELECT visitor, pattern, target, example, status, is_post, is_asset, type, referrer IS NOT NULL AS is_referred,
               status BETWEEN 200 AND 299 OR status = 304 AS is_answered, count(*)::integer AS times
        FROM hits GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
    $sql$, 'pages', log.pages::text, 'urls', log.urls::text, 'requests', log.requests::text, 'rules', rules::text))
$$;

-- A query of (visitor, name, n, example) for the tests secret, probe, attack and missing.
-- A site serves a path that someone who browses reached by a link or a form. It also serves what it answers,
-- unless it answers everything; a redirect shows nothing. Where it runs the software that a probe looks for,
-- only errors count, and only against visitors that do not browse.
CREATE OR REPLACE FUNCTION spoor._probe_counts()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT $sql$
        WITH hits AS MATERIALIZED (
            SELECT matches.*, rules.name, test, browses OR follows_links AND NOT site_has_assets AS browses
            FROM {matches} AS matches JOIN {rules} AS rules USING (pattern) JOIN {visitors} USING (visitor)
            WHERE test IN ('secret', 'probe', 'attack', 'missing')
        ), targets AS MATERIALIZED (
            SELECT name, test, target, bool_or(is_answered) IS TRUE AS is_answered,
                   bool_or(is_answered AND is_referred AND browses) IS TRUE AS is_used
            FROM hits GROUP BY name, test, target
        ), site AS MATERIALIZED (
            SELECT avg(is_answered::integer) FILTER (WHERE test = 'secret') > 0.5
                       AND (count(*) FILTER (WHERE test = 'secret' AND is_answered) > 1 OR NOT bool_or(has_404))
                   OR count(DISTINCT name) FILTER (WHERE test = 'probe' AND is_answered) >= 3 AND NOT bool_or(has_404)
                   AS answers_all
            FROM targets, (SELECT EXISTS (SELECT FROM {requests} WHERE status = 404 AND NOT is_asset)) AS log (has_404)
        ), judged AS (
            SELECT name, target, is_served, test = 'probe' AND bool_or(is_served) OVER (PARTITION BY name) AS is_run,
                   is_answered AND answers_all IS NOT TRUE AS is_there
            FROM targets, site, LATERAL (
                SELECT is_used OR test IN ('probe', 'missing') AND is_answered AND answers_all IS NOT TRUE
            ) AS found (is_served)
        )
        SELECT visitor, name, count(DISTINCT target) AS n, min(example) AS example,
               min(example) FILTER (WHERE test = 'secret' AND NOT is_there) AS secret
        FROM hits JOIN judged USING (name, target)
        WHERE NOT is_served AND NOT (is_asset AND is_referred) AND CASE
            WHEN test = 'secret' THEN TRUE
            WHEN test = 'missing' THEN status IN (404, 410) AND NOT browses
            WHEN is_run THEN status >= 400 AND NOT browses
            ELSE status >= 400 OR NOT browses END
        GROUP BY visitor, name
    $sql$::pg_catalog.text
$$;

-- The same for the tests of logins, and for plain paths. On a site whose assets are in another log, a person
-- loads none either, so there only visitors that read nothing else count. Nor does a person with a warm cache, who
-- may log in every day, but then uses the site. An app has no assets and no form, so only its rate counts.
CREATE OR REPLACE FUNCTION spoor._login_counts()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT $sql$
        WITH rules AS (
            SELECT * FROM {rules} WHERE test IN ('path', 'login', 'login rate', 'only login', 'blind login', 'signed in')
        ), totals AS (
            SELECT visitor, pattern, sum(times) AS asked, coalesce(sum(times) FILTER (WHERE is_post), 0) AS posted,
                   coalesce(sum(times) FILTER (WHERE is_post AND NOT is_referred), 0) AS unreferred,
                   coalesce(sum(times) FILTER (WHERE type = 'page' AND status < 400), 0) AS read,
                   coalesce(sum(times) FILTER (WHERE type = 'page' AND is_answered), 0) AS served,
                   bool_or(is_post AND status IN (302, 303)) AS is_let_in,
                   bool_or(status NOT IN (404, 410)) AS is_there,
                   coalesce(min(example) FILTER (WHERE is_post), min(example)) AS example
            FROM {matches} WHERE pattern IN (SELECT pattern FROM rules) GROUP BY visitor, pattern
        )
        SELECT visitor, rules.name, at_least, example, CASE
            WHEN test = 'path' THEN asked
            WHEN test = 'signed in' THEN CASE WHEN is_let_in AND goes_on AND changes_referrer THEN posted END
            WHEN code > 0 OR browses OR goes_on THEN 0
            WHEN test = 'login rate' THEN CASE WHEN 4 * (asked + homes) >= 3 * requests THEN posted / visits END
            WHEN is_app THEN 0
            WHEN test = 'login' THEN CASE WHEN site_has_assets OR 2 * read >= read_pages THEN posted END
            WHEN read < read_pages THEN 0
            WHEN test = 'only login' THEN CASE WHEN site_has_assets AND is_there OR posted >= 5 THEN asked END
            WHEN posted = requests THEN posted
            WHEN site_has_referrers THEN unreferred END AS n
        FROM totals JOIN rules USING (pattern) JOIN {visitors} USING (visitor),
             LATERAL (SELECT served_pages - served >= greatest(2 * posted, 1) AND errors <= requests / 4)
                 AS afterwards (goes_on)
    $sql$::pg_catalog.text
$$;

-- The tests that need only a visitor's own columns, with an expression for each one's count.
CREATE OR REPLACE FUNCTION spoor._visitor_measures()
RETURNS TABLE (test text, measure text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    VALUES
    ('unclear agent', '(claimed IS NULL AND site_has_agents)::integer'),
    ('agents', 'CASE WHEN proxy IS NULL AND (referred = 0 OR posts > 0) THEN agents_here END'),
    ('bare posts', 'CASE WHEN assets = 0 AND site_has_assets THEN posts END'),
    ('browser age', 'floor(1970 + first_seconds / 31556952 - browser_year)::bigint'),
    ('errors', 'CASE WHEN errors = requests AND embedded = 0 AND icons < requests AND NOT is_signed_out
                     THEN requests END'),
    ('bare pages', 'CASE WHEN referred + assets + posts = 0 AND site_has_referrers AND site_has_assets
                         THEN least(urls, read_pages) END'),
    ('bulk', 'CASE WHEN referred = 0 AND code = 0 AND site_has_referrers THEN urls END'),
    ('wrong address', '(NOT verified)::integer'),
    ('assets', 'embedded'),
    ('pages with assets', 'CASE WHEN assets < requests THEN embedded END'),
    ('icon', 'CASE WHEN embedded >= 3 THEN icons END'),
    ('links', 'CASE WHEN changes_referrer THEN least(referred - referred_assets, read_pages) END')
$$;

-- A work table of (visitor, name, n, example): the count of each rule's test, where it may reach the rule.
CREATE OR REPLACE FUNCTION spoor._bot_counts(log spoor._bot_log, rules regclass, matches regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill(spoor._fill($sql$
        WITH probes AS MATERIALIZED ({probes}), logins AS MATERIALIZED ({logins}), misdeeds AS (
            SELECT visitor, n, 'asks for ' || secret AS example FROM probes WHERE secret IS NOT NULL
            UNION ALL
            SELECT visitor, n, 'posts to ' || example
            FROM logins JOIN {rules} USING (name) JOIN (SELECT visitor, claimed FROM {visitors}) AS v USING (visitor)
            WHERE test = 'login' AND n >= 3 AND claimed IN ('search engine', 'AI crawler')
        ), measures AS (
            SELECT visitor, test, n, CASE test WHEN 'wrong address' THEN name END AS example
            FROM (SELECT visitor, name, side, unnest({tests}::text[]) AS test, unnest({measures}) AS n
                  FROM {visitors} WHERE NOT is_app) AS measured
            WHERE n > 0 AND (side <> 'crawler' OR test = 'wrong address')
            UNION ALL
            SELECT visitor, test, n, example
            FROM (SELECT visitor, sum(n)::bigint AS n, min(example) AS example FROM misdeeds GROUP BY visitor) AS totals
            JOIN {visitors} USING (visitor), LATERAL (VALUES ('false crawler'), ('hostile crawler')) AS tests (test)
            WHERE test = 'false crawler' OR 10 * n >= requests
        ), agents AS MATERIALIZED (
            SELECT name, user_agent FROM (
                SELECT name, pattern, unnest(ARRAY(SELECT DISTINCT user_agent FROM {visitors})) AS user_agent
                FROM {rules} WHERE test = 'agent' OFFSET 0
            ) AS pairs WHERE left(user_agent, 1000) ~* pattern
        )
        SELECT visitor, name, n, example FROM probes
        UNION ALL SELECT visitor, name, n, example FROM logins WHERE n >= at_least
        UNION ALL SELECT visitor, name, n, example FROM measures JOIN {rules} USING (test) WHERE n >= at_least
        UNION ALL SELECT visitor, agents.name, requests, user_agent FROM agents JOIN {visitors} USING (user_agent)
    $sql$, 'probes', spoor._probe_counts(), 'logins', spoor._login_counts()),
    'tests', quote_literal(array_agg(test)), 'measures', format('ARRAY[%s]', string_agg(measure, ', ')),
    'matches', matches::text, 'rules', rules::text, 'visitors', log.visitors::text, 'requests', log.requests::text))
    FROM spoor._visitor_measures()
$$;

-- The visitors with their addresses, and `verified`: whether a crawler's address is in its ranges. That is NULL
-- where it has none, or where the address is a proxy's and so says nothing.
CREATE OR REPLACE FUNCTION spoor._located_visitors(visitors regclass, ranges regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    addresses regclass := spoor._bot_addresses(visitors, ranges);
    located regclass := spoor._work_table(spoor._fill($sql$
        WITH claims AS MATERIALIZED (
            SELECT ip, name, CASE WHEN bool_or(genuine) FILTER (WHERE is_inside) THEN TRUE
                                  WHEN bool_or(is_inside AND genuine IS NULL) OR min(proxy) IS NOT NULL THEN NULL
                                  ELSE FALSE END AS verified
            FROM (
                SELECT ip, claims.name, proxy, genuine, address <<= ranges.network AS is_inside
                FROM (SELECT DISTINCT ip, name FROM {visitors} WHERE side = 'crawler') AS claims
                JOIN {addresses} USING (ip)
                JOIN ({ranges}) AS ranges ON starts_with(lower(claims.name COLLATE "C"), ranges.name)
                WHERE address IS NOT NULL AND ranges.name <> 'proxy'
            ) AS tried GROUP BY ip, name
        )
        SELECT * FROM {visitors} LEFT JOIN {addresses} USING (ip) LEFT JOIN claims USING (ip, name)
    $sql$, 'visitors', visitors::text, 'addresses', addresses::text, 'ranges', spoor._ranges_query(ranges)));
BEGIN
    PERFORM spoor._drop_tables(addresses, visitors);
    RETURN located;
END
$$;

CREATE OR REPLACE FUNCTION spoor._referring_host(referrer text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT substring(lower(referrer COLLATE "C") FROM '^https?://(?:www[.])?([^/:]+)(?::[0-9]+)?/') $$;

-- A query of the visitors whose requests another site's page may have caused, as an image or a script can: a current
-- browser that always names that one page. The site's own names are those that its readers load styles and scripts
-- for, and their commonest referrer. Scanners also give the URL itself, a search engine or, with a post, the login
-- form, and those are no such page.
CREATE OR REPLACE FUNCTION spoor._lured_visitors()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT $sql$
        SELECT visitor FROM (
            SELECT visitor, posts, spoor._referring_host(some_referrer) AS host, spoor._bare_path(some_referrer) AS page,
                   path
            FROM {visitors} JOIN findings USING (visitor) JOIN {pages} ON page = first_page
            WHERE against >= spoor._strong_evidence() AND claimed = 'human' AND referred = requests
              AND NOT changes_referrer AND NOT findings.rules && '{old browser, forged agent, changing agents}'
            OFFSET 0
        ) AS referred
        WHERE (page = '/' OR posts = 0 AND page <> path)
          AND host !~ '^(?:google|bing|baidu|yandex|yahoo|duckduckgo)(?:[.][a-z]{2,3}){1,2}$'
          AND host NOT IN (
              SELECT coalesce(spoor._referring_host(referrer), '') FROM (
                  SELECT code_referrer FROM {visitors} WHERE browses AND assets < requests
                  UNION SELECT mode() WITHIN GROUP (ORDER BY some_referrer) FROM {visitors} WHERE follows_links
              ) AS own (referrer))
    $sql$::pg_catalog.text
$$;

-- Reads a log, and gives its visitors these columns:
--   against, support   the summed weights of the rules that speak for a bot, and (negative) for a person
--   excess             how far the counts go beyond what those rules ask, which only ranks visitors
--   is_strong          whether the evidence is enough to block
--   is_lured           whether another site's page may have made its browser do all that it did
--   uses_pages         whether it came by a link to a page that people use and that no rule names
--   rules, reasons, rule_kind, group_name
CREATE OR REPLACE FUNCTION spoor._gather_evidence(
    events spoor._event_source, labels text, ranges regclass, skipped text[], OUT log spoor._bot_log
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    rules regclass := spoor._active_bot_rules(skipped);
    visitors regclass;
    matches regclass;
    counts regclass;
    members regclass;
BEGIN
    PERFORM spoor._progress('gathering evidence about the visitors');
    log := spoor._read_bot_log(events, labels);
    visitors := spoor._located_visitors(log.visitors, ranges);
    log.visitors := visitors;
    matches := spoor._bot_matches(log, rules);
    counts := spoor._bot_counts(log, rules, matches);
    members := spoor._group_members(log);
    log.visitors := spoor._work_table(spoor._fill(spoor._fill($sql$
        WITH counts AS (
            TABLE {counts}
            UNION ALL
            SELECT visitor, name, addresses, group_name FROM {members} JOIN {rules} ON test = 'group' AND is_swarm
        ), findings AS (
            SELECT visitor, coalesce(sum(weight) FILTER (WHERE weight > 0), 0) AS against,
                   coalesce(sum(weight) FILTER (WHERE weight < 0), 0) AS support, max(weight) AS heaviest,
                   sum(sign(weight) * ln(n::float8 / at_least) / 4 ORDER BY name) AS excess,
                   array_agg(name ORDER BY weight DESC, name) AS rules,
                   array_agg(replace(replace(reason, '{n}', n::text), '{example}', coalesce(left(example, 120), ''))
                             ORDER BY weight DESC, name) FILTER (WHERE weight > 0) AS reasons,
                   (array_agg(kind ORDER BY weight DESC, name) FILTER (WHERE weight >= 3 AND kind IS NOT NULL))[1]
                       AS kind
            FROM counts JOIN {rules} USING (name)
            JOIN (SELECT visitor, side, verified FROM {visitors}) AS visitors USING (visitor)
            WHERE n >= at_least AND side = ANY(judges) AND verified IS NOT TRUE
            GROUP BY visitor
        ), named AS MATERIALIZED (
            SELECT DISTINCT target FROM {matches} JOIN {rules} USING (pattern) WHERE test <> 'missing' AND weight > 0
        ), linked AS MATERIALIZED (
            SELECT DISTINCT visitor, page FROM {requests}
            WHERE type = 'page' AND referrer IS NOT NULL AND (status < 300 OR status = 304)
              AND page NOT IN (TABLE named) AND url NOT IN (TABLE named)
        ), users AS (
            SELECT DISTINCT visitor FROM linked
            WHERE page IN (SELECT page FROM linked JOIN {visitors} USING (visitor) WHERE browses OR follows_links)
        )
        SELECT visitors.*, users.visitor IS NOT NULL AND errors <= requests / 2 AS uses_pages,
               visitor IN ({lured}) AS is_lured,
               coalesce(against, 0) AS against, coalesce(support, 0) AS support,
               coalesce(excess, 0) AS excess, coalesce(rules, '{}') AS rules, reasons, kind AS rule_kind, group_name,
               (against >= spoor._strong_evidence() AND heaviest > spoor._strong_evidence() / 2) IS TRUE AS is_strong
        FROM {visitors} AS visitors LEFT JOIN findings USING (visitor) LEFT JOIN {members} USING (visitor)
        LEFT JOIN users USING (visitor)
    $sql$, 'lured', spoor._lured_visitors()),
    'counts', counts::text, 'members', members::text, 'rules', rules::text, 'visitors', visitors::text,
    'requests', log.requests::text, 'pages', log.pages::text, 'matches', matches::text));
    PERFORM spoor._drop_tables(rules, visitors, matches, counts, members);
END
$$;

CREATE OR REPLACE FUNCTION spoor._drop_bot_log(log spoor._bot_log)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._drop_tables(log.urls, log.pages, log.requests, log.visitors) $$;
