"""`spoor load` of a combined log on a warm server, beside GoAccess on the same file."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SHARED_DATA, compare, scratch_database, seconds

from pg_spoor.server.connections import open_connection

LOGS = ["wordpress_blog_2016", "small_site_2005_2018"]

with scratch_database() as db, open_connection(db) as conn, tempfile.TemporaryDirectory() as work:
    log = Path(work, "access.log")

    def ours() -> None:
        conn.execute("DROP TABLE IF EXISTS hits")
        command = [sys.executable, "-m", "pg_spoor", "load", log, "--table", "hits", "--db", db]
        subprocess.run(command, check=True, capture_output=True)

    def theirs() -> None:
        command = [
            "goaccess",
            log,
            "--log-format=COMBINED",
            "--no-progress",
            "-o",
            f"{work}/g.html",
        ]
        subprocess.run(command, check=True, capture_output=True)

    for name in LOGS:
        log.write_bytes(gzip.decompress((SHARED_DATA / f"weblogs/{name}.log.gz").read_bytes()))
        compare(f"spoor load, {name}", seconds(ours), "GoAccess", seconds(theirs), "at most 1")
