-- Which addresses to block. Blocking a person is the worst mistake, so any sign of one spares an address.
-- Neither the model nor what other addresses did has a say.

CREATE OR REPLACE FUNCTION spoor._referring_host(referrer text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT substring(lower(referrer COLLATE "C") FROM '^https?://(?:www[.])?([^/:]+)(?::[0-9]+)?/') $$;

-- A work table of (visitor, action) for the visitors that deserve a block: `block`, or the reason to spare it.
--
-- Another site's page can make its readers' browsers ask for anything, as an image or a script can. Such a browser is
-- current, and always names that one page. Scanners also give the URL itself, the site, a search engine or, with a
-- post, the login form. A search engine does send readers to a single page, even a dead one that is no secret.
-- The site's own names are those that its readers load styles and scripts for, and their commonest referrer.
CREATE OR REPLACE FUNCTION spoor._block_actions(log spoor._bot_log)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH accused AS MATERIALIZED (
            SELECT visitors.*, path, spoor._referring_host(some_referrer) AS host,
                   spoor._bare_path(some_referrer) AS referring_page
            FROM {visitors} AS visitors JOIN {pages} ON page = first_page WHERE deserves_block AND label IS NULL
        ), addresses AS (
            SELECT address, bool_or(may_be_person OR label = 'human') AS has_person,
                   bool_or(label IS NOT NULL) AS has_label, bool_or(verified) AS has_crawler
            FROM {visitors} WHERE address IN (SELECT address FROM accused) GROUP BY address
        ), own_hosts AS (
            SELECT spoor._referring_host(split_part(some_referrer, '?', 1)) AS host FROM {visitors}
            WHERE browses AND code > 0 AND assets < requests GROUP BY split_part(some_referrer, '?', 1)
            UNION
            SELECT mode() WITHIN GROUP (ORDER BY spoor._referring_host(some_referrer)) FROM {visitors}
            WHERE follows_links AND NOT site_has_assets
        ), lured AS (
            SELECT visitor, TRUE AS is_lured FROM accused
            WHERE claimed = 'human' AND referred = requests AND NOT changes_referrer
              AND NOT rules && '{old browser, forged agent, changing agents}'
              AND (referring_page = '/' OR posts = 0 AND referring_page <> path)
              AND (host !~ '^(?:google|bing|baidu|yandex|yahoo|duckduckgo)(?:[.][a-z]{2,3}){1,2}$'
                   OR host IS NOT NULL AND urls = 1 AND posts = 0
                      AND (errors = 0 OR NOT rules && ARRAY(SELECT name FROM spoor.bot_rules WHERE test = 'secret')))
              AND NOT EXISTS (SELECT FROM own_hosts WHERE own_hosts.host = accused.host)
        )
        SELECT visitor, CASE
            WHEN address IS NULL THEN 'not an address'
            WHEN address <<= ANY(ARRAY(SELECT network FROM spoor.allowed_addresses)) THEN 'allowed'
            WHEN proxy IS NOT NULL THEN 'proxy'
            WHEN forwarded THEN 'forwarded'
            WHEN has_person THEN 'person'
            WHEN has_label THEN 'labelled'
            WHEN has_crawler OR network_role = 'crawler' AND verified IS NULL THEN 'crawler'
            WHEN is_lured THEN 'lured'
            ELSE 'block' END AS action
        FROM accused LEFT JOIN addresses USING (address) LEFT JOIN lured USING (visitor)
    $sql$, 'visitors', log.visitors::text, 'pages', log.pages::text))
$$;

CREATE OR REPLACE FUNCTION spoor.bot_blocklist(visitors regclass)
RETURNS TABLE (address inet, requests bigint, reasons text[])
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._column_type(visitors, 'action');
    RETURN QUERY EXECUTE format($sql$
        SELECT DISTINCT ON (address) address, (sum(requests) OVER (PARTITION BY address))::bigint, reasons
        FROM %s, spoor._address(ip) AS address
        WHERE action = 'block' AND NOT address <<= ANY(ARRAY(SELECT network FROM spoor.allowed_addresses))
        ORDER BY address, evidence DESC, actor
    $sql$, visitors);
END
$$;
COMMENT ON FUNCTION spoor.bot_blocklist IS
'From an output of judge_visitors: the addresses that probed for what the site does not have, or guessed passwords.
It leaves out those of proxies and verified crawlers, those that a person also used, those that you labelled or
allowed, those read from a header, and those of browsers that another site''s page may have sent.';

