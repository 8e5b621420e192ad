"""Writes batches to a table, and keeps the server at work while the next ones are read.

A thread talks to the server. It is given only texts to ask about and bytes to send, since rows
are formatted twice as fast by the thread that has just made them.
"""

import io
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import psycopg
from psycopg import sql
from psycopg.copy import Copy, FileWriter

from pg_spoor.base.queries import Connection, value
from pg_spoor.loader.templates import Templates
from pg_spoor.readers.records import QUERY_LOG, Batch, Layout
from pg_spoor.readers.source import batch_size

# Batches go to the server in groups of this size, for one round of templates and one COPY.
# Each COPY leaves up to half a megabyte of the table empty.
GROUP_CHARACTERS = 3_000_000
# How many groups reading may run ahead of writing: usually, and while the server warms up.
WAITING_GROUPS, WAITING_FOR_WARM_UP = 2, 7
WARM_UP_EVENTS = 2000  # A smaller log needs no compiled kernel.


class Group(NamedTuple):
    layout: Layout
    ids: list[int]
    batches: list[Batch]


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
        self._thread = ThreadPoolExecutor(1)
        self._group: Group | None = None
        self._size = 0
        self._asked: deque[tuple[Group, Future[list[Sequence[object]]]]] = deque()
        self._sent: deque[Future[None]] = deque()
        self._wants_warm_up, self._keeps_lines = warm_up, keeps_lines
        self._warming: Future[None] | None = None

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if not error_type:
                self.wait()
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)
            if self._sent or self._asked:
                with suppress(psycopg.Error):
                    self._conn.cancel_safe()
            self._thread.shutdown()

    def append(self, layout: Layout, ids: list[int], batch: Batch) -> None:
        if self._group and self._group.layout is not layout:
            self._ask()
        self._group = self._group or Group(layout, [], [])
        self._group.ids.extend(ids)
        self._group.batches.append(batch)
        self._size += batch_size(batch.raws)
        if self._size > GROUP_CHARACTERS:
            self._ask()
        is_warming = self._warming and not self._warming.done()
        self._send(WAITING_FOR_WARM_UP if is_warming else WAITING_GROUPS)

    def wait(self) -> None:
        """Nothing else may use the connection before this has written all batches."""
        self._ask()
        self._send(0)

    def values(self, layout: Layout, batch: Batch) -> list[Sequence[object]]:
        """What would be written in `filled_columns`."""
        self.wait()
        return [*self._derived(layout, [batch]), *self._given(batch)]

    def _ask(self) -> None:
        if not (group := self._group):
            return
        self._asked.append((group, self._thread.submit(self._derived, group.layout, group.batches)))
        self._group, self._size = None, 0
        if self._wants_warm_up and not self._warming and group.ids[-1] >= WARM_UP_EVENTS:
            self._sent.append(warming := self._thread.submit(self._warm_up))
            self._warming = warming

    def _send(self, left: int) -> None:
        """Sends the groups that have their answers, and waits until few enough are `left`."""
        while len(self._asked) > left or (self._asked and self._asked[0][1].done()):
            group, answers = self._asked[0]
            answers.exception()
            # After a failure, every later query fails too, with a less telling error.
            while self._sent and self._sent[0].done() and answers.exception():
                self._sent.popleft().result()
            data = self._formatted(group, answers.result())
            self._sent.append(self._thread.submit(self._copy, group.layout, data))
            self._asked.popleft()
        while len(self._sent) > left:
            self._sent[0].result()
            self._sent.popleft()

    def _derived(self, layout: Layout, batches: list[Batch]) -> list[Sequence[object]]:
        """The templates and, in a query log, the tags."""

        def column(name: str) -> list[Any]:
            if name == "raw":
                return list(chain.from_iterable(batch.raws for batch in batches))
            place = list(layout.extra_columns).index(name)
            return list(chain.from_iterable(batch.extras[place] for batch in batches))

        if layout.name == QUERY_LOG.name:
            return list(self._templates.with_tags(layout, column("raw"), column("malformed")))
        return [self._templates.of(layout, column(layout.template_of))]

    def _formatted(self, group: Group, derived: list[Sequence[object]]) -> bytes:
        data, start = io.BytesIO(), 0
        with Copy(self._conn.cursor(), writer=FileWriter(data)) as copy:
            for batch in group.batches:
                rows = slice(start, start := start + len(batch))
                own = (column[rows] for column in derived)
                for row in zip(group.ids[rows], *own, *self._given(batch), strict=True):
                    copy.write_row(row)
        return data.getvalue()

    def _given(self, batch: Batch) -> list[Sequence[object]]:
        raws = batch.raws if self._keeps_lines else [None] * len(batch)
        return [batch.times, batch.actors, raws, *batch.extras]

    def _copy(self, layout: Layout, data: bytes) -> None:
        columns = sql.SQL(", ").join(filled_columns(layout))
        query = sql.SQL("COPY {} (id, {}) FROM STDIN").format(self._table, columns)
        with self._conn.cursor().copy(query) as copy:
            copy.write(data)

    def _warm_up(self) -> None:
        if value(self._conn, "SELECT spoor._has_python()"):
            self._conn.execute("SELECT spoor._kernel('warmup.start', '{}')")


def filled_columns(layout: Layout) -> list[sql.Identifier]:
    derived = ["event", "tags"] if layout.name == QUERY_LOG.name else ["event"]
    return list(map(sql.Identifier, [*derived, "ts", "actor", "raw", *layout.extra_columns]))
