"""The demos: the logs that the server writes of three real workloads, and two generated inputs."""

import csv
import json
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from psycopg.abc import Params
from tabulate import tabulate

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, call, value
from pg_spoor.base.wording import percent
from pg_spoor.demos import app_events, pooled_shop, shop_log
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.server import EmbeddedServer
from pg_spoor.server.connections import open_embedded, without_libpq_variables

LOG_ENTRY = re.compile(rb"^(\S+ \S+ \S+ \[(\d+)] .*\n(?:\t.*\n)*)", re.MULTILINE)
SCRIPTS = ("tpcb-like", "simple-update", "select-only")
TIMEOUTS_MS = (0, 1, 2, 3, 5, 10, 20)
# A script is either one transaction or one statement outside any, which gives the true sessions.
PGBENCH_TRUTH = """
CREATE TEMP TABLE truth AS
SELECT id, actor, ts,
       count(*) FILTER (WHERE outside) OVER (PARTITION BY actor ORDER BY id) AS session
FROM (
    SELECT *, coalesce(sum((event = 'begin')::integer - (event = 'end')::integer) OVER (
        PARTITION BY actor ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ), 0) = 0 AS outside
    FROM demo_events
) AS statements
"""
POOLED_TRUTH = """
CREATE TEMP TABLE truth AS
SELECT id, actor, ts, session
FROM demo_events JOIN unnest(%s::bigint[]) WITH ORDINALITY AS requests (session, id) USING (id)
"""
TRUE_SHARES = """
SELECT endpoint, sum(duration_ms) / sum(sum(duration_ms)) OVER ()
FROM demo_events JOIN unnest(%s::text[]) WITH ORDINALITY AS truth (endpoint, id) USING (id)
GROUP BY endpoint
"""
BUSY_CLIENTS = 40


def pgbench_demo(server: EmbeddedServer, out: Path) -> str:
    def pgbench(*arguments: str) -> None:
        command = [str(server.programs / "pgbench"), *arguments, server.conninfo(database)]
        with without_libpq_variables():
            result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise SpoorError(f"pgbench failed: {result.stderr.strip()}")

    log = out / "pgbench.log"
    say("Running three pgbench scripts from four clients for eight seconds")
    with _scratch_database(server) as database:
        pgbench("--initialize", "--scale=4")
        with _logging(server, database, log, b"pgbench_"):
            scripts = (f"--builtin={script}" for script in SCRIPTS)
            pgbench("--no-vacuum", "--client=4", "--rate=300", "--time=8", *scripts)
    return _scored_analysis(server, log, "pgbench's scripts", PGBENCH_TRUTH)


def pool_demo(server: EmbeddedServer, out: Path, requests: int = 2000) -> str:
    log = out / "pooled.log"
    _announce_shop(requests, pooled_shop.CLIENTS)
    with logged_shop(server, log) as connections:
        pooled_shop.serve(connections, requests)
    return _scored_analysis(server, log, "the true requests", POOLED_TRUTH, [_unmark(log)])


def busy_demo(server: EmbeddedServer, out: Path, requests: int = 3000) -> str:
    """The same shop, too busy for its requests to be told apart, with its access log."""
    log, access_log = out / "postgresql.log", out / "access.log"
    _announce_shop(requests, BUSY_CLIENTS)
    with logged_shop(server, log) as connections:
        lines = pooled_shop.serve(connections, requests, BUSY_CLIENTS)
    access_log.write_text("".join(lines))
    return scored_endpoints(server, log, access_log)


@contextmanager
def logged_shop(server: EmbeddedServer, log: Path) -> Iterator[list[Connection]]:
    """The pool of a new shop's database, whose statements end up in `log`."""
    with _scratch_database(server) as database:
        with open_embedded(server.conninfo(database)) as conn:
            conn.execute(pooled_shop.SCHEMA)
        with _logging(server, database, log, b"/* request "), ExitStack() as pool:
            conninfos = [server.conninfo(database)] * pooled_shop.CONNECTIONS
            yield [pool.enter_context(open_embedded(each)) for each in conninfos]


