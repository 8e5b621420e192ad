"""The shares of requests and bytes that are people's and bots', in all and over time."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from pg_spoor.base.queries import Connection, Row, rows
from pg_spoor.base.wording import seconds

VERDICTS = {
    "person": "people",
    "declared": "declared bots",
    "suspect": "suspects",
    "unclear": "unclear",
}
MEASURES = ("requests", "bytes")
MOST_BARS, MOST_TICKS = 60, 4
DAY = 86_400
STEPS = (1, 10, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, DAY, 2 * DAY, 7 * DAY, 14 * DAY)
SPAN = """
SELECT date_part('epoch', min(started)) AS first, date_part('epoch', max(ended)) AS last
FROM {visitors}
"""
PERIODS = """
SELECT floor(date_part('epoch', ts) / {step})::bigint AS period, verdict, count(*) AS requests,
       coalesce(sum(bytes), 0)::float8 AS bytes
FROM {requests} GROUP BY 1, 2
"""


@dataclass(frozen=True)
class Block:
    """One verdict's part of a bar. Places and sizes are percentages of the plot."""

    verdict: str
    left: float
    width: float
    top: float
    height: float
    label: str


@dataclass(frozen=True)
class Shares:
    """`totals`, `shares` and `blocks` are by measure. A log without sizes has no bytes."""

    totals: dict[str, dict[str, int]]
    shares: dict[str, dict[str, float]]
    blocks: dict[str, list[Block]]
    ticks: list[tuple[float, str]]
    step: str


def gather(conn: Connection, requests: str, visitors: str) -> Shares:
    (span,) = rows(conn, SPAN.format(visitors=visitors))
    least = (span["last"] - span["first"]) / MOST_BARS
    step = next((each for each in STEPS if each >= least), 30 * DAY * math.ceil(least / 30 / DAY))
    periods = rows(conn, PERIODS.format(requests=requests, step=step))
    first, last = int(span["first"] // step), int(span["last"] // step)
    width = 100 / (last - first + 1)
    pattern = "%Y-%m-%d" if step >= DAY else "%b %d %H:%M" if step >= 60 else "%H:%M:%S"
    names = {
        period: datetime.fromtimestamp(period * step, UTC).strftime(pattern)
        for period in range(first, last + 1)
    }
    totals = {
        measure: {
            verdict: int(sum(row[measure] for row in periods if row["verdict"] == verdict))
            for verdict in VERDICTS
        }
        for measure in MEASURES
        if any(row[measure] for row in periods)
    }
    shares = {
        measure: {verdict: amount / sum(amounts.values()) for verdict, amount in amounts.items()}
        for measure, amounts in totals.items()
    }
    blocks = {measure: _stacked(periods, measure, names, width) for measure in totals}
    ticks = [(n * width, name) for n, name in enumerate(names.values())]
    return Shares(
        totals, shares, blocks, ticks[:: math.ceil(len(ticks) / MOST_TICKS)], seconds(step)
    )


def _stacked(periods: list[Row], measure: str, names: dict[int, str], width: float) -> list[Block]:
    amounts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for row in periods:
        amounts[row["period"]][row["verdict"]] = int(row[measure])
    blocks = []
    for n, (period, name) in enumerate(names.items()):
        top = 100.0
        for verdict, noun in VERDICTS.items():
            if amount := amounts[period][verdict]:
                share = amount / amounts[period].total()
                top -= 100 * share
                label = f"{name}: {noun}, {amount:,} {measure} ({share:.0%})"
                blocks.append(Block(verdict, n * width, 0.92 * width, top, 100 * share, label))
    return blocks
