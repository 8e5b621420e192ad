"""Moves the new events of one file into the table, a batch at a time."""

import itertools
from collections.abc import Iterator

from psycopg.types.range import Range
from tqdm import tqdm

from pg_spoor.errors import InputError
from pg_spoor.loader.history import History, Marks, Overlap, new_marks
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.results import LoadedFile
from pg_spoor.loader.target import Target
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import Caution, Event, Rejected

BATCH_CHARACTERS = 4_000_000
LINE_CHARACTERS = 100  # What an event costs besides its text.


class Transfer:
    """A grown file is read from its start, since a line's meaning rests on earlier ones."""

    def __init__(self, file: Input, overlap: Overlap | None, target: Target) -> None:
        self._file = file
        self._layout = file.reader.layout
        self._target = target
        self._old_lines = overlap.lines if overlap else 0
        self._grown_from = overlap.load if overlap and overlap.relation == "grown" else None
        self._old_ids: list[Range[int]] = self._grown_from["ids"] if self._grown_from else []
        self._first_lines = file.source.head[:-1]
        self._batch: list[Event] = []
        self._in_new_lines = False
        self.result = LoadedFile(file.path, file.format.name)
        if self._grown_from:
            self.result.earlier = self._grown_from["events"]
        elif overlap:
            self.result.earlier = self._count_old_events()
        if overlap and overlap.relation == "parted":
            self.result.warn(
                f"its first {overlap.lines:,} lines were loaded before, from a file that went on "
                "differently; the rest is taken to be new"
            )

    @property
    def first_id(self) -> int:
        return (self._old_ids and self._old_ids[0].lower) or self._target.last_id + 1

    def run(self, connections: Connections, history: History) -> None:
        result, earlier, batch = self.result, self.result.earlier, self._batch
        with new_marks() as marks:
            for record in self._file.reader.read(self._lines(marks), connections):
                if type(record) is tuple:
                    if record[0] > earlier:
                        batch.append(record)
                    elif self._in_new_lines:
                        self._amend(record)
                elif isinstance(record, Caution):
                    result.warn(record.text)
                elif isinstance(record, Rejected) and record.line > self._old_lines:
                    result.reject(record)
            self._flush()
            if marks.lines < self._old_lines or not marks.begin_with(self._first_lines):
                raise InputError("it was rotated or cut while it was being read; load it again")
            if result.events or self._grown_from:
                self._record(marks, history)

    def _lines(self, marks: Marks) -> Iterator[str]:
        lines = itertools.chain.from_iterable(self._blocks(marks))
        yield from itertools.islice(lines, self._old_lines)
        self._in_new_lines = True
        yield from lines

    def _blocks(self, marks: Marks) -> Iterator[list[str]]:
        size = 0
        with tqdm(desc=self._file.path.name, unit=" lines", disable=None, leave=False) as progress:
            for lines in self._file.source.blocks():
                marks.add(lines)
                yield lines
                progress.update(len(lines))
                size += sum(map(len, lines)) + LINE_CHARACTERS * len(lines)
                if size > BATCH_CHARACTERS:
                    self._flush()
                    size = 0

    def _flush(self) -> None:
        if self._batch:
            offset = self._target.last_id - self.result.earlier
            self._target.append(self._layout, self._batch, offset)
            self.result.events += len(self._batch)
            self._batch.clear()

    def _amend(self, event: Event) -> None:
        """An old event that needed new lines to end was stored without them."""
        from_end = self.result.earlier - event[0]
        for ids in reversed(self._old_ids):
            lower, upper = ids.lower or 0, ids.upper or 0
            if from_end < upper - lower:
                self._target.amend(self._layout, event, upper - 1 - from_end)
                return
            from_end -= upper - lower

    def _count_old_events(self) -> int:
        lines = itertools.islice(self._file.source.lines(), self._old_lines)
        return sum(type(each) is tuple for each in self._file.reader.read(lines, Connections()))

    def _record(self, marks: Marks, history: History) -> None:
        ids, first = list(self._old_ids), self._target.last_id + 1
        self._target.last_id += self.result.events
        if self.result.events:
            lower = ids.pop().lower if ids and ids[-1].upper == first else first
            ids.append(Range(lower, self._target.last_id + 1))
        history.record(
            marks,
            ids,
            file=str(self._file.path).encode(errors="backslashreplace").decode(),
            format=self._file.format.name,
            kind=self._layout.name,
            open_length=self._file.source.open_length,
            events=self.result.earlier + self.result.events,
            replaces=self._grown_from["id"] if self._grown_from else None,
        )
