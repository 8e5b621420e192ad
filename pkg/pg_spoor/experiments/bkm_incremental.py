"""spoor experiment bkm-incremental"""

import timeit
import uuid
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click
from psycopg import sql

from pg_spoor.base.queries import Connection, call
from pg_spoor.commands import db_option
from pg_spoor.experiments._classes import generate_points
from pg_spoor.experiments._results import Results, above, out_option, spread
from pg_spoor.server.connections import connect

SHARES = (0.001, 0.01, 0.1, 0.5, 1)
SCANS = {"1 scan": 1, "2 scans": 2, "3 scans": 3, "converged": None}
STREAMED = "batch by batch"
ROWS_PER_TEST_ROW = 25
CLASSES = 4
REPEATS = 5
# The talk's algorithm, with nothing left for validation to choose.
SETTINGS: dict[str, Any] = {
    "label": "class",
    "k": 4,
    "classic": True,
    "variance_floor": 0,
    "shrinkage": 0,
}
# Within so many points of accuracy, a model is as good as another.
CLOSE = 1


class Run(NamedTuple):
    accuracy: float  # in per cent
    seconds: float


@click.command("bkm-incremental")
@click.option("--rows", type=click.IntRange(20_000), default=500_000, show_default=True)
@click.option("--engine", type=click.Choice(["sql", "python"]), default="sql", show_default=True)
@out_option
@db_option
def command(rows: int, engine: str, out: Path | None, db: str | None) -> None:
    """BKM's accuracy and time against the rows seen and the scans, and a second worker's gain."""
    results = Results("bkm-incremental", out)
    # The name of the model, and of a table that is not temporary, so that workers can scan it.
    name = f"spoor_{uuid.uuid4().hex}"
    with connect(db) as conn, conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        generate_points(conn, sql.Identifier(name), rows + rows // ROWS_PER_TEST_ROW, 4, CLASSES)
        conn.execute(f"CREATE TEMP TABLE unseen AS SELECT * FROM {name} WHERE id > {rows}")
        runs = _by_share(conn, name, rows, engine)
        alone, together = _e_step_seconds(conn, name)
    _report(results, runs, rows)
    results.finding(
        "a second worker speeds up a scan by a third or more",
        above(min(alone) / max(together), max(alone) / min(together), 4 / 3),
        f"{spread(alone)} seconds alone, and {spread(together)} with two",
    )


def _by_share(conn: Connection, name: str, rows: int, engine: str) -> dict[str, list[Run]]:
    """Training anew on each share of the rows, and one model that is updated with each batch."""

    def run(function: str, model: str, first: int, last: int, **options: object) -> Run:
        part, query = f"{name}_part", f"SELECT * FROM {name} WHERE id > {first} AND id <= {last}"
        conn.execute(f"CREATE TABLE {part} AS {query}; ANALYZE {part}")
        work = partial(call, conn, function, model=model, source=part, **options)
        seconds = timeit.timeit(work, number=1)
        conn.execute(f"DROP TABLE {part}")
        overall = call(conn, "accuracy", model=model, source="unseen")[0]
        return Run(100 * overall["accuracy"], seconds)

    def train(model: str, size: int, scans: int | None = None) -> Run:
        return run("train_bkm", model, 0, size, scans=scans, engine=engine, **SETTINGS)

    sizes = [round(share * rows) for share in SHARES]
    train(name, sizes[0])  # So that no timing includes loading an engine.
    runs = {column: [train(name, size, scans) for size in sizes] for column, scans in SCANS.items()}
    streamed = [train(f"{name} streamed", sizes[0])]
    for first, last in pairwise(sizes):
        batch = run("update_bkm", f"{name} streamed", first, last)
        streamed.append(Run(batch.accuracy, streamed[-1].seconds + batch.seconds))
    return runs | {STREAMED: streamed}


def _e_step_seconds(conn: Connection, name: str) -> tuple[list[float], list[float]]:
    """Without and with a parallel worker. They take turns, so that a busy spell slows both."""
    step, seconds = partial(call, conn, "bkm_e_step", model=name, source=name), []
    for workers in (0, 1) * REPEATS:
        conn.execute(f"SET LOCAL max_parallel_workers_per_gather = {workers}")
        seconds.append(timeit.timeit(step, number=1))
    return seconds[::2], seconds[1::2]


def _report(results: Results, runs: dict[str, list[Run]], rows: int) -> None:
    results.table(
        f"Accuracy in per cent on {rows // ROWS_PER_TEST_ROW:,} other rows, and seconds",
        [f"share of {rows:,} rows", *runs],
        (
            [f"{share:.1%}", *(f"{run.accuracy:.1f} in {run.seconds:.2f}" for run in row)]
            for share, *row in zip(SHARES, *runs.values(), strict=True)
        ),
    )
    with results.plot("shares", panels=2) as (accuracy, time):
        for column, found in runs.items():
            accuracy.semilogx(SHARES, [run.accuracy for run in found], "o-", label=column)
            time.loglog(SHARES, [run.seconds for run in found], "o-")
        accuracy.set(xlabel="share of the rows seen", ylabel="accuracy, per cent")
        time.set(xlabel="share of the rows seen", ylabel="seconds")
        accuracy.legend()
    full, few = runs["converged"][-1], [runs[column][-1] for column in list(SCANS)[:3]]
    early = runs[STREAMED][SHARES.index(0.1)]
    for claim, run in (
        ("one to three scans come", min(few)),
        ("after a tenth of the rows, a model that is updated batch by batch comes", early),
    ):
        results.finding(
            f"{claim} within {CLOSE} point of the converged model",
            run.accuracy >= full.accuracy - CLOSE,
            f"{run.accuracy:.1f}% in {run.seconds:.2f} s,"
            f" against {full.accuracy:.1f}% in {full.seconds:.2f} s",
        )
