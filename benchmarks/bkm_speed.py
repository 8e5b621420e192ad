"""The classifier's speed against an export to scikit-learn, its growth, and its memory."""

import io
from collections.abc import Callable
from functools import partial

import click
import pandas as pd
from harness import backend_peak_mb, compare, scratch_database, seconds, timings
from psycopg import sql
from sklearn.cluster import KMeans

from pg_spoor.base.queries import Connection, call
from pg_spoor.experiments._classes import generate_points
from pg_spoor.server.connections import open_connection

PEER = "COPY, pandas and KMeans"


def new_points(conn: Connection, n: int, d: int, classes: int = 2) -> None:
    conn.execute("DROP TABLE IF EXISTS points CASCADE")
    generate_points(conn, sql.Identifier("points"), n, d, classes)
    conn.execute("VACUUM points")
    conn.execute("CREATE VIEW statistics AS SELECT * FROM spoor.bkm_e_step('m', 'points')")


def train(conn: Connection, **arguments: object) -> None:
    call(conn, "train_bkm", model="m", source="points", label="class", **arguments)


def iterate(conn: Connection) -> None:
    conn.execute("SELECT spoor.bkm_m_step('m', 'statistics')")


def export(conn: Connection) -> pd.DataFrame:
    exported = io.BytesIO()
    names = [each.name for each in conn.execute("TABLE points LIMIT 0").description or ()]
    query = sql.SQL("COPY points ({}) TO STDOUT (FORMAT csv, HEADER)")
    with conn.cursor().copy(
        query.format(sql.SQL(", ").join(map(sql.Identifier, names[1:])))
    ) as copy:
        for block in copy:
            exported.write(block)
    exported.seek(0)
    return pd.read_csv(exported)


def export_and_fit(conn: Connection) -> None:
    for _, rows in export(conn).groupby("class"):
        KMeans(4, n_init=1, random_state=0).fit(rows.drop(columns="class"))


def against_peers(conn: Connection, n: int) -> None:
    predict = partial(call, conn, "predict", model="m", source="points", output="predicted")

    def first_time(work: Callable[[], object]) -> float:
        return min(timings(work, lambda: conn.execute("DROP TABLE IF EXISTS predicted")))

    new_points(conn, n, 4)
    peer = PEER, seconds(partial(export_and_fit, conn))
    compare("a connection's first fit", seconds(partial(train, conn), 1), *peer, "none")
    compare("fit with defaults", seconds(partial(train, conn)), *peer, "at most 0.40")
    compare("predict", first_time(predict), *peer, "at most 0.8")
    compare("fit, k = 4", seconds(partial(train, conn, k=4)), *peer, "none")
    compare("SQL fit, k = 4", seconds(partial(train, conn, k=4, engine="sql"), 1), *peer, "none")
    scan = seconds(lambda: conn.execute("SELECT sum(x1), sum(x2), sum(x3), sum(x4) FROM points"))
    compare("SQL iteration", seconds(partial(iterate, conn)), "plain scan", scan, "none")
    for shape, d, classes in (("100 classes", 4, 100), ("50 features", 50, 2)):
        new_points(conn, n // 10, d, classes)
        peer = PEER, seconds(partial(export_and_fit, conn), 1)
        size = f"{n // 10} rows, {shape}"
        compare(f"fit with defaults, {size}", seconds(partial(train, conn), 1), *peer, "none")
        target = "at most 1.5" if classes > 2 else "none"
        compare(f"predict, {size}", first_time(predict), *peer, target)


def costs(conn: Connection, n: int, d: int, k: int) -> tuple[float, float]:
    new_points(conn, n, d)
    return seconds(partial(train, conn, k=k, classic=True), 2), seconds(partial(iterate, conn), 2)


def growth(conn: Connection, rows: int, large: bool) -> None:
    n = rows if large else rows // 8
    base = costs(conn, n, 4, 4)
    grown = {"10 times the rows": (10, (10 * n, 4, 4))}
    if not large:
        grown |= {"8 times the features": (8, (n, 32, 4)), "8 times k": (8, (n, 4, 32))}
    for change, (factor, size) in grown.items():
        steps = zip(("fit", "SQL iteration"), costs(conn, *size), base, strict=True)
        for what, ours, before in steps:
            compare(f"{what}, {change}", ours, f"{n} rows", before, f"linear: about {factor}")
    new_points(conn, 5000, 300)
    for engine in ("python", "sql"):
        took = seconds(partial(train, conn, k=4, classic=True, engine=engine), 1)
        print(f"fit, 5000 rows of 300 features, {engine}: {took:.2f} s")


@click.command(help=__doc__)
@click.option("--large", is_flag=True, help="Only the growth to ten times the rows.")
@click.option("--rows", type=click.IntRange(10_000), default=2_000_000, show_default=True)
def main(large: bool, rows: int) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        if not large:
            against_peers(conn, rows)
        growth(conn, rows, large)
        print(f"backend's peak memory: {backend_peak_mb(conn):.0f} MB (target under 1000)")


if __name__ == "__main__":
    main()
