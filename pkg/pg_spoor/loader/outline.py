"""Where the events of a file lie, by line and by time."""

import heapq
from dataclasses import dataclass, field
from datetime import datetime

from pg_spoor.readers.records import Event

# Standard input is often many logs joined. A named file seldom is.
MOST_SEAMS = {True: 1000, False: 50}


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

    def see(self, events: list[Event]) -> None:
        """They are in order, though some may have come before the last one seen."""
        self.events += len(events)
        seams = [tuple(seam) for seam in self.seams]
        ts, time, times = None, self.last_time, [self.earliest, self.latest]
        before = self.last_line
        for event in events:
            if event.line < before:
                times.append(seconds(event.ts))
                continue
            if event.ts and event.ts != ts:
                previous, time = time, seconds(ts := event.ts)
                times.append(time)
                if previous is not None and time is not None and time < previous:
                    seams.append((previous - time, before, event.line))
            before = event.line
        if events:
            self.first_line = min(self.first_line or events[0].line, events[0].line)
        self.last_line, self.last_time = before, time
        self.seams = heapq.nlargest(MOST_SEAMS[self.piped], seams)  # type: ignore[arg-type]
        if known := [each for each in times if each is not None]:
            self.earliest, self.latest = min(known), max(known)


def seconds(ts: datetime | str | None) -> float | None:
    if ts is None:
        return None
    return (datetime.fromisoformat(ts) if isinstance(ts, str) else ts).timestamp()
