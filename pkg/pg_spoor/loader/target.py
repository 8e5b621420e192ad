"""The table that a load fills."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from psycopg import sql
from psycopg.types.range import Int8Range

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, call, result, table_name, value
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input
from pg_spoor.readers.arrays import TYPES
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG, Layout

COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamptz",
    "actor": "text",
    "event": "text",
    "raw": "text",
}
ROWS_AT_ONCE = 20_000
OWNS = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_catalog.pg_class WHERE oid = %s::regclass"


class Target:
    """Created if need be, and locked against other writers until the transaction ends."""

    def __init__(self, conn: Connection, table: str) -> None:
        self.conn = conn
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
        if missing := [name for name in COMMON_COLUMNS if name not in self.columns]:
            raise InputError(
                f"the table {self.name} cannot take a log, since it lacks the columns "
                f"{', '.join(missing)}; name another with --table"
            )
        self.last_id: int = value(conn, self._query("SELECT coalesce(max(id), 0) FROM {table}"))

    def fit(self, inputs: list[Input], history: History) -> None:
        """Checks that the table is for this kind of input, and adds the columns that it lacks."""
        layout = inputs[0].reader.layout
        kind = history.kind or (self._is_new and layout.name) or self._kind(layout)
        if kind != layout.name:
            raise InputError(
                f"the table {self.name} is for another kind of input ({kind}) than "
                f"{inputs[0].path} ({layout.name}); name another with --table"
            )
        # The ids of deleted rows are not given out again.
        self.last_id = max([self.last_id, *((ids.upper or 1) - 1 for ids in history.all_ids)])
        wanted = {
            n: kind for file in inputs for n, kind in file.reader.layout.extra_columns.items()
        }
        wanted |= {"tags": "jsonb"} if layout.name == QUERY_LOG.name else {}
        lacking = {name: kind for name, kind in wanted.items() if name not in self.columns}
        # A role that may only add rows goes on loading a log whose layout has gained a column.
        if lacking and (layout.name == EVENT_TABLE.name or value(self.conn, OWNS, [self.name])):
            additions = (
                sql.SQL("ADD {} {}").format(sql.Identifier(name), sql.SQL(kind))
                for name, kind in lacking.items()
            )
            self._run("ALTER TABLE {table} {additions}", additions=sql.SQL(", ").join(additions))
            self.columns |= lacking.keys()

    def _kind(self, layout: Layout) -> str:
        """Of a table without a history. An event table may have any columns."""
        if layout.name == EVENT_TABLE.name:
            return layout.name
        return str(result(self.conn, "_table_kind", source=self.name))

    def link_visitors(self, users: list[str], visitors: list[str]) -> None:
        ids = {
            "users": [name for name in users if name in self.columns],
            "visitors": [name for name in visitors if name in self.columns],
        }
        if all(ids.values()):
            if not self._is_new:
                call(self.conn, "_unlink_shared_devices", target=self.name, **ids)
            call(self.conn, "_link_visitors", target=self.name, **ids)

    def mark_forwarded(self, ids: list[Int8Range]) -> None:
        self._run(
            "UPDATE {table} SET forwarded = true WHERE NOT forwarded AND {these}",
            these=among(ids),
        )

    def actors(self, before: float | None) -> Iterator[str]:
        """Those of the rows that were loaded before any of that time, or else of all rows."""
        query = self._query(
            "SELECT DISTINCT actor FROM {table} WHERE actor IS NOT NULL AND id < coalesce("
            "(SELECT min(id) FROM {table} WHERE ts >= pg_catalog.to_timestamp({time})), id + 1)",
            time=sql.Literal(before),
        )
        return (actor for (actor,) in self.conn.execute(query))

    def rows(
        self, ids: list[Int8Range], layout: Layout, compared: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        """The rows with these ids, with the columns that their digests are made from."""
        names = dict.fromkeys(["ts", "actor", "raw", *layout.users, *layout.visitors, *compared])
        types = [TYPES[layout.columns.get(name, "text")] for name in names]
        query = self._query(
            "SELECT {columns} FROM {table} WHERE {these}",
            columns=sql.SQL(", ").join(map(sql.Identifier, names)),
            these=among(ids),
        )
        with self.conn.cursor("loaded_rows", binary=True) as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(ROWS_AT_ONCE):
                columns = map(pa.array, zip(*rows, strict=True), types)
                yield pa.record_batch(dict(zip(names, columns, strict=True)))

    def finish(self) -> None:
        """An index is built faster than it is filled. Autovacuum refines the statistics."""
        if self._is_new:
            self._run(
                "ALTER TABLE {table} ADD PRIMARY KEY (id);"
                " SET LOCAL default_statistics_target = 10; ANALYZE {table} (id, ts, actor, event)"
            )

    def _is_missing(self) -> bool:
        return bool(value(self.conn, "SELECT pg_catalog.to_regclass(%s) IS NULL", [self.name]))

    def _query(self, text: str, **parts: sql.Composable) -> sql.Composed:
        return sql.SQL(text).format(table=self.table, **parts)

    def _run(self, text: str, **parts: sql.Composable) -> None:
        self.conn.execute(self._query(text, **parts))


def among(ids: list[Int8Range]) -> sql.Composed:
    condition = "id <@ (SELECT pg_catalog.range_agg(r) FROM unnest({}::int8range[]) AS r)"
    return sql.SQL(condition).format(ids)
