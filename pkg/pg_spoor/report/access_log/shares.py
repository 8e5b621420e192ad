"""The requests and bytes that are people's and bots', in all and over time."""

from collections.abc import Callable
from dataclasses import dataclass

from jinja2.filters import do_filesizeformat

from pg_spoor.base.queries import rows
from pg_spoor.base.wording import number
from pg_spoor.report import time_bars
from pg_spoor.report.parts import Study

VERDICTS = {
    "person": "people",
    "declared": "declared bots",
    "suspect": "suspects",
    "unclear": "unclear",
}
MEASURES: dict[str, Callable[[float], str]] = {"requests": number, "bytes": do_filesizeformat}
SPAN = "SELECT min(started) AS first, max(ended) AS last FROM {visitors}"
AMOUNTS = """
SELECT {period} AS period, verdict, count(*) AS requests, coalesce(sum(bytes), 0)::float8 AS bytes
FROM {events} JOIN (SELECT actor, verdict FROM {visitors}) AS visitors USING (actor)
WHERE isfinite(ts) GROUP BY 1, 2
"""


@dataclass(frozen=True)
class Shares:
    """Each is by measure. A log without sizes has no bytes."""

    totals: dict[str, dict[str, int]]
    shares: dict[str, dict[str, float]]
    plots: dict[str, time_bars.TimeBars]


def gather(study: Study, visitors: str) -> Shares:
    (span,) = rows(study.conn, SPAN.format(visitors=visitors))
    periods = time_bars.Periods.covering(span["first"], span["last"], study.zone)
    query = AMOUNTS.format(period=periods.number("ts"), events=study.events, visitors=visitors)
    amounts = rows(study.conn, query)
    totals = {
        measure: {
            verdict: int(sum(row[measure] for row in amounts if row["verdict"] == verdict))
            for verdict in VERDICTS
        }
        for measure in MEASURES
        if any(row[measure] for row in amounts)
    }
    shares = {
        measure: {verdict: amount / sum(parts.values()) for verdict, amount in parts.items()}
        for measure, parts in totals.items()
    }
    plots = {
        measure: time_bars.stack(
            periods,
            [(row["period"], [*VERDICTS].index(row["verdict"]), row[measure]) for row in amounts],
            [*VERDICTS.values()],
            MEASURES[measure],
        )
        for measure in totals
    }
    return Shares(totals, shares, plots)
