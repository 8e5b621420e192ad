"""A shop whose concurrent requests borrow a connection from one pool for each statement."""

import random
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import Any, NamedTuple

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


ENDPOINTS = {
    "/products/{id}": product_page,
    "/categories/{id}": category_page,
    "POST /cart": add_to_cart,
    "/account": account_page,
}
POPULARITY = (4, 2, 2, 1)
COLOURS = ("red", "green", "blue", "black", "white", "grey", "brown", "pink")
THINGS = ("kettles", "lamps", "chairs", "towels", "mugs", "rugs", "clocks", "vases")


class Request(NamedTuple):
    """All that a request does follows from its number."""

    number: int
    method: str
    path: str

    @classmethod
    def numbered(cls, number: int) -> "Request":
        rng = random.Random(f"path {number}")
        (endpoint,) = rng.choices(list(ENDPOINTS), POPULARITY)
        method, _, route = endpoint.rpartition(" ")
        slug = f"{rng.choice(COLOURS)}-{rng.choice(THINGS)}"
        return cls(number, method or "GET", route.replace("{id}", slug))


def endpoint_of(number: int) -> str:
    request = Request.numbered(number)
    route = re.sub(r"/\w+-\w+$", "/{id}", request.path)
    return route if request.method == "GET" else f"{request.method} {route}"


class Shop:
    def __init__(self, connections: Sequence[Connection]) -> None:
        self._pool: SimpleQueue[Connection] = SimpleQueue()
        for conn in connections:
            self._pool.put(conn)

    def answer(self, number: int) -> None:
        """Each statement ends in a comment with the number, which `unmarked` takes out."""
        rng = random.Random(number)

        def run(statement: str, *values: int) -> list[Any]:
            time.sleep(WORK * rng.lognormvariate(-0.125, 0.5))
            conn = self._pool.get()
            try:
                cursor = ClientCursor(conn).execute(f"{statement} /* request {number} */", values)
                return cursor.fetchall() if cursor.description else []
            finally:
                self._pool.put(conn)

        customer = rng.randint(1, 5000)
        run("SELECT name FROM customers WHERE id = %s", customer)
        ENDPOINTS[endpoint_of(number)](run, customer, rng)


def serve(connections: Sequence[Connection], requests: int, clients: int = CLIENTS) -> list[str]:
    """Returns the lines of an access log, as nginx writes them with $request_time and $msec."""
    shop, lines = Shop(connections), []

    def visit(number: int) -> None:
        time.sleep(random.Random(f"pause {number}").expovariate(1 / IDLE))
        request, started = Request.numbered(number), time.time()
        shop.answer(number)
        ended = time.time()
        lines.append(
            f"192.0.2.{number % clients + 1} - -"
            f" [{datetime.fromtimestamp(ended, UTC):%d/%b/%Y:%H:%M:%S %z}]"
            f' "{request.method} {request.path} HTTP/1.1" 200 0 "-" "demo"'
            f" {ended - started:.3f} {ended:.3f}\n"
        )

    with ThreadPoolExecutor(clients) as visitors:
        list(visitors.map(visit, range(requests)))
    return lines


def unmarked(log: bytes) -> tuple[bytes, list[int]]:
    """The log without the comments, and the request of each statement in it."""
    return MARK.sub(b"", log), [int(number) for number in MARK.findall(log)]
