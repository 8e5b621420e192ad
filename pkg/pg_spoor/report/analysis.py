"""Runs `spoor analyze`: from files to a report, in temporary tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, rows
from pg_spoor.base.wording import counted
from pg_spoor.loader import Loaded, load
from pg_spoor.readers.records import ACCESS_LOG, DIALECTS, Options
from pg_spoor.report import page, session_facts, traffic
from pg_spoor.report.spreadsheet import write_csv

EVENTS = "pg_temp.analyzed_events"
SESSIONS = "pg_temp.analyzed_sessions"


@dataclass(frozen=True)
class Analysis:
    loaded: Loaded
    summary: Row
    out: Path

    def __str__(self) -> str:
        summary = self.summary
        lines = [
            str(self.loaded),
            f"Found {counted(summary['sessions'], 'session')} by {summary['reason']}.",
        ]
        if unusable := summary["unusable"]:
            lines.append(f"Left out {counted(unusable, 'event')} without an actor or a time.")
        if (suspects := summary.get("suspects")) is not None:
            lines.append(f"Visitors that claim to be browsers and act like bots: {suspects:,}.")
        lines += [f"No {part}: {why}." for part, why in summary.get("skipped", {}).items()]
        return "\n".join([*lines, f"The report is {self.out / 'report.html'}"])


def analyze(
    conn: Connection,
    files: Sequence[Path],
    out: Path,
    options: Options,
    how: Mapping[str, object],
    labels: Sequence[tuple[str, str]] = (),
    caption: str = "",
) -> Analysis:
    """`how` holds arguments for spoor.sessionize, and `labels` pairs of a kind and its clients."""
    out.mkdir(parents=True, exist_ok=True)
    with conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL jit = off; SET LOCAL timezone = 'UTC'")
        loaded = load(conn, files, EVENTS, options)
        columns = _columns(conn, loaded)
        say(f"Finding the sessions among {counted(loaded.events, 'event')}")
        (found,) = call(conn, "sessionize", source=EVENTS, output=SESSIONS, **columns, **how)
        if not found["sessions"]:
            raise InputError("no event has both an actor and a time; see --actor and --ts")
        facts = session_facts.gather(conn, EVENTS, SESSIONS, "duration" in columns)
        summary, session_rows = _summary(loaded, found), session_facts.SESSION_ROWS
        if loaded.layout is ACCESS_LOG:
            facts["traffic"] = traffic.gather(conn, EVENTS, SESSIONS, labels)
            summary |= facts["traffic"].summary()
            session_rows = traffic.VISIT_ROWS
            write_csv(conn, traffic.SUSPECT_ROWS, out / "suspects.csv")
        else:
            facts["kinds"] = session_facts.kinds(conn, EVENTS, SESSIONS, columns["ts"])
            facts["of_statements"] = loaded.layout.template in DIALECTS
        say("Writing the report")
        write_csv(conn, session_rows, out / "sessions.csv")
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    page.write(out / "report.html", summary=summary, caption=caption, **facts)
    return Analysis(loaded, summary, out)


def _columns(conn: Connection, loaded: Loaded) -> dict[str, str | None]:
    """Arguments that name the optional columns which this log fills."""
    duration = "duration_ms" if "duration_ms" in loaded.layout.extra_columns else "NULL"
    (filled,) = rows(conn, f"SELECT count(ts) AS ts, count({duration}) AS duration FROM {EVENTS}")
    columns = {"ts": "ts" if filled["ts"] else None}
    return columns | ({"duration": duration} if filled["ts"] and filled["duration"] else {})


def _summary(loaded: Loaded, found: Row) -> dict[str, Any]:
    return {
        "kind": loaded.layout.name,
        **found,
        "rejected": loaded.rejected,
        "files": [
            {
                "name": file.path.name,
                "format": file.format,
                "events": file.events,
                "rejected": file.rejected,
                "rejections": [each._asdict() for each in file.rejections],
                "warnings": file.warnings,
            }
            for file in loaded.files
        ],
    }
