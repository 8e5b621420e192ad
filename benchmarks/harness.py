"""What the benchmarks share: a scratch database, timing, peak memory and a table of ratios."""

import math
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from psycopg.conninfo import make_conninfo

from pg_spoor.base.queries import Connection, value
from pg_spoor.installation import installer
from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.connections import open_connection

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared/data"
sys.path.append(str(ROOT / "tests"))  # Some benchmarks share the tests' helpers.


@contextmanager
def scratch_database() -> Iterator[str]:
    """The connection string of a new database on the embedded server, with pg_spoor installed."""
    server = EmbeddedServer(default_home())
    server.start()
    name = f"benchmark_{uuid.uuid4().hex}"
    with open_connection(server.conninfo()) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            conninfo = make_conninfo(
                server.conninfo(name), options="-c client_min_messages=warning"
            )
            with open_connection(conninfo) as conn:
                installer.install(conn)
            yield conninfo
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def timings(
    work: Callable[[], object],
    reset: Callable[[], object] = lambda: None,
    budget: float = math.inf,
    repeats: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """The seconds of a few runs; fewer once they have used up the budget. `reset` is not timed."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        reset()
        started = clock()
        work()
        times.append(clock() - started)
    return times


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs."""
    return min(timings(work, repeats=repeats))


def cpu_clock(conn: Connection) -> Callable[[], float]:
    """CPU seconds of this process and the whole server, with children that have ended."""
    server = psutil.Process(value(conn, "SELECT pg_backend_pid()")).parent()

    overhead = 0.0

    def clock() -> float:
        nonlocal overhead
        started = time.process_time()
        total = started - overhead + sum(os.times()[2:4])
        for process in (*server.children(), server):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        overhead += time.process_time() - started
        return total

    return clock


def backend_peak_mb(conn: Connection) -> float:
    """The most memory that this connection's backend has held, less shared buffers. Linux only."""
    status = Path(f"/proc/{value(conn, 'SELECT pg_backend_pid()')}/status").read_text()
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    return (int(fields["VmHWM"][0]) - int(fields["RssShmem"][0])) / 1024


def compare(what: str, ours: float, peer: str, theirs: float, target: str) -> None:
    ratio = f"ratio {ours / theirs:.2f} (target {target})"
    print(f"{what}: {ours:.2f} s; {peer}: {theirs:.2f} s; {ratio}", flush=True)
