"""Brings what is to be analysed, files or a table, into one temporary table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from psycopg import errors, sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, Row, call, rows, table_name, value
from pg_spoor.base.wording import counted
from pg_spoor.loader import load
from pg_spoor.readers.records import ACCESS_LOG, DIALECTS, EVENT_TABLE, QUERY_LOG, Layout, Options
from pg_spoor.readers.tables.events import SAMPLED_ROWS, most_events

EVENTS = "pg_temp.analyzed_events"
COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamp with time zone",
    "actor": "text",
    "event": "text",
}
# A table that `spoor load` made is known by these columns of its layout.
TELLING_COLUMNS = (
    (ACCESS_LOG, ("ip", "path", "status", "user_agent")),
    (QUERY_LOG, ("duration_ms",)),
)
UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
COLUMN_TYPES = """
SELECT attname AS name, atttypid::regtype::text AS type FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
"""
# Each distinct event is asked for its template once.
COPY_EVENTS = """
CREATE TABLE {events} AS
WITH given AS MATERIALIZED (
    SELECT {id} AS id, {ts} AS ts, {actor}::text AS actor, {event}::text COLLATE "C" AS raw
    FROM {table}
), templates AS MATERIALIZED (
    SELECT raw, {template} AS event FROM given GROUP BY raw
)
SELECT id, CASE WHEN ts BETWEEN '0002-01-01' AND '9999-01-01' THEN ts END AS ts,
       actor, event COLLATE "default", raw COLLATE "default"
