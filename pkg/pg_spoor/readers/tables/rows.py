"""What a table is, whatever its file format."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import Integers
from pg_spoor.readers.records import Rejected, RepeatedHeader

MOST_COLUMNS = 500


class Cells(NamedTuple):
    """Some rows: the line of each, and a column of text for each of the table's names."""

    lines: Integers
    columns: list[pa.Array]


Found = Iterator[Cells | Rejected | RepeatedHeader]


class Table(NamedTuple):
    """`keys` are the names that come from JSON, which leaves a key out where it has no value."""

    names: list[str]
    read: Callable[[Iterable[str]], Found]
    keys: frozenset[str] = frozenset()

    def cells(self, lines: Iterable[str]) -> Iterator[Cells]:
        return (found for found in self.read(lines) if isinstance(found, Cells))

    def column(self, name: str, lines: Iterable[str]) -> Iterator[pa.Array]:
        return (cells.columns[self.names.index(name)].drop_null() for cells in self.cells(lines))

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]] | Rejected]:
        """One by one, for a server's log that was saved as a table."""
        for found in self.read(lines):
            if isinstance(found, Cells):
                rows = zip(*(each.fill_null("").to_pylist() for each in found.columns), strict=True)
                yield from zip(found.lines.tolist(), map(list, rows), strict=True)
            elif isinstance(found, Rejected):
                yield found


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """User ID and user-id are both user_id."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"it has over {MOST_COLUMNS} columns")
