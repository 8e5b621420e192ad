"""`spoor load` of an event table as CSV, JSON Lines and Parquet, beside psql's \\copy of the CSV.

Give a number of events, or else there are two million.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import compare, cpu_clock, scratch_database, timings

from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.connections import open_connection

EVENTS = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
# A user has about ten events, at times that all differ.
WRITE = """
import duckdb
duckdb.sql('''
    SET TimeZone = 'UTC';
    CREATE TABLE events AS
    SELECT 'u' || hash(n // 4) % ({events} // 10) AS user_id,
           to_timestamp(1767571200 + n * 2.417) AS created_at,
           'event_' || hash(-n) % 40 AS event_name
    FROM range({events}) AS numbers (n);
    COPY events TO '{work}/events.csv'; COPY events TO '{work}/events.jsonl' (FORMAT json);
    COPY events TO '{work}/events.parquet'
''')
"""
TARGETS = {"csv": "at most 3.5, under 400 MB", "jsonl": "at most 5", "parquet": "at most 3"}

with scratch_database() as db, open_connection(db) as conn, tempfile.TemporaryDirectory() as work:
    subprocess.run([sys.executable, "-c", WRITE.format(events=EVENTS, work=work)], check=True)
    cpu, peaks_mb = cpu_clock(conn), []

    def measured(*command: object) -> tuple[float, float]:
        """The seconds of the fastest run, and the least CPU seconds."""
        used = []

        def run() -> None:
            before = cpu()
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            assert not process.returncode
            used.append(cpu() - before)
            peaks_mb.append(usage.ru_maxrss / 1024)

        return min(timings(run, lambda: conn.execute("DROP TABLE IF EXISTS t"))), min(used)

    create = "CREATE TABLE t (user_id text, created_at timestamptz, event_name text)"
    copy = f"\\copy t FROM '{work}/events.csv' CSV HEADER"
    peer = measured(EmbeddedServer(default_home()).programs / "psql", db, "-c", create, "-c", copy)
    for ending, target in TARGETS.items():
        file = Path(work, f"events.{ending}")
        ours = measured(sys.executable, "-m", "pg_spoor", "load", file, "--table", "t", "--db", db)
        compare(f"{ending}, {peaks_mb[-1]:.0f} MB", ours[0], "\\copy", peer[0], target)
        compare("  in CPU seconds", ours[1], "\\copy", peer[1], "none")
