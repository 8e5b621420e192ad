"""Tables for the classifier's experiments: CSV files loaded, and points generated."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from xopen import xopen

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, Row, call

FOLDS = 5


@dataclass(frozen=True)
class DataSet:
    name: str
    features: NDArray[np.float64]
    labels: NDArray[np.str_]


def read_data_sets(folder: Path) -> list[DataSet]:
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.*")])
    if not paths:
        raise InputError(f"{folder} holds no CSV file")
    return [_read_data_set(path) for path in paths]


def _read_data_set(path: Path) -> DataSet:
    """A header, then rows of numbers with the class last. A column named id is no feature."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", newline="") as file:
            header, *lines = filter(None, csv.reader(file))
        if not lines or any(len(line) != len(header) for line in lines):
            raise ValueError("every row must be as long as the header")
        cells = np.array([line for line in lines if line[-1]]).reshape(-1, len(header))
        numbers = cells[:, [n for n, name in enumerate(header[:-1]) if name != "id"]]
        features = np.vectorize(lambda cell: float(str(cell) or "nan"), otypes=[float])(numbers)
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"{path} is not a table of numbers and a class: {error}") from error
    return DataSet(path.name.partition(".csv")[0], features, cells[:, -1])


def cross_validate(conn: Connection, data: DataSet, engine: str, **options: object) -> list[Row]:
    """Measures over folds by row number: of all rows, then of each class. Nothing is kept."""
    columns = "".join(f"x{j + 1} float8, " for j in range(data.features.shape[1]))
    with conn.transaction(force_rollback=True):
        conn.execute(f"CREATE TEMP TABLE spoor_examples (id int, fold int, {columns} class text)")
        with conn.cursor().copy("COPY spoor_examples FROM STDIN") as copy:
            for n, (x, label) in enumerate(zip(data.features.tolist(), data.labels, strict=True)):
                copy.write_row(
                    [n, n % FOLDS, *(None if np.isnan(each) else each for each in x), str(label)]
                )
        model = f"experiment {conn.info.backend_pid}"
        features = [f"x{j + 1}" for j in range(data.features.shape[1])]
        given = {"model": model, "source": "spoor_examples", "engine": engine}
        call(conn, "train_bkm", **given, label="class", features=features, **options)
        return call(conn, "cross_validate", **given, fold="fold")


def generate_points(
    conn: Connection, table: sql.Identifier, n: int, d: int, classes: int = 2
) -> None:
    """Rows (id, x1, ..., class) of classes that are each a mixture of four Gaussians."""
    centres = np.random.default_rng(0).normal(0, 2, (d, 4 * classes))
    normal = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
    features = sql.SQL(", ").join(
        sql.SQL("({}::float8[])[id % {} + 1] + {} AS {}").format(
            row.tolist(), 4 * classes, sql.SQL(normal), sql.Identifier(f"x{j + 1}")
        )
        for j, row in enumerate(centres)
    )
    conn.execute("SELECT setseed(0)")
    conn.execute(
        sql.SQL(
            "CREATE TABLE {} AS SELECT id, {}, id % {} AS class FROM generate_series(1, {}) AS id"
        ).format(table, features, classes, n)
    )
    conn.execute(sql.SQL("ANALYZE {}").format(table))
