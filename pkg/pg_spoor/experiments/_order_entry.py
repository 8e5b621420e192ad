"""A TPC-C-like workload, run on a real server and recorded with its true sessions.

The design was fixed before any method was scored on it:

- A session is one of TPC-C's five transactions, drawn independently with its usual mix.
- Each of ten terminals has a connection and a small warehouse of its own, in temporary tables.
- A terminal waits TPC-C's keying time for each transaction, and its exponential think time after.
  With `keys_inside`, the clerk types into a form that asks the server field by field, so the keying
  time falls in exponential parts before the statements that need input. Otherwise it all comes
  first, as in the benchmark.
- The clock runs `speed` times as fast as life, and the recorded times are stretched back.
- Each recording is scored with BEGIN and without it, since a driver that starts transactions
  implicitly sends none.
"""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from pg_spoor.base.queries import Connection
from pg_spoor.server.connections import connect

TERMINALS, DISTRICTS, CUSTOMERS, ITEMS = 10, 10, 30, 500
WAREHOUSE = f"""
CREATE TEMP TABLE warehouse AS SELECT 0.1 AS tax, 0 AS ytd;
CREATE TEMP TABLE district AS
SELECT d, 0.1 AS tax, 0 AS ytd, {CUSTOMERS} + 1 AS next_o FROM generate_series(1, {DISTRICTS}) AS d;
CREATE TEMP TABLE customer AS
SELECT d, c, c % 10 AS name, c % 10 = d - 1 AS bad_credit, 0 AS balance, 0 AS notes
FROM district, generate_series(1, {CUSTOMERS}) AS c;
CREATE TEMP TABLE item AS SELECT i, 1 + i % 100 AS price FROM generate_series(1, {ITEMS}) AS i;
CREATE TEMP TABLE stock AS SELECT i, 10 + i % 91 AS quantity FROM item;
CREATE TEMP TABLE orders AS SELECT d, c AS o, c, 0 AS carrier FROM customer;
CREATE TEMP TABLE new_order AS SELECT d, o FROM orders WHERE o > {CUSTOMERS} * 0.7;
CREATE TEMP TABLE order_line AS
SELECT d, o, n * o AS i, 10 AS amount, false AS delivered FROM orders, generate_series(1, 5) AS n;
CREATE TEMP TABLE history (d integer, c integer, amount integer);
CREATE INDEX ON item (i); CREATE INDEX ON stock (i); CREATE INDEX ON order_line (d, o)
"""


class Statement(NamedTuple):
    actor: int
    seconds: float
    event: str
    session: int


