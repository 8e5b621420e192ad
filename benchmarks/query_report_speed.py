"""`spoor analyze` on recorded query logs, with and without their request logs, beside pgBadger."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import SHARED_DATA, compare, scratch_database, seconds
from xopen import xopen

WORKLOADS = ("oscar_busy", "directus_busy", "davical", "redmine_pgbouncer", "mediawiki", "vendure")
PGBADGER = ["pgbadger", "-q", "-f", "stderr", "-p", "%m [%p] %q%u@%d ", "-o", "peer.html", "log"]

with scratch_database() as db, tempfile.TemporaryDirectory() as folder:
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    analyze = [sys.executable, "-m", "pg_spoor", "analyze", "log", "--out", "report", "--db", db]
    for name in sys.argv[1:] or WORKLOADS:
        packed = SHARED_DATA / f"workloads/{name}.log.gz"
        with xopen(packed, "rb") as source, Path(folder, "log").open("wb") as log:
            shutil.copyfileobj(source, log)
        peer = seconds(partial(run, PGBADGER), 1)
        compare(name, seconds(partial(run, analyze), 2), "pgBadger", peer, "at most 0.5")
        if (requests := SHARED_DATA / f"workloads/{name}.requests.jsonl.gz").exists():
            ours = seconds(partial(run, [*analyze, "--requests", str(requests.resolve())]), 2)
            compare(f"{name} with --requests", ours, "pgBadger", peer, "at most 0.5")
