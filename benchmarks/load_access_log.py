"""`spoor load` of a generated combined log on a warm server, beside GoAccess on the same file.

Give a number of lines, or else there are about two million.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from generated import AccessLog
from harness import compare, cpu_clock, scratch_database

from pg_spoor.server.connections import open_connection

LINES = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
MORE_LINES = 100

with scratch_database() as db, open_connection(db) as conn, tempfile.TemporaryDirectory() as work:
    log, cpu = Path(work, "access.log"), cpu_clock(conn)
    AccessLog(people=LINES // 20, pages=LINES // 100, days=30).write(log)
    lines = log.read_bytes().splitlines(keepends=True)

    def measured(run: Callable[[], object]) -> tuple[float, float]:
        started = time.perf_counter(), cpu()
        run()
        return time.perf_counter() - started[0], cpu() - started[1]

    def load(table: str, *files: Path) -> tuple[float, float]:
        command = [sys.executable, "-m", "pg_spoor", "load", *files, "--table", table, "--db", db]
        return measured(lambda: subprocess.run(command, check=True, capture_output=True))

    def show(what: str, ours: tuple[float, float], target: str) -> None:
        compare(what, ours[0], "GoAccess", peer[0], target)
        compare("  in CPU seconds", ours[1], "GoAccess", peer[1], "none")

    def many_files(count: int) -> float:
        """As from many servers: each file has its own lines from the same stretch of time."""
        files = [Path(work, f"server{number}.log") for number in range(count)]
        for number, file in enumerate(files):
            file.write_bytes(b"".join(lines[number:60_000:300]))
        return load(f"servers{count}", *files)[0]

    goaccess = ["goaccess", log, "--log-format=COMBINED", "--no-progress", "-o", f"{work}/g.html"]
    peer = measured(lambda: subprocess.run(goaccess, check=True, capture_output=True))
    log.write_bytes(b"".join(lines[:-MORE_LINES]))
    show(f"spoor load, {len(lines):,} lines", load("hits", log), "at most 0.5")
    log.write_bytes(b"".join(lines))
    show(f"again after {MORE_LINES} lines", load("hits", log), "at most 0.23")
    compare("300 files", many_files(300), "30 files", many_files(30), "at most 10")
