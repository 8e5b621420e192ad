"""The table that a load fills."""

from collections.abc import Iterator, Sequence

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, table_name, value
from pg_spoor.loader.templates import Tags, Templates
from pg_spoor.readers.records import ACCESS_LOG, QUERY_LOG, Event, Layout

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
        self._tags = Tags(conn)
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
        """Adds the columns that the table lacks, unless it is plainly for something else."""
        present, wanted = self._columns(), _extra_columns(layout)
        if not self._is_new and layout.name == QUERY_LOG.name:
            self._require(["duration_ms"], layout.name)
        elif not self._is_new and layout.name == ACCESS_LOG.name:
            self._require(["ip", "path"], layout.name)
        if additions := [
            sql.SQL("ADD {} {}").format(sql.Identifier(name), sql.SQL(kind))
            for name, kind in wanted.items()
            if name not in present
        ]:
            self._run("ALTER TABLE {table} {additions}", additions=sql.SQL(", ").join(additions))

    def append(self, layout: Layout, events: list[Event], offset: int) -> None:
        """Each event's id is its number plus `offset`."""
        rows = self._rows(layout, events)
        columns = sql.SQL(", ").join(_filled_columns(layout))
        query = self._query("COPY {table} (id, {columns}) FROM STDIN", columns=columns)
        with self._conn.cursor().copy(query) as copy:
            for event, row in zip(events, rows, strict=True):
                copy.write_row((event.number + offset, *row))

    def amend(self, layout: Layout, event: Event, event_id: int) -> None:
        """Completes an event that was still being written. An older copy takes nothing away."""
        (values,) = self._rows(layout, [event])
        changes = (
            sql.SQL("{0} = coalesce({1}, {0})").format(name, new)
            for name, new in zip(_filled_columns(layout), values, strict=True)
        )
        self._run(
            "UPDATE {table} SET {changes} WHERE id = {id} AND length(raw) <= length({raw})",
            changes=sql.SQL(", ").join(changes),
            id=sql.Literal(event_id),
            raw=sql.Literal(event.raw),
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

    def _rows(self, layout: Layout, events: list[Event]) -> list[tuple[object, ...]]:
        rows = [
            (label, event.ts, event.actor, event.raw, *event.extras)
            for label, event in zip(self._labels(layout, events), events, strict=True)
        ]
        if layout.name != QUERY_LOG.name:
            return rows
        tags = self._tags.of([event.raw for event in events], layout.template)
        return [(*row, each) for row, each in zip(rows, tags, strict=True)]

    def _labels(self, layout: Layout, events: list[Event]) -> list[str]:
        if layout.template_of == "raw":
            texts = [event.raw for event in events]
        else:
            place = list(layout.extra_columns).index(layout.template_of)
            texts = [event.extras[place] for event in events]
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


def _extra_columns(layout: Layout) -> dict[str, str]:
    return {**layout.extra_columns, **({"tags": "jsonb"} if layout.name == QUERY_LOG.name else {})}


def _filled_columns(layout: Layout) -> list[sql.Identifier]:
    return list(map(sql.Identifier, ["event", "ts", "actor", "raw", *_extra_columns(layout)]))
