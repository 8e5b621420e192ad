"""The table that a load fills."""

from collections.abc import Iterator, Sequence

from psycopg import sql
from psycopg.types.range import Int8Range

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, table_name, value
from pg_spoor.loader.templates import Templates
from pg_spoor.loader.writer import Writer, filled_columns
from pg_spoor.readers.records import ACCESS_LOG, QUERY_LOG, Batch, Event, Layout

COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamptz",
    "actor": "text",
    "event": "text",
    "raw": "text",
}
# A table without these is for something else. It gains any other column that it lacks.
TELLING_COLUMNS = {QUERY_LOG.name: ["duration_ms"], ACCESS_LOG.name: ["ip", "path"]}


class Target:
    """Created if need be, and locked against other writers until the transaction ends."""

    def __init__(self, conn: Connection, table: str) -> None:
        self._conn = conn
        self.table = table_name(conn, table)
        self.name = self.table.as_string(conn)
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
        # The rows go to disk as they come, which leaves the commit less to wait for.
        conn.execute("SET LOCAL backend_flush_after = '1MB'")
        described = conn.execute(self._query("TABLE {table} LIMIT 0")).description or ()
        self.columns = {each.name for each in described}
        self._require(list(COMMON_COLUMNS), "log")
        self.last_id: int = value(conn, self._query("SELECT coalesce(max(id), 0) FROM {table}"))
        self._writer: Writer | None = None

    def fit(self, layout: Layout) -> None:
        if not self._is_new:
            self._require(TELLING_COLUMNS.get(layout.name, []), layout.name)
        wanted = {n: kind for n, kind in _extra_columns(layout).items() if n not in self.columns}
        if additions := [
            sql.SQL("ADD {} {}").format(sql.Identifier(name), sql.SQL(kind))
            for name, kind in wanted.items()
        ]:
            self._run("ALTER TABLE {table} {additions}", additions=sql.SQL(", ").join(additions))
            self.columns |= wanted.keys()

    def writing(self, templates: Templates, warm_up: bool, keeps_lines: bool) -> Writer:
        """Events can be added within this context."""
        self._writer = Writer(self._conn, self.table, templates, warm_up, keeps_lines)
        return self._writer

    def wait(self) -> None:
        """Frees the connection for other queries."""
        if self._writer:
            self._writer.wait()

    def append(self, layout: Layout, ids: list[int], events: Batch) -> None:
        assert self._writer
        self._writer.append(layout, ids, events)

    def amend(self, layout: Layout, event: Event, event_id: int) -> None:
        """Completes an event that was still being written. An older copy takes nothing away."""
        assert self._writer
        values = self._writer.values(layout, Batch.of([event]))
        changes = (
            sql.SQL("{0} = coalesce({1}, {0})").format(name, new)
            for name, new in zip(filled_columns(layout), values, strict=True)
        )
        self._run(
            "UPDATE {table} SET {changes} WHERE id = {id} AND length(raw) <= length({raw})",
            changes=sql.SQL(", ").join(changes),
            id=sql.Literal(event_id),
            raw=sql.Literal(event.raw),
        )

    def mark_forwarded(self, ids: list[Int8Range]) -> None:
        self.wait()
        self._run(
            "UPDATE {table} SET forwarded = true WHERE NOT forwarded AND {these}",
            these=among(ids),
        )

    def actors(self, before: float | None) -> Iterator[str]:
        """Those of the rows that were loaded before any of that time, or else of all rows."""
        self.wait()
        query = self._query(
            "SELECT DISTINCT actor FROM {table} WHERE actor IS NOT NULL AND id < coalesce("
            "(SELECT min(id) FROM {table} WHERE ts >= pg_catalog.to_timestamp({time})), id + 1)",
            time=sql.Literal(before),
        )
        return (actor for (actor,) in self._conn.execute(query))

    def rows(self, ids: list[Int8Range], columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
        """The time in seconds and these columns, of the rows with these ids."""
        self.wait()
        query = self._query(
            "SELECT extract(epoch FROM ts)::float8, {columns} FROM {table} WHERE {these}",
            columns=sql.SQL(", ").join(
                sql.Identifier(name) if name in self.columns else sql.NULL for name in columns
            ),
            these=among(ids),
        )
        with self._conn.cursor("loaded_rows", binary=True) as cursor:
            cursor.itersize = 10_000
            yield from cursor.execute(query)

    def finish(self) -> None:
        """An index is built faster than it is filled. Autovacuum refines the statistics."""
        if self._is_new:
            self._run(
                "ALTER TABLE {table} ADD PRIMARY KEY (id);"
                " SET LOCAL default_statistics_target = 10; ANALYZE {table} (id, ts, actor, event)"
            )

    def _is_missing(self) -> bool:
        return bool(value(self._conn, "SELECT pg_catalog.to_regclass(%s) IS NULL", [self.name]))

    def _require(self, names: list[str], kind: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            raise InputError(
                f"the table {self.name} cannot take this {kind}, since it lacks the columns "
                f"{', '.join(missing)}; name another with --table"
            )

    def _query(self, text: str, **parts: sql.Composable) -> sql.Composed:
        return sql.SQL(text).format(table=self.table, **parts)

    def _run(self, text: str, **parts: sql.Composable) -> None:
        self._conn.execute(self._query(text, **parts))


def among(ids: list[Int8Range]) -> sql.Composed:
    condition = "id <@ (SELECT pg_catalog.range_agg(r) FROM unnest({}::int8range[]) AS r)"
    return sql.SQL(condition).format(ids)


def _extra_columns(layout: Layout) -> dict[str, str]:
    return {**layout.extra_columns, **({"tags": "jsonb"} if layout.name == QUERY_LOG.name else {})}