def scored_endpoints(server: EmbeddedServer, log: Path, access_log: Path) -> str:
    """Analyses the shop's two logs, and sets the endpoints' shares beside the true ones."""
    true_endpoints = list(map(pooled_shop.endpoint_of, _unmark(log)))
    with open_embedded(server.conninfo()) as conn:
        analysis = analyze(conn, [log], log.parent, Options(), {}, {"requests": [access_log]})
        load(conn, [log], "pg_temp.demo_events", Options())
        truth = dict(conn.execute(TRUE_SHARES, [true_endpoints]).fetchall())
    found = json.loads((log.parent / "summary.json").read_text(encoding="utf-8"))["endpoints"]
    table = [
        (row["endpoint"], percent(row["share"]), percent(truth.get(row["endpoint"], 0)))
        for row in found
    ]
    return f"{analysis}\n\n{tabulate(table, ['Share of database time', 'Found', 'True'])}"


def _unmark(log: Path) -> list[int]:
    """Takes the requests' numbers out of the shop's log, and returns each statement's."""
    text, true_requests = pooled_shop.unmarked(log.read_bytes())
    log.write_bytes(text)
    return true_requests


def _announce_shop(requests: int, clients: int) -> None:
    say(
        f"Serving {requests:,} requests from {clients} clients, whose"
        f" statements each borrow one of {pooled_shop.CONNECTIONS} connections"
    )


def shop_demo(conn: Connection, out: Path) -> str:
    out.mkdir(parents=True, exist_ok=True)
    log = out / shop_log.NAME
    say("Generating a shop's access log, with crawlers that claim to be browsers")
    disguised = shop_log.write(log)
    caption = "This log is generated. Neither the shop nor its visitors exist."
    analysis = analyze(conn, [log], out, Options(), {}, caption=caption)
    with (out / "suspects.csv").open(newline="", encoding="utf-8") as file:
        suspects = {row["ip"] for row in csv.DictReader(file)}
    return (
        f"{analysis}\n\nIn this generated log, the suspects are {len(suspects & disguised)} of the"
        f" {len(disguised)} disguised crawlers, and {len(suspects - disguised)} shoppers."
    )


def events_demo(conn: Connection, out: Path) -> str:
    out.mkdir(parents=True, exist_ok=True)
    events = out / app_events.NAME
    say("Generating the events of a shop's app")
    app_events.write(events)
    caption = (
        f"These events are generated, so that '{app_events.HELPS}' leads to purchases and"
        f" '{app_events.HINDERS}' puts people off."
    )
    choices = {"funnel": app_events.FUNNEL, "within": "1 day"}
    return str(analyze(conn, [events], out, Options(), {}, choices, caption))


@contextmanager
def _scratch_database(server: EmbeddedServer) -> Iterator[str]:
    database = f"spoor_demo_{uuid.uuid4().hex}"
    with open_embedded(server.conninfo()) as conn:
        conn.execute(f"CREATE DATABASE {database}")
        try:
            yield database
        finally:
            conn.execute(f"DROP DATABASE {database} WITH (FORCE)")


@contextmanager
def _logging(server: EmbeddedServer, database: str, log: Path, sign: bytes) -> Iterator[None]:
    """Saves what the server logs of the connections that are made to `database` meanwhile.

    Others' errors go to the same file, so only connections that logged the `sign` are kept.
    """
    with open_embedded(server.conninfo()) as conn:
        conn.execute(f"ALTER DATABASE {database} SET log_min_duration_statement = 0")
    start = server.log.stat().st_size
    yield
    log.parent.mkdir(parents=True, exist_ok=True)
    with server.log.open("rb") as written:
        written.seek(start)
        entries = LOG_ENTRY.findall(written.read())
    own = {pid for entry, pid in entries if sign in entry}
    log.write_bytes(b"".join(entry for entry, pid in entries if pid in own))


def _scored_analysis(
    server: EmbeddedServer, log: Path, against: str, truth: str, params: Params | None = None
) -> str:
    """`truth` makes the table of that name from demo_events."""
    with open_embedded(server.conninfo()) as conn:
        analysis = analyze(conn, [log], log.parent, Options(), {})
        load(conn, [log], "pg_temp.demo_events", Options())
        conn.execute(truth.encode(), params)
        found = _session_f(conn, source="demo_events", duration="duration_ms")
        timeouts = [_session_f(conn, source="truth", timeout=f"{ms} ms") for ms in TIMEOUTS_MS]
    return (
        f"{analysis}\n\nSession F against {against} (1 if every session is exactly right):\n"
        f"  pg_spoor, with no labels or options  {found:.2f}\n"
        f"  the best timeout, tuned on the truth {max(timeouts):.2f}"
    )


def _session_f(conn: Connection, **how: object) -> float:
    call(conn, "sessionize", output="pg_temp.found", replace=True, **how)
    return float(value(conn, "SELECT session_f FROM spoor.evaluate_sessions('truth', 'found')"))
