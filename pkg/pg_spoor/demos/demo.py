"""The demos: the log that the server wrote of a real pgbench workload, and a generated shop's."""

import csv
import subprocess
import uuid
from pathlib import Path

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, call, value
from pg_spoor.demos import shop_log
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.server import EmbeddedServer
from pg_spoor.server.connections import open_connection

SCRIPTS = ("tpcb-like", "simple-update", "select-only")
TIMEOUTS_MS = (0, 1, 2, 3, 5, 10, 20)
# A script is either one transaction or one statement outside any, which gives the true sessions.
TRUTH = """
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


def pgbench_demo(server: EmbeddedServer, out: Path) -> str:
    out.mkdir(parents=True, exist_ok=True)
    log = out / "pgbench.log"
    with open_connection(server.conninfo()) as conn:
        _record_workload(conn, server, log)
        analysis = analyze(conn, [log], out, Options(), {})
        found, best_timeout = _session_f(conn, log, out / "sessions.csv")
    return (
        f"{analysis}\n\nSession F against pgbench's scripts:\n"
        f"  pg_spoor, with no labels or options  {found:.2f}\n"
        f"  the best timeout, tuned on the truth {best_timeout:.2f}"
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


def _record_workload(conn: Connection, server: EmbeddedServer, log: Path) -> None:
    database = f"spoor_demo_{uuid.uuid4().hex}"

    def pgbench(*arguments: str) -> None:
        command = [str(server.programs / "pgbench"), *arguments, server.conninfo(database)]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SpoorError(f"pgbench failed: {result.stderr.strip()}")

    say("Running three pgbench scripts from four clients for eight seconds")
    conn.execute(f"CREATE DATABASE {database}")
    try:
        pgbench("--initialize", "--scale=4")
        conn.execute(f"ALTER DATABASE {database} SET log_min_duration_statement = 0")
        start = server.log.stat().st_size
        scripts = (f"--builtin={script}" for script in SCRIPTS)
        pgbench("--no-vacuum", "--client=4", "--rate=300", "--time=8", *scripts)
        with server.log.open("rb") as written:
            written.seek(start)
            log.write_bytes(written.read())
    finally:
        conn.execute(f"DROP DATABASE {database} WITH (FORCE)")


def _session_f(conn: Connection, log: Path, sessions_csv: Path) -> tuple[float, float]:
    """Of the sessions that the analysis wrote, and of the best timeout."""
    load(conn, [log], "pg_temp.demo_events", Options())
    conn.execute(TRUTH)
    with sessions_csv.open(newline="", encoding="utf-8") as file:
        firsts = [int(row["first_id"]) for row in csv.DictReader(file)]
    conn.execute(
        "CREATE TEMP TABLE found AS SELECT id, max(first) OVER (PARTITION BY actor ORDER BY id)"
        " AS session FROM truth LEFT JOIN unnest(%s::bigint[]) AS first ON first = id",
        [firsts],
    )
    score = "SELECT session_f FROM spoor.evaluate_sessions('truth', 'found')"
    scores = [value(conn, score)]
    for timeout in TIMEOUTS_MS:
        options = {"timeout": f"{timeout} ms", "replace": True}
        call(conn, "sessionize", source="truth", output="pg_temp.found", **options)
        scores.append(value(conn, score))
    return scores[0], max(scores[1:])
