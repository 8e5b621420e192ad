"""`spoor load` of a combined log on a warm server, beside GoAccess on the same file.

Give a number of lines to use only so many of each log.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SHARED_DATA, compare, scratch_database, seconds

from pg_spoor.server.connections import open_connection

LOGS = ["wordpress_blog_2016", "small_site_2005_2018"]
MOST_LINES = int(sys.argv[1]) if sys.argv[1:] else None
MORE_LINES, MOST_RUNS = 100, 10


def lines_of(name: str) -> list[bytes]:
    text = gzip.decompress((SHARED_DATA / f"weblogs/{name}.log.gz").read_bytes())
    return text.splitlines(keepends=True)[:MOST_LINES]


with scratch_database() as db, open_connection(db) as conn, tempfile.TemporaryDirectory() as work:
    log = Path(work, "access.log")

    def load(*files: Path) -> None:
        command = [sys.executable, "-m", "pg_spoor", "load", *files, "--table", "hits", "--db", db]
        subprocess.run(command, check=True, capture_output=True)

    def load_afresh(*files: Path) -> None:
        conn.execute("DROP TABLE IF EXISTS hits")
        load(*files)

    def goaccess() -> None:
        options = ["--log-format=COMBINED", "--no-progress", "-o", f"{work}/g.html"]
        subprocess.run(["goaccess", log, *options], check=True, capture_output=True)

    def again(lines: list[bytes]) -> float:
        """Each run finds more lines."""
        starts = iter(range(len(lines) - MOST_RUNS * MORE_LINES, len(lines), MORE_LINES))
        log.write_bytes(b"".join(lines[: -MOST_RUNS * MORE_LINES]))
        load_afresh(log)

        def grow_and_load() -> None:
            with log.open("ab") as file:
                file.writelines(lines[(start := next(starts)) : start + MORE_LINES])
            load(log)

        return seconds(grow_and_load)

    def many_files(lines: list[bytes], count: int) -> float:
        """As from many servers: each file has a 300th of the lines, from first to last."""
        files = [Path(work, f"server{number}.log") for number in range(count)]
        for number, file in enumerate(files):
            file.write_bytes(b"".join(lines[number::300]))
        return seconds(lambda: load_afresh(*files))

    for name in LOGS:
        log.write_bytes(b"".join(lines := lines_of(name)))
        peer = seconds(goaccess)
        first = seconds(lambda: load_afresh(log))
        compare(f"spoor load, {name}", first, "GoAccess", peer, "at most 0.6")
        compare(f"again after {MORE_LINES} lines", again(lines), "GoAccess", peer, "at most 0.3")
    lines = lines_of(LOGS[0])
    compare("300 files", many_files(lines, 300), "30 files", many_files(lines, 30), "at most 10")
