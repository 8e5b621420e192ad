"""How soon each long function stops after a cancel, a statement_timeout or a terminate.

Each call is stopped at several points of its run, and the longest wait is printed.
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import cycle
from pathlib import Path

import psycopg
from harness import scratch_database

from pg_spoor.base.queries import Connection, call
from pg_spoor.server.connections import open_connection

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from kinds import KINDS

LARGE = "--large" in sys.argv
ROWS = 3_000_000 if LARGE else 500_000
MOMENTS = [0.3, 1, 2, 3, 5, 8, 13] if LARGE else [0.3, 0.9, 2.5]
Work = Callable[[Connection], object]


def wait_after_stop(conninfo: str, work: Work, how: str, moment: float) -> float | None:
    """Seconds from the stop to the end of the call, or None if it had ended by then."""
    with (
        open_connection(conninfo) as admin,
        open_connection(conninfo) as conn,
        ThreadPoolExecutor() as pool,
    ):
        conn.execute("BEGIN")
        if how == "timeout":
            conn.execute(f"SET statement_timeout = {round(moment * 1000)}")
        pid, due = conn.info.backend_pid, time.perf_counter() + moment
        future = pool.submit(work, conn)
        wait([future], timeout=moment)
        if how != "timeout":
            due = time.perf_counter()
            admin.execute(f"SELECT pg_{how}_backend(%s)", [pid])
        error = future.exception()
        waited = time.perf_counter() - due
        conn.close()
    if error is not None and not isinstance(error, psycopg.OperationalError):
        raise error
    return waited if error is not None or waited > 0.05 else None


def calling(function: str, **arguments: object) -> Work:
    return lambda conn: call(conn, function, **arguments)


def long_calls(db: Connection) -> Iterator[tuple[str, Work]]:
    tables: dict[str, str] = {}
    for kind in KINDS:
        if kind.query not in tables:
            tables[kind.query] = f"large_{kind.name}"
            kind.create(db, tables[kind.query], ROWS)
        kind.create(db, kind.name)
        kind.train(db, kind.name, kind.name)
        given = {"model": kind.name, "source": tables[kind.query]}
        yield f"{kind.train_function} ({kind.name})", partial(kind.train, **given)
        yield f"{kind.apply_function} ({kind.name})", partial(kind.write, **given)
    yield "generate_sessions", calling("generate_sessions", sessions=10**7)
    yield "generate_quest", calling("generate_quest", baskets=10**7)
    yield "generate_nbd", calling("generate_nbd", customers=10**6)
    mining = {"source": "large_baskets", "min_support": 0.01}
    for function in ("frequent_itemsets", "association_rules"):
        yield function, calling(function, **mining)
    for function, name in [("update_ngrams", "ngrams"), ("update_embeddings", "embeddings")]:
        yield function, calling(function, model=name, source="large_hidden")
    yield "update_bkm", calling("update_bkm", model="bkm", source="large_bkm")


def main() -> None:
    ways = cycle(["cancel", "timeout", "terminate", "cancel"])
    only = [name for name in sys.argv[1:] if name != "--large"]
    with scratch_database() as conninfo, open_connection(conninfo) as db:
        for name, work in long_calls(db):
            if only and not any(part in name for part in only):
                continue
            waits = []
            for moment in MOMENTS:
                if (waited := wait_after_stop(conninfo, work, next(ways), moment)) is None:
                    break
                waits.append((waited, moment))
            longest, moment = max(waits, default=(0, 0))
            found = f"{longest:.2f} s, at {moment} s" if waits else "over before the first stop"
            print(f"{name}: longest of {len(waits)} waits {found} (target under 1 s)", flush=True)


if __name__ == "__main__":
    main()
