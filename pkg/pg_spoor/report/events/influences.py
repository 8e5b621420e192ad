"""The sequences of events that raise or lower the chance of each step of a funnel.

Among all sessions, whatever happens late in a funnel goes with its end, even a failed payment.
So a step's chance is judged among the sessions that hold the step before.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import sql

from pg_spoor.base.queries import Row, call
from pg_spoor.report.parts import Study

PATTERNS_SHOWN, LONGEST_PATTERN = 5, 3
LEAST_SUPPORT, FEWEST_SESSIONS = 0.01, 10
# In standard errors. Thousands of sequences are compared, so chance alone gives some of 3.
CLEAR_DIFFERENCE = 4
CHOSEN = "pg_temp.report_chosen_sessions"
CHOOSE = f"""
CREATE TABLE {CHOSEN} AS
SELECT * FROM {{sessions}} WHERE session IN (
    SELECT session FROM {{sessions}} JOIN {{events}} USING (id)
    WHERE event = ANY({{names}}::text[]));
ANALYZE {CHOSEN}
"""


@dataclass(frozen=True)
class Influences:
    """On `outcome`, among the `sessions` that hold the step `given`, or among all."""

    given: str | None
    outcome: str
    sessions: int
    raising: list[Row]
    lowering: list[Row]


def gather(study: Study, steps: Sequence[str]) -> list[Influences]:
    """For each step but the first, unless it is the only one."""
    pairs = zip([None, *steps], steps, strict=False)
    return [_influences(study, before, step) for before, step in pairs if before or len(steps) == 1]


def _influences(study: Study, before: str | None, outcome: str) -> Influences:
    reading = {
        "source": study.events,
        "sessions": study.sessions,
        "ts": "ts" if study.has_times else None,
    }
    given, size = None, study.found["sessions"]
    if before and _comes_first(study, reading, before, outcome):
        starts = call(study.conn, "paths", **reading, after=before, max_size=1)
        tables = {"events": sql.SQL(study.events), "sessions": sql.SQL(study.sessions)}
        names = [start["path"][0] for start in starts]
        study.conn.execute(sql.SQL(CHOOSE).format(**tables, names=names))
        given, size = before, sum(start["sessions"] for start in starts)
        reading["sessions"] = CHOSEN
    found = call(
        study.conn,
        "frequent_sequences",
        **reading,
        min_support=min(max(LEAST_SUPPORT, FEWEST_SESSIONS / size), 1),
        max_size=LONGEST_PATTERN,
        outcome=outcome,
        max_patterns=100_000,
    )
    if given is not None:
        study.conn.execute(f"DROP TABLE {CHOSEN}")
    # A session lacks the step before only if that came after the outcome.
    patterns = [each for each in _telling(found, size) if each["events"] != [given]]
    raising = [each for each in patterns if each["lift"] > 1][:PATTERNS_SHOWN]
    lowering = [each for each in patterns if each["lift"] < 1][:PATTERNS_SHOWN]
    return Influences(given, outcome, size, raising, lowering)


def _comes_first(study: Study, reading: Row, before: str, outcome: str) -> bool:
    """Whether most sessions with the outcome had the step before it. A trial may last weeks."""
    alone, after = (
        call(study.conn, "funnel", **reading, steps=steps)[-1]["reached"]
        for steps in ([outcome], [before, outcome])
    )
    return bool(2 * after > alone)


def _telling(patterns: Sequence[Row], sessions: int) -> list[Row]:
    """Those that clearly move the outcome's chance further than they do with any event left out."""
    rates = {tuple(each["events"]): each["outcome_rate"] for each in patterns}
    telling = []
    for pattern in patterns:
        events, count = tuple(pattern["events"]), pattern["count"]
        rate, other_rate = pattern["outcome_rate"], pattern["other_rate"]
        if other_rate is None or rate == other_rate:
            continue
        shorter = [rates.get(events[:n] + events[n + 1 :], other_rate) for n in range(len(events))]
        nearest = (max if rate > other_rate else min)(other_rate, *shorter)
        gain = rate - nearest if rate > other_rate else nearest - rate
        fewer = min(count, sessions - count)
        variance = max(rate * (1 - rate), nearest * (1 - nearest), 1 / fewer)
        if gain > CLEAR_DIFFERENCE * math.sqrt(variance / fewer):
            telling.append(pattern)
    return telling
