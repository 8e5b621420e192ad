-- Many addresses that make a few requests each, and act as one.

-- What a request is for, broadly: its top folder, or its own path if that is the home page or a file.
CREATE OR REPLACE FUNCTION spoor._site_section(event text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN split_part(path, '/', 2) <> '' THEN '/' || split_part(path, '/', 1) || '/*'
                WHEN path = '' OR path LIKE '%._%' AND path NOT LIKE '%.htm%' THEN '/' || path
                ELSE '/*' END
    FROM ltrim(event COLLATE "C", '/') AS path
$$;

-- A work table of (visitor, addresses, is_swarm, group_name). Light visitors that show no sign of a person are
-- grouped by section together with agent (tier 1), with network (2), or alone (3). Popular browsers and large
-- providers form such groups by chance, so a group is evidence (`is_swarm`) only if it sends no referrers, and is
-- packed into few networks or shares out a list of paths. People with a warm cache look the same, but arrive where
-- other readers do. So where they outnumber a group, only its members that arrive elsewhere count, and only if those
-- are three times as many as its size would explain.
-- The visitors of addresses that change their agent are a group too, by the section that each address asks for most.
CREATE OR REPLACE FUNCTION spoor._group_members(log spoor._bot_log)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH light AS MATERIALIZED (
            SELECT visitor, ip, coalesce(user_agent, '') AS agent, network, first_page AS page,
                   referred = 0 AS is_direct, site_has_referrers, site_has_assets
            FROM {visitors}
            WHERE side = 'undeclared' AND label IS NULL AND requests <= 5 AND embedded = 0 AND icons < requests
              AND code = 0 AND NOT malformed AND NOT is_app AND changes_agent IS NOT TRUE
        ), entries AS MATERIALIZED (
            SELECT first_page AS page, count(*) AS readers FROM {visitors} WHERE browses GROUP BY first_page
        ), site AS MATERIALIZED (
            SELECT (count(*) FILTER (WHERE readers = 1) + 5) / (sum(readers) + 5) AS chance_of_new_entry FROM entries
        ), sections AS MATERIALIZED (
            SELECT page, spoor._site_section(event) AS section, type = 'image' AS is_image,
                   type = 'page' AND readers IS NULL AS is_new_entry
            FROM {pages} LEFT JOIN entries USING (page)
            JOIN (SELECT DISTINCT first_page AS page FROM {visitors} WHERE NOT browses) AS asked USING (page)
        ), disguises AS MATERIALIZED (
            SELECT visitor, ip, section
            FROM {visitors} JOIN sections ON page = first_page
            WHERE changes_agent AND side = 'undeclared' AND NOT browses
        ), keyed AS MATERIALIZED (
            SELECT * FROM light JOIN sections USING (page),
                 LATERAL (VALUES (1, agent), (2, network::text COLLATE "C"), (3, '*')) AS keys (tier, key)
            WHERE key IS NOT NULL
        ), people AS (
            SELECT key, count(*) AS people
            FROM {visitors},
                LATERAL (VALUES (coalesce(user_agent, '')), (network::text COLLATE "C"), ('*')) AS keys (key)
            WHERE side = 'undeclared' AND referred > 0 AND (embedded > 0 OR NOT site_has_assets) GROUP BY key
        ), sizes AS (
            SELECT tier, key, section, is_direct, count(DISTINCT ip) AS addresses, count(DISTINCT page) AS pages,
                   count(DISTINCT network) + count(*) FILTER (WHERE network IS NULL) AS networks,
                   count(DISTINCT page) FILTER (WHERE is_new_entry) AS new_entries,
                   bool_and(is_image) OR bool_and(site_has_assets) AS lacks_assets,
                   bool_and(site_has_referrers) AND is_direct AS lacks_referrers
            FROM keyed GROUP BY tier, key, section, is_direct HAVING count(*) >= 10
        ), groups AS (
            SELECT *, lacks_referrers AND CASE
                WHEN tier = 2 THEN addresses > 3 * coalesce(people, 0)
                WHEN tier = 1 AND addresses >= 8 * networks THEN TRUE
                ELSE lacks_assets AND addresses >= 20 AND pages >= addresses / 2 AND addresses > coalesce(people, 0)
            END AS is_whole_swarm,
            lacks_referrers AND lacks_assets
                AND least(new_entries, addresses) >= greatest(20, 3 * chance_of_new_entry * addresses)
                AND chance_of_new_entry IS NOT NULL AS holds_swarm
            FROM site, sizes LEFT JOIN people USING (key) WHERE addresses >= 10
        )
        SELECT visitor, NULL AS addresses, FALSE AS is_swarm, usual || ' with changing user agents' AS group_name
        FROM disguises
        JOIN (SELECT ip, mode() WITHIN GROUP (ORDER BY section) AS usual FROM disguises GROUP BY ip) AS bots USING (ip)
        UNION ALL
        (SELECT DISTINCT ON (visitor) visitor, addresses, is_swarm,
               section || CASE WHEN tier = 3 THEN '' WHEN tier = 2 THEN ' from ' || key
                               WHEN key = '' THEN ' with no user agent' ELSE ' as ' || key END AS group_name
        FROM keyed JOIN groups USING (tier, key, section, is_direct),
             LATERAL (SELECT is_whole_swarm OR holds_swarm AND is_new_entry) AS judged (is_swarm)
        WHERE is_swarm OR tier < 3 OR section NOT LIKE ALL('{/, %*, /robots.txt}')
        ORDER BY visitor, is_swarm DESC, tier = 3, addresses DESC, tier)
    $sql$, 'visitors', log.visitors::text, 'pages', log.pages::text))
$$;

CREATE OR REPLACE FUNCTION spoor.bot_groups(visitors regclass)
RETURNS TABLE (
    group_name text, addresses bigint, requests bigint, bytes bigint, agents bigint, user_agent text, networks bigint,
    network cidr, probability double precision
)
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._column_type(visitors, 'group_name');
    RETURN QUERY EXECUTE format($sql$
        SELECT group_name, count(DISTINCT ip), sum(requests)::bigint, sum(bytes)::bigint, count(DISTINCT user_agent),
               mode() WITHIN GROUP (ORDER BY user_agent), count(DISTINCT network),
               mode() WITHIN GROUP (ORDER BY network), avg(probability)
        FROM %s WHERE group_name IS NOT NULL GROUP BY group_name ORDER BY 2 DESC, 1
    $sql$, visitors);
END
$$;
COMMENT ON FUNCTION spoor.bot_groups IS
'From an output of judge_visitors: the groups of ten or more suspects that make a few requests each, for the
same part of the site, where possible with the same agent or from the same network. A bot that
changes its user agent is a group too. user_agent and network are the commonest.';
