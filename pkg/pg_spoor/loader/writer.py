"""Gives staged rows their ids and templates, and sends them to the table by COPY."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from pg_spoor.loader.staging import Stage
from pg_spoor.loader.target import Target
from pg_spoor.loader.templates import Templates
from pg_spoor.readers.arrays import (
    TEXT,
    TIME,
    TYPES,
    Integers,
    bytes_of,
    in_threads,
    per_distinct,
    replaced,
)
from pg_spoor.readers.records import QUERY_LOG, Layout

Columns = dict[str, pa.Array]
COPY_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


class Writer:
    def __init__(self, target: Target, templates: Templates, left_empty: Collection[str]) -> None:
        self._target, self._templates = target, templates
        self._left_empty = left_empty

    def append(self, stage: Stage, ids: Integers, actors: Mapping[str, str]) -> None:
        """Adds the events whose id is not 0. `actors` renames them, unless it is empty."""

        def batches() -> Iterator[Columns]:
            for places, rows in stage.batches(ids > 0):
                columns = {"id": pa.array(ids[places])}
                columns |= self._with_templates(stage.file.reader.layout, rows)
                if actors:
                    columns["actor"] = per_distinct(rows["actor"], actors.__getitem__, TEXT)
                yield columns

        # Other threads format the next batches while the server takes in this one.
        for names, data in in_threads(_as_copy_text, batches()):
            listed = sql.SQL(", ").join(map(sql.Identifier, names))
            query = sql.SQL("COPY {} ({}) FROM STDIN (ENCODING 'UTF8')")
            with self._target.conn.cursor().copy(query.format(self._target.table, listed)) as copy:
                copy.write(data)

    def amend(self, layout: Layout, row: Mapping[str, Any], event_id: int) -> None:
        """Completes an event that was still being written. An older copy takes nothing away."""
        schema = pa.schema({name: TYPES[kind] for name, kind in layout.columns.items()})
        columns = self._with_templates(layout, pa.RecordBatch.from_pylist([row], schema))
        values = {name: column[0].as_py() for name, column in columns.items()}
        if layout.name == QUERY_LOG.name:
            del values["actor"]  # It has the name that the table gave its connection.
        # The user may have edited the event, which needs no change unless its text has.
        event = sql.SQL("event = CASE WHEN raw = {} AND NOT {} THEN event ELSE {} END").format(
            row["raw"], row.get("malformed") is True, values.pop("event")
        )
        changes = [
            sql.SQL("{0} = coalesce({1}, {0})").format(sql.Identifier(name), value)
            for name, value in values.items()
        ]
        query = sql.SQL("UPDATE {} SET {} WHERE id = {}").format(
            self._target.table, sql.SQL(", ").join([event, *changes]), event_id
        )
        self._target.conn.execute(query)

    def _with_templates(self, layout: Layout, rows: pa.RecordBatch) -> Columns:
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        if layout.name == QUERY_LOG.name:
            texts, malformed = rows["raw"].to_pylist(), rows["malformed"].to_pylist()
            events, tags = self._templates.with_tags(layout, texts, malformed)
            columns |= {"event": pa.array(events, TEXT), "tags": pa.array(tags, TEXT)}
        else:
            encoded = rows[layout.template_of].dictionary_encode()
            events = self._templates.of(layout, encoded.dictionary.to_pylist())
            columns["event"] = pa.array(events, TEXT).take(encoded.indices)
        filled = self._target.columns - ({*self._left_empty} - {layout.template_of})
        return {name: column for name, column in columns.items() if name in filled}


def _as_copy_text(columns: Columns) -> tuple[list[str], memoryview]:
    """COPY's text format, which the server reads much faster than CSV."""
    *fields, last = (replaced(_as_text(column), COPY_ESCAPES) for column in columns.values())
    join = partial(pc.binary_join_element_wise, null_handling="replace", null_replacement=r"\N")
    return list(columns), bytes_of(join(*fields, join(last, "\n", ""), "\t"))


def _as_text(column: pa.Array) -> pa.Array:
    if column.type == TIME:
        # Arrow writes a time without its zone many times faster.
        return pc.binary_join_element_wise(column.cast(pa.timestamp("us")).cast(TEXT), "+00", "")
    if column.type == TYPES["text[]"]:
        escaped = pc.replace_substring_regex(column.values, r'["\\]', r"\\\0")
        items = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")
        lists = pa.ListArray.from_arrays(column.offsets, items, mask=column.is_null())
        return pc.binary_join_element_wise("{", pc.binary_join(lists, ","), "}", "")
    return column.cast(TEXT)
