"""The one module that talks to plpy: it runs queries and moves whole columns in and out."""

import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from spoor_kernels import wire
from spoor_kernels.arrays import Columns
from spoor_kernels.errors import KernelError

R = TypeVar("R")
Routine = TypeVar("Routine", bound=Callable[..., Any])

PARAMETER_TYPES = {bool: "boolean", int: "bigint", float: "float8", str: "text", bytes: "bytea"}
PAGES_PER_READ = 2048
ROWS_PER_INSERT = 20_000  # A query holds the GIL, so other threads go on only between two.

# A domain has the send function of its base type.
SEND_FUNCTIONS = """
SELECT array_agg(typsend::text ORDER BY attnum) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = $1::regclass AND attnum > 0
"""
# COPY cannot apply a table's row-level security.
MAY_COPY_INTO = """
SELECT pg_has_role('pg_read_server_files', 'USAGE') AND NOT row_security_active($1::regclass)
"""
# One statement reads every range of pages, so that all chunks come from one snapshot.
# IS TRUE hides the condition from indexes, which would fetch all its rows again for each range.
CHUNK_QUERY = """
SELECT chunk.*
FROM generate_series(0, {last_page}, {step}) AS spoor_page, LATERAL (
    SELECT count(*) AS size, {aggregates}
    FROM {source}
    WHERE ctid >= format('(%s,0)', spoor_page)::tid
      AND ctid < format('(%s,0)', CASE WHEN spoor_page + {step} > {last_page} THEN 4294967295
                                       ELSE spoor_page + {step} END)::tid
      AND ({where}) IS TRUE
) AS chunk
"""


