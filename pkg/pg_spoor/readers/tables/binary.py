"""Tables in files that are not text: Parquet, and a spreadsheet's workbook."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import TEXT
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables.columns import parts_found
from pg_spoor.readers.tables.delimited import LINES_ABOVE_HEADER
from pg_spoor.readers.tables.objects import as_json, storable
from pg_spoor.readers.tables.rows import Cells, Found, Table, check_width, plain_name

PARQUET_START = b"PAR1"
ZIP_START = b"PK\3\4"
# .xlsx and .ods are zip archives with one of these entries. .xls has a container of its own.
WORKBOOK_ENTRIES = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")
BATCH_CELLS = 300_000


class Parquet(Source):
    """It has no text. Its "lines" are the numbers of the batches of rows that are to be read."""

    @cached_property
    def head(self) -> list[str]:
        return ["0"]

    def lines(self) -> Iterator[str]:
        return map(str, count())

    def table(self) -> Table:
        from pyarrow.parquet import ParquetFile

        with _readable("Parquet"), ParquetFile(self.path) as file:
            names = [plain_name(name) for name in file.schema_arrow.names]
        check_width(len(names))

        def read(lines: Iterable[str]) -> Found:
            rows_read = 0
            with _readable("Parquet"), ParquetFile(self.path) as file:
                batches = file.iter_batches(BATCH_CELLS // max(file.metadata.num_columns, 1))
                for _, batch in zip(lines, batches, strict=False):
                    places = rows_read + 1 + np.arange(len(batch))
                    yield Cells(places, list(map(_as_text, batch.columns)))
                    rows_read += len(batch)

        return Table(names, read)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.UuidType):
        return pc.utf8_trim(as_json(column), '"')
    if pa.types.is_timestamp(column.type):
        # Without its zone, a time is in UTC, and is written many times faster.
        texts = column.cast(pa.timestamp("us"), safe=False).cast(TEXT)
        return pc.binary_join_element_wise(texts, "Z", "") if column.type.tz else texts
    return storable(column.cast(TEXT))


class Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]


def _usual_parts(sheet: Sheet) -> int:
    headers = ([plain_name(str(cell)) for cell in row] for row in sheet.rows[:LINES_ABOVE_HEADER])
    return max(len(parts_found(names)) for names in headers)


class Workbook(Source):
    """As CSV, the first sheet whose header has most of the usual columns."""

    def _texts(self) -> Iterator[str]:
        rows = iter(self._sheet.rows)
        while some := list(islice(rows, 5000)):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in some)
            yield text.getvalue()

    @property
    def other_sheets(self) -> list[str]:
        return [sheet.name for sheet in self._sheets if sheet is not self._sheet]

    @cached_property
    def _sheet(self) -> Sheet:
        return max(self._sheets, key=_usual_parts, default=Sheet("", [[""]]))

    @cached_property
    def _sheets(self) -> list[Sheet]:
        """Those that are not empty."""
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with self.path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            sheets = (
                Sheet(name, book.get_sheet_by_name(name, load_merged_cells=False).to_python())
                for name in book.sheet_names
            )
            return [sheet for sheet in sheets if sheet.rows]
        except CalamineError:
            raise InputError("it is a damaged workbook, or another kind of document") from None


def _cell(value: object) -> object:
    """A spreadsheet keeps every number as a fraction, and user 7 is not 7.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.isoformat() if isinstance(value, date) else value


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException):
        raise InputError(f"it is damaged {kind}, or has a column that is not text") from None
