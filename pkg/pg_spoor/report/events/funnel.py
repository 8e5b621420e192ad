"""The funnel that the user asked for, and the sequences that come before its last step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from psycopg import errors, sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Row, call
from pg_spoor.report.parts import Study
from pg_spoor.report.spreadsheet import write_csv

PATTERNS_SHOWN, LONGEST_PATTERN = 8, 3
LEAST_SUPPORT, FEWEST_SESSIONS = 0.01, 10
# In standard errors. Thousands of sequences are compared, so chance alone gives some of 3.
CLEAR_DIFFERENCE = 4
DROPOUTS = """
SELECT actor, step, event, missed, started, stopped
FROM spoor.funnel_dropouts({source}, {steps}, {within}, ties => {ties}, ts => {ts})
"""


@dataclass
class Funnel:
    steps: list[Row]
    within: str | None
    raising: list[Row] = field(default_factory=list)
    lowering: list[Row] = field(default_factory=list)
    why_no_patterns: str | None = None

    def lines(self) -> list[str]:
        width = max(len(step["event"]) for step in self.steps)
        return [
            f"Actors in the funnel{f', within {self.within}' if self.within else ''}:",
            *(
                f"  {step['event']:<{width}} {step['reached']:>10,} {step['share'] or 0:>7.1%}"
                for step in self.steps
            ),
        ]


def gather(study: Study) -> Funnel:
    arguments = {
        "source": study.events,
        "steps": study.choices["funnel"],
        "within": study.choices.get("within"),
        "ties": "id" if study.has_own_order else "step",
        "ts": "ts" if study.has_times else None,
    }
    try:
        funnel = Funnel(call(study.conn, "funnel", **arguments), study.choices.get("within"))
    except errors.DataError as error:
        why = str(error.diag.message_primary).replace("analyzed_events", "the input")
        raise InputError(f"no funnel: {why}. {error.diag.message_hint or ''}".strip()) from None
    for step in funnel.steps:
        time = step["median_time"]
        step["median_seconds"] = None if time is None else time.total_seconds()
    dropouts = sql.SQL(DROPOUTS).format(**arguments).as_string(study.conn)
    write_csv(study.conn, dropouts, study.folder / "dropouts.csv")
    try:
        with study.conn.transaction():
            patterns = _telling(_sequences(study, funnel.steps[-1]["event"]))
    except errors.FeatureNotSupported:
        funnel.why_no_patterns = "this server lacks PL/Python"
    except errors.ProgramLimitExceeded:
        funnel.why_no_patterns = "too many sequences are common; see spoor.frequent_sequences"
    else:
        funnel.raising = [each for each in patterns if each["lift"] > 1][:PATTERNS_SHOWN]
        funnel.lowering = [each for each in patterns if each["lift"] < 1][:PATTERNS_SHOWN]
    return funnel


def _sequences(study: Study, outcome: str) -> list[Row]:
    return call(
        study.conn,
        "frequent_sequences",
        source=study.events,
        sessions=study.sessions,
        min_support=min(max(LEAST_SUPPORT, FEWEST_SESSIONS / study.found["sessions"]), 1),
        max_size=LONGEST_PATTERN,
        outcome=outcome,
        max_patterns=100_000,
        ts="ts" if study.has_times else None,
    )


def _telling(patterns: Sequence[Row]) -> list[Row]:
    """Those that clearly move the outcome's chance further than they do with any event left out."""
    rates = {tuple(each["events"]): each["outcome_rate"] for each in patterns}
    telling = []
    for pattern in patterns:
        if not pattern["lift"] and not pattern["other_rate"]:
            continue
        events, rate = tuple(pattern["events"]), pattern["outcome_rate"]
        others = [pattern["other_rate"] if pattern["other_rate"] is not None else rate]
        others += [rates.get(events[:n] + events[n + 1 :], others[0]) for n in range(len(events))]
        nearest = max(others) if rate > others[0] else min(others)
        gain = rate - nearest if rate > others[0] else nearest - rate
        variance = max(rate * (1 - rate), nearest * (1 - nearest), 1 / pattern["count"])
        if gain > CLEAR_DIFFERENCE * math.sqrt(variance / pattern["count"]):
            telling.append(pattern)
    return telling
