"""`spoor analyze` on a warm server, beside pgBadger on the same log."""

import subprocess
import sys
import tempfile

from harness import SHARED_DATA, compare, scratch_database, seconds

LOG = SHARED_DATA / "workloads/wagtail_requests.log.gz"

with scratch_database() as db, tempfile.TemporaryDirectory() as out:
    ours = [sys.executable, "-m", "pg_spoor", "analyze", LOG, "--out", out, "--db", db]
    theirs = [
        "pgbadger",
        "-q",
        "-f",
        "stderr",
        "-p",
        "%m [%p] %q%u@%d ",
        "-o",
        f"{out}/b.html",
        LOG,
    ]
    times = [
        seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True))
        for command in (ours, theirs)
    ]
    compare("spoor analyze", times[0], "pgBadger", times[1], "at most 0.5")
