"""What the frame gives to the report on one kind of input, and what it gets back."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call
from pg_spoor.base.wording import counted
from pg_spoor.readers.records import Options
from pg_spoor.report import session_facts
from pg_spoor.report.inputs import EVENTS, Input
from pg_spoor.report.stretch import Stretch

DOUBTFUL_F = 0.5


@dataclass
class Study:
    """The events to report on, in a transaction that will be rolled back.

    `events` and `sessions` name tables. The second is made by `find_sessions`, which a report
    calls unless it has nothing to say about sessions; `found` is then spoor.sessionize's summary.
    `how` holds the user's arguments for spoor.sessionize, and `choices` the kind's own options.
    Files written to `folder` become part of the report.
    `background` runs the driver's own work while the server is busy.
    """

    conn: Connection
    given: Input
    options: Options
    stretch: Stretch
    how: Mapping[str, object]
    choices: Mapping[str, Any]
    has_times: bool
    has_durations: bool
    folder: Path
    background: Executor
    events: str = EVENTS
    sessions: str = "pg_temp.analyzed_sessions"
    found: Row = field(default_factory=dict)

    @property
    def zone(self) -> tzinfo:
        """That of the times on the page."""
        return self.options.timezone or UTC

    def find_sessions(self, **arguments: object) -> Row:
        """`arguments` go to spoor.sessionize, beside the user's."""
        say(f"Finding the sessions among {counted(self.given.events, 'event')}")
        columns = {
            "ts": "ts" if self.has_times else None,
            "duration": "duration_ms" if self.has_times and self.has_durations else None,
        }
        arguments = {**columns, **self.how, **arguments}
        (self.found,) = call(
            self.conn, "sessionize", source=self.events, output=self.sessions, **arguments
        )
        if not self.found["sessions"]:
            raise InputError("no event has both an actor and a time; see --actor and --ts")
        return self.found

    @property
    def doubt(self) -> str | None:
        """A warning, where most of the sessions are expected to be wrong."""
        expected_f = self.found.get("expected_f")
        if expected_f is None or expected_f >= DOUBTFUL_F:
            return None
        return (
            f"These sessions are uncertain: only about {expected_f:.0%} of them are expected to be"
            " exactly right, so treat the figures for sessions as rough. If you know how long a"
            " pause ends one, give it with --timeout."
        )

    def measure_sessions(self) -> dict[str, Any]:
        """Makes the table report_sessions, unless it did before, and gives the page's figures."""
        return self._session_figures

    @cached_property
    def _session_figures(self) -> dict[str, Any]:
        return session_facts.gather(
            self.conn, self.events, self.sessions, self.has_durations, self.found
        )


@dataclass(frozen=True)
class Part:
    """`facts` go to the templates, and `summary` to summary.json, where it overrides the frame's.

    A fact may be a future of the study's background. `session_rows` is the query for sessions.csv.
    The frame adds the figures of `measure_sessions`, unless `facts` has an "overview" of its own.
    The terminal gets any `summary["doubt"]` as a warning, `headline` (by default, the number of
    sessions) and `lines`. With --verbose it also gets `details`.
    """

    facts: Mapping[str, Any]
    summary: Mapping[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    session_rows: str = session_facts.SESSION_ROWS
    headline: str | None = None
    details: list[str] = field(default_factory=list)