FROM given LEFT JOIN templates USING (raw)
"""


@dataclass(frozen=True)
class Input:
    """`kind` names a subpackage. `summary` goes to summary.json, and `said` to the terminal."""

    kind: str
    layout: Layout
    events: int
    summary: Mapping[str, Any]
    said: str


def from_files(conn: Connection, files: Sequence[Path], options: Options) -> Input:
    loaded = load(conn, files, EVENTS, options, to_analyze=True)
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
    kind = _kind(loaded.layout, loaded.layout.template)
    return Input(kind, loaded.layout, loaded.events, summary, str(loaded))


def from_table(conn: Connection, name: str, options: Options) -> Input:
    """The table is read once, and nothing but the right to read it is needed."""
    table, types, layout = _examine(conn, name, options)
    if layout is EVENT_TABLE:
        columns = _find_columns(conn, table, options)
        copied = conn.execute(_copy_events(table, columns, types, options)).rowcount
        if value(conn, f"SELECT count(DISTINCT id) FROM {EVENTS}") < copied:
            # A column called id may be something else, such as the id of what was viewed.
            columns["id"] = None
            conn.execute(f"DROP TABLE {EVENTS}")
            conn.execute(_copy_events(table, columns, types, options))
    else:
        columns = {part: part for part in COMMON_COLUMNS}
        copied = conn.execute(_copy_log(table, layout, types)).rowcount
    if not copied:
        raise InputError(f"the table {name} is empty")
    conn.execute(f"ANALYZE {EVENTS} (id, ts, actor, event)")
    used = {part: columns[part] for part in COMMON_COLUMNS if columns[part]}
    named = ", ".join(f"{column} as {part}" for part, column in used.items() if column != part)
    return Input(
        _kind(layout, options.template or layout.template),
        layout,
        copied,
        {"rejected": 0, "files": [], "table": name, "columns": used},
        f"Read {counted(copied, 'event')} from {name}{named and ', with '}{named}.",
    )


def columns_read(conn: Connection, name: str, options: Options) -> list[str]:
    """The columns that `from_table` reads, if the table has them."""
    table, _, layout = _examine(conn, name, options)
    if layout is not EVENT_TABLE:
        return list(_log_columns(layout))
    columns = _find_columns(conn, table, options)
    return [columns[part] for part in COMMON_COLUMNS if columns[part]]


def _examine(
    conn: Connection, name: str, options: Options
) -> tuple[sql.Identifier, dict[str, str], Layout]:
    table = table_name(conn, name)
    if value(conn, "SELECT to_regclass(%s)", [table.as_string()]) is None:
        raise InputError(f"there is no table or view {name}; is --db the right database?")
    types = {row["name"]: row["type"] for row in rows(conn, COLUMN_TYPES, [table.as_string()])}
    layout = EVENT_TABLE if options.columns or options.template else _layout(types)
    # An event table with durations has the same columns as a query log that 0.1.0 loaded.
    if layout is QUERY_LOG and "malformed" not in types and not _holds_statements(conn, table):
        layout = EVENT_TABLE
    return table, types, layout


def _holds_statements(conn: Connection, table: sql.Identifier) -> bool:
    texts = sql.SQL("SELECT coalesce(nullif(raw, ''), event, '') FROM {} LIMIT {}")
    first = conn.execute(texts.format(table, SAMPLED_ROWS))
    return most_events(text for (text,) in first) in DIALECTS


def _kind(layout: Layout, template: str) -> str:
    if layout.name == ACCESS_LOG.name:
        return "access_log"
    return "query_log" if template in DIALECTS else "events"


def _layout(types: Mapping[str, str]) -> Layout:
    for layout, telling in TELLING_COLUMNS:
        wanted = {**COMMON_COLUMNS, "raw": "text", **{n: layout.extra_columns[n] for n in telling}}
        if wanted.items() <= types.items():
            return layout
    return EVENT_TABLE


def _find_columns(conn: Connection, table: sql.Identifier, options: Options) -> Row:
    try:
        (columns,) = call(conn, "event_columns", source=table.as_string(), **options.columns)
    except (errors.UndefinedColumn, errors.AmbiguousColumn) as error:
        advice = "name its columns with --actor, --ts and --event"
        raise InputError(f"{error.diag.message_primary}; {advice}") from None
    return columns


def _log_columns(layout: Layout) -> dict[str, str]:
    texts = {"raw": "text", "tags": "jsonb"} if layout is QUERY_LOG else {}
    return {**COMMON_COLUMNS, **layout.extra_columns, **texts}


def _copy_log(table: sql.Identifier, layout: Layout, types: Mapping[str, str]) -> sql.Composed:
    """Columns that an earlier version did not load are empty."""
    columns = [
        sql.SQL("{} AS {}").format(
            sql.Identifier(name) if name in types else sql.SQL(f"NULL::{kind}"),
            sql.Identifier(name),
        )
        for name, kind in _log_columns(layout).items()
    ]
    copy = sql.SQL("CREATE TABLE {} AS SELECT {} FROM {}")
    return copy.format(sql.SQL(EVENTS), sql.SQL(", ").join(columns), table)


def _copy_events(
    table: sql.Identifier, columns: Row, types: Mapping[str, str], options: Options
) -> sql.Composed:
    names = {part: sql.Identifier(columns[part]) for part in COMMON_COLUMNS if columns[part]}
    if types.get(columns["id"]) in ("smallint", "integer", "bigint"):
        number = sql.SQL("{}::bigint").format(names["id"])
    else:
        order = sql.SQL("ORDER BY {}").format(names["id"]) if "id" in names else sql.SQL("")
        number = sql.SQL("row_number() OVER ({})").format(order)
    return sql.SQL(COPY_EVENTS).format(
        events=sql.SQL(EVENTS),
        table=table,
        id=number,
        ts=_time(columns, types, options.timezone),
        actor=names["actor"],
        event=names["event"],
        template=_template(options),
    )


def _time(columns: Row, types: Mapping[str, str], zone: tzinfo | None) -> sql.Composable:
    if not columns["ts"]:
        return sql.SQL("NULL::timestamptz")
    column = sql.Identifier(columns["ts"])
    if columns["ts_unit"]:
        seconds = sql.SQL("{}::float8 / {}").format(column, UNITS_PER_SECOND[columns["ts_unit"]])
        return sql.SQL("CASE WHEN abs({0}) < 2e11 THEN to_timestamp({0}) END").format(seconds)
    if zone is None or types[columns["ts"]] == COMMON_COLUMNS["ts"]:
        return sql.SQL("{}::timestamptz").format(column)
    offset_or_name = zone.utcoffset(None) if zone.utcoffset(None) is not None else str(zone)
    return sql.SQL("{}::timestamp AT TIME ZONE {}").format(column, offset_or_name)


def _template(options: Options) -> sql.Composable:
    calls = {
        **dict.fromkeys(DIALECTS, "spoor.sql_template(raw, {dialect}::text)"),
        "path": "spoor.path_template(raw, {rules}::text[])",
        "none": "raw",
    }
    template = calls.get(options.template or "", "spoor.event_template(raw, {rules}::text[])")
    return sql.SQL(template).format(dialect=options.template, rules=list(options.path_rules))
