"""The database's load over time, stacked by endpoint."""

from collections.abc import Sequence

from pg_spoor.base.queries import rows
from pg_spoor.base.wording import milliseconds, number
from pg_spoor.report import time_bars
from pg_spoor.report.parts import Study

KINDS_APART = 5
SPAN = "SELECT min(ts) AS first, max(ts) AS last FROM {}"
LOAD = """
SELECT {period} AS period, least(kind, {series}) - 1 AS series, coalesce(sum(amount), 0) AS amount
FROM (SELECT id, ts, {amount} AS amount FROM {events} WHERE ts IS NOT NULL) AS e {kinds}
GROUP BY 1, 2
"""
KINDS = "JOIN {sessions} USING (id) JOIN (SELECT session, kind FROM {summary}) AS k USING (session)"
ONE_KIND = "CROSS JOIN (SELECT 1 AS kind) AS k"


def series_names(kinds: Sequence[str]) -> list[str]:
    """`kinds` are the names of the kinds of session, costliest first, if they are to be shown."""
    return [*kinds[:KINDS_APART], *["others"] * (len(kinds) > KINDS_APART)] or ["all"]


def load_over_time(study: Study, summary: str, series: Sequence[str]) -> time_bars.TimeBars | None:
    """`summary` names the table of the sessions' kinds."""
    (span,) = rows(study.conn, SPAN.format(study.events))
    if span["first"] == span["last"]:
        return None
    periods = time_bars.Periods.covering(span["first"], span["last"], study.zone)
    query = LOAD.format(
        period=periods.number("ts"),
        series=len(series),
        amount="duration_ms" if study.has_durations else "1",
        events=study.events,
        kinds=KINDS.format(sessions=study.sessions, summary=summary) if series[1:] else ONE_KIND,
    )
    cells = [(row["period"], row["series"], row["amount"]) for row in rows(study.conn, query)]
    return time_bars.stack(periods, cells, series, milliseconds if study.has_durations else number)
