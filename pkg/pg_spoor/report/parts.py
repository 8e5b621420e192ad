"""What the frame gives to the report on one kind of input, and what it gets back."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pg_spoor.base.queries import Connection, Row
from pg_spoor.report import session_facts


@dataclass(frozen=True)
class Study:
    """Events and their sessions, in a transaction that will be rolled back.

    `events` and `sessions` name tables, and `found` is the summary row of spoor.sessionize.
    Files written to `folder` become part of the report.
    `choices` holds the kind's own command-line options, where they were given.
    `background` runs the driver's own work while the server is busy.
    Without `has_own_order`, the ids say nothing of the order of events at the same time.
    """

    conn: Connection
    events: str
    sessions: str
    found: Row
    has_times: bool
    has_durations: bool
    folder: Path
    choices: Mapping[str, Any]
    background: Executor
    has_own_order: bool = True

    def measure_sessions(self) -> dict[str, Any]:
        """Makes the table report_sessions, unless it did before, and gives the page's figures."""
        return self._session_figures

    @cached_property
    def _session_figures(self) -> dict[str, Any]:
        return session_facts.gather(
            self.conn, self.events, self.sessions, self.has_durations, self.found["method"]
        )


@dataclass(frozen=True)
class Part:
    """`facts` go to the templates, `summary` to summary.json and `lines` to the terminal.

    A fact may be a future of the study's background. `session_rows` is the query for sessions.csv.
    """

    facts: Mapping[str, Any]
    summary: Mapping[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    session_rows: str = session_facts.SESSION_ROWS
