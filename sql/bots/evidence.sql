-- Evidence about visitors that needs no training: the rules that apply to each, and what they add up to.

-- A work table of (visitor, name, n, example, is_offence): the count of each rule's test.
-- Crawlers follow dead and malicious links, so one is judged only by what no crawler does: asking for secrets or, for a
-- search engine or an AI crawler, posting to a login. An app has no assets or referrers, so their lack says nothing.
-- A service that previews links fetches whatever somebody pastes, so a few such requests say nothing either.
CREATE OR REPLACE FUNCTION spoor._rule_counts(
    log spoor._bot_log, matches spoor._rule_matches, probes regclass, members regclass
)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH offences AS MATERIALIZED (
            SELECT visitor, name, n, example, is_offence FROM {probes} UNION ALL TABLE {logins}
        ), crawlers AS (
            SELECT visitor, requests, sum(n)::bigint AS n,
                   min(CASE test WHEN 'secret' THEN 'asks for ' ELSE 'posts to ' END || example) AS example
            FROM offences JOIN {rules} USING (name)
            JOIN (SELECT visitor, requests, errors, claimed, user_agent FROM {visitors} WHERE side = 'crawler')
                AS visitors USING (visitor)
            WHERE CASE test WHEN 'secret' THEN is_offence AND (errors >= 4 OR NOT spoor._previews_links(user_agent))
                            WHEN 'login' THEN n >= at_least AND claimed IN ('search engine', 'AI crawler') END
            GROUP BY visitor, requests
        ), measured AS (
            SELECT visitor, unnest(ARRAY[
                ('unclear agent', (claimed IS NULL AND site_has_agents)::integer),
                ('agents', CASE WHEN changes_agent AND embedded = 0 AND NOT follows_links
                                     AND (linked_pages = 0 OR agents_here >= 50) THEN agents_here END),
                ('bare posts', CASE WHEN assets = 0 AND site_has_assets THEN posts END),
                ('browser age', CASE WHEN site_has_assets OR linked_pages = 0 THEN browser_age END),
                ('errors', CASE WHEN errors = requests AND embedded = 0 AND icons < requests AND NOT is_signed_out
                                THEN requests END),
                ('bare pages', CASE WHEN referred + assets + posts = 0 AND site_has_referrers AND site_has_assets
                                    THEN least(urls, read_pages) END),
                ('bulk', CASE WHEN referred + code = 0 AND site_has_referrers AND NOT has_account THEN urls END),
                ('assets', embedded),
                ('pages with assets', CASE WHEN browses AND assets < requests THEN embedded + least(icons, 1) END),
                ('icon', CASE WHEN embedded >= 2 THEN icons END),
                ('links', CASE WHEN changes_referrer THEN least(linked_pages, read_pages) END)
            ]::spoor._test_count[]) AS found
            FROM {visitors} WHERE side <> 'crawler' AND NOT is_app
        ), measures AS (
            SELECT visitor, (found).*, NULL AS example FROM measured WHERE (found).n > 0
            UNION ALL SELECT visitor, 'wrong address', 1, name FROM {visitors} WHERE NOT verified
            UNION ALL SELECT visitor, 'false crawler', n, example FROM crawlers
            UNION ALL SELECT visitor, 'hostile crawler', n, example FROM crawlers WHERE 10 * n >= requests
            UNION ALL SELECT visitor, 'group', addresses, group_name FROM {members} WHERE is_swarm
        ), agents AS MATERIALIZED (
            SELECT name, user_agent FROM (
                SELECT name, pattern, unnest(ARRAY(SELECT DISTINCT user_agent FROM {visitors})) AS user_agent
                FROM {rules} WHERE test = 'agent' OFFSET 0
            ) AS pairs WHERE left(user_agent, 1000) ~* pattern
        )
        SELECT offences.* FROM offences JOIN {rules} USING (name) WHERE n >= at_least
        UNION ALL
        SELECT visitor, name, sum(times), min(example), FALSE
        FROM {hits} JOIN {rules} USING (matcher, family) WHERE family = 'path' GROUP BY visitor, name
        UNION ALL
        SELECT visitor, name, n, example, test = 'hostile crawler'
        FROM measures JOIN {rules} USING (test) WHERE n >= at_least
        UNION ALL
        SELECT visitor, agents.name, requests, user_agent, FALSE FROM agents JOIN {visitors} USING (user_agent)
    $sql$, 'probes', probes::text, 'logins', spoor._login_counts(log, matches)::text, 'members', members::text,
    'hits', matches.hits::text, 'rules', matches.rules::text, 'visitors', log.visitors::text))
$$;

