"""Lays out the database's load over time, stacked by kind of session."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from pg_spoor.base.queries import rows
from pg_spoor.base.wording import milliseconds, number
from pg_spoor.report.parts import Study
from pg_spoor.report.plots import Bar, Histogram

MOST_BARS = 90
KINDS_APART = 5
ROUND_SECONDS = (0.01, 0.1, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400)
SPAN = "SELECT date_part('epoch', min(ts)) AS first, date_part('epoch', max(ts)) AS last FROM {}"
LOAD = """
SELECT floor(date_part('epoch', ts) / %s)::bigint AS bin, least(kind, %s) - 1 AS series,
       coalesce(sum(amount), 0) AS amount
FROM (SELECT id, ts, {amount} AS amount FROM {events} WHERE ts IS NOT NULL) AS e {kinds}
GROUP BY 1, 2 ORDER BY 1, 2
"""
KINDS = "JOIN {sessions} USING (id) JOIN (SELECT session, kind FROM {summary}) AS k USING (session)"
ONE_KIND = "CROSS JOIN (SELECT 1 AS kind) AS k"


@dataclass(frozen=True)
class Load:
    plot: Histogram
    step_seconds: float
    peak: str


def load_over_time(study: Study, summary: str | None) -> Load | None:
    """`summary` names the table of the sessions' kinds, if they are to be shown."""
    (span,) = rows(study.conn, SPAN.format(study.events))
    if span["first"] is None or span["first"] == span["last"]:
        return None
    least_step = (span["last"] - span["first"]) / MOST_BARS
    step = next((each for each in ROUND_SECONDS if each >= least_step), least_step)
    amount = "duration_ms" if study.has_durations else "1"
    word = milliseconds if study.has_durations else number
    kinds = KINDS.format(sessions=study.sessions, summary=summary) if summary else ONE_KIND
    query = LOAD.format(amount=amount, events=study.events, kinds=kinds)
    cells = rows(study.conn, query, [step, KINDS_APART + 1])

    def clock(place: int) -> str:
        form = "%H:%M:%S" if step < 60 else "%H:%M" if step < 1800 else "%b %d %H:%M"
        return datetime.fromtimestamp(place * step, study.zone).strftime(form)

    totals: dict[int, float] = defaultdict(float)
    tops = []
    for cell in cells:
        totals[cell["bin"]] += cell["amount"]
        tops.append(totals[cell["bin"]])
    low, size, peak = min(totals), max(totals) - min(totals) + 1, max(totals.values())
    # Every bar stands on the axis, so the taller ones of a stack are drawn first.
    bars = [
        Bar(
            100 * (cell["bin"] - low) / size,
            92 / size,
            100 * top / (peak or 1),
            cell["series"],
            f"{clock(cell['bin'])}: {word(cell['amount'])} of {word(totals[cell['bin']])}",
        )
        for cell, top in zip(reversed(cells), reversed(tops), strict=True)
    ]
    ticks = [(100 * n / size, clock(low + n)) for n in range(0, size, size // 3 + 1)]
    return Load(Histogram(bars, ticks), step, word(peak))
