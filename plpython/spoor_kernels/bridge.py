"""The one module that talks to plpy: it runs queries and moves whole columns in and out."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from spoor_kernels.arrays import Array, Columns
from spoor_kernels.errors import BadData, KernelError

R = TypeVar("R")
Routine = TypeVar("Routine", bound=Callable[..., Any])

# SQL type: its binary send function, and the same bytes as numpy sees them.
WIRE_FORMATS = {
    # Microseconds since 2000. They come first, so that SQL_TYPES ends up with bigint for int64.
    "timestamp": ("timestamp_send", ">i8"),
    "timestamptz": ("timestamptz_send", ">i8"),
    "boolean": ("boolsend", "?"),
    "integer": ("int4send", ">i4"),
    "bigint": ("int8send", ">i8"),
    "real": ("float4send", ">f4"),
    "float8": ("float8send", ">f8"),
}
SQL_TYPES = {np.dtype(wire).newbyteorder("="): name for name, (_, wire) in WIRE_FORMATS.items()}
# A call of a send function costs more than its bytes. SQL type: how many values can share one,
# and how. A boolean needs none.
SHARED_SENDS = {
    "float8": (4, "lseg_send(lseg(point({}, {}), point({}, {})))"),
    "integer": (2, "int8send(({}::bigint << 32) | ({} & 4294967295))"),
    "boolean": (1, r"CASE {} WHEN true THEN E'\\001'::bytea WHEN false THEN E'\\000' END"),
}
PARAMETER_TYPES = {bool: "boolean", int: "bigint", float: "float8", str: "text", bytes: "bytea"}
PAGES_PER_READ = 2048
ROWS_PER_WRITE = 20_000  # A query holds the GIL, so other threads go on only between two.

# One statement reads every range of pages, so that all chunks come from one snapshot.
CHUNK_QUERY = """
SELECT chunk.*
FROM generate_series(0, {last_page}, {step}) AS spoor_page, LATERAL (
    SELECT count(*) AS size, {aggregates}
    FROM {source}
    WHERE ctid >= format('(%s,0)', spoor_page)::tid
      AND ctid < format('(%s,0)', CASE WHEN spoor_page + {step} > {last_page} THEN 4294967295
                                       ELSE spoor_page + {step} END)::tid
      AND ({where})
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

        `columns` maps a name to an SQL expression that is never NULL and its type in WIRE_FORMATS,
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
        with self.work_table(f"SELECT {selected} FROM {source} WHERE {where}") as copy:
            longest = self.value(
                "SELECT coalesce(total, 0) FROM spoor._heap_pages($1::regclass)", copy
            )
            yield from self._read_heap(copy, copied, "true", longest, PAGES_PER_READ)

    def write(self, target: str, columns: Columns, select: str = "*") -> None:
        """Append rows to `target`. `select` may compute them from the columns, by name."""
        arrays = ", ".join(
            f"unnest(${n}::{SQL_TYPES[values.dtype]}[]) AS {name}"
            for n, (name, values) in enumerate(columns.items(), start=1)
        )
        query = f"INSERT INTO {target} SELECT {select} FROM (SELECT {arrays}) AS given"
        size = len(next(iter(columns.values())))
        for start in range(0, size, ROWS_PER_WRITE):
            stop = start + ROWS_PER_WRITE
            self.rows(query, *(array_literal(values[start:stop]) for values in columns.values()))

    @contextmanager
    def work_table(self, query: str) -> Iterator[str]:
        """A temporary table. After an error it is the rollback that removes it."""
        table = self.value("SELECT spoor._work_table($1)::text", query)
        yield table
        self.rows("SELECT spoor._drop_tables($1::regclass)", table)

    def _read_heap(
        self, source: str, columns: Mapping[str, tuple[str, str]], where: str, pages: int, step: int
    ) -> Iterator[Columns]:
        groups = _travelling_together(columns)
        aggregates = ", ".join(
            f"string_agg({_packed([columns[name] for name in group])}, '') AS c{n}"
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
                    chunk |= _unpack(group, fetched[0][f"c{n}"] or b"", columns[group[0]][1], size)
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


def array_literal(values: Array) -> str:
    """Text, because PL/Python converts a list far more slowly than the server parses this."""
    if values.dtype.kind != "i" or len(values) < 500 or values.min() < 0:
        return "{" + str(values.tolist())[1:-1] + "}"
    # Four digits at a time from a table is several times as fast again. Blanks may lead a value.
    digits = len(str(values.max()))
    groups = (digits + 3) // 4
    cells = np.empty(len(values), [("digits", "S4", (groups,)), ("comma", "S1")])
    cells["comma"] = b","
    for group in reversed(range(groups)):
        higher = values // 10_000
        rows = values - higher * 10_000 + (higher == 0) * 10_000
        if group < groups - 1:
            rows += (values == 0) * 10_000
        cells["digits"][:, group], values = _digit_groups()[rows], higher
    # The server parses a blank as slowly as a digit, so those that all values have are cut off.
    text = cells.view(np.uint8).reshape(len(cells), -1)[:, -digits - 1 :].tobytes()
    return "{" + text[:-1].decode() + "}"


def unpack_array(sent: bytes, kind: str) -> Array:
    """The result of array_send on an array of one dimension and no NULLs."""
    wire = np.dtype(WIRE_FORMATS[kind][1])
    items = np.dtype([("size", ">i4"), ("value", wire)])
    dimensions, has_nulls = np.frombuffer(sent, ">i4", 2)
    if dimensions != 1 or has_nulls or (len(sent) - 20) % items.itemsize:
        raise BadData(f"expected a list of {kind} values without NULLs")
    return np.frombuffer(sent, items, offset=20)["value"].astype(wire.newbyteorder("="))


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


@cache
def _digit_groups() -> Array:
    """0000 to 9999; the same with leading blanks; and all blanks."""
    padded = [form % n for form in (b"%04d", b"%4d") for n in range(10_000)]
    return np.array([*padded, b"    "])


def _travelling_together(columns: Mapping[str, tuple[str, str]]) -> list[list[str]]:
    groups: list[list[str]] = []
    for kind, (size, _) in SHARED_SENDS.items():
        names = [name for name in columns if columns[name][1] == kind]
        groups += [names[start : start + size] for start in range(0, len(names) - size + 1, size)]
    together = set(chain(*groups))
    return groups + [[name] for name in columns if name not in together]


def _packed(group: list[tuple[str, str]]) -> str:
    sql, kind = group[0]
    if kind in SHARED_SENDS and len(group) == SHARED_SENDS[kind][0]:
        return SHARED_SENDS[kind][1].format(*(f"({sql})::{kind}" for sql, _ in group))
    if kind.endswith("text"):  # No text holds a zero byte.
        return rf"convert_to(({sql})::text, 'UTF8') || E'\\000'::bytea"
    return f"{WIRE_FORMATS[kind][0]}(({sql})::{kind})"


def _unpack(names: list[str], packed: bytes, kind: str, size: int) -> Columns:
    if kind == "joined text":
        joined = np.frombuffer(packed, np.uint8)
        if len(joined) - np.count_nonzero(joined) != size:
            raise BadData(f"{names[0]} is NULL in some rows")
        return {names[0]: joined}
    if kind == "text":
        values = np.array(packed.split(b"\0")[:-1], object)
    else:
        values = np.frombuffer(packed, WIRE_FORMATS[kind][1])
    # string_agg skips NULLs, which would shift this column against the others.
    if len(values) != size * len(names):
        raise BadData(f"{' or '.join(names)} is NULL in some rows")
    native = values.dtype.newbyteorder("=")
    return {name: values[n :: len(names)].astype(native) for n, name in enumerate(names)}
