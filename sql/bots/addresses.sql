-- What is known of clients' addresses.

CREATE OR REPLACE FUNCTION spoor._address(ip text)
RETURNS inet
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A network is no client's address, and would block all of its own.
    RETURN CASE WHEN btrim(ip, '0123456789.:abcdefABCDEF') <> '' THEN NULL
                WHEN strpos(ip COLLATE "C", ':') = 0 THEN ip::inet
                ELSE regexp_replace(ip COLLATE "C", '^::ffff:(?=[0-9]+[.])', '', 'i')::inet END;
EXCEPTION WHEN invalid_text_representation THEN
    RETURN NULL;
END
$$;

-- A work table of (name, network, genuine) for the caller's table of ranges, which may be NULL.
-- A publisher's list can have hundreds of thousands of them, so it has an index.
CREATE OR REPLACE FUNCTION spoor._given_ranges(ranges regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given regclass := spoor._work_table('SELECT NULL::text AS name, NULL::inet AS network, TRUE AS genuine LIMIT 0');
BEGIN
    IF ranges IS NOT NULL THEN
        PERFORM spoor._column_type(ranges, 'name'), spoor._column_type(ranges, 'network');
        EXECUTE spoor._fill($sql$
            INSERT INTO {given}
            SELECT lower(name::text COLLATE "C"), network::inet, {genuine} FROM {ranges} WHERE name::text <> ''
        $sql$, 'given', given::text, 'ranges', ranges::text,
        'genuine', CASE WHEN 'genuine' = ANY(spoor._column_names(ranges)) THEN 'genuine::boolean' ELSE 'TRUE' END);
    END IF;
    EXECUTE format('CREATE INDEX ON %s USING spgist (network)', given);
    RETURN given;
END
$$;

-- A work table of (role, name, network), with an index. `role` is cdn, local (the server itself), private or crawler.
-- The crawlers' networks verify nobody; they only keep a crawler that followed a link to a probe off the block list.
CREATE OR REPLACE FUNCTION spoor._known_networks(ranges regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    proxies CONSTANT jsonb := '@DATA loads/proxies.json@';
    known regclass := spoor._work_table(spoor._fill($sql$
        SELECT role, name, unnest(networks) AS network
        FROM jsonb_to_recordset({proxies}) AS proxies (role text, name text, networks inet[])
        UNION ALL SELECT 'crawler', 'Google', unnest('{66.249.64.0/19, 2001:4860:4801::/48}'::inet[])
        UNION ALL SELECT 'crawler', 'Bing',
                         unnest('{157.55.39.0/24, 207.46.13.0/24, 40.77.167.0/24, 52.167.144.0/24}'::inet[])
        UNION ALL SELECT 'cdn', 'your proxy', network FROM {ranges} WHERE name = 'proxy'
    $sql$, 'proxies', quote_literal(proxies), 'ranges', ranges::text));
BEGIN
    EXECUTE format('CREATE INDEX ON %s USING spgist (network)', known);
    RETURN known;
END
$$;

-- A work table of the visitors' addresses. `proxy` names what stands between the clients and the log.
--
-- Many agents at one address are people behind a proxy if a fair share of them browse, and otherwise one bot that
-- changes its agent. A site that no browser uses may still have a proxy, which then has nearly all its visitors.
-- A CDN has too many addresses for each to show many agents. But in its networks, most addresses that have one reader
-- have several. A private address is a proxy's, unless there are so many that they must be the clients'.
CREATE OR REPLACE FUNCTION spoor._bot_addresses(visitors regclass, ranges regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH counted AS (
            SELECT ip, spoor._address(ip) AS address, count(*) AS agents_here,
                   count(*) FILTER (WHERE side = 'undeclared') AS undeclared,
                   count(*) FILTER (WHERE side = 'undeclared' AND embedded > 0 OR follows_links) AS browsers,
                   count(*) FILTER (WHERE side = 'undeclared' AND linked_pages > 0) AS readers,
                   bool_or(name LIKE '%Prefetch Proxy') AS prefetches
            FROM {visitors} GROUP BY ip
        ), placed AS MATERIALIZED (
            SELECT *, (SELECT min(ARRAY[role, name]) FROM {known} WHERE network >>= address) AS known,
                   agents_here >= 8 AND (browsers >= greatest(1, 0.1 * undeclared)
                       OR agents_here >= 0.9 * sum(agents_here) OVER () AND browsers = sum(browsers) OVER ())
                       AS is_shared
            FROM counted
        ), networks AS (
            SELECT *, known[1] AS role, undeclared >= 8 AND NOT is_shared AS has_many_agents, CASE WHEN known IS NULL
                THEN network(set_masklen(address, CASE family(address) WHEN 4 THEN 24 ELSE 48 END)) END AS network
            FROM placed
        ), edges AS (
            SELECT network, TRUE AS is_edge FROM networks WHERE readers > 0 GROUP BY network
            HAVING count(*) FILTER (WHERE readers > 1 AND NOT has_many_agents) > greatest(5, count(*) / 2)
        )
        SELECT ip, address, agents_here, role AS network_role, network, proxy,
               has_many_agents AND proxy IS NULL AS changes_agent
        FROM networks LEFT JOIN edges USING (network), LATERAL (SELECT CASE
            WHEN role IN ('cdn', 'local') THEN known[2]
            WHEN role = 'private' AND (SELECT count(*) FROM placed WHERE known[1] = 'private') <= 50 THEN known[2]
            WHEN prefetches THEN 'a browser''s prefetch proxy'
            WHEN is_shared OR is_edge THEN 'a shared address' END) AS found (proxy)
    $sql$, 'visitors', visitors::text, 'known', spoor._known_networks(ranges)::text))
$$;

-- The visitors with their addresses, and `verified`: whether a crawler's address is in its ranges. That is NULL
-- where it has none, or where the address is a proxy's and so says nothing.
CREATE OR REPLACE FUNCTION spoor._located_visitors(visitors regclass, ranges regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        SELECT *, CASE WHEN side = 'crawler' AND address IS NOT NULL AND lower(name COLLATE "C") ^@ ANY(
            ARRAY(SELECT DISTINCT name FROM {ranges} WHERE name <> 'proxy')
        ) THEN (
            SELECT CASE WHEN bool_or(genuine) THEN TRUE
                        WHEN bool_or(genuine IS NULL) OR proxy IS NOT NULL THEN NULL ELSE FALSE END
            FROM {ranges} AS ranges
            WHERE ranges.network >>= address AND starts_with(lower(visitors.name COLLATE "C"), ranges.name)
        ) END AS verified
        FROM {visitors} AS visitors LEFT JOIN {addresses} USING (ip)
    $sql$, 'visitors', visitors::text, 'ranges', given::text, 'addresses', spoor._bot_addresses(visitors, given)::text))
    FROM spoor._given_ranges(ranges) AS given
$$;
