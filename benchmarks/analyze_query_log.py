"""`spoor analyze` on a warm server, beside pgBadger on the same logs."""

import subprocess
import sys
import tempfile
from functools import partial

from harness import SHARED_DATA, compare, scratch_database, seconds

WORKLOADS = ("wagtail_requests", "redmine", "redmine_pgbouncer", "mediawiki", "vendure")
PGBADGER = ["pgbadger", "-q", "-f", "stderr", "-p", "%m [%p] %q%u@%d "]

with scratch_database() as db, tempfile.TemporaryDirectory() as out:
    for name in sys.argv[1:] or WORKLOADS:
        log = SHARED_DATA / f"workloads/{name}.log.gz"
        commands = (
            [sys.executable, "-m", "pg_spoor", "analyze", log, "--out", out, "--db", db],
            [*PGBADGER, "-o", f"{out}/badger.html", log],
        )
        ours, theirs = (
            seconds(partial(subprocess.run, command, check=True, capture_output=True), 2)
            for command in commands
        )
        compare(f"spoor analyze, {name}", ours, "pgBadger", theirs, "at most 0.5")
