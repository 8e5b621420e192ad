"""Finds the runs of lines that a file shares with an earlier one by more than chance.

Different logs can have lines in common, such as a monitor's requests to two servers. One log that
is seen twice agrees from where it starts in either file to where it ends in either.
"""

import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pg_spoor.loader.marks import LINES_THAT_PROVE, Marks, marks_of
from pg_spoor.loader.outline import Outline
from pg_spoor.readers.source import Source

MOST_PLACES = 100


class Side:
    def __init__(self, marks: Marks, outline: Outline) -> None:
        marks.file.flush()
        self.marks: NDArray[np.uint32] = np.asarray(np.memmap(marks.file, "<u4", "r"))
        self.outline = outline

    def places_in(self, other: "Side") -> Iterator[tuple[int, int]]:
        """The lines at which a log starts or ends here, each with a like line of the other."""
        for line in {*self.outline.starts, *self.outline.ends}:
            if 0 < line <= len(self.marks):
                places = np.flatnonzero(other.marks == self.marks[line - 1])[:MOST_PLACES]
                yield from ((line, place + 1) for place in places.tolist())


def shared_runs(source: Source, ours: Side, theirs: Side) -> list[tuple[range, int, bool]]:
    """Our lines, how much further on they are in theirs, and whether neither log ends with them.

    Not every seam shows, so one run that is proof speaks for the others that are likely.
    """
    runs, is_proven = [], False
    for lines, shift in _candidates(source, ours, theirs):
        their_lines = range(lines.start + shift, lines.stop + shift)
        sides = [(ours.outline, lines), (theirs.outline, their_lines)]
        if evidence := _evidence(sides, ours.marks[lines.start - 1 : lines.stop - 1]):
            is_proven |= evidence == "proof"
            runs.append((lines, shift, not any(_has(run, each.ends) for each, run in sides)))
    return runs if is_proven else []


def _candidates(source: Source, ours: Side, theirs: Side) -> Iterator[tuple[range, int]]:
    found: dict[int, list[range]] = {}
    places = [(1, 1), *ours.places_in(theirs), *(pair[::-1] for pair in theirs.places_in(ours))]
    for line, place in places:
        known = found.setdefault(shift := place - line, [])
        if not any(line in lines for lines in known):
            lines = _around(ours, theirs, line, shift)
            if lines.stop + shift == len(theirs.marks) and _completes(source, lines.stop, theirs):
                lines = range(lines.start, lines.stop + 1)
            known.append(lines)
            yield lines, shift


def _around(ours: Side, theirs: Side, line: int, shift: int) -> range:
    low, high = max(0, -shift), min(len(ours.marks), len(theirs.marks) - shift)
    same = ours.marks[low:high] == theirs.marks[low + shift : high + shift]
    place = line - 1 - low
    return range(line - _leading(same[:place][::-1]), line + _leading(same[place:]))


def _leading(same: NDArray[np.bool_]) -> int:
    return len(same) if same.all() else int(same.argmin())


def _completes(source: Source, line: int, theirs: Side) -> bool:
    """Whether their last line was the beginning of this one."""
    if not (length := theirs.outline.open_length):
        return False
    text = next(itertools.islice(source.lines(), line - 1, None), "")
    return marks_of([text[:length]]) == theirs.marks[-1:].tobytes()


def _evidence(
    sides: list[tuple[Outline, range]], marks: NDArray[np.uint32]
) -> Literal["proof", "likely"] | None:
    long = len(marks) >= LINES_THAT_PROVE
    starts = [_has(run, outline.starts) for outline, run in sides]
    ends = [_has(run, outline.ends) for outline, run in sides]
    if all(run.start == 1 for _, run in sides) and (long or any(ends)):
        return "proof"
    # Rows without times recur, so only a header shows where another table begins.
    timed = any(outline.latest is not None for outline, _ in sides)
    if not (timed or any(run.start == 1 < outline.first_line for outline, run in sides)):
        return None
    if any(outline.piped for outline, _ in sides) and any(map(min, starts, ends)):
        return "proof"
    # A log may end with the line that the next begins with.
    if (marks == marks[:1]).all():
        return None
    if long or (any(starts) and any(ends)):
        return "proof"
    return "likely" if timed else None


def _has(run: range, lines: list[int]) -> bool:
    return any(line in run for line in lines)
