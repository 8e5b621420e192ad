"""The share of database time that spoor.endpoints puts on the wrong endpoint, and how it grows.

python benchmarks/endpoints.py [recordings | overlays | growth] [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

from harness import backend_peak_mb, cpu_clock, scratch_database, timings

# isort: split
from generated import QueryLog
from request_support import load_recording, misplaced, overlay

from pg_spoor.base.queries import Connection, call, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

RECORDINGS = (
    *("oscar", "oscar_busy", "oscar_busy_addhost", "davical", "directus", "directus_busy"),
    *("redmine", "redmine_pgbouncer", "mediawiki", "vendure"),
)
AT_ONCE = 50
TO_WHOLE_SECONDS = """
UPDATE hits SET started_at = date_trunc('second', started_at + duration_ms * interval '1 ms')
                             - duration_ms * interval '1 ms'
"""


def recordings(conn: Connection, names: list[str]) -> None:
    for name in names or RECORDINGS:
        load_recording(conn, name)
        exact = misplaced(conn)
        conn.execute(TO_WHOLE_SECONDS)
        print(f"{name}: {exact:.3f}; in whole seconds {misplaced(conn):.3f}", flush=True)


def overlays(conn: Connection, names: list[str]) -> None:
    for name in names or RECORDINGS:
        load_recording(conn, name)
        at_once = overlay(conn, AT_ONCE)
        size = value(conn, "SELECT count(*) FROM queries")
        (log,) = call(conn, "completeness", source="queries")
        said = f"{misplaced(conn):.3f}; seems {log['cause'] or 'complete'}"
        print(f"{name}, {size:,} statements, {at_once:.0f} at once: {said}", flush=True)


def growth(conn: Connection, sizes: list[str]) -> None:
    for statements in map(int, sizes or ["200000", "2000000"]):
        log = QueryLog(requests=statements // 6, routes=60, at_once=AT_ONCE, held_for="transaction")
        with tempfile.TemporaryDirectory() as folder, conn.transaction(force_rollback=True):
            load(conn, [log.write(Path(folder, "postgresql.log"))], "queries", Options())
            load(conn, [log.write_requests(Path(folder, "access.log"), 1.5)], "hits", Options())
            (took,) = timings(
                lambda: call(conn, "endpoints", source="queries", requests="hits"),
                repeats=1,
                clock=cpu_clock(conn),
            )
        size, peak = len(log.logged), backend_peak_mb(conn)
        print(f"{size:,} statements: {took:.1f} CPU seconds, {peak:.0f} MB", flush=True)


part, *chosen = sys.argv[1:] or ["recordings"]
with scratch_database() as db, open_connection(db) as conn:
    {"recordings": recordings, "overlays": overlays, "growth": growth}[part](conn, chosen)