class Terminal:
    """One clerk's connection, and the statements sent on it."""

    def __init__(self, conn: Connection, actor: int, seed: int, keys_inside: bool, speed: float):
        self.statements: list[Statement] = []
        self._conn, self._actor, self._keys_inside, self._speed = conn, actor, keys_inside, speed
        self._chance, self._session = random.Random(f"{seed} {actor}"), 0
        conn.execute(WAREHOUSE.encode())

    def work(self, sessions: int) -> None:
        # Each kind's share in per cent, its keying time and its mean think time in seconds.
        kinds: list[tuple[Callable[[int, float], str], int, int, int]] = [
            (self._new_order, 45, 18, 12),
            (self._payment, 43, 3, 12),
            (self._order_status, 4, 2, 10),
            (self._delivery, 4, 2, 5),
            (self._stock_level, 4, 2, 5),
        ]
        drawn = self._chance.choices(kinds, [share for _, share, _, _ in kinds], k=sessions)
        for transaction, _, keying, thinking in drawn:
            self._session += 1
            time.sleep(0 if self._keys_inside else keying / self._speed)
            self._run("BEGIN")
            self._run(transaction(self._chance.randint(1, DISTRICTS), keying))
            time.sleep(min(self._chance.expovariate(1), 10) * thinking / self._speed)

    def _run(self, statement: str, *values: object) -> list[Any]:
        seconds = time.perf_counter() * self._speed
        self.statements.append(Statement(self._actor, seconds, statement, self._session))
        cursor = self._conn.execute(statement.encode(), values or None, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def _key(self, mean_seconds: float) -> None:
        seconds = self._chance.expovariate(1) * mean_seconds
        time.sleep(seconds / self._speed if self._keys_inside else 0)

    def _new_order(self, d: int, keying: float) -> str:
        """Like the other transactions, it returns the statement that ends it."""
        c, lines = self._chance.randint(1, CUSTOMERS), self._chance.randint(5, 15)
        items = self._chance.sample(range(1, ITEMS + 1), lines)
        if self._chance.random() < 0.01:
            items[-1] = 0  # There is no such item.
        self._run("SELECT tax FROM warehouse")
        ((_, o),) = self._run("SELECT tax, next_o FROM district WHERE d = %s", d)
        self._run("UPDATE district SET next_o = next_o + 1 WHERE d = %s", d)
        self._key(keying / (lines + 1))
        self._run("SELECT name, bad_credit FROM customer WHERE d = %s AND c = %s", d, c)
        self._run("INSERT INTO orders VALUES (%s, %s, %s, 0)", d, o, c)
        self._run("INSERT INTO new_order VALUES (%s, %s)", d, o)
        for i in items:
            self._key(keying / (lines + 1))
            if not (found := self._run("SELECT price FROM item WHERE i = %s", i)):
                return "ROLLBACK"
            ((left,),) = self._run("SELECT quantity FROM stock WHERE i = %s", i)
            self._run("UPDATE stock SET quantity = %s WHERE i = %s", 10 + (left - 15) % 91, i)
            self._run("INSERT INTO order_line VALUES (%s, %s, %s, %s, false)", d, o, i, *found[0])
        return "COMMIT"

    def _payment(self, d: int, keying: float) -> str:
        amount = self._chance.randint(1, 5000)
        self._run("UPDATE warehouse SET ytd = ytd + %s", amount)
        self._run("SELECT * FROM warehouse")
        self._run("UPDATE district SET ytd = ytd + %s WHERE d = %s", amount, d)
        self._run("SELECT * FROM district WHERE d = %s", d)
        self._key(keying / 2)
        c, bad_credit = self._customer(d)
        self._key(keying / 2)
        self._run(
            "UPDATE customer SET balance = balance - %s WHERE d = %s AND c = %s", amount, d, c
        )
        if bad_credit:
            self._run("UPDATE customer SET notes = notes + 1 WHERE d = %s AND c = %s", d, c)
        self._run("INSERT INTO history VALUES (%s, %s, %s)", d, c, amount)
        return "COMMIT"

    def _order_status(self, d: int, keying: float) -> str:
        c, _ = self._customer(d)
        ((o,),) = self._run("SELECT max(o) FROM orders WHERE d = %s AND c = %s", d, c)
        self._key(keying)
        self._run("SELECT * FROM order_line WHERE d = %s AND o = %s", d, o)
        return "COMMIT"

    def _delivery(self, _: int, keying: float) -> str:
        for d in range(1, DISTRICTS + 1):
            ((o,),) = self._run("SELECT min(o) FROM new_order WHERE d = %s", d)
            self._key(keying / DISTRICTS)
            if o is not None:
                self._run("DELETE FROM new_order WHERE d = %s AND o = %s", d, o)
                ((c,),) = self._run("SELECT c FROM orders WHERE d = %s AND o = %s", d, o)
                self._run("UPDATE orders SET carrier = 1 WHERE d = %s AND o = %s", d, o)
                self._run("UPDATE order_line SET delivered = true WHERE d = %s AND o = %s", d, o)
                (due,) = self._run(
                    "SELECT sum(amount) FROM order_line WHERE d = %s AND o = %s", d, o
                )
                charge = "UPDATE customer SET balance = balance + %s WHERE d = %s AND c = %s"
                self._run(charge, *due, d, c)
        return "COMMIT"

    def _stock_level(self, d: int, keying: float) -> str:
        ((o,),) = self._run("SELECT next_o FROM district WHERE d = %s", d)
        self._key(keying)
        self._run(
            "SELECT count(DISTINCT i) FROM order_line JOIN stock USING (i)"
            " WHERE d = %s AND o >= %s AND quantity < %s",
            *(d, o - 20, self._chance.randint(10, 20)),
        )
        return "COMMIT"

    def _customer(self, d: int) -> tuple[int, bool]:
        """Three in five are looked up by name."""
        c = self._chance.randint(1, CUSTOMERS)
        if self._chance.random() < 0.6:
            named = "SELECT c FROM customer WHERE d = %s AND name = %s ORDER BY c"
            (c,) = self._run(named, d, c % 10)[1]
        ((bad_credit,),) = self._run(
            "SELECT bad_credit FROM customer WHERE d = %s AND c = %s", d, c
        )
        return c, bad_credit


def record(
    db: str | None, sessions: int, seed: int, keys_inside: bool, speed: float
) -> list[Statement]:
    """Run about so many sessions. The seed fixes the statements, but not their exact times."""
    with ExitStack() as stack, ThreadPoolExecutor(TERMINALS) as pool:
        terminals = [
            Terminal(stack.enter_context(connect(db)), actor, seed, keys_inside, speed)
            for actor in range(TERMINALS)
        ]
        list(pool.map(lambda terminal: terminal.work(sessions // TERMINALS), terminals))
    return [statement for terminal in terminals for statement in terminal.statements]
