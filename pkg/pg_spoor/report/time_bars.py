"""Lays out amounts over time as stacked bars. time_bars.html draws them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

MOST_BARS, TICKS = 90, 3
MINUTE, HOUR, DAY = 60, 3600, 86_400
ROUND_STEPS = (
    *(0.01, 0.1, 1, 2, 5, 10, 30),
    *(n * MINUTE for n in (1, 2, 5, 10, 30)),
    *(n * HOUR for n in (1, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14)),
)


@dataclass(frozen=True)
class Periods:
    """`count` periods of `step` seconds from `start`, in seconds since 1970."""

    start: float
    step: float
    count: int
    zone: tzinfo

    @classmethod
    def covering(cls, first: datetime, last: datetime, zone: tzinfo) -> "Periods":
        least = (last - first).total_seconds() / MOST_BARS
        months = 30 * DAY * math.ceil(least / 30 / DAY)
        step = next((each for each in ROUND_STEPS if each >= least), months)
        midnight = first.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        start = first.timestamp() - (first.timestamp() - midnight.timestamp()) % step
        return cls(start, step, int((last.timestamp() - start) / step) + 1, zone)

    def number(self, column: str) -> str:
        """SQL for the number of the period in which a time falls."""
        return f"floor((date_part('epoch', {column}) - {self.start}) / {self.step})::integer"

    def name(self, number: int) -> str:
        form = (
            "%H:%M:%S" if self.step < MINUTE else "%b %d %H:%M" if self.step < DAY else "%Y-%m-%d"
        )
        return datetime.fromtimestamp(self.start + number * self.step, self.zone).strftime(form)


@dataclass(frozen=True)
class Column:
    """Places and sizes are percentages of the plot. A block is (series, top, height)."""

    left: float
    blocks: list[tuple[int, float, float]]
    label: str


@dataclass(frozen=True)
class TimeBars:
    columns: list[Column]
    width: float
    ticks: list[tuple[float, str]]
    step: float
    peak: str


def stack(
    periods: Periods,
    cells: Iterable[tuple[int, int, float]],
    series: Sequence[str],
    word: Callable[[float], str],
) -> TimeBars:
    """A cell is (period, index in `series`, amount). `word` spells an amount."""
    amounts: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for period, index, amount in sorted(cells):
        if amount:
            amounts[period][index] = amount
    peak = max((sum(parts.values()) for parts in amounts.values()), default=0)
    width = 100 / periods.count
    columns = []
    for period, parts in amounts.items():
        top, blocks = 100.0, []
        for index, amount in parts.items():
            top -= 100 * amount / peak
            blocks.append((index, top, 100 * amount / peak))
        figures = ", ".join(f"{series[index]} {word(amount)}" for index, amount in parts.items())
        columns.append(Column(period * width, blocks, f"{periods.name(period)}: {figures}"))
    edges = sorted({round(n * periods.count / TICKS) for n in range(TICKS + 1)})
    ticks = [(edge * width, periods.name(edge)) for edge in edges]
    return TimeBars(columns, width, ticks, periods.step, word(peak))
