"""A wrapped file as the lines inside it, and a reader for it that counts the file's own lines."""

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from pg_spoor.readers.backwards import backwards, is_newest_first
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import (
    Batch,
    Caution,
    Format,
    Options,
    Reader,
    Records,
)
from pg_spoor.readers.source import HEAD_CHARACTERS, HEAD_LINES, Source
from pg_spoor.readers.wrappers.entries import Entry, Line, Wrapper, whole
from pg_spoor.readers.wrappers.envelopes import ENVELOPES
from pg_spoor.readers.wrappers.prefixes import PREFIXES

MOST_WRAPPERS = 4
# A message's lines are written at once, so few of other streams come between them.
LINES_BETWEEN = 100
OTHER_STREAMS = Caution("the lines of other programs or containers in it were left out")
SEVERAL_SERVERS = Caution(
    "it seems to hold several servers' statements, whose connections are not told apart; "
    "export each on its own, and load it with --source"
)


class LineNumbers:
    """The outer line of each inner one. Only the places where their difference changes are kept."""

    def __init__(self) -> None:
        self._count = 0
        self._starts, self._shifts = array("q", [0]), array("q", [0])

    def add(self, outer: int) -> None:
        self._count += 1
        if outer - self._count != self._shifts[-1]:
            self._starts.append(self._count)
            self._shifts.append(outer - self._count)

    def outer(self, inner: int) -> int:
        inner = min(inner, self._count)
        return inner + self._shifts[bisect_right(self._starts, inner) - 1]


class Unwrapped(Source):
    """With `wanted`, it has only the streams in which that format is found."""

    def __init__(self, outer: Source, wrapper: Wrapper, wanted: Format | None = None) -> None:
        super().__init__(outer.path, outer.encoding, outer.limit_mb, outer.strict, outer.member)
        self.outer, self.wrapper, self._wanted = outer, wrapper, wanted
        times = [entry.time for entry in wrapper.entries(outer.head, outer)]
        self._newest_first = is_newest_first(times)
        self.streams: set[str] = set()
        self.skipped = False
        if wanted:
            streams = by_stream(Unwrapped(outer, wrapper).head)
            self.streams = {name for name, lines in streams.items() if wanted.recognises(lines)}

    @property
    def resumable(self) -> bool:
        inherited = not isinstance(self.outer, Unwrapped) or self.outer.resumable
        return inherited and self.wrapper.resumable and not self._newest_first

    @cached_property
    def head(self) -> list[str]:
        """As a file's, but each line keeps its stream."""
        head, size = [], 0
        for line in islice(self.lines(), HEAD_LINES):
            head.append(line)
            if (size := size + len(line)) > HEAD_CHARACTERS:
                break
        return head

    def lines(self) -> Iterator[str]:
        return (line for _, line in self.inside(_bottom(self).lines()))

    def inside(self, lines: Iterable[str]) -> Iterator[tuple[int, Line]]:
        """From the lines of the file itself, the innermost ones with their numbers in the file."""
        entries = whole(self._entries(lines), self)
        if self._newest_first:
            entries = backwards(entries)
        found = _lines(entries)
        return _together(self._of_wanted_streams(found, self._wanted)) if self._wanted else found

    def _entries(self, lines: Iterable[str]) -> Iterator[Entry]:
        if not isinstance(self.outer, Unwrapped):
            yield from self.wrapper.entries(lines, self.outer)
            return
        numbers, last = LineNumbers(), deque[Line](maxlen=1)

        def texts(outer: Unwrapped) -> Iterator[str]:
            for number, line in outer.inside(lines):
                numbers.add(number)
                last.append(line)
                yield line

        for entry in self.wrapper.entries(texts(self.outer), self.outer):
            stream, time = last[0].stream + entry.stream, entry.time or last[0].time
            yield entry._replace(line=numbers.outer(entry.line), stream=stream, time=time)

    def _of_wanted_streams(
        self, lines: Iterable[tuple[int, Line]], wanted: Format
    ) -> Iterator[tuple[int, Line]]:
        streams = set(self.streams)
        for number, line in lines:
            if line.stream not in streams and wanted.recognises([line]):
                streams.add(line.stream)
            if line.stream in streams:
                yield number, line
            elif line.strip():
                self.skipped = True


def _bottom(source: Source) -> Source:
    return _bottom(source.outer) if isinstance(source, Unwrapped) else source


def _lines(entries: Iterable[Entry]) -> Iterator[tuple[int, Line]]:
    for entry in entries:
        for place, text in enumerate(entry.text.replace("\r\n", "\n").split("\n")):
            line = Line(text)
            line.stream, line.time = entry.stream, entry.time
            line.continues = entry.continues or place > 0
            yield entry.line, line


def _together(lines: Iterable[tuple[int, Line]]) -> Iterator[tuple[int, Line]]:
    """Moves an indented line up to the one before it in its own stream."""
    waiting: deque[list[tuple[int, Line]]] = deque()
    last: dict[str, list[tuple[int, Line]]] = {}
    for numbered in lines:
        line = numbered[1]
        group = last.get(line.stream)
        if group and group is not waiting[-1] and line[:1] == "\t" and len(group) < 10_000:
            group.append(numbered)
            continue
        waiting.append([numbered])
        last[line.stream] = waiting[-1]
        if len(waiting) > LINES_BETWEEN:
            done = waiting.popleft()
            if last[done[0][1].stream] is done:
                del last[done[0][1].stream]
            yield from done
    for group in waiting:
        yield from group


def by_stream(head: list[str]) -> dict[str, list[str]]:
    streams: dict[str, list[str]] = {}
    for line in head:
        streams.setdefault(line.stream if isinstance(line, Line) else "", []).append(line)
    return streams


def layers(source: Source) -> Iterator[Source]:
    """The file, and then what is left as each wrapper that seems to fit comes off."""
    yield source
    for _ in range(MOST_WRAPPERS):
        fitting = (each for each in (*ENVELOPES, *PREFIXES) if each.fits(source.head))
        if not (wrapper := next(fitting, None)):
            return
        yield (source := Unwrapped(source, wrapper))


def unwrapping_reader(layer: Unwrapped, found: Format, options: Options) -> Reader:
    # Where a format was named but is not seen, its reader is left to reject each line.
    is_seen = any(map(found.recognises, by_stream(layer.head).values()))
    source = Unwrapped(layer.outer, layer.wrapper, found if is_seen else None)
    inner = found.reader(source, options)

    def read(lines: Iterable[str], connections: Connections) -> Records:
        numbers = LineNumbers()

        def texts() -> Iterator[str]:
            for number, line in source.inside(lines):
                numbers.add(number)
                yield line

        for record in inner.read(texts(), connections):
            if isinstance(record, Batch):
                outer = np.fromiter(map(numbers.outer, record.lines.tolist()), np.int64)
                yield replace(record, lines=outer)
            elif isinstance(record, Caution):
                yield record
            else:
                yield record._replace(line=numbers.outer(record.line))
        if len(source.streams) > 1 and found.name.endswith(("-table", "-xml")):
            yield SEVERAL_SERVERS
        if source.skipped:
            yield OTHER_STREAMS

    return inner._replace(
        read=read,
        resumable=inner.resumable and source.resumable,
        is_export=inner.is_export if inner.columns_used else not source.resumable,
    )
