"""Moves the new events of one file into the table, a batch at a time."""

import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, groupby

from psycopg.types.range import Int8Range
from tqdm import tqdm

from pg_spoor.base.errors import InputError
from pg_spoor.loader.history import History, Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.marks import Marks, marks_of, new_marks
from pg_spoor.loader.outline import Outline
from pg_spoor.loader.overlap import Known
from pg_spoor.loader.results import LoadedFile
from pg_spoor.loader.target import Target
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import Caution, Event, Rejected

BATCH_CHARACTERS = 4_000_000
LINE_CHARACTERS = 100  # What an event costs besides its text.


class Transfer:
    """Known lines are read too, since a line's meaning rests on earlier ones."""

    def __init__(self, file: Input, known: list[Known], target: Target) -> None:
        self._file = file
        self._layout = file.reader.layout
        self._target = target
        self._known = known
        self._starts = [each.lines.start for each in known]
        self._whole_loads = _whole_loads(known)
        counts = Counter(self._place(event.line) for event in (file.events() if known else ()))
        self._old_before = list(accumulate(counts[n, True] for n in range(len(known) + 1)))
        self._open_ids = {
            line - each.shift: event_id
            for each in known
            for line, event_id in each.load.outline.open_events
            if line - each.shift in each.lines
        }
        self._first_lines = marks_of(file.source.head[:-1])
        self._outline = Outline(file.beginning.piped)
        self._batch: list[Event] = []
        self._last: list[Event] = []
        self.result = LoadedFile(file.path, file.format.name, earlier=self._old_before[-1])
        for each in known:
            if each.parted:
                self.result.warn(
                    f"its lines {each.lines[0]:,} to {each.lines[-1]:,} were loaded before, from "
                    "a file that went on differently; what follows is taken to be new"
                )

    def run(self, connections: Connections, history: History) -> None:
        batch = self._batch
        with new_marks() as marks:
            lines = chain.from_iterable(self._blocks(marks))
            for record in self._file.reader.read(lines, connections):
                if isinstance(record, Event):
                    batch.append(record)
                elif isinstance(record, Caution):
                    self.result.warn(record.text)
                elif isinstance(record, Rejected) and not self._place(record.line, False)[1]:
                    self.result.reject(record)
            self._finish()
            known_end = self._known[-1].lines[-1] if self._known else 0
            if marks.lines < known_end or not next(marks.parts(), b"").startswith(
                self._first_lines
            ):
                raise InputError("it was rotated or cut while it was being read; load it again")
            ids = Int8Range(self._target.last_id + 1, self._target.last_id + 1 + self.result.events)
            self._target.last_id += self.result.events
            if self.result.events or (self.result.earlier and len(self._whole_loads) == 1):
                history.record(self._file, marks, self._outline, ids, self._whole_loads)

    def _blocks(self, marks: Marks) -> Iterator[list[str]]:
        size = 0
        with tqdm(desc=self._file.path.name, unit=" lines", disable=None, leave=False) as progress:
            for lines in self._file.source.blocks():
                marks.add(marks_of(lines))
                yield lines
                progress.update(len(lines))
                size += sum(map(len, lines)) + LINE_CHARACTERS * len(lines)
                if size > BATCH_CHARACTERS:
                    self._flush()
                    size = 0
        self._outline.open_length = self._file.source.open_length
        self._flush()

    def _finish(self) -> None:
        """What a reader yields after the last line, or from half of it, may not be complete."""
        outline = self._outline
        for number, line, *_ in self._batch + (self._last if outline.open_length else []):
            place, is_old = self._place(line)
            new_id = self._target.last_id + number - self._old_before[place]
            if event_id := self._open_ids.get(line) if is_old else new_id:
                outline.open_events.append((line, event_id))
        self._flush()
        # Half a line can be an event, and a little more of it none.
        for line, event_id in self._open_ids.items():
            if line > outline.last_line:
                outline.last_line = line
                outline.open_events.append((line, event_id))

    def _flush(self) -> None:
        if not (events := sorted(self._batch)):
            return
        self._batch.clear()
        self._last = events[-1:]
        self._outline.see(events if self._file.is_in_any_order else [events[0], events[-1]])
        parts = groupby(events, lambda event: self._place(event.line))
        for (place, is_old), part in parts if self._known else [((0, False), iter(events))]:
            if not is_old:
                offset = self._target.last_id - self._old_before[place]
                self._target.append(self._layout, new := list(part), offset)
                self.result.events += len(new)
                continue
            for event in part:
                if event_id := self._open_ids.get(event.line):
                    self._target.amend(self._layout, event, event_id)

    def _place(self, line: int, of_event: bool = True) -> tuple[int, bool]:
        """How many known runs begin by this line, and whether the last of them has it."""
        if not (place := bisect.bisect(self._starts, line)):
            return 0, False
        known = self._known[place - 1]
        return place, line in (known.event_lines if of_event else known.lines)


def _whole_loads(known: list[Known]) -> set[Load]:
    lines: Counter[Load] = Counter()
    for each in known:
        lines[each.load] += len(each.lines)
    return {load for load, count in lines.items() if count == load.lines}
