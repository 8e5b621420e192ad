"""A shop whose concurrent requests borrow a connection from one pool for each statement."""

import random
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from psycopg import ClientCursor

from pg_spoor.base.queries import Connection

CLIENTS, CONNECTIONS = 8, 4
# Mean seconds that the application works between two statements, and waits between two requests.
WORK, IDLE = 0.003, 0.03
SCHEMA = """
CREATE TABLE customers AS SELECT id, 'customer ' || id AS name FROM generate_series(1, 5000) AS id;
CREATE TABLE products AS
SELECT id, id % 200 AS category, 5 + id % 90 AS price, 1000 AS stock
FROM generate_series(1, 2000) AS id;
CREATE TABLE orders AS
SELECT id, 1 + id * 7 % 5000 AS customer FROM generate_series(1, 15000) AS id;
CREATE TABLE reviews AS
SELECT id, 1 + id % 2000 AS product, 1 + id % 5 AS stars FROM generate_series(1, 6000) AS id;
CREATE TABLE carts (customer integer, product integer);
CREATE INDEX ON customers (id);
CREATE INDEX ON products (id);
CREATE INDEX ON products (category);
CREATE INDEX ON orders (customer);
CREATE INDEX ON reviews (product);
CREATE INDEX ON carts (customer);
ANALYZE
"""
MARK = re.compile(rb" /\* request (\d+) \*/")

Run = Callable[..., list[Any]]


def product_page(run: Run, customer: int, rng: random.Random) -> None:
    product = rng.randint(1, 2000)
    ((category,),) = run("SELECT category FROM products WHERE id = %s", product)
    run("SELECT avg(stars) FROM reviews WHERE product = %s", product)
    run("SELECT id FROM products WHERE category = %s AND id <> %s LIMIT 4", category, product)
    run("SELECT count(*) FROM carts WHERE customer = %s", customer)


def category_page(run: Run, customer: int, rng: random.Random) -> None:
    """It has an N+1 loop."""
    category = rng.randrange(200)
    for (product,) in run("SELECT id FROM products WHERE category = %s LIMIT 6", category):
        run("SELECT stock FROM products WHERE id = %s AND category = %s", product, category)
    run("SELECT count(*) FROM carts WHERE customer = %s", customer)


def add_to_cart(run: Run, customer: int, rng: random.Random) -> None:
    product = rng.randint(1, 2000)
    run("SELECT price FROM products WHERE id = %s", product)
    run("INSERT INTO carts VALUES (%s, %s)", customer, product)
    run("UPDATE products SET stock = stock - 1 WHERE id = %s", product)


def account_page(run: Run, customer: int, _: random.Random) -> None:
    run("SELECT id FROM orders WHERE customer = %s ORDER BY id DESC LIMIT 10", customer)
    run("SELECT product FROM carts WHERE customer = %s", customer)


def serve(connections: Sequence[Connection], requests: int) -> None:
    """Each statement ends in a comment with its request's number, which `unmarked` takes out."""
    pool: SimpleQueue[Connection] = SimpleQueue()
    for conn in connections:
        pool.put(conn)

    def request(number: int) -> None:
        rng = random.Random(number)

        def run(statement: str, *values: int) -> list[Any]:
            time.sleep(WORK * rng.lognormvariate(-0.125, 0.5))
            conn = pool.get()
            try:
                cursor = ClientCursor(conn).execute(f"{statement} /* request {number} */", values)
                return cursor.fetchall() if cursor.description else []
            finally:
                pool.put(conn)

        time.sleep(rng.expovariate(1 / IDLE))
        customer = rng.randint(1, 5000)
        run("SELECT name FROM customers WHERE id = %s", customer)
        pages = [product_page, category_page, add_to_cart, account_page]
        rng.choices(pages, [4, 2, 2, 1])[0](run, customer, rng)

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(request, range(requests)))


def unmarked(log: bytes) -> tuple[bytes, list[int]]:
    """The log without the comments, and the request of each statement in it."""
    return MARK.sub(b"", log), [int(number) for number in MARK.findall(log)]
