"""Lays out the retention grid, on the calendar of the report's time zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import accumulate, pairwise

from psycopg import sql

from pg_spoor.base.queries import Row, call, rows
from pg_spoor.report.parts import Study

MOST_COHORTS, MOST_PERIODS = 26, 12
LONGEST_SPANS = {"day": timedelta(days=21), "week": timedelta(weeks=26), "month": timedelta.max}
# Events never reach a period's very end, so one that is this far along counts as over.
NEARLY_OVER = 0.95
# A row for each session and day. Few sessions pass midnight, and only their events are looked at.
ACTIVE_DAYS = sql.SQL("""
CREATE TEMP TABLE report_days AS
WITH sessions AS NOT MATERIALIZED (
    SELECT hashtextextended(actor, 0) AS actor, moments, started AT TIME ZONE {zone} AS started,
           ended AT TIME ZONE {zone} AS ended
    FROM report_sessions
)
SELECT actor, ended::date AS ts, ended FROM sessions
UNION ALL
SELECT DISTINCT actor, (unnest(moments) AT TIME ZONE {zone})::date, NULL::timestamp
FROM sessions WHERE started::date <> ended::date
""")
DAYS = """
SELECT ts AS day, count(ended) AS sessions, max(ended) AS latest
FROM report_days GROUP BY ts ORDER BY ts
"""


@dataclass(frozen=True)
class Cohort:
    """`shares` start at period 1. That of a period that is not over is apart, as `so_far`."""

    start: date
    actors: int
    shares: list[float]
    so_far: float | None
    is_growing: bool


@dataclass(frozen=True)
class Grid:
    """`strays` counts the sessions that are left out for lying far from all the others in time."""

    period: str
    cohorts: list[Cohort]
    of_cohorts: int
    strays: int

    @property
    def periods(self) -> int:
        return max(len(each.shares) + (each.so_far is not None) for each in self.cohorts)

    @property
    def highest(self) -> float:
        return max((share for cohort in self.cohorts for share in cohort.shares), default=0) or 1


def gather(study: Study) -> Grid:
    offset = study.zone.utcoffset(None)
    study.conn.execute(ACTIVE_DAYS.format(zone=str(study.zone) if offset is None else offset))
    every_day = rows(study.conn, DAYS)
    days = without_strays(every_day)
    first, last = days[0]["day"], days[-1]["day"]
    study.conn.execute("DELETE FROM report_days WHERE ts NOT BETWEEN %s AND %s", [first, last])
    fitting = next(name for name, longest in LONGEST_SPANS.items() if last - first <= longest)
    period = study.choices.get("period", fitting)
    cells = call(study.conn, "retention", source="pg_temp.report_days", period=f"1 {period}")
    shares = {(cell["cohort"], cell["period"]): cell["share"] for cell in cells}
    firsts = [cell for cell in cells if cell["period"] == 0]
    is_over = _is_over(days[-1]["latest"] or datetime.combine(last, time.min), period)

    cohorts = []
    for cell in firsts[-MOST_COHORTS:]:
        start = cell["cohort"].date()
        age = _periods_between(start, last, period)
        later = [shares.get((cell["cohort"], n + 1), 0) for n in range(min(age, MOST_PERIODS))]
        so_far = later.pop() if 0 < age <= MOST_PERIODS and not is_over else None
        cohorts.append(Cohort(start, cell["actors"], later, so_far, age == 0 and not is_over))
    strays = sum(day["sessions"] for day in every_day if not first <= day["day"] <= last)
    return Grid(period, cohorts, len(firsts), strays)


def without_strays(days: Sequence[Row]) -> Sequence[Row]:
    """The days that hold all but the outer hundredths of the sessions, and those that adjoin them.

    A day adjoins unless the gap before it is far longer than any among the inner days.
    """
    so_far = list(accumulate(day["sessions"] for day in days))
    outer = max(so_far[-1] // 100, 1) if so_far[-1] >= 10 else 0
    low = next(n for n, count in enumerate(so_far) if count > outer)
    high = next(n for n, count in enumerate(so_far) if count >= so_far[-1] - outer)
    gaps = [(later["day"] - earlier["day"]).days for earlier, later in pairwise(days)]
    longest = 4 * max(gaps[low:high], default=1)
    while low > 0 and gaps[low - 1] <= longest:
        low -= 1
    while high < len(gaps) and gaps[high] <= longest:
        high += 1
    return days[low : high + 1]


def _is_over(latest: datetime, period: str) -> bool:
    """A time at midnight is a bare date, which stands for its whole day."""
    day = datetime.combine(latest.date(), time.min)
    if period == "month":
        start = day.replace(day=1)
        length = (start + timedelta(days=31)).replace(day=1) - start
    elif period == "week":
        start, length = day - timedelta(days=day.weekday()), timedelta(weeks=1)
    else:
        start, length = day, timedelta(days=1)
    return (latest - start + timedelta(days=latest == day)) / length >= NEARLY_OVER


def _periods_between(start: date, end: date, period: str) -> int:
    if period == "month":
        return 12 * (end.year - start.year) + end.month - start.month
    return (end - start).days // (7 if period == "week" else 1)
