"""What the frame gives to the report on one kind of input, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pg_spoor.base.queries import Connection, Row
from pg_spoor.report.session_facts import SESSION_ROWS


@dataclass(frozen=True)
class Study:
    """Events and their sessions, in a transaction that will be rolled back.

    `events` and `sessions` name tables, and `found` is the summary row of spoor.sessionize.
    Files written to `folder` become part of the report.
    `choices` holds the kind's own command-line options, where they were given.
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
    has_own_order: bool = True


@dataclass(frozen=True)
class Part:
    """`facts` go to the templates, `summary` to summary.json and `lines` to the terminal.

    `session_rows` is the query for sessions.csv.
    """

    facts: Mapping[str, Any]
    summary: Mapping[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    session_rows: str = SESSION_ROWS
