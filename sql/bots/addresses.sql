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

-- `role` is cdn, local (the server itself), private or crawler. The crawlers' networks verify nobody;
-- they only keep a crawler that was lured to a probe's path off the block list.
CREATE OR REPLACE FUNCTION spoor._known_networks()
RETURNS TABLE (role text, name text, network inet)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT role, name, string_to_table(networks, ' ')::inet FROM (VALUES
        ('cdn', 'Cloudflare',
         '173.245.48.0/20 103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 141.101.64.0/18 108.162.192.0/18 '
         '190.93.240.0/20 188.114.96.0/20 197.234.240.0/22 198.41.128.0/17 162.158.0.0/15 104.16.0.0/13 '
         '104.24.0.0/14 172.64.0.0/13 131.0.72.0/22 2400:cb00::/32 2606:4700::/32 2803:f800::/32 2405:b500::/32 '
         '2405:8100::/32 2a06:98c0::/29 2c0f:f248::/32'),
        ('cdn', 'Fastly',
         '23.235.32.0/20 43.249.72.0/22 103.244.50.0/24 103.245.222.0/23 103.245.224.0/24 104.156.80.0/20 '
         '140.248.64.0/18 140.248.128.0/17 146.75.0.0/17 151.101.0.0/16 157.52.64.0/18 167.82.0.0/17 '
         '167.82.128.0/20 167.82.160.0/20 167.82.224.0/20 172.111.64.0/18 185.31.16.0/22 199.27.72.0/21 '
         '199.232.0.0/16 2a04:4e40::/32 2a04:4e42::/32'),
        ('cdn', 'CloudFront',
         '130.176.0.0/16 15.158.0.0/16 18.68.0.0/16 52.46.0.0/18 64.252.64.0/18 64.252.128.0/18 70.132.0.0/18'),
        ('cdn', 'Sucuri', '192.88.134.0/23 185.93.228.0/22 66.248.200.0/22 208.109.0.0/22 2a02:fe80::/29'),
        ('cdn', 'Google Cloud Load Balancing', '35.191.0.0/16 130.211.0.0/22'),
        ('local', 'this server', '127.0.0.0/8 0.0.0.0/8 169.254.0.0/16 ::/127 fe80::/10'),
        ('private', 'a private network', '10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7'),
        ('crawler', 'Google', '66.249.64.0/19 2001:4860:4801::/48'),
        ('crawler', 'Bing', '157.55.39.0/24 207.46.13.0/24 40.77.167.0/24 52.167.144.0/24')
    ) AS known (role, name, networks)
$$;

-- A query of (name, network, genuine) for the caller's table of ranges, which may be NULL.
CREATE OR REPLACE FUNCTION spoor._ranges_query(ranges regclass)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF ranges IS NULL THEN
        RETURN 'SELECT NULL::text AS name, NULL::inet AS network, TRUE AS genuine WHERE FALSE';
    END IF;
    PERFORM spoor._column_type(ranges, 'name'), spoor._column_type(ranges, 'network');
    RETURN format(
        'SELECT lower(name::text COLLATE "C") AS name, network::inet, %s AS genuine FROM %s WHERE name::text <> %L',
        CASE WHEN 'genuine' = ANY(spoor._column_names(ranges)) THEN 'genuine::boolean' ELSE 'TRUE' END, ranges, '');
END
$$;

-- A work table of the visitors' addresses: (ip, address, agents_here, network_role, network, proxy), where
-- `proxy` names what stands between the clients and the log. An address that many agents share is taken for a
-- proxy if one of them may be a person, or if it has nearly all visitors; otherwise it is a bot that changes its
-- agent. A private address is a proxy's too, unless there are so many that they must be the clients'.
-- A CDN has too many addresses for each to show many agents. But most people then share their address with
-- another, in networks that are full of such addresses, and any address in those networks is taken for the CDN's.
CREATE OR REPLACE FUNCTION spoor._bot_addresses(visitors regclass, ranges regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH addresses AS MATERIALIZED (
            SELECT ip, spoor._address(ip) AS address, count(*) AS agents_here,
                   count(*) >= 8 AND (bool_or(side = 'undeclared' AND embedded > 0 OR follows_links)
                                      OR count(*) >= 0.9 * sum(count(*)) OVER ()) AS is_shared,
                   count(*) FILTER (WHERE side = 'undeclared' AND referred > 0 AND errors + posts <= requests / 2)
                       AS readers
            FROM {visitors} GROUP BY ip
        ), networks AS MATERIALIZED (
            SELECT * FROM spoor._known_networks()
            UNION ALL
            SELECT 'cdn', 'your proxy', network FROM ({ranges}) AS given WHERE name = 'proxy'
        ), placed AS (
            SELECT DISTINCT ON (ip) addresses.*, role, name, CASE WHEN role IS NULL
                THEN network(set_masklen(address, CASE family(address) WHEN 4 THEN 24 ELSE 48 END)) END AS network
            FROM addresses LEFT JOIN networks ON address <<= network ORDER BY ip, role, name
        ), crowds AS MATERIALIZED (
            SELECT network, sum(readers) AS readers FROM placed
            WHERE readers > 1 AND network IS NOT NULL GROUP BY network HAVING count(*) > 1
        ), edges AS (
            SELECT DISTINCT network FROM placed
            WHERE readers > 0 AND (SELECT sum(readers) FROM crowds) > (SELECT greatest(sum(readers) / 2, 20) FROM placed)
        )
        SELECT ip, address, agents_here, role AS network_role, network,
               CASE WHEN role IN ('cdn', 'local') THEN name
                    WHEN role = 'private' AND count(*) OVER (PARTITION BY role) <= 50 THEN name
                    WHEN is_shared OR network IN (TABLE edges) THEN 'a shared address' END AS proxy
        FROM placed
    $sql$, 'visitors', visitors::text, 'ranges', spoor._ranges_query(ranges)))
$$;
