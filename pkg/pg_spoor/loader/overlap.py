"""Works out which lines of a log were loaded before.

Different logs can have lines in common, such as a monitor's requests to two servers. One log that
is seen twice agrees from where either copy starts to where either copy ends.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from pg_spoor.loader.history import History, Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.marks import Marks
from pg_spoor.loader.outline import Outline

MOST_PLACES = 100


@dataclass(frozen=True)
class Run:
    """These `lines` were in the earlier `load`, `shift` further on."""

    load: Load
    lines: range
    shift: int

    @property
    def earlier_lines(self) -> range:
        return range(self.lines.start + self.shift, self.lines.stop + self.shift)


class Copy:
    """A file's marks, and the lines at which it or a log within it starts or ends."""

    def __init__(self, marks: Marks, outline: Outline, with_seams: bool) -> None:
        seams = outline.seams if with_seams else []
        self.marks = marks
        self.starts = {1, outline.first_line, *(after for *_, after in seams)}
        self.ends = {outline.last_line, *(before for _, before, _ in seams)}
        if outline.latest is None and outline.first_line > 1:  # Only a header shows a join.
            self.starts = set(itertools.islice(marks.places(marks.of(1)), MOST_PLACES))
            self.ends |= {start - 1 for start in self.starts}
        self.anchors = (self.starts | self.ends) - ({1} if outline.first_line > 1 else set())

    def places_in(self, other: "Copy") -> Iterator[tuple[int, int]]:
        for line in self.anchors:
            places = other.marks.places(self.marks.of(line))
            yield from ((line, place) for place in itertools.islice(places, MOST_PLACES))


def known_runs(file: Input, history: History) -> list[Run]:
    """The file is parsed for its seams only if its first and last lines leave a doubt."""
    for load in history.loads:
        is_alike = load.lines == file.marks.lines and file.marks.startswith(load.beginning)
        if is_alike and load.beginning and history.marks(load) == file.marks:
            return [Run(load, range(1, load.lines + 1), 0)]
    if not (loads := _candidates(file, history)):
        return []
    first = file.first_events[0].line if file.first_events else 1
    last = file.marks.lines - bool(file.source.open_length)
    rough = Outline(file.is_piped, first_line=first, last_line=last, latest=file.start)
    piped = {load for load in loads if file.is_piped or load.outline.piped}
    ends = file.marks.of(first), file.marks.of(last)
    loads = [load for load in loads if load in piped or _touches(file.marks, ends, load, history)]
    runs, doubtful = _matched(file, Copy(file.marks, rough, False), loads, history, False)
    is_whole = any(len(run.lines) == file.marks.lines for run in runs)
    settled = {run.load for run in runs if len(run.lines) == run.load.lines}
    if not (is_whole or file.is_export) and (doubtful | piped) - settled:
        runs, _ = _matched(file, Copy(file.marks, file.outline, True), loads, history, True)
    return sorted(runs, key=lambda run: (run.lines.start, -len(run.lines)))


def _candidates(file: Input, history: History) -> list[Load]:
    """Those that may overlap it in time or begin in it, and the latest, which a join may hold."""
    if file.reader.is_export:
        return []
    if file.is_export:  # Its lines matter only for a row that was half written, and for 0.1.0.
        return [load for load in history.loads if load.beginning]
    if not history.loads:
        return []
    start = file.outline.earliest if file.is_piped else file.start
    return [
        load
        for load in history.loads
        if start is None
        or start <= (load.outline.latest or start)
        or load is history.loads[-1]
        or file.marks.may_hold(load.beginning.of(load.outline.first_line))
    ]


def _touches(ours: Marks, ends: tuple[bytes, bytes], load: Load, history: History) -> bool:
    """A quick test, for the many files that share no first or last line."""
    theirs, outline = history.marks(load), load.outline
    return (
        any(map(theirs.may_hold, ends))
        or ours.may_hold(theirs.of(outline.first_line))
        or ours.may_hold(theirs.of(outline.last_line))
        or outline.open_length is not None
    )


