"""Brings what is to be analysed, files or a table, into one temporary table."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, result
from pg_spoor.base.wording import counted
from pg_spoor.loader import load
from pg_spoor.loader.results import columns_in_words
from pg_spoor.readers.records import ACCESS_LOG, DIALECTS, EVENT_TABLE, Layout, Options
from pg_spoor.readers.tables.columns import kept_name
from pg_spoor.report.own_table import OwnTable

EVENTS = "pg_temp.analyzed_events"
# Further columns of text: the name that each is to have, and the user's name for it.
Extra = Mapping[str, str]


@dataclass(frozen=True)
class Input:
    """`kind` names a subpackage. `summary` goes to summary.json, and `said` to the terminal."""

    kind: str
    layout: Layout
    events: int
    summary: Mapping[str, Any]
    said: str


def from_files(
    conn: Connection,
    files: Sequence[Path],
    options: Options,
    extra: Extra | None = None,
    before_reading: Callable[[Layout], object] = lambda layout: None,
) -> Input:
    options = replace(options, nested=list((extra or {}).values()))
    loaded = load(conn, files, EVENTS, options, left_empty=["raw"], before_reading=before_reading)
    for name, given in (extra or {}).items():
        _add_column(conn, loaded.layout, name, given)
    described = [
        {
            "name": file.path.name,
            "format": file.format,
            "events": file.events,
            "rejected": file.rejected,
            "rejections": [each._asdict() for each in file.rejections],
            "warnings": file.warnings,
        }
        for file in loaded.files
    ]
    summary = {"rejected": loaded.rejected, "files": described}
    if loaded.columns:
        summary["columns"] = _listed(loaded.columns)
    kind = kind_of(conn, EVENTS, loaded.layout)
    return Input(kind, loaded.layout, loaded.events, summary, str(loaded))


def from_table(conn: Connection, name: str, options: Options, extra: Extra | None = None) -> Input:
    """The table is read once, and nothing but the right to read it is needed."""
    table = OwnTable(conn, name, options, extra or {})
    if table.is_export:
        with tempfile.TemporaryDirectory(prefix="spoor-") as folder:
            given = from_files(conn, [table.saved_in(Path(folder))], options, extra)
        summary = {**given.summary, "table": name}
        return replace(given, summary=summary, said=given.said.replace(f"{folder}/", ""))
    copied, columns = table.copy_to(EVENTS)
    if not copied:
        raise InputError(f"the table {name} is empty")
    conn.execute(f"ANALYZE {EVENTS} (id, ts, actor, event)")
    used = columns_in_words(columns)
    return Input(
        kind_of(conn, EVENTS, table.layout),
        table.layout,
        copied,
        {"rejected": 0, "files": [], "table": name, "columns": _listed(columns)},
        f"Read {counted(copied, 'event')} from {name}{used and ', with '}{used}.",
    )


def columns_read(
    conn: Connection, name: str, options: Options, extra: Extra | None = None
) -> list[str]:
    """The columns that `from_table` reads."""
    return OwnTable(conn, name, options, extra or {}).columns_read()


def kind_of(conn: Connection, table: str, layout: Layout) -> str:
    """An event table that holds statements gets the report on a query log."""
    if layout.name == ACCESS_LOG.name:
        return "access_log"
    if layout.template == EVENT_TABLE.template:
        holds_statements = result(conn, "_holds_sql", source=table, wanted="raw")
        return "query_log" if holds_statements else "events"
    return "query_log" if layout.template in DIALECTS else "events"


def _listed(columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {part: ", ".join(names) for part, names in columns.items() if names}


def _add_column(conn: Connection, layout: Layout, name: str, given: str) -> None:
    bare = kept_name(given).replace("_", "")
    found = [each for each in layout.extra_columns if each.replace("_", "") == bare]
    if not found:
        others = ", ".join(layout.extra_columns)[:500] or "none"
        raise InputError(f"there is no further column {given!r}; there are {others}")
    if found[0] != name:
        drop = "DROP {1}," if name in layout.extra_columns else ""
        add = f"ALTER TABLE {{0}} {drop} ADD {{1}} text GENERATED ALWAYS AS ({{2}}::text) STORED"
        conn.execute(sql.SQL(add).format(sql.SQL(EVENTS), *map(sql.Identifier, [name, found[0]])))