-- A work table of the access log's requests in a period, in the columns of a loaded one.
CREATE OR REPLACE FUNCTION spoor._requests_between(source regclass, since timestamptz, until timestamptz)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        SELECT own_id AS id, ts, own_actor AS actor, event, ip, method, path, status, bytes, referrer, user_agent,
               forwarded
        FROM ({requests}) AS requests WHERE ts > {since} AND ts <= {until}
    $sql$, 'requests', spoor._requests_query(spoor._access_log(source, NULL, NULL), NULL),
    'since', quote_literal(to_json(since) #>> '{}'), 'until', quote_literal(to_json(until) #>> '{}')))
$$;

-- An entry outlives its evidence until it expires, since old rows may be deleted from the log. It goes at once if the
-- address is allowed, or now shows a person, a proxy or a real crawler.
CREATE OR REPLACE FUNCTION spoor._update_blocklist(
    source regclass, target text, recent interval, ranges regclass, as_of timestamptz,
    OUT requests bigint, OUT listed bigint, OUT added inet[], OUT removed inet[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    columns CONSTANT text[] := '{address, added, expires, requests, reasons}';
    recent_requests regclass;
    log spoor._bot_log;
    entries regclass;
BEGIN
    PERFORM spoor._require(recent > '0', format('recent must be a positive interval, not %L', recent)),
            spoor._require(isfinite(as_of), format('as_of must be a time, not %L', as_of));
    -- Two updates at once would each miss the other's rows.
    PERFORM pg_advisory_xact_lock(hashtext('spoor output'), hashtext(target));
    IF to_regclass(target) IS NULL THEN
        EXECUTE format('CREATE TABLE %s (address inet PRIMARY KEY, added timestamptz NOT NULL,'
                       ' expires timestamptz NOT NULL, requests bigint, reasons text[])', target);
    ELSIF NOT columns <@ spoor._column_names(target::regclass) THEN
        RAISE duplicate_table USING
            MESSAGE = format('%s already exists, and is no block list', target), HINT = 'Use another output.';
    END IF;

    recent_requests := spoor._requests_between(source, as_of - recent, as_of);
    requests := spoor._count_rows(recent_requests);
    log := spoor._gather_evidence(spoor._access_log(recent_requests, NULL, NULL), NULL, ranges, '{}');
    entries := spoor._work_table(spoor._fill($sql$
        SELECT DISTINCT ON (address) address, to_timestamp(max(last_seconds) OVER by_address) AS last_seen,
               sum(requests) OVER by_address AS requests, reasons
        FROM {visitors} JOIN {actions} USING (visitor) WHERE action = 'block'
        WINDOW by_address AS (PARTITION BY address) ORDER BY address, against DESC, actor
    $sql$, 'visitors', log.visitors::text, 'actions', spoor._block_actions(log)::text));

    EXECUTE spoor._fill($sql$
        WITH ended AS (
            DELETE FROM {list} AS list
            WHERE address IN (
                SELECT address FROM {list}
                WHERE expires <= $1 OR address <<= ANY(ARRAY(SELECT network FROM spoor.allowed_addresses))
                UNION ALL SELECT address FROM {visitors} WHERE may_be_person OR proxy IS NOT NULL OR verified
                EXCEPT SELECT address FROM {entries})
            RETURNING address
        ), written AS (
            INSERT INTO {list} (address, added, expires, requests, reasons)
            SELECT address, $1, last_seen + $2, requests, reasons FROM {entries}
            ON CONFLICT (address) DO UPDATE
            SET (expires, requests, reasons) = (excluded.expires, excluded.requests, excluded.reasons)
        )
        SELECT ARRAY(SELECT address FROM {entries} EXCEPT SELECT address FROM {list} ORDER BY 1),
               ARRAY(TABLE ended ORDER BY 1)
    $sql$, 'list', target, 'entries', entries::text, 'visitors', log.visitors::text)
    INTO added, removed USING as_of, recent;
    listed := spoor._count_rows(target::regclass);
END
$$;

CREATE OR REPLACE FUNCTION spoor.update_blocklist(
    source regclass, output text, recent interval DEFAULT '7 days', ranges regclass DEFAULT NULL,
    as_of timestamptz DEFAULT NULL
)
RETURNS TABLE (requests bigint, listed bigint, added inet[], removed inet[])
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._update_blocklist(
        source, spoor._output_table(output, pg_catalog.current_schema(), TRUE, source, ranges), recent, ranges,
        coalesce(as_of, pg_catalog.now()))
$$;
COMMENT ON FUNCTION spoor.update_blocklist IS
'Keeps a table (address, added, expires, requests, reasons) of the addresses to block, from a growing access log. Only
the requests of the interval `recent` before as_of (by default, now) count, and an entry expires that long after
its last one. Returns the number of those requests, the size of the list, and what was added and removed.';