def _matched(
    file: Input, ours: Copy, loads: list[Load], history: History, with_seams: bool
) -> tuple[list[Run], set[Load]]:
    """The runs that count, and the loads that share others. Beside a run that counts, logs meet."""
    copies = {load: Copy(history.marks(load), load.outline, with_seams) for load in loads}
    pending = [run for load in loads for run in _shared(file, ours, copies[load], load)]
    accepted: list[Run] = []
    while found := [run for run in pending if _counts(run, ours, copies[run.load])]:
        run = max(found, key=lambda each: (len(each.lines), -abs(each.shift)))
        accepted.append(run)
        pending = [each for each in pending if not _competes(each, run)]
        for copy, lines in (ours, run.lines), (copies[run.load], run.earlier_lines):
            copy.starts.add(lines.stop)
            copy.ends.add(lines.start - 1)
    return accepted, {run.load for run in pending}


def _counts(run: Run, ours: Copy, theirs: Copy) -> bool:
    lines, earlier = run.lines, run.earlier_lines
    starts = [line for line in ours.starts if line in lines]
    earlier_starts = [line - run.shift for line in theirs.starts if line in earlier]
    ends = [line for line in ours.ends if line in lines]
    ends += [line - run.shift for line in theirs.ends if line in earlier]
    if not (starts or earlier_starts) or max(ends, default=0) < min(starts + earlier_starts):
        return False
    # A log may end with the line that the next begins with, and rows without times recur.
    is_one_line = ours.marks.of(lines.start, len(lines)) == ours.marks.of(lines.start) * len(lines)
    if not is_one_line and run.load.outline.latest is not None:
        return True
    return not set(starts).isdisjoint(earlier_starts)


def _competes(run: Run, accepted: Run) -> bool:
    """An earlier line answers for one line only, even in a log that repeats itself."""
    pairs = (run.lines, accepted.lines), (run.earlier_lines, accepted.earlier_lines)
    in_both = max(min(one.stop, other.stop) - max(one.start, other.start) for one, other in pairs)
    return run.load is accepted.load and 2 * in_both >= len(run.lines)


def _shared(file: Input, ours: Copy, theirs: Copy, load: Load) -> Iterator[Run]:
    """The longest runs of equal lines around each place where either copy starts or ends."""
    found: dict[int, list[range]] = {}
    pairs = [(1, 1), *ours.places_in(theirs), *(pair[::-1] for pair in theirs.places_in(ours))]
    for line, place in pairs:
        known = found.setdefault(shift := place - line, [])
        if any(line in lines for lines in known):
            continue
        start = line - _equal_lines(ours.marks, theirs.marks, line, place, forward=False)
        stop = line + _equal_lines(ours.marks, theirs.marks, line, place, forward=True)
        if stop + shift == load.lines and (length := load.outline.open_length):
            text = next(itertools.islice(file.source.lines(), stop - 1, None), "")
            stop += Marks().add([text[:length]]).of(1) == theirs.marks.of(load.lines)
        elif start < stop == ours.marks.lines < load.lines - shift and file.source.open_length:
            stop += 1  # An older copy, whose last line was half written.
        known.append(range(start, stop))
        if start < stop:
            yield Run(load, known[-1], shift)


def _equal_lines(ours: Marks, theirs: Marks, line: int, place: int, *, forward: bool) -> int:
    """How many lines agree from these two on, or before them."""
    most = min(ours.lines - line, theirs.lines - place) + 1 if forward else min(line, place) - 1
    count, step = 0, 1
    while (step := min(step, most - count)) > 0:
        offset = count if forward else -count - step
        if ours.of(line + offset, step) == theirs.of(place + offset, step):
            count, step = count + step, step * 2
        else:
            step //= 2
    return count
