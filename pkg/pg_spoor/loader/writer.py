"""Writes batches to a table, and keeps the server at work while the next ones are read.

A batch is formatted for COPY at once, while it is in the processor's cache. A second thread then
asks the server for its templates, adds them to the end of each row, and sends it.
"""

import io
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import psycopg
from psycopg import sql
from psycopg.copy import Copy, FileWriter

from pg_spoor.base.queries import Connection, value
from pg_spoor.loader.templates import Templates
from pg_spoor.readers.records import QUERY_LOG, Batch, Layout

# Batches go to the server in groups of this size, for one round of templates and one COPY.
# Each COPY leaves up to half a megabyte of the table empty.
GROUP_BYTES = 4_000_000
# How many groups reading may run ahead of writing: usually, and while the server warms up.
WAITING_GROUPS, WAITING_FOR_WARM_UP = 3, 10
WARM_UP_EVENTS = 2000  # A smaller log needs no compiled kernel.


@dataclass
class Group:
    """Each batch's formatted rows, and each row's subject."""

    layout: Layout
    parts: list[bytes] = field(default_factory=list)
    subjects: list[Any] = field(default_factory=list)


class Writer:
    """A context manager. With `warm_up`, the server starts its Python engine in its spare time.

    Unless it `keeps_lines`, the column `raw` stays empty.
    """

    def __init__(
        self,
        conn: Connection,
        table: sql.Identifier,
        templates: Templates,
        warm_up: bool,
        keeps_lines: bool,
    ) -> None:
        self._conn, self._table, self._templates = conn, table, templates
        self._wants_warm_up, self._keeps_lines = warm_up, keeps_lines
        self._thread = ThreadPoolExecutor(1)
        self._group: Group | None = None
        self._waiting: deque[Future[None]] = deque()
        self._warming: Future[None] | None = None

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if not error_type:
                self.wait()
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)
            if not all(each.done() for each in self._waiting):
                with suppress(psycopg.Error):
                    self._conn.cancel_safe()
            self._thread.shutdown()

    def append(self, layout: Layout, ids: list[int], batch: Batch) -> None:
        if self._wants_warm_up and not self._warming and ids[-1] >= WARM_UP_EVENTS:
            self._warming = self._submit(self._warm_up)
        if self._group and self._group.layout is not layout:
            self._send()
        self._group = group = self._group or Group(layout)
        group.subjects += _subjects(layout, batch)
        group.parts.append(self._formatted(zip(ids, *self._given(batch), strict=True)))
        if sum(map(len, group.parts)) > GROUP_BYTES:
            self._send()

    def wait(self) -> None:
        """Nothing else may use the connection before this has written all batches."""
        self._send()
        self._wait_until(0)

    def values(self, layout: Layout, event: Batch) -> list[object]:
        """What would be written in `filled_columns` for a batch of one event."""
        self.wait()
        (derived,) = self._derived(layout, list(_subjects(layout, event)))
        return [*(given for (given,) in self._given(event)), *derived]

    def _given(self, batch: Batch) -> list[Sequence[object]]:
        raws = batch.raws if self._keeps_lines else [None] * len(batch)
        return [batch.times, batch.actors, raws, *batch.extras]

    def _derived(self, layout: Layout, subjects: list[Any]) -> Iterable[tuple[str | None, ...]]:
        """Each one's template and, in a query log, its tags."""
        if layout.name == QUERY_LOG.name:
            statements, malformed = zip(*subjects, strict=True)
            return zip(*self._templates.with_tags(layout, statements, malformed), strict=True)
        return zip(self._templates.of(layout, subjects))

    def _formatted(self, rows: Iterable[Sequence[object]]) -> bytes:
        """A line for each row: COPY's text format escapes any other line end."""
        data = io.BytesIO()
        with Copy(self._conn.cursor(), writer=FileWriter(data)) as copy:
            for row in rows:
                copy.write_row(row)
        return data.getvalue()

    def _send(self) -> None:
        if group := self._group:
            self._group = None
            self._submit(lambda: self._copy(group))

    def _submit(self, work: Callable[[], None]) -> Future[None]:
        is_warming = self._warming and not self._warming.done()
        self._wait_until((WAITING_FOR_WARM_UP if is_warming else WAITING_GROUPS) - 1)
        self._waiting.append(self._thread.submit(work))
        return self._waiting[-1]

    def _wait_until(self, left: int) -> None:
        while len(self._waiting) > left:
            self._waiting[0].result()
            self._waiting.popleft()

    def _copy(self, group: Group) -> None:
        distinct = list(dict.fromkeys(group.subjects))
        derived = self._formatted(("", *each) for each in self._derived(group.layout, distinct))
        ending_of = dict(zip(distinct, derived.splitlines(keepends=True), strict=True))
        endings = map(ending_of.__getitem__, group.subjects)
        columns = sql.SQL(", ").join(filled_columns(group.layout))
        query = sql.SQL("COPY {} (id, {}) FROM STDIN").format(self._table, columns)
        with self._conn.cursor().copy(query) as copy:
            for part in group.parts:
                rows = zip(part.split(b"\n")[:-1], endings, strict=False)
                copy.write(b"".join(chain.from_iterable(rows)))

    def _warm_up(self) -> None:
        if value(self._conn, "SELECT spoor._has_python()"):
            self._conn.execute("SELECT spoor._kernel('warmup.start', '{}')")


def filled_columns(layout: Layout) -> list[sql.Identifier]:
    derived = ["event", "tags"] if layout.name == QUERY_LOG.name else ["event"]
    return list(map(sql.Identifier, ["ts", "actor", "raw", *layout.extra_columns, *derived]))


def _subjects(layout: Layout, batch: Batch) -> Iterable[Any]:
    """What each row's template is made from: a text and, in a query log, if it is malformed."""
    columns = {**dict(zip(layout.extra_columns, batch.extras, strict=True)), "raw": batch.raws}
    texts = columns[layout.template_of]
    return zip(texts, columns["malformed"], strict=True) if layout.name == QUERY_LOG.name else texts
