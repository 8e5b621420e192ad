"""Runs `spoor analyze`: from files or a table to a report, in temporary tables."""

import importlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, rows
from pg_spoor.base.wording import counted
from pg_spoor.readers.records import QUERY_LOG, Layout, Options
from pg_spoor.report import folder, inputs, page, session_facts
from pg_spoor.report.inputs import EVENTS
from pg_spoor.report.options import check_choices, extra_columns
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.scratch import scratch_transaction
from pg_spoor.report.spreadsheet import write_csv
from pg_spoor.report.stretch import ALL_TIME, Stretch


@dataclass(frozen=True)
class Analysis:
    """`lines` say the results, and `details` the reasons for them."""

    summary: Row
    lines: list[str]
    details: list[str]
    report: Path

    def text(self, verbose: bool = False) -> str:
        details = self.details if verbose else []
        return "\n".join([*self.lines, *details, f"The report is {self.report}"])

    def __str__(self) -> str:
        return self.text()


def analyze(
    conn: Connection,
    source: Sequence[Path] | str,
    out: Path,
    options: Options,
    how: Mapping[str, object],
    choices: Mapping[str, Any] | None = None,
    caption: str = "",
    stretch: Stretch = ALL_TIME,
) -> Analysis:
    """`source` is files or a table's name.

    `how` holds arguments for spoor.sessionize, and `choices` options of one kind of report.
    """
    choices = choices or {}
    with folder.replacing(out) as draft, ThreadPoolExecutor(1) as background:

        def start_engine(layout: Layout) -> None:
            """Linking takes the server a second to start, which reading a long log can hide."""
            is_long = any(Path(f).is_file() and Path(f).stat().st_size > 300_000 for f in source)
            if layout.name == QUERY_LOG.name and is_long and not how.get("timeout"):
                background.submit(conn.execute, "SELECT spoor._start_linking()", prepare=False)

        with scratch_transaction(conn):
            if isinstance(source, str):
                given = inputs.from_table(conn, source, options, extra_columns(choices))
            else:
                given = inputs.from_files(
                    conn, source, options, extra_columns(choices), start_engine
                )
            given = stretch.narrow(conn, given)
            kind = given.kind
            check_choices(kind, choices)
            package = f"pg_spoor.report.{kind}"
            module = background.submit(importlib.import_module, f"{package}.facts")
            background.submit(page.prepare, package)
            has_times, has_durations = _filled_columns(conn, given.layout)
            study = Study(
                conn,
                given,
                options,
                stretch,
                how,
                choices,
                has_times,
                has_durations,
                draft,
                background,
            )
            part: Part = module.result().gather(study)
            say("Writing the report")
            facts = dict(part.facts)
            if study.found:
                facts = facts if "overview" in facts else study.measure_sessions() | facts
                write_csv(conn, part.session_rows, draft / "sessions.csv")
            else:
                facts = {"overview": session_facts.overview_of_events(conn, EVENTS)} | facts
        found = study.found or {"events": given.events, "sessions": None, "unusable": 0}
        summary = {"kind": given.layout.name, **found, **given.summary}
        summary |= {"doubt": study.doubt, **part.summary}
        facts |= {name: each.result() for name, each in facts.items() if isinstance(each, Future)}
        facts = {"summary": summary, "caption": caption, "zone": study.zone, **facts}
        page.write(draft / "report.html", package, **facts)
        folder.write_summary(draft, summary)
    lines = [f"Warning: {summary['doubt']}"] if summary["doubt"] else []
    lines += [given.said, *_session_lines(summary, part), *part.lines]
    reasons = [f"The sessions were found by {found['reason']}."] if study.found else []
    return Analysis(summary, lines, [*reasons, *part.details], out / "report.html")


def _filled_columns(conn: Connection, layout: Layout) -> tuple[bool, bool]:
    """Whether any event has a time, and whether any has a duration."""
    is_timed = layout.extra_columns.get("duration_ms") == "double precision"
    duration = "duration_ms" if is_timed else "NULL"
    (filled,) = rows(
        conn,
        f"SELECT EXISTS (SELECT FROM {EVENTS} WHERE ts IS NOT NULL) AS times,"
        f" EXISTS (SELECT FROM {EVENTS} WHERE {duration} IS NOT NULL) AS durations",
    )
    return filled["times"], filled["durations"]


def _session_lines(summary: Row, part: Part) -> list[str]:
    lines = [part.headline or f"Found {counted(summary['sessions'] or 0, 'session')}."]
    if unusable := summary["unusable"]:
        lines.append(f"Left out {counted(unusable, 'event')} without an actor, a time or a name.")
    return lines
