"""Where the events of a file lie, by line and by time."""

import bisect
import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress, count
from operator import gt
from typing import Any

from pg_spoor.readers.records import Batch

# Standard input is often many logs joined. A named file seldom is.
MOST_SEAMS = {True: 1000, False: 50}
# One server's files may overlap by this much, since its processes write at their own pace.
ROTATION_SECONDS = 2


@dataclass
class Outline:
    """Where time steps back, one of several joined logs may end and the next begin.

    A seam is the size of such a step in seconds, and the lines of the events before and after it.
    """

    piped: bool
    events: int = 0
    first_line: int = 0
    last_line: int = 0
    last_time: float | None = None
    earliest: float | None = None
    latest: float | None = None
    seams: list[tuple[float, int, int]] = field(default_factory=list)
    # The length of a last line that had no line end.
    open_length: int | None = None
    # The line, id and checksum of each event that more lines may yet complete.
    open_events: list[tuple[int, ...]] = field(default_factory=list)
    # The lines that were rejected, and a checksum of the options under which they were.
    rejected: list[int] = field(default_factory=list)
    options: int | None = None
    # Of a query log: what keeps its connections apart from other servers'.
    server: str = ""
    # Of an access log: its later lines showed that all its addresses come from a header.
    is_forwarded: bool = False

    def see(self, batch: Batch) -> None:
        """Some of its events may have come before the last one seen."""
        self.events += len(batch)
        if not batch:
            return
        self.first_line = min(self.first_line or batch.lines[0], batch.lines[0])
        timed = batch if all(batch.times) else batch.where(batch.times)
        # Text is compared as it is, since that is quick and a log seldom changes its offset.
        times: Sequence[Any] = timed.times
        if len(set(map(type, times))) > 1:
            times = [datetime.fromisoformat(str(each)) for each in times]
        if times:
            ends = [self.earliest, self.latest, seconds(min(times)), seconds(max(times))]
            self.earliest, *_, self.latest = sorted(each for each in ends if each is not None)
        start = bisect.bisect_left(timed.lines, self.last_line)
        if start < len(timed):
            self._find_seams(timed.lines[start:], times[start:])
        self.last_line = max(self.last_line, batch.lines[-1])

    def time_shared_with(self, other: "Outline") -> tuple[float, float] | None:
        """The stretch that both cover, unless it is as short as at a rotation."""
        if not (self.earliest and self.latest and other.earliest and other.latest):
            return None
        enough = min(ROTATION_SECONDS, (other.latest - other.earliest) / 2)
        if min(other.latest - self.earliest, self.latest - other.earliest) < enough:
            return None
        return max(self.earliest, other.earliest), min(self.latest, other.latest)

    def _find_seams(self, lines: Sequence[int], times: Sequence[Any]) -> None:
        steps = [((self.last_time or 0) - _seconds(times[0]), self.last_line, lines[0])]
        for place in compress(count(), map(gt, times, times[1:])):
            size = _seconds(times[place]) - _seconds(times[place + 1])
            steps.append((size, lines[place], lines[place + 1]))
        seams = [(size, before, after) for size, before, after in self.seams + steps if size > 0]
        self.seams = heapq.nlargest(MOST_SEAMS[self.piped], seams)
        self.last_time = _seconds(times[-1])


def seconds(ts: datetime | str | None) -> float | None:
    return None if ts is None else _seconds(ts)


def _seconds(ts: datetime | str) -> float:
    return (datetime.fromisoformat(ts) if isinstance(ts, str) else ts).timestamp()
