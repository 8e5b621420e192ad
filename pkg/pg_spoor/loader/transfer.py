"""Moves the new events of one file into the table, a batch at a time."""

import bisect
import copy
import pickle
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain

from psycopg.types.range import Int8Range

from pg_spoor.base.errors import InputError
from pg_spoor.loader.history import BEGINNING_LINES, History, Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.marks import Marks
from pg_spoor.loader.outline import Outline
from pg_spoor.loader.overlap import Run
from pg_spoor.loader.results import LoadedFile
from pg_spoor.loader.target import Target
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import HEADER_FOR_PEER, QUERY_LOG, Batch, Caution, Event, Rejected
from pg_spoor.readers.source import HEAD_LINES
from pg_spoor.readers.times import JITTER, RepeatedHour

MOST_OPEN_EVENTS = 500
MOST_REJECTED_LINES = 100_000
LINES_READ_AGAIN = 100
# What is known of a line. One that was seen but gave no event may give one now.
NEW, SEEN, LOADED = range(3)

JOINED = (
    "its times step back, as in logs that were joined; connections are followed in the order of "
    "the lines, so name the files one by one"
)

# Is given a batch, and which of its events are in lines that were loaded. Says which are known.
Judge = Callable[[Batch, list[bool]], list[bool]]


class Transfer:
    def __init__(self, file: Input, runs: list[Run], target: Target, judge: Judge | None) -> None:
        self._file, self._runs, self._target, self._judge = file, runs, target, judge
        self._states = _line_states(runs)
        self._earlier_open = {
            line - run.shift: rest
            for run in runs
            for line, *rest in run.load.outline.open_events
            if line in run.earlier_lines and not _is_older_copy(file, run)
        }
        options = zlib.crc32(repr({**vars(file.options), "settled": None}).encode())
        self._base = self._whole_beginning(options)
        self.is_unchanged = bool(self._base and file.marks == self._base.marks)
        if not (self.is_unchanged or _is_resumable(file)):
            self._base = None
        self._outline = copy.deepcopy(self._base.outline) if self._base else Outline(file.is_piped)
        self._outline.options, self._outline.open_events = options, []
        self._resumed_after = self._outline.last_line
        self._left_out = self._lines_to_leave_out()
        self._clock = file.options.timezone and RepeatedHour(file.options.timezone)
        self._marks = Marks()
        self._batch: list[Event] = []
        self._last = Batch()
        # The numbers of the new events, whose ranks give their ids.
        self._numbers = array("q")
        # A query log's events come out of order. Where all are new, their numbers are their ranks,
        # and otherwise they wait on disk until the ranks are known.
        is_query_log = file.reader.layout.name == QUERY_LOG.name
        self._all_are_new = not (runs or judge)
        self._defers = is_query_log and not self._all_are_new
        self.result = LoadedFile(file.path, file.format.name, earlier=self._outline.events)

    def run(self, connections: Connections, history: History, server: str) -> None:
        with tempfile.TemporaryFile() as self._deferred:
            still_open = self._read(connections)
            self._append_deferred()
        first = self._file.marks if self._runs else Marks().add(self._file.source.head)
        if not self._marks.startswith(first.of(1, first.lines - 1)):
            raise InputError("it was rotated or cut while it was being read; load it again")
        self._keep_open([] if self._file.shares_lines else still_open)
        self._outline.server, self._outline.open_length = server, self._file.source.open_length
        if self._file.reader.layout.name == QUERY_LOG.name and any(
            size > JITTER.total_seconds() for size, *_ in self._outline.seams
        ):
            self.result.warn(JOINED)
        self._record(history)

    def _read(self, connections: Connections) -> list[Event]:
        """Returns the events that may not be whole: those from half a line, or after the last."""
        batch, lines = self._batch, chain.from_iterable(self._blocks())
        for record in self._file.reader.read(lines, connections):
            if isinstance(record, Event):
                batch.append(record)
            elif isinstance(record, Batch):
                self._store(record)
            elif isinstance(record, Caution):
                self.result.warn(record.text)
                self._outline.is_forwarded |= record is HEADER_FOR_PEER
            else:
                self._reject(record._replace(line=self._line(record.line)))
        last = self._last if self._file.source.open_length else Batch()
        return [*last, *self._flush()[-MOST_OPEN_EVENTS:]][-MOST_OPEN_EVENTS:]

    def _whole_beginning(self, options: int) -> Load | None:
        """A load that the file begins with, and whose lines need not be read again."""
        for run in () if self._judge else self._runs:
            outline = run.load.outline
            if run.lines == run.earlier_lines == range(1, run.load.lines + 1) and (
                outline.options == options or not outline.rejected
            ):
                return run.load
        return None

    def _lines_to_leave_out(self) -> range:
        """The first lines may hold a header, and the last an event that is still open."""
        stop = min([self._resumed_after, *self._earlier_open]) - LINES_READ_AGAIN
        return range(HEAD_LINES, stop)

    def _line(self, as_read: int) -> int:
        return as_read + len(self._left_out) * (as_read >= self._left_out.start)

    def _state(self, line: int) -> int:
        return self._states[line] if line < len(self._states) else NEW

    def _blocks(self) -> Iterator[list[str]]:
        left_out = self._left_out
        for lines in self._file.source.blocks():
            first = self._marks.lines + 1
            self._marks.add(lines)
            if left_out:
                del lines[max(left_out.start - first, 0) : max(left_out.stop - first, 0)]
            yield lines
            self._flush()

    def _reject(self, rejected: Rejected) -> None:
        state, lines = self._state(rejected.line), self._outline.rejected
        if state == NEW:
            self.result.reject(rejected)
        is_listed = self._base and rejected.line <= self._resumed_after
        if state != LOADED and not is_listed and len(lines) < MOST_REJECTED_LINES:
            lines.append(rejected.line)
        if self.result.rejected > max(
            MOST_REJECTED_LINES, 100 * (self._outline.events + len(self._batch))
        ):
            raise InputError(
                f"nearly all of its first {rejected.line:,} lines were rejected: {rejected.reason}"
            )

    def _flush(self) -> Batch:
        events = Batch.of(self._batch)
        self._batch.clear()
        return self._store(events)

    def _store(self, events: Batch) -> Batch:
        if self._left_out:
            events = replace(events, lines=list(map(self._line, events.lines)))
        if clock := self._clock:
            times = [clock.place(ts) if isinstance(ts, datetime) else ts for ts in events.times]
            events = replace(events, times=times)
        self._last = events[-1:] or self._last
        unseen = events
        if self._base:
            unseen = events.where([line > self._resumed_after for line in events.lines])
        self._outline.see(unseen)
        new = events if self._all_are_new else self._new(unseen)
        self.result.events += len(new)
        self.result.earlier += len(unseen) - len(new)
        self._numbers.extend(new.numbers)
        if self._defers:
            pickle.dump(new, self._deferred)
        else:
            self._append(new)
        self._amend(events)
        return events

    def _append(self, events: Batch) -> None:
        if events:
            self._target.append(self._file.reader.layout, self._ids(events.numbers), events)

    def _ids(self, numbers: Sequence[int]) -> list[int]:
        first = self._target.last_id
        if self._all_are_new:
            return [first + number for number in numbers]
        return [first + bisect.bisect(self._numbers, number) for number in numbers]

    def _append_deferred(self) -> None:
        if self._defers:
            self._numbers, size = array("q", sorted(self._numbers)), self._deferred.tell()
            self._deferred.seek(0)
            while self._deferred.tell() < size:
                self._append(pickle.load(self._deferred))

    def _new(self, events: Batch) -> Batch:
        known = [self._state(line) == LOADED for line in events.lines]
        known = self._judge(events, known) if self._judge else known
        return events.where([not each for each in known])

    def _amend(self, events: Batch) -> None:
        for event in events if self._earlier_open and not self._file.options.again else ():
            if (found := self._earlier_open.get(event.line)) and found[1:] != [_checksum(event)]:
                self._target.amend(self._file.reader.layout, event, found[0])

    def _keep_open(self, events: list[Event]) -> None:
        outline = self._outline
        for event, new_id in zip(events, self._ids([e.number for e in events]), strict=True):
            place = bisect.bisect(self._numbers, event.number)
            if self._all_are_new or event.number in self._numbers[place - 1 : place]:
                outline.open_events.append((event.line, new_id, _checksum(event)))
            elif found := self._earlier_open.get(event.line):
                outline.open_events.append((event.line, found[0], _checksum(event)))
        # Half a line can be an event, and a little more of it none.
        for line, found in self._earlier_open.items():
            if line == self._marks.lines and all(line != each[0] for each in outline.open_events):
                outline.last_line = line
                outline.open_events.append((line, *found))
        outline.rejected = sorted(set(outline.rejected))

    def _record(self, history: History) -> None:
        target, marks = self._target, self._marks
        # A reader may skip a number.
        used = max(self._numbers, default=0) if self._all_are_new else self.result.events
        ids = Int8Range(target.last_id + 1, target.last_id + 1 + used)
        target.last_id += used
        whole = {run.load for run in self._runs if _is_covered(run.load, self._runs)}
        if not self.result.events and (len(whole) != 1 or not self._outline.events):
            return
        lines = marks.lines
        if self._file.is_export and not self._outline.open_length:
            marks = Marks()
        load = Load(
            *(str(self._file.path), self._file.format.name, lines, self._outline),
            ids=[ids],
            beginning=Marks(marks.of(1, BEGINNING_LINES)),
            marks=marks,
        )
        history.add(load, whole)
        if self._outline.is_forwarded:
            target.mark_forwarded(load.ids)