-- A work table of what the rules that apply to a visitor add up to. _gather_evidence explains the columns.
-- Evidence is strong from a sum of 8, if one rule gives more than half of that. For a block, only the tests that may
-- block are summed, and one must be an offence: something that the site refused. Code in the user agent is one too,
-- and so is whatever the owner gave a heavy rule of their own. Offences add up over an address, so that changing the
-- agent hides none.
CREATE OR REPLACE FUNCTION spoor._summed_rules(visitors regclass, rules regclass, counts regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH applying AS MATERIALIZED (
            SELECT visitor, address, name, weight, at_least, reason, kind, n, example,
                   weight > 0 AND may_block OR is_owners AS may_block,
                   is_offence AND weight > 0 OR is_owners OR test = 'agent' AND weight > 4 AS is_offence
            FROM {counts} JOIN {rules} USING (name)
            JOIN (SELECT visitor, address, side, verified FROM {visitors}) AS visitors USING (visitor),
            LATERAL (SELECT NOT built_in AND weight > 4) AS rule (is_owners)
            WHERE n >= at_least AND side = ANY(judges) AND verified IS NOT TRUE
        ), addresses AS (
            SELECT address, sum(weight) AS offences_here
            FROM (SELECT DISTINCT address, name, weight FROM applying WHERE is_offence) AS offences GROUP BY address
        )
        SELECT visitor, sum(greatest(weight, 0)) AS against, sum(least(weight, 0)) AS support,
               sum(greatest(weight, 0)) >= 8 AND max(weight) > 4 AS is_strong,
               sum(weight) FILTER (WHERE may_block) AS own_weight,
               greatest(sum(weight) FILTER (WHERE may_block), max(offences_here)) >= 8
                   AND bool_or(may_block AND weight > 4) AND bool_or(is_offence) AS deserves_block,
               sum(sign(weight) * ln(n::float8 / at_least) / 4) AS excess, array_agg(name) AS rules,
               array_agg(replace(replace(reason, '{n}', n::text), '{example}', coalesce(left(example, 120), '')))
                   FILTER (WHERE weight > 0) AS reasons,
               (array_agg(kind) FILTER (WHERE weight >= 3 AND kind IS NOT NULL))[1] AS rule_kind
        FROM (SELECT * FROM applying LEFT JOIN addresses USING (address) ORDER BY visitor, weight DESC, name) AS ranked
        GROUP BY visitor
    $sql$, 'counts', counts::text, 'rules', rules::text, 'visitors', visitors::text))
$$;

-- Reads a log, and gives its visitors these columns:
--   against, support   the summed weights of the rules that speak for a bot, and (negative) for a person
--   excess             how far the counts go beyond what those rules ask, which only ranks visitors
--   is_strong          whether the evidence leaves no doubt of a bot
--   deserves_block     whether its own offences are enough for a block
--   may_be_person      whether it shows any sign of a person, or of a customer's program
--   leaked             the secrets that it was given
--   rules, reasons, rule_kind, group_name
CREATE OR REPLACE FUNCTION spoor._gather_evidence(
    events spoor._event_source, labels text, ranges regclass, skipped text[], OUT log spoor._bot_log
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET work_mem = '32MB'
AS $$
DECLARE
    matches spoor._rule_matches;
    probes regclass;
    members regclass;
    sums regclass;
BEGIN
    PERFORM spoor._progress('gathering evidence about the visitors');
    log := spoor._read_bot_log(events, labels);
    log.visitors := spoor._located_visitors(log.visitors, ranges);
    EXECUTE format('ANALYZE %s (visitor, side, first_page)', log.visitors);
    matches := spoor._match_rules(log, skipped);
    probes := spoor._probe_counts(log, matches);
    members := spoor._group_members(log);
    sums := spoor._summed_rules(log.visitors, matches.rules, spoor._rule_counts(log, matches, probes, members));
    EXECUTE format('ANALYZE %s (visitor), %s (visitor)', sums, members);
    log.visitors := spoor._work_table(spoor._fill($sql$
        WITH leaks AS (
            SELECT visitor, array_agg(DISTINCT path) AS leaked FROM {probes}, unnest(leaked) AS path GROUP BY visitor
        ), signed_in AS (
            SELECT DISTINCT visitor, TRUE AS is_signed_in FROM {hits} JOIN {uses} USING (visitor)
            WHERE family = 'login' AND is_post AND status < 400 AND last_use > place
        )
        SELECT visitors.*, coalesce(against, 0) AS against, coalesce(support, 0) AS support,
               coalesce(excess, 0) AS excess, is_strong IS TRUE AS is_strong, deserves_block IS TRUE AS deserves_block,
               (browses OR has_account OR side = 'undeclared' AND reads_by_link AND errors <= requests / 2
                OR coalesce(own_weight, 0) < 3 AND (is_signed_in OR is_app AND errors < requests
                    OR side = 'undeclared' AND (has_cache OR embedded > 0 OR linked_pages > 0 OR follows_links))
               ) IS TRUE AS may_be_person,
               leaked, coalesce(rules, '{}') AS rules, reasons, rule_kind, group_name
        FROM {visitors} AS visitors LEFT JOIN {sums} USING (visitor) LEFT JOIN {members} USING (visitor)
        LEFT JOIN {uses} USING (visitor) LEFT JOIN leaks USING (visitor) LEFT JOIN signed_in USING (visitor)
    $sql$, 'visitors', log.visitors::text, 'members', members::text, 'probes', probes::text,
    'hits', matches.hits::text, 'uses', matches.uses::text, 'sums', sums::text));
    EXECUTE format('ANALYZE %s (visitor, address, ip, first_page, deserves_block)', log.visitors);
END
$$;
