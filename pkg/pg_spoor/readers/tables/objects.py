"""Tables of JSON objects, and the keys inside a column that holds JSON."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.readers.arrays import TEXT, flags, in_threads, replaced
from pg_spoor.readers.encoded import json_object, json_text
from pg_spoor.readers.records import Rejected
from pg_spoor.readers.source import Source, in_chunks
from pg_spoor.readers.tables.rows import Cells, Found, Table, check_width, plain_name

OBJECT = r"CASE WHEN json_valid(value) AND regexp_matches(value, '^\s*\{') THEN value END"


def table(source: Source) -> Table:
    """A key may first appear in any line, so the whole file is read for the names."""
    keys: dict[str, str] = {}
    for found in in_threads(lambda lines: _keys(_objects(lines)), in_chunks(source.lines())):
        keys |= {key: plain_name(key) for key in found}
        check_width(len(keys))
    names = list(dict.fromkeys(keys.values()))

    def parse(lines: list[str]) -> tuple[list[str], pa.Array, list[pa.Array]]:
        objects = _objects(lines)
        return lines, objects, _columns(objects, keys)

    def read(lines: Iterable[str]) -> Found:
        lines_read = 0
        for chunk, objects, columns in in_threads(parse, in_chunks(lines)):
            for row in np.flatnonzero(flags(objects.is_null())).tolist():
                if chunk[row].strip():
                    yield Rejected(lines_read + 1 + row, "not a JSON object")
            is_row = flags(pc.invert(pc.match_substring_regex(objects, r"^\s*\{\s*\}")))
            places = lines_read + 1 + np.flatnonzero(is_row)
            yield Cells(places, [column.filter(is_row) for column in columns])
            lines_read += len(chunk)

    return Table(names, read, frozenset(names))


def with_nested(outer: Table, source: Source, wanted: set[str]) -> Table:
    """A nested key that is `wanted`, such as properties.time, becomes a column too."""
    return _with_nested(outer, source, wanted - {*outer.names}, range(len(outer.names)))


def _with_nested(outer: Table, source: Source, wanted: set[str], places: range) -> Table:
    def leads_to_wanted(name: str) -> bool:
        return any(each.startswith(f"{name}_") for each in wanted)

    holders = [place for place in places if leads_to_wanted(outer.names[place])]
    first = next(outer.cells(source.head), None) if holders else None
    keys: dict[int, dict[str, str]] = {
        place: {}
        for place in holders
        if first and pc.starts_with(first.columns[place], "{").true_count
    }
    for cells in outer.cells(source.lines()) if keys else ():
        for place, found in keys.items():
            for key in _keys(_select(OBJECT, cells.columns[place])):
                name = f"{outer.names[place]}_{plain_name(key)}"
                if name not in outer.names and (name in wanted or leads_to_wanted(name)):
                    found[key] = name
    names = [name for found in keys.values() for name in dict.fromkeys(found.values())]
    if not names:
        return outer

    def read(lines: Iterable[str]) -> Found:
        for cells in outer.read(lines):
            if isinstance(cells, Cells):
                for place, found in keys.items():
                    cells.columns.extend(_columns(_select(OBJECT, cells.columns[place]), found))
            yield cells

    wider = Table(outer.names + names, read, outer.keys.union(names))
    return _with_nested(wider, source, wanted, range(len(outer.names), len(wider.names)))


def as_json(column: pa.Array) -> pa.Array:
    return _select("to_json(value)::text", column)


def _objects(lines: list[str]) -> pa.Array:
    """The lines that are objects, and null for the others.

    Python's parser passes some that are not quite JSON, such as those with a bare tab in a string.
    """
    objects = _select(OBJECT, pa.array(lines, TEXT))
    if not objects.null_count:
        return objects
    failed = objects.is_null()
    mended = map(_mended, (lines[row] for row in np.flatnonzero(flags(failed))))
    return pc.replace_with_mask(objects, failed, pa.array(mended, TEXT))


def _mended(line: str) -> str | None:
    if not (found := json_object(line)):
        return None
    return json.dumps({json_text(key): json_text(value) for key, value in found.items()})


def _keys(objects: pa.Array) -> list[str]:
    return list(_select("json_keys(value)", objects).flatten().unique().to_pylist())


def _columns(objects: pa.Array, keys: dict[str, str]) -> list[pa.Array]:
    """The values as text, with one column for all keys that have the same name."""
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    values = _select("json_extract_string(value, ?)", objects, pointers) if keys else None
    columns: dict[str, list[pa.Array]] = {}
    for place, name in enumerate(keys.values()):
        columns.setdefault(name, []).append(pc.list_element(values, place))
    return [storable(pc.coalesce(*alike)) for alike in columns.values()]


def storable(texts: pa.Array) -> pa.Array:
    """PostgreSQL's text cannot hold a NUL."""
    return replaced(texts, {"\0": "\\x00"})


def _select(expression: str, column: pa.Array, *arguments: object) -> pa.Array:
    with _engine().cursor() as cursor:
        cursor.register("given", pa.table({"value": column}))
        found = cursor.sql(f"SELECT {expression} FROM given", params=arguments).to_arrow_table()
    return found.column(0).combine_chunks()


@cache
def _engine() -> Any:
    """DuckDB parses JSON whose values change their types from row to row, as Arrow does not."""
    import duckdb

    return duckdb.connect(config={"threads": 1, "enable_external_access": False})
