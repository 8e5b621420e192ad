"""Finds the header and the rows of a table in CSV or JSON Lines."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from pg_spoor.base.errors import InputError
from pg_spoor.readers.encoded import JsonObject, csv_rows, json_objects, json_text
from pg_spoor.readers.records import Rejected
from pg_spoor.readers.source import Source

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 30
LONGEST_HEADER = 20_000
MOST_COLUMNS = 500


class Table(NamedTuple):
    """`rows` yields the line number and the cells of each row, one for each of `names`."""

    names: list[str]
    rows: Callable[[Iterable[str]], Iterator[tuple[int, list[str]] | Rejected]]


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """User ID and user-id are both user_id."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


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


def delimited(source: Source, score: Callable[[list[str]], int]) -> Table:
    """The header is the first line whose names have the best `score`, and then the most names."""
    header = max(
        headers(source.head),
        key=lambda each: (score(each.names), score(each.names) and sum(map(bool, each.names))),
    )
    if not score(header.names):
        header = max(headers(source.head), key=lambda each: sum(map(bool, each.names)))
    _check_width(header.names)
    return Table(header.names, lambda lines: _delimited_rows(source, lines, header))


def _delimited_rows(
    source: Source, lines: Iterable[str], header: Header
) -> Iterator[tuple[int, list[str]] | Rejected]:
    width = len(header.names)
    named = max((place + 1 for place, name in enumerate(header.names) if name), default=0)
    below = (line if number > header.line else "" for number, line in enumerate(lines, start=1))
    for numbers, row in csv_rows(source, below, header.delimiter):
        if row is None and len(numbers) > 1:
            raise InputError(f"the quotation mark in line {numbers.start} is not closed properly")
        if row is None:
            yield Rejected(numbers.start, "a quotation mark is out of place")
        elif not "".join(row).strip() or _repeats(header, row):
            continue
        elif len(row) < named or "".join(row[width:]).strip():
            yield Rejected(numbers.start, f"{len(row)} fields, where the header has {width}")
        else:
            yield numbers.start, (row + [""] * (width - len(row)))[:width]


def _repeats(header: Header, row: list[str]) -> bool:
    """Files that were joined end to end have their header more than once."""
    return len(row) > 1 and all(
        len(cell) < 1000 and plain_name(cell) == name
        for cell, name in zip(row, header.names, strict=False)
    )


def json_lines(source: Source, wanted: Iterable[str] = ()) -> Table:
    """A key may first appear in any line, so the whole file is read for the names.

    A nested key that is `wanted`, such as user.id, becomes a column too.
    """
    nested = {plain_name(name) for name in wanted} - {""}

    def objects(lines: Iterable[str]) -> Iterator[tuple[int, JsonObject] | Rejected]:
        for found in json_objects(lines):
            if nested and not isinstance(found, Rejected):
                found[1].update(dict(_inner_values(found[1], nested)))
            yield found

    keys: dict[str, str] = {}
    for found in objects(source.lines()):
        if not isinstance(found, Rejected) and not found[1].keys() <= keys.keys():
            keys |= {key: plain_name(key) for key in found[1]}
            _check_width(list(keys))
    names = list(dict.fromkeys(keys.values()))

    def rows(lines: Iterable[str]) -> Iterator[tuple[int, list[str]] | Rejected]:
        for found in objects(lines):
            if isinstance(found, Rejected):
                yield found
            elif cells := {keys.get(key): value for key, value in found[1].items()}:
                yield found[0], [json_text(cells.get(name)) for name in names]

    return Table(names, rows)


def _inner_values(
    outer: JsonObject, wanted: set[str], path: str = ""
) -> Iterator[tuple[str, object]]:
    for key, value in outer.items():
        if path or isinstance(value, dict):
            name = path + plain_name(key)
            if path and name in wanted:
                yield name, value
            if isinstance(value, dict) and any(each.startswith(f"{name}_") for each in wanted):
                yield from _inner_values(value, wanted, f"{name}_")


def _check_width(names: list[str]) -> None:
    if len(names) > MOST_COLUMNS:
        raise InputError(f"it has over {MOST_COLUMNS} columns")
