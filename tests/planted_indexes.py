"""A shop's schema that lacks some indexes, and statements that do and do not need one."""

import time

SCHEMA = """
SELECT setseed(0);
CREATE TABLE customers (
    id serial PRIMARY KEY, email varchar(200), name text, country text, active boolean, token uuid, profile jsonb
);
INSERT INTO customers SELECT n, 'user' || n || '@example.com', md5(n::text), (ARRAY['fr', 'de', 'uk'])[1 + n % 3],
       n % 10 > 0, md5('t' || n)::uuid, jsonb_build_object('code', 'c' || n, 'plan', n % 3)
FROM generate_series(1, 20000) AS n;
CREATE UNIQUE INDEX ON customers (email);
CREATE TABLE orders (
    id serial PRIMARY KEY, customer_id integer, shop integer, day integer, status text, total numeric,
    created_at timestamptz, shipped_at timestamptz
);
INSERT INTO orders SELECT n, 1 + floor(random() * 20000), floor(random() * 15), floor(random() * 20),
       CASE WHEN n % 500 = 0 THEN 'held' ELSE 'paid' END, round((random() * 500)::numeric, 2),
       timestamptz '2026-01-01' + random() * interval '300 days', CASE WHEN n % 700 > 0 THEN now() END
FROM generate_series(1, 50000) AS n;
CREATE TABLE "Order Lines" (id serial PRIMARY KEY, "orderId" integer, sku text, kind integer, quantity integer);
INSERT INTO "Order Lines" SELECT n, 1 + floor(random() * 50000), 'sku' || floor(random() * 5000), n % 4, 1 + n % 5
FROM generate_series(1, 60000) AS n;
CREATE INDEX ON "Order Lines" (sku);
CREATE INDEX ON "Order Lines" (kind);
CREATE TABLE countries AS SELECT n AS id, 'c' || n AS code FROM generate_series(1, 200) AS n;
ANALYZE
"""
LINES = 'public."Order Lines"'
# Each statement, and what its index is on.
MISSING = {
    "SELECT * FROM orders WHERE customer_id = 4711": "public.orders (customer_id)",
    "SELECT * FROM customers c WHERE upper(c.email) = upper('User4711@example.com')": "public.customers (upper(email))",
    "SELECT * FROM customers WHERE lower(email::text) = 'user14711@example.com' LIMIT 21": "public.customers (lower(email))",
    "SELECT * FROM customers WHERE active AND token = md5('t4711')::uuid": "public.customers (token)",
    "SELECT count(*) FROM orders WHERE shop = 3 AND day = 7": "public.orders (day, shop)",
    "SELECT * FROM orders WHERE status = 'held'": "public.orders (status)",
    "SELECT id FROM orders WHERE shipped_at IS NULL": "public.orders (shipped_at)",
    "SELECT sum(total) FROM orders WHERE created_at >= '2026-03-01' AND created_at < '2026-03-02'": "public.orders (created_at)",
    "SELECT * FROM orders ORDER BY created_at DESC LIMIT 20": "public.orders (created_at)",
    "SELECT * FROM orders WHERE shop = 3 ORDER BY total DESC LIMIT 10": "public.orders (shop, total)",
    "SELECT * FROM orders ORDER BY shop, total DESC LIMIT 10": "public.orders (shop, total DESC)",
    "SELECT * FROM orders o JOIN customers c ON c.id = o.customer_id ORDER BY o.total DESC LIMIT 10": "public.orders (total)",
    "SELECT max(total) FROM orders": "public.orders (total)",
    "SELECT o.* FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.email = 'user4711@example.com'": "public.orders (customer_id)",
    'SELECT l.* FROM orders o LEFT JOIN "Order Lines" l ON l."orderId" = o.id WHERE o.id BETWEEN 4711 AND 4720': f'{LINES} ("orderId")',
    "SELECT (SELECT count(*) FROM orders WHERE customer_id = c.id) FROM customers c WHERE id < 5": "public.orders (customer_id)",
    'SELECT * FROM "Order Lines" WHERE kind = 1 AND "orderId" IN (4711, 4712, 4713)': f'{LINES} ("orderId")',
    "SELECT * FROM customers WHERE name LIKE 'ab47%'": "public.customers (name text_pattern_ops)",
    "SELECT * FROM customers WHERE profile ->> 'code' = 'c4711'": "public.customers ((profile ->> 'code'::text))",
    """SELECT * FROM customers WHERE profile @> '{"code": "c4711"}'""": "public.customers USING gin (profile)",
    "SELECT * FROM customers WHERE email = 'user4711@example.com' OR name = 'ab4711'": "public.customers (name)",
    "UPDATE orders SET status = 'paid' WHERE customer_id = 4711": "public.orders (customer_id)",
    'DELETE FROM "Order Lines" WHERE "orderId" = 4711': f'{LINES} ("orderId")',
}
NEEDLESS = (
    "SELECT * FROM orders WHERE id = 4711",
    "SELECT * FROM customers WHERE email = 'user4711@example.com' AND active",
    """SELECT * FROM "Order Lines" WHERE sku = 'sku4711' ORDER BY quantity LIMIT 5""",
    "SELECT * FROM orders WHERE status = 'paid'",
    "SELECT * FROM orders WHERE status = 'paid' LIMIT 10",
    "SELECT count(*) FROM customers WHERE lower(country) = 'fr'",
    "SELECT * FROM countries WHERE code = 'c47'",
    "SELECT shop, sum(total) FROM orders GROUP BY shop",
    "SELECT shop, sum(total) FROM orders GROUP BY shop ORDER BY shop LIMIT 10",
    "SELECT * FROM orders ORDER BY total",
    "SELECT * FROM orders ORDER BY total LIMIT 10 OFFSET 40000",
    "SELECT country, count(*) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1",
    "SELECT * FROM customers WHERE name LIKE '%4711%'",
    "SELECT * FROM orders WHERE created_at::date = '2026-03-01'",
    "SELECT * FROM orders WHERE customer_id + 4711 = 9000",
    "SELECT * FROM orders WHERE customer_id <> 4711",
    "SELECT * FROM customers WHERE length(name) = 32",
    "INSERT INTO countries VALUES (4711, 'c4711')",
)


def speedup(conn, statement, index):
    """How many times as fast the statement runs once the index is built. Nothing is kept."""

    def fastest():
        times = []
        for _ in range(7):
            with conn.transaction(force_rollback=True):
                started = time.perf_counter()
                conn.execute(statement.encode(), prepare=False)
                times.append(time.perf_counter() - started)
        return min(times)

    before = fastest()
    with conn.transaction(force_rollback=True):
        conn.execute(index.replace(" CONCURRENTLY", "").encode())
        conn.execute(f"ANALYZE {index.split(' ON ')[1].split(' (')[0].split(' USING')[0]}")
        return before / fastest()