def _is_older_copy(file: Input, run: Run) -> bool:
    return run.lines.stop > file.marks.lines and run.earlier_lines.stop <= run.load.lines


def _is_resumable(file: Input) -> bool:
    """What a line of a query log means rests on all the earlier lines of its connection."""
    return file.reader.resumable and file.reader.layout.name != QUERY_LOG.name


def _line_states(runs: list[Run]) -> bytearray:
    states = bytearray(max((run.lines.stop for run in runs), default=0))
    for run in runs:
        own = bytearray([LOADED]) * len(run.lines)
        outline, earlier = run.load.outline, run.earlier_lines
        for line in chain(outline.rejected, range(outline.last_line + 1, earlier.stop)):
            if line in earlier:
                own[line - earlier.start] = SEEN
        place = slice(run.lines.start, run.lines.stop)
        states[place] = map(max, states[place], own) if any(states[place]) else own
    return states


def _is_covered(load: Load, runs: list[Run]) -> bool:
    line = 1
    for lines in sorted(
        (run.earlier_lines for run in runs if run.load is load), key=lambda each: each.start
    ):
        line = max(line, lines.stop) if lines.start <= line else line
    return line > load.lines


def _checksum(event: Event) -> int:
    return zlib.crc32(ascii((event.raw, event.extras)).encode())
