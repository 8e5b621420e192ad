"""Splits lines into JSON objects or CSV rows, for the formats that are written in those."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from pg_spoor.readers.records import Rejected
from pg_spoor.readers.source import RecordTooLong, Source

JsonObject = dict[str, Any]
# JSON can spell what PostgreSQL's text cannot hold: a NUL, and half of a surrogate pair.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Numbers are kept as written. nginx writes tabs as they are.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def json_objects(lines: Iterable[str]) -> Iterator[tuple[int, JsonObject] | Rejected]:
    for number, line in enumerate(lines, start=1):
        if (found := json_object(line)) is not None:
            yield number, found
        elif line.strip():
            yield Rejected(number, "not a JSON object")


def json_object(line: str) -> JsonObject | None:
    if "\\x" in line:  # nginx's default escapes are not JSON's.
        line = re.sub(r"\\.", lambda match: r"\\x" if match[0] == r"\x" else match[0], line)
    try:
        found = DECODER.decode(line.lstrip("\ufeff"))
    except (RecursionError, ValueError):
        return None
    return found if isinstance(found, dict) else None


def json_head(head: list[str]) -> list[JsonObject]:
    """The objects among a file's first lines. One after a tab is part of a statement."""
    return _json_head(tuple(line for line in head if line[:1] in ("{", " ", "\ufeff")))


@lru_cache(maxsize=1)
def _json_head(lines: tuple[str, ...]) -> list[JsonObject]:
    return [found for found in map(json_object, lines) if found]


def json_text(value: object) -> str:
    """A JSON value as text that a database can store; empty for null."""
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    return UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], value)


def csv_rows(
    source: Source,
    lines: Iterable[str],
    delimiter: str = ",",
    trim: bool = True,
    lines_before: int = 0,
) -> Iterator[tuple[range, list[str] | None]]:
    """Each row with the numbers of its lines. A row whose quotes are wrong is None."""
    start, size = lines_before + 1, 0

    def limited() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line) + 1) > source.limit:
                raise RecordTooLong(start, source.limit_mb)
            yield line + "\n"

    csv.field_size_limit((1 << 31) - 1)
    reader = csv.reader(limited(), delimiter=delimiter, skipinitialspace=trim, strict=True)
    while True:
        try:
            row = next(reader)
        except csv.Error:
            row = None
        except StopIteration:
            return
        stop = lines_before + reader.line_num + 1
        yield range(start, stop), row
        start, size = stop, 0
