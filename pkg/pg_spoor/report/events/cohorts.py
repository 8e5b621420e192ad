"""Lays out the retention grid."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pg_spoor.base.queries import call, rows
from pg_spoor.report.parts import Study

MOST_COHORTS, MOST_PERIODS = 26, 12
LONGEST_SPANS = {"day": timedelta(days=21), "week": timedelta(weeks=26), "month": timedelta.max}
# Without the outer hundredths, so that a few wrong dates do not choose the period.
SPAN = """
SELECT max(ended) AS latest,
       percentile_disc(0.99) WITHIN GROUP (ORDER BY ended)
       - percentile_disc(0.01) WITHIN GROUP (ORDER BY started) AS span
FROM report_sessions
"""


@dataclass(frozen=True)
class Cohort:
    """`shares` start at period 1, and end with the period in which the events end."""

    start: datetime
    actors: int
    shares: list[float]
    ends_with_the_data: bool


@dataclass(frozen=True)
class Grid:
    period: str
    cohorts: list[Cohort]
    of_cohorts: int

    @property
    def periods(self) -> int:
        return max((len(cohort.shares) for cohort in self.cohorts), default=0)

    @property
    def highest(self) -> float:
        return max((share for cohort in self.cohorts for share in cohort.shares), default=0) or 1


def gather(study: Study) -> Grid:
    study.measure_sessions()
    (times,) = rows(study.conn, SPAN)
    period = next(name for name, longest in LONGEST_SPANS.items() if times["span"] <= longest)
    cells = call(study.conn, "retention", source=study.events, period=f"1 {period}")
    shares = {(cell["cohort"], cell["period"]): cell["share"] for cell in cells}
    firsts = [cell for cell in cells if cell["period"] == 0]
    cohorts = []
    for first in firsts[-MOST_COHORTS:]:
        start = first["cohort"]
        last = _periods_between(start, times["latest"], period)
        later = [shares.get((start, n), 0) for n in range(1, min(last, MOST_PERIODS) + 1)]
        cohorts.append(Cohort(start, first["actors"], later, last <= MOST_PERIODS))
    return Grid(period, cohorts, len(firsts))


def _periods_between(start: datetime, end: datetime, period: str) -> int:
    if period == "month":
        return 12 * (end.year - start.year) + end.month - start.month
    return (end - start).days // (7 if period == "week" else 1)
