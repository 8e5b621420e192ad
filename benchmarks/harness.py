"""What the benchmarks share: a scratch database, timing, peak memory and a table of ratios."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import make_conninfo

from pg_spoor.base.queries import Connection, value
from pg_spoor.installation import installer
from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.connections import open_connection

SHARED_DATA = Path(__file__).parent.parent.parent / "shared/data"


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


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def backend_peak_mb(conn: Connection) -> float:
    """The most memory that this connection's backend has held, less shared buffers. Linux only."""
    status = Path(f"/proc/{value(conn, 'SELECT pg_backend_pid()')}/status").read_text()
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    return (int(fields["VmHWM"][0]) - int(fields["RssShmem"][0])) / 1024


def compare(what: str, ours: float, peer: str, theirs: float, target: str) -> None:
    ratio = f"ratio {ours / theirs:.2f} (target {target})"
    print(f"{what}: {ours:.2f} s; {peer}: {theirs:.2f} s; {ratio}", flush=True)
