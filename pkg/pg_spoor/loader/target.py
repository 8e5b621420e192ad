"""The table that a load fills."""

from collections.abc import Iterator, Sequence

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, table_name, value
from pg_spoor.loader.templates import Templates
from pg_spoor.readers.records import EVENT_TABLE, Event, Layout

COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamptz",
    "actor": "text",
    "event": "text",
    "raw": "text",
}


class Target:
    """Created if need be, and locked against other writers until the transaction ends."""

    def __init__(self, conn: Connection, table: str, path_rules: Sequence[str]) -> None:
        self._conn = conn
        self._table = table_name(conn, table)
        self._path_rules = path_rules
        self._templates: dict[str, Templates] = {}
        self.name = self._table.as_string(conn)
        if self._is_missing():
            # Of two loads that would both create it, the second waits here and then finds it.
            conn.execute(
                "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext(%s))", [self.name]
            )
            conn.execute("LOCK spoor._loads IN ACCESS SHARE MODE")  # Refreshes the catalog caches.
        self._is_new = self._is_missing()
        if self._is_new:
            columns = ", ".join(f"{name} {kind}" for name, kind in COMMON_COLUMNS.items())
            self._run("CREATE TABLE {table} ({columns})", columns=sql.SQL(columns))
        self._run("LOCK {table} IN SHARE ROW EXCLUSIVE MODE")
        self._require(list(COMMON_COLUMNS), "log")
        self.last_id: int = value(conn, self._query("SELECT coalesce(max(id), 0) FROM {table}"))

    def fit(self, layout: Layout) -> None:
        """A table of events may bring further columns to a table that exists; a log may not."""
        present = self._columns()
        if self._is_new or layout.name == EVENT_TABLE.name:
            for name, kind in layout.extra_columns.items():
                if name not in present:
                    column = sql.Identifier(name) + sql.SQL(f" {kind}")
                    self._run("ALTER TABLE {table} ADD {column}", column=column)
        self._require(list(layout.extra_columns), layout.name)

    def append(self, layout: Layout, events: list[Event], offset: int) -> None:
        """Each event's id is its number plus `offset`."""
        labels = self._labels(layout, events)
        columns = sql.SQL(", ").join(_filled_columns(layout))
        query = self._query("COPY {table} (id, {columns}) FROM STDIN", columns=columns)
        with self._conn.cursor().copy(query) as copy:
            write = copy.write_row
            for label, event in zip(labels, events, strict=True):
                row = list(event)
                row[0] += offset
                row[1] = label
                write(row)

    def amend(self, layout: Layout, event: Event, event_id: int) -> None:
        """Completes an event that was still being written. An older copy takes nothing away."""
        values = [*self._labels(layout, [event]), *event[2:]]
        changes = (
            sql.SQL("{0} = coalesce({1}, {0})").format(name, new)
            for name, new in zip(_filled_columns(layout), values, strict=True)
        )
        self._run(
            "UPDATE {table} SET {changes} WHERE id = {id} AND length(raw) <= length({raw})",
            changes=sql.SQL(", ").join(changes),
            id=sql.Literal(event_id),
            raw=sql.Literal(event[4]),
        )

    def actors(self, before: float | None) -> Iterator[str]:
        """Those of the rows that were loaded before any of that time, or else of all rows."""
        query = self._query(
            "SELECT DISTINCT actor FROM {table} WHERE actor IS NOT NULL AND id < coalesce("
            "(SELECT min(id) FROM {table} WHERE ts >= pg_catalog.to_timestamp({time})), id + 1)",
            time=sql.Literal(before),
        )
        return (actor for (actor,) in self._conn.execute(query))

    def finish(self) -> None:
        """An index is built faster than it is filled. Autovacuum refines the statistics."""
        if self._is_new:
            self._run(
                "ALTER TABLE {table} ADD PRIMARY KEY (id);"
                " SET LOCAL default_statistics_target = 10; ANALYZE {table} (id, ts, actor, event)"
            )

    def _labels(self, layout: Layout, events: list[Event]) -> list[str]:
        place = ["id", "line", "ts", "actor", "raw", *layout.extra_columns].index(
            layout.template_of
        )
        texts = [event[place] for event in events]
        if layout.template == "none":
            return texts
        if layout.template not in self._templates:
            self._templates[layout.template] = Templates(
                self._conn, layout.template, self._path_rules
            )
        return self._templates[layout.template].of(texts)

    def _is_missing(self) -> bool:
        return bool(value(self._conn, "SELECT pg_catalog.to_regclass(%s) IS NULL", [self.name]))

    def _columns(self) -> set[str]:
        return {
            each.name
            for each in self._conn.execute(self._query("TABLE {table} LIMIT 0")).description or ()
        }

    def _require(self, names: list[str], kind: str) -> None:
        present = self._columns()
        if missing := [name for name in names if name not in present]:
            raise InputError(
                f"the table {self.name} cannot take this {kind}, since it lacks the columns "
                f"{', '.join(missing)}; name another with --table"
            )

    def _query(self, text: str, **parts: sql.Composable) -> sql.Composed:
        return sql.SQL(text).format(table=self._table, **parts)

    def _run(self, text: str, **parts: sql.Composable) -> None:
        self._conn.execute(self._query(text, **parts))


def _filled_columns(layout: Layout) -> list[sql.Identifier]:
    return list(map(sql.Identifier, ["event", "ts", "actor", "raw", *layout.extra_columns]))
