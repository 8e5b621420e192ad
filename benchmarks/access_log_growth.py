"""`spoor analyze` on access logs with many addresses, as ratios of seconds and of CPU seconds.

`scanners` is a log with 20,000 scanners against its first half. `blog` is a WordPress blog against
GoAccess, and `blogs` the same from ten times the addresses: 2 million lines and 88,000 addresses.
"""

import gzip
import os
import sys
import tempfile
from pathlib import Path

import click
import psutil
from analyze_growth import KINDS, measure
from harness import SHARED_DATA, cpu_clock, scratch_database

from pg_spoor.base.queries import value
from pg_spoor.server.connections import open_connection

ANALYZE = [sys.executable, "-m", "pg_spoor", "analyze", "input", "--out", "report"]
TARGETS = {"scanners": 2.5, "blog": 2.5, "blogs": 1.5}


def lines_of(name):
    if name == "scanners":
        with gzip.open(SHARED_DATA.parent / "inputs/access_reports/many_scanners.log.gz") as file:
            return file.readlines()
    with gzip.open(SHARED_DATA / "weblogs/wordpress_blog_2016.log.gz") as file:
        lines = file.readlines()
    first_bytes = range(11, 21) if name == "blogs" else [10]
    return [b"%d%b" % (first, line.removeprefix(b"10")) for line in lines for first in first_bytes]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)))
def main(names):
    with scratch_database() as db, open_connection(db) as conn, tempfile.TemporaryDirectory() as at:
        server = psutil.Process(value(conn, "SELECT pg_backend_pid()")).parent()
        clock, os.environ["SPOOR_DB"] = cpu_clock(conn), db

        def run(command, lines):
            with Path(at, "input").open("wb") as file:
                file.writelines(lines)
            started = clock()
            seconds, megabytes = measure(command, at, server)
            return seconds, clock() - started, megabytes

        for name in names or TARGETS:
            lines = lines_of(name)
            peer = (ANALYZE, lines[: len(lines) // 2]) if name == "scanners" else None
            theirs, their_cpu, _ = run(*peer or (KINDS["access"].peer, lines))
            ours, our_cpu, megabytes = run(ANALYZE, lines)
            click.echo(
                f"{name}: {ours:.1f} s and {megabytes:.0f} MB; ratio {ours / theirs:.2f}"
                f" (target {TARGETS[name]}), in CPU seconds {our_cpu / their_cpu:.2f}"
            )


if __name__ == "__main__":
    main()
