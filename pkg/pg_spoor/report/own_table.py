"""Copies a user's own table, or a loaded one, with the result of loading a file of its rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from psycopg import errors, sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, Row, call, result, rows, table_name, value
from pg_spoor.loader.adding import BACKWARD_SHARE
from pg_spoor.loader.templates import template_call
from pg_spoor.readers.records import ACCESS_LOG, DIALECTS, EVENT_TABLE, QUERY_LOG, Options
from pg_spoor.readers.tables.rows import plain_name

COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamp with time zone",
    "actor": "text",
    "event": "text",
}
LAYOUTS = {layout.name: layout for layout in (ACCESS_LOG, QUERY_LOG, EVENT_TABLE)}
UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
INTEGERS = ("smallint", "integer", "bigint")
TEXT_TIMES = ("text", "character varying", "character", "time without time zone")
COLUMN_TYPES = """
SELECT attname AS name, atttypid::regtype::text AS type FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
IS_KEY = """
SELECT EXISTS (
    SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = %s::regclass AND attname = %s AND attnotnull
      AND indisunique AND indnkeyatts = 1 AND indpred IS NULL)
"""
# Each distinct event is cleaned, and asked for its template, once.
COPY_EVENTS = """
CREATE TABLE {events} AS
WITH given AS MATERIALIZED (
    SELECT {id} AS id, {ts} AS ts, {actor} AS actor, {event} AS written {extra} FROM {table}
), templates AS MATERIALIZED (
    SELECT written, t, {template} AS event
    FROM (SELECT written, {cleaned} AS t FROM given GROUP BY written OFFSET 0) AS texts
)
SELECT id, CASE WHEN ts BETWEEN '0002-01-01' AND '9999-01-01' THEN ts END AS ts,
       {person} COLLATE "default" AS actor, event COLLATE "default",
       {raw} COLLATE "default" AS raw {extra_names}
FROM given LEFT JOIN templates USING (written) {ties}
"""
IS_NEWEST_FIRST = """
SELECT count(*) FILTER (WHERE ts < before) > {share} * count(*) FILTER (WHERE ts <> before)
FROM (SELECT ts, lag(ts) OVER (ORDER BY id) AS before
      FROM (TABLE {events} LIMIT 20000) AS few) AS steps
"""


