"""Where the events of a file lie, by line and by time."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from pg_spoor.readers.records import Event

MOST_SEAMS = 1000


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
    # The lines and ids of the events that more lines may yet complete.
    open_events: list[tuple[int, int]] = field(default_factory=list)

    @property
    def starts(self) -> list[int]:
        return [self.first_line, *(after for *_, after in self.seams)]

    @property
    def ends(self) -> list[int]:
        return [self.last_line, *(before for _, before, _ in self.seams)]

    def see(self, events: Iterable[Event]) -> None:
        previous = None
        for event in events:
            if event.number > self.events:
                if event.ts and event.ts != previous:
                    self._move(previous := event.ts, event.line)
                self.events, self.last_line = event.number, event.line
                self.first_line = self.first_line or event.line

    def _move(self, ts: datetime | str, line: int) -> None:
        time = (datetime.fromisoformat(ts) if isinstance(ts, str) else ts).timestamp()
        if self.last_time is not None and time < self.last_time:
            keep = heapq.heappush if len(self.seams) < MOST_SEAMS else heapq.heappushpop
            keep(self.seams, (self.last_time - time, self.last_line, line))
        if self.earliest is None or time < self.earliest:
            self.earliest = time
        if self.latest is None or time > self.latest:
            self.latest = time
        self.last_time = time
