"""`spoor analyze` on generated inputs of two sizes: its growth, its peer and its memory.

The larger input has ten times the rows, and more distinct visitors, paths, statements or names.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
import sizes
from generated import AccessLog, QueryLog, Shop
from generated.events import FUNNEL
from harness import scratch_database

from pg_spoor.base.queries import value
from pg_spoor.server.connections import open_connection

PGBADGER = ["pgbadger", "-q", "-f", "stderr", "-p", "%m [%p] %u@%d ", "-o", "peer.html", "input"]


@dataclass(frozen=True)
class Kind:
    of_rows: Callable[[int], AccessLog | QueryLog | Shop]
    options: Sequence[str] = ()
    peer: Sequence[str] = ()


KINDS = {
    "access": Kind(
        sizes.access_log,
        peer=["goaccess", "input", "--log-format=COMBINED", "--no-progress", "-o", "peer.html"],
    ),
    "query": Kind(sizes.query_log, peer=PGBADGER),
    "requests": Kind(sizes.query_log, ["--requests", "requests"], PGBADGER),
    "events": Kind(sizes.shop, ["--funnel", ",".join(FUNNEL)]),
}


def private_mb(process: psutil.Process) -> float:
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 2**20


def measure(command: Sequence[str], folder: str, server: psutil.Process) -> tuple[float, float]:
    """The seconds, and the most MB that the command and the server held together. Linux only."""
    started, peak, done = time.perf_counter(), 0.0, threading.Event()
    running = psutil.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                processes = [running, *running.children(recursive=True), *server.children()]
                peak = max(peak, sum(map(private_mb, processes)))

    threading.Thread(target=watch, daemon=True).start()
    status = running.wait()
    done.set()
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, peak


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(KINDS)))
@click.option("--rows", default=2_000_000, help="About how many the larger input has.")
def main(names: tuple[str, ...], rows: int) -> None:
    with scratch_database() as db, tempfile.TemporaryDirectory() as folder:
        with open_connection(db) as conn:
            server = psutil.Process(value(conn, "SELECT pg_backend_pid()")).parent()
        os.environ["SPOOR_DB"] = db
        for name in names or KINDS:
            kind = KINDS[name]
            analyze = [sys.executable, "-m", "pg_spoor", "analyze", "input", "--out", "report"]
            for size in (rows // 10, rows):
                generated = kind.of_rows(size)
                generated.write(Path(folder, "input"))
                if "--requests" in kind.options:
                    generated.write_requests(Path(folder, "requests"))
                seconds, megabytes = measure([*analyze, *kind.options], folder, server)
                said = f"{name}, about {size:,} rows: {seconds:.1f} s, {megabytes:.0f} MB"
                if kind.peer:
                    theirs, _ = measure(kind.peer, folder, server)
                    said += f"; {seconds / theirs:.2f} times {kind.peer[0]}"
                click.echo(said)


if __name__ == "__main__":
    main()
