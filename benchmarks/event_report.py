"""`spoor analyze` on events: a table against the timeout query, and a file against DuckDB."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
import psutil
from harness import compare, cpu_clock, scratch_database, timings
from journeys import GENERATE

from pg_spoor.base.queries import Connection, value
from pg_spoor.server.connections import open_connection

TIMEOUT_QUERY = """
CREATE TABLE by_hand AS
SELECT id, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id) AS session FROM (
    SELECT id, actor, ts, (ts - lag(ts) OVER stream > '30 min' IS NOT FALSE)::integer AS starts
    FROM events WINDOW stream AS (PARTITION BY actor ORDER BY ts, id)
) AS marked
"""
EXPORT = """
COPY (SELECT actor AS user_id, ts::timestamp AS timestamp, event FROM events ORDER BY id)
TO STDOUT (FORMAT csv, HEADER)
"""
# Sessions, funnel, paths and retention.
FOUR_ANSWERS = """
CREATE TABLE events AS SELECT row_number() OVER () AS id, * FROM read_csv('{file}');
CREATE TABLE placed AS
SELECT *, sum(starts) OVER (PARTITION BY user_id ORDER BY timestamp, id) AS visit FROM (
    SELECT *, coalesce(timestamp - lag(timestamp) OVER stream > INTERVAL 30 MINUTE, TRUE)::integer
              AS starts
    FROM events WINDOW stream AS (PARTITION BY user_id ORDER BY timestamp, id));
CREATE TABLE funnel AS
WITH a AS (SELECT user_id, min(id) AS id FROM events WHERE event = 'view' GROUP BY 1),
     b AS ({cart}), c AS ({checkout}), d AS ({buy})
SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b), (SELECT count(*) FROM c),
       (SELECT count(*) FROM d);
CREATE TABLE paths AS SELECT path, count(*) FROM (
    SELECT list(event ORDER BY timestamp, id)[:4] AS path FROM placed GROUP BY user_id, visit
) GROUP BY 1;
CREATE TABLE retention AS SELECT cohort, week, count(*) FROM (
    SELECT week, min(week) OVER (PARTITION BY user_id) AS cohort
    FROM (SELECT DISTINCT user_id, date_trunc('week', timestamp) AS week FROM events)
) GROUP BY 1, 2
"""
NEXT_STEP = """
SELECT user_id, min(e.id) AS id FROM events AS e JOIN {} AS done USING (user_id)
WHERE event = '{}' AND e.id > done.id GROUP BY 1
"""


def duckdb(file: Path) -> None:
    steps = {"cart": "a", "checkout": "b", "buy": "c"}
    joins = {step: NEXT_STEP.format(before, step) for step, before in steps.items()}
    script = FOUR_ANSWERS.format(file=file, **joins)
    program = "import duckdb, sys; duckdb.connect().execute(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, script], check=True)


def analyze(conn: Connection, *arguments: object) -> float:
    """Returns the most memory, in MB, that the driver and the server's backends held together."""
    command = [sys.executable, "-m", "pg_spoor", "analyze", *map(str, arguments)]
    command += ["--funnel", "view,cart,checkout,buy", "--db", conn.info.dsn]
    own = value(conn, "SELECT pg_backend_pid()")
    server = psutil.Process(own).parent()
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            with suppress(psutil.Error):
                used = [
                    each.memory_info() for each in (driver, *server.children()) if each.pid != own
                ]
                peak = max(peak, sum(each.rss - each.shared for each in used))

    watcher = threading.Thread(target=watch)
    watcher.start()
    status = driver.wait()
    done.set()
    watcher.join()
    if status:
        sys.exit("spoor analyze failed")
    return peak / 2**20


@click.command(help=__doc__)
@click.argument("events", default=2_000_000)
@click.argument("parts", nargs=-1, type=click.Choice(["table", "file"]))
@click.option("--cpu", is_flag=True, help="Count CPU time, with the server's, on a busy machine.")
def main(events: int, parts: tuple[str, ...], cpu: bool) -> None:
    with (
        scratch_database() as db,
        open_connection(db) as conn,
        tempfile.TemporaryDirectory() as work,
    ):
        conn.execute(GENERATE.format(events=events))
        conn.execute("DROP TABLE generated, sessions")
        conn.execute("VACUUM ANALYZE events")
        clock = cpu_clock(conn) if cpu else time.perf_counter
        peaks: list[float] = []

        def best(run: Callable[[], object]) -> float:
            def reset() -> None:
                conn.execute("DROP TABLE IF EXISTS by_hand")

            return min(timings(run, reset, budget=20, clock=clock))

        def ours(*source: object) -> float:
            return best(lambda: peaks.append(analyze(conn, *source, "--out", Path(work, "report"))))

        if "table" in parts or not parts:
            theirs = best(lambda: conn.execute(TIMEOUT_QUERY))
            compare("analyze --table", ours("--table", "events"), "the timeout query", theirs, "4")
            print(f"memory: {max(peaks):.0f} MB (target under 1000 at 2 million)", flush=True)
        if "file" in parts or not parts:
            file = Path(work, "events.csv")
            with conn.cursor().copy(EXPORT) as copy, file.open("wb") as out:
                out.writelines(copy)
            compare("analyze FILE", ours(file), "DuckDB", best(lambda: duckdb(file)), "9")


if __name__ == "__main__":
    main()
