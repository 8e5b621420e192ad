"""`spoor analyze` on a shared log and on ten times that log: its time and the driver's memory."""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SHARED_DATA, scratch_database

# Each copy of a log is moved on by four years, so that its leap days stay valid.
LOGS = {
    "weblogs/wordpress_blog_2016.log.gz": re.compile(rb"(?<=\[\d\d/.../)\d{4}"),
    "workloads/wagtail_requests.log.gz": re.compile(rb"^\d{4}"),
}


def write_copies(name: str, copies: int, path: Path) -> None:
    with path.open("wb") as out:
        for copy in range(copies):
            with gzip.open(SHARED_DATA / name) as lines:
                for line in lines:
                    if year := LOGS[name].search(line):
                        later = b"%d" % (int(year[0]) + 4 * copy)
                        line = line[: year.start()] + later + line[year.end() :]
                    out.write(line)


def analyze(log: Path, db: str) -> tuple[float, float]:
    """The seconds taken, and the driver's peak memory in MB. Linux only."""
    command = [sys.executable, "-m", "pg_spoor", "analyze", log, "--out", log.parent, "--db", db]
    started = time.perf_counter()
    driver = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(driver.pid, 0)
    if status:
        sys.exit("spoor analyze failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


with scratch_database() as db, tempfile.TemporaryDirectory() as work:
    for name in LOGS:
        log = Path(work, "input.log")
        write_copies(name, 1, log)
        once, _ = min(analyze(log, db) for _ in range(2))
        write_copies(name, 10, log)
        tenfold, memory = analyze(log, db)
        print(
            f"{name}: {once:.1f} s; ten times the size: {tenfold:.1f} s; "
            f"ratio {tenfold / once:.1f} (target about 10 at most); "
            f"driver {memory:.0f} MB (target under 300)",
            flush=True,
        )
