"""The table that a load fills."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
from psycopg import sql
from psycopg.types.range import Int8Range

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, table_name, value
from pg_spoor.loader.templates import Templates
from pg_spoor.readers.records import ACCESS_LOG, QUERY_LOG, Event, Layout

COMMON_COLUMNS = {
    "id": "bigint",
    "ts": "timestamptz",
    "actor": "text",
    "event": "text",
    "raw": "text",
}
# A table without these is for something else. It gains any other column that it lacks.
TELLING_COLUMNS = {QUERY_LOG.name: ["duration_ms"], ACCESS_LOG.name: ["ip", "path"]}
# How far reading may run ahead of writing: usually, and while the server warms up.
WAITING_BATCHES, WAITING_FOR_WARM_UP = 3, 12
WARM_UP_EVENTS = 2000  # A smaller log needs no compiled kernel.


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
        described = conn.execute(self._query("TABLE {table} LIMIT 0")).description or ()
        self.columns = {each.name for each in described}
        self._require(list(COMMON_COLUMNS), "log")
        self.last_id: int = value(conn, self._query("SELECT coalesce(max(id), 0) FROM {table}"))
        self._writing: deque[Future[None]] = deque()
        self._warming: Future[None] | None = None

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

    @contextmanager
    def writing(self, templates: Templates, warm_up: bool) -> Iterator[None]:
        """A thread writes each batch, so that the server works while the next one is read.

        That leaves the server time to spare, in which it can `warm_up` its Python engine.
        """
        self._templates, self._wants_warm_up = templates, warm_up
        with ThreadPoolExecutor(1) as self._writer:
            try:
                yield
                self.wait()
            except BaseException:
                self._writer.shutdown(wait=False, cancel_futures=True)
                if not all(each.done() for each in self._writing):
                    with suppress(psycopg.Error):
                        self._conn.cancel_safe()
                raise

    def wait(self, left: int = 0) -> None:
        """Nothing else may use the connection until no batch is left to write."""
        while len(self._writing) > left:
            self._writing[0].result()
            self._writing.popleft()

    def append(self, layout: Layout, ids: list[int], events: list[Event]) -> None:
        columns = sql.SQL(", ").join(_filled_columns(layout))
        query = self._query("COPY {table} (id, {columns}) FROM STDIN", columns=columns)

        def write() -> None:
            rows = zip(ids, *self._columns(layout, events), strict=True)
            with self._conn.cursor().copy(query) as copy:
                for row in rows:
                    copy.write_row(row)

        if self._wants_warm_up and not self._warming and ids[-1] >= WARM_UP_EVENTS:
            self._write(self._warm_up)
            self._warming = self._writing[-1]
        self._write(write)

    def amend(self, layout: Layout, event: Event, event_id: int) -> None:
        """Completes an event that was still being written. An older copy takes nothing away."""

        def write() -> None:
            values = [column[0] for column in self._columns(layout, [event])]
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

        self._write(write)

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

    def _warm_up(self) -> None:
        if value(self._conn, "SELECT spoor._has_python()"):
            self._conn.execute("SELECT spoor._kernel('warmup.start', '{}')")

    def _write(self, work: Callable[[], None]) -> None:
        is_warming = self._warming and not self._warming.done()
        self.wait((WAITING_FOR_WARM_UP if is_warming else WAITING_BATCHES) - 1)
        self._writing.append(self._writer.submit(work))

    def _columns(self, layout: Layout, events: list[Event]) -> list[Sequence[object]]:
        """The values for `_filled_columns`."""
        _, _, times, actors, texts, extras, _ = zip(*events, strict=True)
        others = dict(zip(layout.extra_columns, zip(*extras, strict=True), strict=True))
        if layout.name == QUERY_LOG.name:
            labels, tags = self._templates.with_tags(layout, texts, others["malformed"])
            return [labels, times, actors, texts, *others.values(), tags]
        labels = self._templates.of(layout, {**others, "raw": texts}[layout.template_of])
        return [labels, times, actors, texts, *others.values()]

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


def _filled_columns(layout: Layout) -> list[sql.Identifier]:
    return list(map(sql.Identifier, ["event", "ts", "actor", "raw", *_extra_columns(layout)]))