class OwnTable:
    def __init__(
        self, conn: Connection, name: str, options: Options, extra: Mapping[str, str]
    ) -> None:
        self._conn, self._options, self._extra = conn, options, extra
        self._table = table_name(conn, name)
        self._name = self._table.as_string()
        if value(conn, "SELECT to_regclass(%s)", [self._name]) is None:
            raise InputError(f"there is no table or view {name}; is --db the right database?")
        self._types = {row["name"]: row["type"] for row in rows(conn, COLUMN_TYPES, [self._name])}
        self._is_loaded = COMMON_COLUMNS.items() <= self._types.items() and "raw" in self._types
        if self._is_loaded and not (options.columns or options.template):
            self.layout = LAYOUTS[result(conn, "_table_kind", source=self._name)]
        else:
            self.layout = EVENT_TABLE
        if self.layout is EVENT_TABLE:
            self.layout = replace(EVENT_TABLE, template=options.template or EVENT_TABLE.template)

    @cached_property
    def is_export(self) -> bool:
        """Whether its times are text, or it has a part inside JSON. It is read as a file then."""
        if self.layout.name != EVENT_TABLE.name:
            return False
        times = self._named_or_usual("ts", "ts")
        if times and self._types.get(times[0]) in TEXT_TIMES:
            return True
        actors = self._named_or_usual("actor", "user") + self._named_or_usual("actor", "visitor")
        # Beside a distinct_id, the ids that tie a visitor to a user are among the properties.
        lacks_ids = actors in ([], ["distinct_id"])
        lacks_one = lacks_ids or {*times, *actors, *self._extra.values()} - self._types.keys()
        return bool(lacks_one and {"json", "jsonb"} & {*self._types.values()})

    def saved_in(self, folder: Path) -> Path:
        path = folder / plain_name(self._name)
        query = sql.SQL("COPY (TABLE {}) TO STDOUT (FORMAT csv, HEADER)").format(self._table)
        self._conn.execute("SET LOCAL DateStyle = ISO; SET LOCAL synchronize_seqscans = off")
        with self._conn.cursor().copy(query) as copy, path.open("wb") as file:
            file.writelines(copy)
        return path

    def columns_read(self) -> list[str]:
        if self.is_export:
            return list(self._types)
        if self.layout.name != EVENT_TABLE.name:
            return [*self._log_columns(), *self._extra.values()]
        used = [name for names in self._columns.values() for name in names]
        return list(dict.fromkeys([*used, *self._extra.values()]))

    def copy_to(self, events: str) -> tuple[int, dict[str, list[str]]]:
        """Returns the number of rows, and the columns that gave the id, ts, actor and event."""
        if missing := [name for name in self._extra.values() if name not in self._types]:
            raise InputError(f"there is no column {missing[0]!r} among {', '.join(self._types)}")
        if self.layout.name != EVENT_TABLE.name:
            return self._copy_log(events), {part: [part] for part in COMMON_COLUMNS}
        columns = dict(self._columns)
        if columns["id"] and not self._is_unique(columns["id"][0]):
            columns["id"] = []  # It is something else, such as the id of what was viewed.
        if not columns["id"]:
            self._conn.execute("SET LOCAL synchronize_seqscans = off")
        copied = self._conn.execute(self._copy_events(events, columns)).rowcount
        # Ids break ties in time. In a table that is newest first, the later row happened first.
        is_newest_first = IS_NEWEST_FIRST.format(events=events, share=BACKWARD_SHARE)
        if not self._is_loaded and value(self._conn, is_newest_first):
            self._conn.execute(
                f"UPDATE {events} SET id = (SELECT min(id) + max(id) FROM {events}) - id"
            )
        return copied, columns

    def _named_or_usual(self, part: str, role: str) -> list[str]:
        if part in self._options.columns:
            return [self._options.columns[part]] if role != "visitor" else []
        usual = result(self._conn, "_usual_columns", source=self._name, role=role)
        # Where `actor` has its own name, as after a load, other columns are not what it lacks.
        if "actor" in self._types and "actor" not in self._options.columns and part in self._types:
            return [part] if role != "visitor" else []
        return [name for name in usual if name not in self._options.columns.values()]

    @cached_property
    def _found(self) -> Row:
        # The copy ties visitors to users, so the server need not choose between their columns.
        users, visitors = self._users_and_visitors
        named = {"actor": users[0]} if visitors else {}
        try:
            (found,) = call(
                self._conn, "event_columns", source=self._name, **named, **self._options.columns
            )
        except (errors.UndefinedColumn, errors.AmbiguousColumn) as error:
            advice = "name its columns with --actor, --ts and --event"
            raise InputError(f"{error.diag.message_primary}; {advice}") from None
        return found

    @cached_property
    def _users_and_visitors(self) -> tuple[list[str], list[str]]:
        users, visitors = (self._named_or_usual("actor", role) for role in ("user", "visitor"))
        return (users, visitors) if users else (visitors, [])

    @cached_property
    def _columns(self) -> dict[str, list[str]]:
        own = {part: list(filter(None, [self._found[part]])) for part in ("id", "ts")}
        # Other ids are mostly random, and the order of the rows says more.
        own["id"] = [name for name in own["id"] if self._types[name] in INTEGERS]
        users, visitors = self._users_and_visitors
        return own | {"actor": users + visitors, "event": self._named_or_usual("event", "event")}

    def _is_unique(self, column: str) -> bool:
        count = sql.SQL("SELECT count(DISTINCT {}) = count(*) FROM {}")
        return bool(
            value(self._conn, IS_KEY, [self._name, column])
            or value(self._conn, count.format(sql.Identifier(column), self._table))
        )

    def _log_columns(self) -> dict[str, str]:
        texts = {"raw": "text", "tags": "jsonb"} if self.layout is QUERY_LOG else {}
        return {**COMMON_COLUMNS, **self.layout.extra_columns, **texts}

    def _copy_log(self, events: str) -> int:
        """A column that the table lacks is empty."""
        columns = sql.SQL(", ").join(
            sql.SQL("{} AS {}").format(
                sql.Identifier(name) if name in self._types else sql.SQL(f"NULL::{kind}"),
                sql.Identifier(name),
            )
            for name, kind in self._log_columns().items()
        )
        copy = sql.SQL("CREATE TABLE {} AS SELECT {} {} FROM {}")
        query = copy.format(sql.SQL(events), columns, self._extra_columns(), self._table)
        return self._conn.execute(query).rowcount

    def _copy_events(self, events: str, columns: Mapping[str, list[str]]) -> sql.Composed:
        users, visitors = self._users_and_visitors
        ids = {"users": users, "visitors": visitors}
        ties = visitors and result(self._conn, "_ties_query", source=self._name, **ids)
        return sql.SQL(COPY_EVENTS).format(
            events=sql.SQL(events),
            table=self._table,
            id=self._id(columns["id"]),
            ts=self._time(),
            actor=sql.SQL(result(self._conn, "_first_id", **ids)),
            event=self._event(columns["event"]),
            cleaned=self._cleaned(["written"]),
            raw=sql.SQL("t" if self._needs_texts(columns["event"][0]) else "NULL::text"),
            template=template_call(self.layout, self._options.path_rules),
            person=sql.SQL("coalesce(person, actor)" if ties else "actor"),
            ties=sql.SQL(f"LEFT JOIN ({ties}) AS ties ON visitor = actor" if ties else ""),
            extra=self._extra_columns(),
            extra_names=sql.SQL("").join(
                sql.SQL(", {}").format(sql.Identifier(name)) for name in self._extra
            ),
        )

    def _event(self, names: list[str]) -> sql.Composable:
        if len(names) == 1:
            return sql.SQL('{}::text COLLATE "C"').format(sql.Identifier(names[0]))
        return self._cleaned(names)

    def _needs_texts(self, event: str) -> bool:
        """Only the report on statements looks at their values."""
        holds_sql = result(self._conn, "_holds_sql", source=self._name, wanted=event)
        return self.layout.template in DIALECTS or holds_sql is not False

    def _extra_columns(self) -> sql.Composed:
        return sql.SQL("").join(
            sql.SQL(', {} COLLATE "default" AS {}').format(
                self._cleaned([given]), sql.Identifier(name)
            )
            for name, given in self._extra.items()
        )

    def _cleaned(self, names: list[str]) -> sql.Composable:
        """The first of the columns that says something, without blanks around it."""
        return sql.SQL(result(self._conn, "_first_event", names=names))

    def _id(self, names: list[str]) -> sql.Composable:
        if not names:
            return sql.SQL("row_number() OVER ()")
        return sql.SQL("{}::bigint").format(sql.Identifier(names[0]))

    def _time(self) -> sql.Composable:
        name, unit, zone = self._found["ts"], self._found["ts_unit"], self._options.timezone
        if not name:
            return sql.SQL("NULL::timestamptz")
        column = sql.Identifier(name)
        if unit:
            seconds = sql.SQL("{}::float8 / {}").format(column, UNITS_PER_SECOND[unit])
            return sql.SQL("CASE WHEN abs({0}) < 2e11 THEN to_timestamp({0}) END").format(seconds)
        if zone is None or self._types[name] == COMMON_COLUMNS["ts"]:
            return sql.SQL("{}::timestamptz").format(column)
        offset_or_name = zone.utcoffset(None) if zone.utcoffset(None) is not None else str(zone)
        return sql.SQL("{}::timestamp AT TIME ZONE {}").format(column, offset_or_name)
