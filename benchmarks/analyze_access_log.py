"""`spoor analyze` on a warm server, beside GoAccess on the same access log."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SHARED_DATA, compare, scratch_database, seconds

with scratch_database() as db, tempfile.TemporaryDirectory() as out:
    log = Path(out, "access.log")
    packed = SHARED_DATA / "weblogs/wordpress_blog_2016.log.gz"
    log.write_bytes(gzip.decompress(packed.read_bytes()))

    def timed(*command):
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    ours = timed(sys.executable, "-m", "pg_spoor", "analyze", log, "--out", out, "--db", db)
    theirs = timed("goaccess", log, "--log-format=COMBINED", "-o", f"{out}/goaccess.html")
    compare("spoor analyze", ours, "GoAccess", theirs, "at most 2.5")
