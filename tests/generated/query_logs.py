"""The PostgreSQL log of a web application, and the log of its web server."""

import heapq
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from generated.words import popular, word

START = datetime(2026, 1, 5, 9, tzinfo=UTC).timestamp()
# Typical seconds that the application works between two statements, and that a statement takes.
WORK, STATEMENT = 0.02, 0.002
LOOPED_TABLE, SLOW_TABLE = "looped_rows", "unindexed_rows"


class Statement(NamedTuple):
    end: float
    seconds: float
    request: int
    route: str
    lease: (
        int  # The statements of one lease run on one connection, which serves no other meanwhile.
    )
    text: str


@dataclass(frozen=True)
class QueryLog:
    """`held_for` says how long a request keeps a connection:

    "process" opens one for each request, "request" borrows one from a pool, and "transaction"
    borrows one for each transaction or lone statement, as behind PgBouncer.
    `planted` is "loop" or "slow statement", in the route /planted.
    """

    seed: int = 0
    requests: int = 300
    routes: int = 6
    at_once: float = 2
    pace: float = 1  # 10 makes every pause and duration ten times as long.
    held_for: str = "request"
    columns: int = 3
    tagged: bool = False
    planted: str | None = None
    sampled: float = 1  # The share of statements that are logged.
    slower_than_ms: float = 0
    database: str = "shop"
    first_pid: int = 1000
    newest_first: bool = False

    @cached_property
    def statements(self):
        """All that ran, in the order of their ends. Times are seconds at pace 1."""
        rng, clock, found = random.Random(self.seed), 0.0, []
        for request in range(self.requests):
            is_planted = self.planted and rng.random() < 0.2
            number = self.routes if is_planted else popular(rng, self.routes)
            route = "/planted" if is_planted else f"/{word(number)}"
            units = self._units(number, rng)
            clock += rng.expovariate(self.at_once / (sum(map(len, units)) * 1.2 * WORK))
            at, lease = clock, len(found)
            for unit in units:
                lease = len(found) if self.held_for == "transaction" else lease
                for text in unit:
                    slowness = 100 if SLOW_TABLE in text else 1
                    seconds = STATEMENT * slowness * rng.lognormvariate(-0.5, 1)
                    at += WORK * rng.lognormvariate(0, 0.4) + seconds
                    found.append(Statement(at, seconds, request, route, lease, text))
        return sorted(found)

    @cached_property
    def logged(self):
        """The statements in the log, each with its process. Row i is event i of the loaded log."""
        rng = random.Random(self.seed)
        return [
            (each, pid)
            for each, pid in zip(self.statements, self._pids(), strict=True)
            if rng.random() < self.sampled and each.seconds * 1000 >= self.slower_than_ms
        ]

    def lines(self):
        for each, pid in self.logged[:: -1 if self.newest_first else 1]:
            tag = f" /*request_id='r{each.request}',route='{each.route}'*/" if self.tagged else ""
            when = datetime.fromtimestamp(START + each.end * self.pace, UTC)
            yield (
                f"{when:%Y-%m-%d %H:%M:%S}.{when.microsecond // 1000:03} UTC [{pid}]"
                f" app@{self.database} LOG:  duration: {each.seconds * self.pace * 1000:.3f} ms"
                f"  statement: {each.text}{tag}\n"
            )

    def write(self, path):
        with path.open("w") as file:
            file.writelines(self.lines())
        return path

    def write_requests(self, path, clock_ahead=0.0):
        """nginx's JSON log, whose machine's clock is `clock_ahead` seconds ahead."""
        starts, lasts = {}, {}
        for each in self.statements:
            starts.setdefault(each.request, each.end - each.seconds - WORK / 2)
            lasts[each.request] = each
        with path.open("w") as file:
            for last in sorted(lasts.values()):
                end = last.end + WORK / 2
                entry = {
                    "msec": f"{START + end * self.pace + clock_ahead:.3f}",
                    "remote_addr": "192.0.2.1",
                    "request_method": "GET",
                    "request_uri": last.route,
                    "status": 200,
                    "request_time": f"{(end - starts[last.request]) * self.pace:.3f}",
                    "http_user_agent": "browser",
                }
                file.write(json.dumps(entry) + "\n")
        return path

    def _units(self, route, rng):
        """A request's transactions and lone statements. No statement repeats unless planted."""
        user, key = rng.randrange(1, 100_000), rng.randrange(1, 100_000)
        columns = ", ".join(f"t.{word(n * 7919)}_{word(n * 104729)}" for n in range(self.columns))
        units = [[f"SELECT name FROM users WHERE id = {user}"]]
        for step in range(3 + route % 5):
            if step < 2 or rng.random() < 0.8:
                table = f"{word(route)}_{word(step)}"
                units.append([f"SELECT {columns} FROM {table} t WHERE t.owner = {key}"])
        if route % 3 == 1:
            update = f"UPDATE {word(route)}_totals SET n = n + 1 WHERE user_id = {user}"
            units.insert(2, ["BEGIN", update, "COMMIT"])
        if route == self.routes and self.planted == "loop":
            units += [[f"SELECT * FROM {LOOPED_TABLE} WHERE id = {key + n}"] for n in range(15)]
        if route == self.routes and self.planted == "slow statement":
            units.insert(1, [f"SELECT * FROM {SLOW_TABLE} WHERE owner = {key}"])
        return units

    def _pids(self):
        """The process of each statement. A pool lends the connection that has waited longest."""
        ends = {each.lease: each.end for each in self.statements}
        lent, free, opened = {}, [], 0
        for each in self.statements:
            if each.lease not in lent:
                if self.held_for != "process" and free and free[0][0] < each.end - each.seconds:
                    _, lent[each.lease] = heapq.heappop(free)
                else:
                    lent[each.lease], opened = self.first_pid + opened, opened + 1
                heapq.heappush(free, (ends[each.lease], lent[each.lease]))
            yield lent[each.lease]
