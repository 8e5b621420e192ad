"""Finds the header and the rows of a table in CSV."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import TEXT, Flags, flags
from pg_spoor.readers.encoded import csv_rows
from pg_spoor.readers.records import Rejected, RepeatedHeader
from pg_spoor.readers.source import Source, in_chunks
from pg_spoor.readers.tables.rows import Cells, Found, Table, check_width, plain_name

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 30
LONGEST_HEADER = 20_000


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def headers(head: list[str]) -> Iterator[Header]:
    """Each way to read one of the first lines as the header."""
    for number, whole in enumerate(head[:LINES_ABOVE_HEADER], start=1):
        line = _flat(whole)
        for delimiter in DELIMITERS:
            rows = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            yield Header(number, delimiter, [plain_name(name) for name in next(rows, [])])


def _flat(line: str) -> str:
    return line[:LONGEST_HEADER].replace("\r", " ").replace("\n", " ")


def widths(lines: list[str], delimiter: str) -> list[int]:
    """How many fields each of these lines has, if it is a row."""
    cut = (_flat(line) for line in lines if line.strip())
    return [len(next(csv.reader([line], delimiter=delimiter))) for line in cut]


def table(source: Source, score: Callable[[list[str]], int]) -> Table:
    """The header is the first line whose names have the best `score`, and then the most names."""
    header = max(
        headers(source.head),
        key=lambda each: (points := score(each.names), points and sum(map(bool, each.names))),
    )
    if not score(header.names):
        header = max(headers(source.head), key=lambda each: sum(map(bool, each.names)))
    check_width(len(header.names))
    return Table(header.names, lambda lines: _read(source, iter(lines), header))


def _read(source: Source, lines: Iterator[str], header: Header) -> Found:
    """Arrow reads regular lines. Others are read one by one, to tell what is wrong with each."""
    lines_read = len(list(islice(lines, header.line)))
    for chunk in in_chunks(lines):
        if columns := _regular_columns(chunk, header):
            cells = Cells(lines_read + 1 + np.arange(len(chunk)), columns)
        else:
            cells, rejected = _irregular_cells(source, chunk, lines, lines_read, header)
            yield from rejected
        lines_read += len(chunk)
        yield from _without_other_lines(cells, header)


def _regular_columns(lines: list[str], header: Header) -> list[pa.Array] | None:
    """If each line is one row, with all its fields and no stray quotation mark."""
    text = "\n".join(lines) + "\n"
    if '"' in text:
        field = rf'(?:"(?:[^"\n]|"")*"|[^"\n{header.delimiter}]*)'
        pattern = rf"^(?:{field}[\n{header.delimiter}])*$"
        if not pc.match_substring_regex(pa.scalar(text), pattern).as_py():
            return None
    data, names = text.encode(), list(map(str, range(len(header.names))))
    try:
        found = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    return [each.combine_chunks() for each in found.columns] if len(found) == len(lines) else None


def _irregular_cells(
    source: Source, chunk: list[str], later: Iterable[str], lines_read: int, header: Header
) -> tuple[Cells, list[Rejected]]:
    """If the last row goes on in `later` lines, `chunk` gains them."""

    def lines() -> Iterator[str]:
        yield from chunk
        for line in later:
            chunk.append(line)
            yield line

    width = len(header.names)
    named = max((place + 1 for place, name in enumerate(header.names) if name), default=0)
    places, rows, rejected = [], [], []
    for numbers, row in csv_rows(source, lines(), header.delimiter, lines_before=lines_read):
        if row is None and len(numbers) > 1:
            raise InputError(f"the quotation mark in line {numbers.start} is not closed properly")
        if row is None:
            rejected.append(Rejected(numbers.start, "a quotation mark is out of place"))
        elif len(row) >= named and not "".join(row[width:]).strip():
            places.append(numbers.start)
            rows.append((row + [""] * (width - len(row)))[:width])
        elif "".join(row).strip():
            reason = f"{len(row)} fields, where the header has {width}"
            rejected.append(Rejected(numbers.start, reason))
        if numbers.stop > lines_read + len(chunk):
            break
    columns = list(zip(*rows, strict=True)) or [()] * width
    return Cells(np.array(places, np.int64), [pa.array(each, TEXT) for each in columns]), rejected


def _without_other_lines(cells: Cells, header: Header) -> Found:
    """Leaves out empty rows, and the header that each of several joined files has."""
    is_empty = _in_every_column(cells, [r"^\s*$"] * len(header.names))
    spellings = [rf"(?i)^\W*{re.sub('_', '[^[:alnum:]]+', name)}\W*$" for name in header.names]
    is_header = _in_every_column(cells, spellings) & ~is_empty & (len(header.names) > 1)
    yield from map(RepeatedHeader, cells.lines[is_header].tolist())
    is_row = ~(is_empty | is_header)
    if is_row.all():
        yield cells
    else:
        yield Cells(cells.lines[is_row], [column.filter(is_row) for column in cells.columns])


def _in_every_column(cells: Cells, patterns: list[str]) -> Flags:
    """The rows in which each column matches its pattern."""
    found = np.ones(len(cells.lines), bool)
    for column, pattern in zip(cells.columns, patterns, strict=True):
        if found.any():
            encoded = (column if found.all() else column.filter(found)).dictionary_encode()
            matches = pc.match_substring_regex(encoded.dictionary, pattern)
            found[found] = flags(matches.take(encoded.indices))
    return found
