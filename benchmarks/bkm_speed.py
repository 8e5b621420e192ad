"""The classifier's speed against an export to scikit-learn, its growth, and its memory."""

import io
from functools import partial

import click
import pandas as pd
from harness import backend_peak_mb, compare, scratch_database, seconds
from psycopg import sql
from sklearn.cluster import KMeans

from pg_spoor.base.queries import Connection, call
from pg_spoor.experiments._classes import generate_points
from pg_spoor.server.connections import open_connection

ROWS = 2_000_000


def new_points(conn: Connection, n: int, d: int) -> None:
    conn.execute("DROP TABLE IF EXISTS points CASCADE")
    generate_points(conn, sql.Identifier("points"), n, d)
    conn.execute("VACUUM points")
    conn.execute("CREATE VIEW statistics AS SELECT * FROM spoor.bkm_e_step('m', 'points')")


def train(conn: Connection, **arguments: object) -> None:
    call(conn, "train_bkm", model="m", source="points", label="class", **arguments)


def iterate(conn: Connection) -> None:
    conn.execute("SELECT spoor.bkm_m_step('m', 'statistics')")


def export_and_fit(conn: Connection) -> None:
    exported = io.BytesIO()
    query = "COPY points (x1, x2, x3, x4, class) TO STDOUT (FORMAT csv, HEADER)"
    with conn.cursor().copy(query) as copy:
        for block in copy:
            exported.write(block)
    exported.seek(0)
    for _, rows in pd.read_csv(exported).groupby("class"):
        KMeans(4, n_init=1, random_state=0).fit(rows.drop(columns="class"))


def against_peers(conn: Connection) -> None:
    new_points(conn, ROWS, 4)
    peer = "COPY, pandas and KMeans", seconds(partial(export_and_fit, conn))
    compare("first fit, k = 4", seconds(partial(train, conn, k=4), 1), *peer, "none")
    compare("fit, k = 4", seconds(partial(train, conn, k=4)), *peer, "at most 0.40")
    compare("fit, k by validation", seconds(partial(train, conn), 1), *peer, "none")
    compare("SQL fit, k = 4", seconds(partial(train, conn, k=4, engine="sql"), 1), *peer, "none")
    scan = seconds(lambda: conn.execute("SELECT sum(x1), sum(x2), sum(x3), sum(x4) FROM points"))
    compare("SQL iteration", seconds(partial(iterate, conn)), "plain scan", scan, "at most 8")
    predict = partial(call, conn, "predict", model="m", source="points", output="predicted")
    compare("predict", seconds(predict, 1), "plain scan", scan, "none")


def costs(conn: Connection, n: int, d: int, k: int) -> tuple[float, float]:
    new_points(conn, n, d)
    return seconds(partial(train, conn, k=k), 2), seconds(partial(iterate, conn), 2)


def growth(conn: Connection, large: bool) -> None:
    n = ROWS if large else ROWS // 8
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
        took = seconds(partial(train, conn, k=4, engine=engine), 1)
        print(f"fit, 5000 rows of 300 features, {engine}: {took:.2f} s")


@click.command(help=__doc__)
@click.option("--large", is_flag=True, help="Only the growth from 2 to 20 million rows.")
def main(large: bool) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        if not large:
            against_peers(conn)
        growth(conn, large)
        print(f"backend's peak memory: {backend_peak_mb(conn):.0f} MB (target under 1000)")


if __name__ == "__main__":
    main()
