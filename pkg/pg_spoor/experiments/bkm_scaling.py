"""spoor experiment bkm-scaling"""

import tempfile
import timeit
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from psycopg import sql

from pg_spoor.base.queries import Connection, call
from pg_spoor.commands import db_option
from pg_spoor.experiments import _mapreduce
from pg_spoor.experiments._classes import generate_points
from pg_spoor.experiments._results import Results, above, all_hold, out_option, spread
from pg_spoor.server.connections import connect

FORMS = ("horizontal", "temporary", "nested", "hybrid", "vertical", "udf")
REPEATS = 3
MOMENTS = "SELECT centre, stddev FROM spoor.bkm_clusters WHERE model = %s ORDER BY label, feature"


@click.command("bkm-scaling")
@click.option(
    "--rows",
    type=click.IntRange(100),
    default=100_000,
    show_default=True,
    help="n while d or k varies. MapReduce gets 2, 5 and 10 times as many.",
)
@click.option(
    "--spark/--no-spark",
    default=None,
    help="Compare with MapReduce.  [default: if PySpark is installed]",
)
@out_option
@db_option
def command(rows: int, spark: bool | None, out: Path | None, db: str | None) -> None:
    """Time each form of a BKM iteration against n, d and k, and one scan against MapReduce."""
    advice = "The comparison with MapReduce needs Java and `pip install pyspark`."
    if spark and not find_spec("pyspark"):
        raise click.UsageError(advice)
    results = Results("bkm-scaling", out)
    with connect(db) as conn:
        _compare_forms(conn, results, {"n": rows, "d": 4, "k": 4})
        if spark is None and not find_spec("pyspark"):
            results.text(advice)
        elif spark is not False:
            _compare_with_mapreduce(conn, results, [2 * rows, 5 * rows, 10 * rows])


@contextmanager
def _points(conn: Connection, n: int, d: int) -> Iterator[str]:
    """The name of a table, and of its model. Not temporary, which would rule out parallel scans."""
    name = f"spoor_{uuid.uuid4().hex}"
    with conn.transaction(force_rollback=True):
        generate_points(conn, sql.Identifier(name), n, d)
        yield name


def _iteration_seconds(conn: Connection, n: int, d: int, k: int) -> NDArray[np.float64]:
    """By form and run. The forms take turns, so that a busy spell slows them alike."""
    with _points(conn, n, d) as name:
        call(conn, "train_bkm", model=name, source=name, label="class", k=k, scans=0, classic=True)
        step = partial(call, conn, "bkm_e_step", model=name, source=name)
        runs = [timeit.timeit(partial(step, distance=form), number=1) for form in FORMS * REPEATS]
    return np.reshape(runs, (REPEATS, len(FORMS))).T


def _compare_forms(conn: Connection, results: Results, base: dict[str, int]) -> None:
    at_base = _iteration_seconds(conn, **base)
    growth, totals = [], np.zeros((len(FORMS), REPEATS))
    with results.plot("iteration", panels=3) as panels:
        for axes, (name, middle) in zip(panels, base.items(), strict=True):
            sizes = [middle // 2, middle, 2 * middle]
            low, high = (_iteration_seconds(conn, **base | {name: size}) for size in sizes[::2])
            times = np.array([low, at_base, high])
            results.table(
                f"Seconds for an iteration, against {name}: median and range of {REPEATS} runs",
                [name, *FORMS],
                ([size, *map(spread, row)] for size, row in zip(sizes, times, strict=True)),
            )
            axes.plot(sizes, np.median(times, axis=2), marker="o", label=FORMS)
            axes.set(xlabel=name, ylabel="seconds", ylim=(0, None))
            least, most = high.min(axis=1) / low.max(axis=1), high.max(axis=1) / low.min(axis=1)
            growth.append((float(np.median(least)), float(np.median(most))))
            totals += times.sum(axis=0)
        panels[0].legend()
    results.finding(
        "time grows no faster than n, d and k",
        all_hold(*(above(1 / most, 1 / least, 1 / 5) for least, most in growth)),
        "four times as much took {}, {} and {} times as long; the limit is 5".format(
            *(f"{least:.1f} to {most:.1f}" for least, most in growth)
        ),
    )
    horizontal, others = totals[0], totals[1:]
    results.finding(
        "pivoted centres with CASE are the fastest form",
        all_hold(*(_is_faster(horizontal, other) for other in others)),
        "seconds in all: "
        + ", ".join(f"{FORMS[n]} {spread(totals[n])}" for n in np.median(totals, axis=1).argsort()),
    )


def _is_faster(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool | None:
    """None where the runs' times overlap."""
    return above(second.min() / first.max(), second.max() / first.min(), 1)


def _compare_with_mapreduce(conn: Connection, results: Results, sizes: list[int]) -> None:
    with _mapreduce.local_spark() as context, tempfile.TemporaryDirectory() as folder:
        runs = [_one_scan(conn, context, Path(folder) / f"{n}.csv", n) for n in sizes * REPEATS]
    times = np.reshape(runs, (REPEATS, len(sizes), -1)).transpose(1, 2, 0)
    names = ["database", "export", "MapReduce"]
    results.table(
        "Seconds for the statistics of naive Bayes, with Spark already running",
        ["n", *names],
        ([size, *map(spread, row)] for size, row in zip(sizes, times, strict=True)),
    )
    with results.plot("mapreduce") as (axes,):
        axes.plot(sizes, np.median(times, axis=2), marker="o", label=names)
        axes.set(xlabel="n", ylabel="seconds", ylim=(0, None))
        axes.legend()
    database, _, mapreduce = times[-1]
    results.finding(
        "the database is faster than MapReduce, even leaving out the export",
        _is_faster(database, mapreduce),
        f"{spread(database)} seconds against {spread(mapreduce)}",
    )


def _one_scan(conn: Connection, context: _mapreduce.Context, file: Path, n: int) -> list[float]:
    clock = timeit.default_timer
    with _points(conn, n, 4) as name:
        marks = [clock()]
        call(conn, "train_bkm", model=name, source=name, label="class", k=1)
        marks.append(clock())
        export = sql.SQL("COPY {} (class, x1, x2, x3, x4) TO STDOUT (FORMAT csv)")
        with conn.cursor().copy(export.format(sql.Identifier(name))) as copy, file.open("wb") as to:
            to.writelines(copy)
        marks.append(clock())
        theirs = _mapreduce.class_moments(context, file)
        marks.append(clock())
        if not np.allclose(conn.execute(MOMENTS, [name]).fetchall(), theirs):
            raise click.ClickException("MapReduce and the database found different statistics")
    return list(np.diff(marks))
