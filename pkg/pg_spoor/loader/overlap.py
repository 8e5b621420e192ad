"""Works out which lines of a file a table already has."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

from pg_spoor.loader.history import History, Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.marks import LINES_THAT_PROVE, MARK_BYTES, marks_of, new_marks
from pg_spoor.loader.outline import Outline


@dataclass(frozen=True)
class Known:
    """These `lines` were in the earlier `load`, `shift` further on.

    With `parted`, both files went on differently after them.
    """

    load: Load
    lines: range
    shift: int = 0
    parted: bool = False
    is_same_file: bool = False

    @cached_property
    def event_lines(self) -> range:
        """A record that was not whole at the end of the earlier file gave no event then."""
        stop = self.load.outline.last_line + 1 - self.shift
        return range(self.lines.start, min(self.lines.stop, stop))

    def without(self, other: "Known") -> "Known":
        """Neither file's line counts twice. `other` is no shorter, so it can only cover an end."""
        start, stop, taken = self.lines.start, self.lines.stop, other.event_lines
        for shift in {0, other.shift - self.shift if other.load is self.load else 0}:
            start = taken.stop + shift if start - shift in taken else start
            stop = taken.start + shift if stop - 1 - shift in taken else stop
        return replace(self, lines=range(start, stop))


def known_lines(file: Input, history: History) -> list[Known]:
    """In order. Most files are new or unchanged, and those are not parsed for this."""
    if not history.loads:
        return []
    beginning = marks_of(list(itertools.islice(file.source.lines(), LINES_THAT_PROVE)))
    alike = [load for load in history.loads if _begin_alike(load.beginning, beginning)]
    overlaps = any(_may_overlap(file.beginning, load) for load in history.loads)
    if not (alike or overlaps or file.is_in_any_order):
        return []
    with new_marks(map(marks_of, file.source.blocks())) as marks:
        for load in alike:
            if load.lines == marks.lines and all(
                map(bytes.__eq__, marks.parts(), history.marks(load))
            ):
                return [Known(load, range(1, load.lines + 1), is_same_file=True)]
        if file.is_in_any_order:
            (outline := Outline(file.beginning.piped)).see(file.events())
        else:
            outline = replace(file.beginning, last_line=marks.lines - bool(file.source.open_length))
        from pg_spoor.loader.runs import Side, shared_runs  # numpy is slow to import.

        found = []
        for load in history.loads:
            if load in alike or _may_overlap(outline, load):
                with new_marks(history.marks(load)) as theirs:
                    sides = Side(marks, outline), Side(theirs, load.outline)
                    found += [Known(load, *run) for run in shared_runs(file.source, *sides)]
    return _apart(found)


def _begin_alike(first: bytes, second: bytes) -> bool:
    """All but the last line of the shorter one, which may be cut off."""
    length = min(len(first), len(second)) - MARK_BYTES
    return first[:length] == second[:length]


def _may_overlap(outline: Outline, load: Load) -> bool:
    if outline.earliest is None or load.outline.latest is None:
        return outline.piped or load.outline.piped
    return outline.earliest <= load.outline.latest


def _apart(found: list[Known]) -> list[Known]:
    """Of runs that compete for a line, the longest wins, then the least moved, then the latest."""
    kept: list[Known] = []
    for known in sorted(found, key=lambda k: (-len(k.lines), abs(k.shift), -k.load.id)):
        for other in kept:
            known = known.without(other)
        if known.event_lines:
            kept.append(known)
    return sorted(kept, key=lambda each: each.lines.start)
