"""pandas objects as arguments. pandas is optional, and used only if the caller has imported it."""

import json
import math
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from psycopg import sql

from pg_spoor.base.queries import Connection

# By what pandas.api.types.infer_dtype says. Anything else is text.
COLUMN_TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "floating": "float8",
    "mixed-integer-float": "float8",
    "decimal": "numeric",
    "date": "date",
    "datetime": "timestamp",
    "datetime64": "timestamp",
    "timedelta": "interval",
    "timedelta64": "interval",
}


def is_frame(given: object) -> bool:
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def is_labelled_series(given: object) -> bool:
    """Whether it is a Series with names for an index, as a frame's row is."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(given, pandas.Series):
        return False
    return all(isinstance(name, str) for name in given.index)


def without_nan(given: Any) -> Any:
    """Python's own values, with None for NaN and for pandas' NA and NaT, at any depth."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and (given is pandas.NA or given is pandas.NaT):
        return None
    if hasattr(given, "dtype") and given.dtype.kind != "M":
        given = given.tolist()
    if isinstance(given, Mapping):
        return {name: without_nan(each) for name, each in given.items()}
    if isinstance(given, list | tuple):
        return [without_nan(each) for each in given]
    return None if isinstance(given, float) and math.isnan(given) else given


@contextmanager
def temporary_table(conn: Connection, frame: Any) -> Iterator[str]:
    """The name of a table with the frame's rows. Use it inside a transaction.

    Named levels of the index become columns. So does any other, as `id`, unless there is one.
    """
    if any(frame.index.names):
        frame = frame.reset_index(drop=all(name in frame for name in frame.index.names))
    elif "id" not in frame and frame.index.nlevels == 1:
        frame = frame.rename_axis("id").reset_index()
        if not frame["id"].is_unique:
            frame["id"] = range(len(frame))
    table = sql.Identifier("pg_temp", f"frame_{uuid.uuid4().hex}")
    types = {name: _column_type(frame[name]) for name in frame}
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(str(name)), sql.SQL(kind))
        for name, kind in types.items()
    )
    conn.execute(sql.SQL("CREATE TABLE {} ({})").format(table, columns), prepare=False)
    values = [_column_values(frame[name], kind) for name, kind in types.items()]
    with conn.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
        for row in zip(*values, strict=True):
            copy.write_row(row)
    conn.execute(sql.SQL("ANALYZE {}").format(table), prepare=False)
    yield table.as_string()
    # After an error it is the rollback that removes it.
    conn.execute(sql.SQL("DROP TABLE {}").format(table), prepare=False)


def _column_type(column: Any) -> str:
    present = column.dropna()
    if column.dtype == "category":
        present = present.astype(column.cat.categories.dtype)
    kind = COLUMN_TYPES.get(sys.modules["pandas"].api.types.infer_dtype(present), "text")
    first = next(iter(present), None)
    if kind == "timestamp" and getattr(first, "tzinfo", None):
        return "timestamptz"
    if isinstance(first, Mapping):
        return "jsonb"
    return "float8[]" if _is_vector(first) else kind


def _is_vector(cell: object) -> bool:
    items = without_nan(cell)
    return isinstance(items, list) and all(isinstance(x, int | float | None) for x in items)


def _column_values(column: Any, kind: str) -> list[object]:
    cells = column.astype(object).where(column.notna(), None).tolist()
    if kind == "jsonb":
        return [None if cell is None else json.dumps(without_nan(cell)) for cell in cells]
    if kind == "float8[]":
        return [None if cell is None else _as_floats(cell) for cell in cells]
    if kind == "text":
        # psycopg has no form for some cells, such as the intervals of pandas.cut.
        return [None if cell is None else str(cell) for cell in cells]
    return list(cells)


def _as_floats(vector: object) -> list[float | None]:
    return [None if x is None else float(x) for x in without_nan(vector)]