class Database:
    """The calling session. Queries run with the caller's rights."""

    # Private to the server, and relative to its data directory.
    scratch_folder = "pgsql_tmp_spoor"

    def __init__(self) -> None:
        import plpy

        self._plpy = plpy

    def rows(self, query: str, *parameters: bool | int | float | str | bytes) -> list[Any]:
        """Run a query with parameters $1, $2 and so on; each row is a dict."""
        plan = self._plpy.prepare(query, [PARAMETER_TYPES[type(each)] for each in parameters])
        return list(plan.execute(list(parameters)))

    def parallel_rows(self, query: str) -> list[Any]:
        """The same, with parallel workers, which a prepared query never gets."""
        return list(self._plpy.execute(query))

    def value(self, query: str, *parameters: bool | int | float | str | bytes) -> Any:
        (row,) = self.rows(query, *parameters)
        (found,) = row.values()
        return found

    def tick(self) -> None:
        """Let a cancel through. Call it several times a second: nothing else stops a kernel."""
        self._plpy.execute("SELECT")

    def progress(self, message: str) -> None:
        self.rows("SELECT spoor._progress($1)", message)

    def read(
        self, source: str, columns: Mapping[str, tuple[str, str]], where: str = "true"
    ) -> Iterator[Columns]:
        """Yield the rows of `source` in chunks of bounded size, in no particular order.

        `columns` maps a name to an SQL expression that is never NULL and its type of `wire`,
        or else "text", which comes as an array of UTF-8 bytes objects, or "joined text", which
        comes as one array of bytes with a zero after each row's.
        """
        (pages,) = self.rows("SELECT * FROM spoor._heap_pages($1::regclass)", source)
        if pages["total"] is not None:
            step = max(1, PAGES_PER_READ * pages["longest"] // pages["total"])
            yield from self._read_heap(source, columns, where, pages["longest"], step)
            return
        selected = ", ".join(f"{sql} AS c{n}" for n, (sql, _) in enumerate(columns.values()))
        copied = {name: (f"c{n}", kind) for n, (name, (_, kind)) in enumerate(columns.items())}
        query = f"SELECT {selected} FROM {source} WHERE {where}"
        copy = self.value("SELECT spoor._work_table($1)::text", query)
        longest = self.value("SELECT coalesce(total, 0) FROM spoor._heap_pages($1::regclass)", copy)
        yield from self._read_heap(copy, copied, "true", longest, PAGES_PER_READ)

    def write(self, target: str, columns: Columns, chances: str = "") -> None:
        """Append rows to `target`. The column `chances` is rounded to four places.

        COPY from a file takes a quarter of the time, but few roles have the right to it.
        """
        selected = dict(zip(columns, columns, strict=True))
        if chances:
            columns = columns | {chances: np.rint(columns[chances] * 10_000).astype(np.int32)}
            selected[chances] = f"{chances} / 10000::float8"
        if sys.platform != "linux" or not self.value(MAY_COPY_INTO, target):
            self.insert(target, columns, ", ".join(selected.values()))
            return
        arrays = [each / 10_000 if name == chances else each for name, each in columns.items()]
        data = wire.copy_data(arrays, self.value(SEND_FUNCTIONS, target))
        # The file has no name, so it goes with the backend, however that ends.
        with tempfile.TemporaryFile(dir=self.scratch_folder) as file:
            file.write(data)
            file.flush()
            self._plpy.execute(
                f"COPY {target} FROM '/proc/self/fd/{file.fileno()}' (FORMAT binary)"
            )

    def insert(self, target: str, columns: Columns, select: str) -> None:
        """Append the rows that `select` computes from the columns, by name."""
        arrays = ", ".join(
            f"unnest(${n}::{wire.SQL_TYPES[values.dtype]}[]) AS {name}"
            for n, (name, values) in enumerate(columns.items(), start=1)
        )
        query = f"INSERT INTO {target} SELECT {select} FROM (SELECT {arrays}) AS given"
        size = len(next(iter(columns.values())))
        for start in range(0, size, ROWS_PER_INSERT):
            rows = slice(start, start + ROWS_PER_INSERT)
            self.rows(query, *(wire.array_literal(values[rows]) for values in columns.values()))

    def _read_heap(
        self, source: str, columns: Mapping[str, tuple[str, str]], where: str, pages: int, step: int
    ) -> Iterator[Columns]:
        groups = wire.travelling_together(columns)
        aggregates = ", ".join(
            f"string_agg({wire.packed([columns[name] for name in group])}, '') AS c{n}"
            for n, group in enumerate(groups)
        )
        query = CHUNK_QUERY.format(
            last_page=max(pages - 1, 0),
            step=step,
            aggregates=aggregates,
            source=source,
            where=where,
        )
        cursor = self._plpy.cursor(query)
        while fetched := cursor.fetch(1):
            if size := fetched[0]["size"]:
                chunk: Columns = {}
                for n, group in enumerate(groups):
                    chunk |= wire.unpack(
                        group, fetched[0][f"c{n}"] or b"", columns[group[0]][1], size
                    )
                yield {name: chunk[name] for name in columns}
        cursor.close()


def call(routine: Callable[..., R], *arguments: Any) -> R:
    """Run `routine(db, *arguments)` for a PL/Python function."""
    with _reporting_errors():
        return routine(Database(), *arguments)


def call_json(routine: Callable[..., Any], *arguments: Any) -> str:
    """The same, for a function that returns json or jsonb."""
    return json.dumps(call(routine, *arguments), allow_nan=False, default=lambda x: x.tolist())


def entry(routine: Routine) -> Routine:
    """Let any SQL caller run `routine(db, **arguments)` through spoor._kernel."""
    vars(routine)["is_entry"] = True
    return routine


def call_entry(db: Database, name: str, arguments: str) -> Any:
    routine = None
    if re.fullmatch(r"[a-z]\w*(\.[a-z]\w*)+", name):
        module, _, function = name.rpartition(".")
        routine = getattr(import_module(f"spoor_kernels.{module}"), function, None)
    if routine is None or not hasattr(routine, "is_entry"):
        raise KernelError(f"there is no kernel {name!r}")
    return routine(db, **json.loads(arguments))


def stream(routine: Callable[..., Iterator[R]], *arguments: Any) -> Iterator[R]:
    """The same, for a function that returns a set.

    The first row is made at once: PL/Python hides a later error's message in its detail.
    """

    def rows() -> Iterator[R]:
        with _reporting_errors():
            yield from routine(Database(), *arguments)

    rest = rows()
    return chain(list(islice(rest, 1)), rest)


@contextmanager
def _reporting_errors() -> Iterator[None]:
    import plpy

    try:
        yield
    except KernelError as error:
        reported = _renamed(plpy.Error)(str(error))
        reported.sqlstate, reported.hint = error.sqlstate, error.hint
        raise reported from None
    except plpy.SPIError as error:
        reported = _renamed(plpy.SPIError)(str(error))
        vars(reported).update(vars(error))
        raise reported from None


def _renamed(kind: type) -> Any:
    """PL/Python starts every message with the name of the exception's class."""
    return type("pg_spoor", (kind,), {"__module__": "builtins"})
