"""Lays out the report's plots. The templates draw them as SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pg_spoor.base.queries import Row
from pg_spoor.base.wording import seconds

MOST_TICKS = 5
COLOURS = 8
FEWEST_BINS, FEWEST_EVENTS = 6, 30
ROUND_SECONDS = (1e-4, 1e-3, 0.01, 0.1, 1, 10, 60, 600, 3600, 21_600, 86_400, 864_000, 8_640_000)


@dataclass(frozen=True)
class Bar:
    """Places and sizes are percentages of the plot."""

    left: float
    width: float
    height: float
    series: int
    label: str


@dataclass(frozen=True)
class Histogram:
    bars: list[Bar]
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Dot:
    """Places are percentages of the plot. `previous` is the place of the session's event before."""

    x: float
    y: float
    colour: int
    label: str
    starts: bool
    previous: tuple[float, float] | None


def histogram(
    bins: Sequence[Row], series: Sequence[str], edge: Callable[[float], str], marks: Iterable[float]
) -> Histogram:
    """Each series is scaled to its own tallest bar, since boundaries are few.

    `marks` are the places, in bins, that may get a tick.
    """
    low, high = min(row["bin"] for row in bins), max(row["bin"] for row in bins) + 1
    high = max(high, low + FEWEST_BINS)
    width = 100 / (high - low)
    bars = []
    for n, name in enumerate(series):
        tallest = max(row[name] for row in bins)
        bars += [
            Bar(
                (row["bin"] - low + n / len(series)) * width,
                0.92 * width / len(series),
                max(100 * row[name] / tallest, 0.7),
                n,
                f"{edge(row['bin'])} to under {edge(row['bin'] + 1)}: {row[name]:,} {name}",
            )
            for row in bins
            if row[name]
        ]
    inside = [mark for mark in marks if low <= mark <= high] or [low]
    shown = inside[:: math.ceil(len(inside) / MOST_TICKS)]
    return Histogram(bars, [((mark - low) * width, edge(mark)) for mark in shown])


def gap_histogram(bins: Sequence[Row]) -> Histogram:
    marks = (4 * math.log10(each) for each in ROUND_SECONDS)
    series = ("inside", "between") if any(row["between"] for row in bins) else ("inside",)
    return histogram(bins, series, lambda n: seconds(round(10 ** (n / 4), 6)), marks)


def length_histogram(bins: Sequence[Row]) -> Histogram:
    return histogram(bins, ("sessions",), lambda n: f"{2**n:,}", range(64))


def timeline(events: Sequence[Row]) -> Histogram:
    """A bar for each event, as tall as the log of the pause before it."""
    logs = [math.log10(max(event["gap"] or 0, 1e-4) / 1e-4) for event in events]
    width, tallest = 100 / max(len(events), FEWEST_EVENTS), max(logs) or 1
    bars = [
        Bar(
            n * width,
            0.8 * width,
            4 + 96 * height / tallest,
            int(event["starts"]),
            f"{seconds(event['gap'])} before {(event['event'] or '')[:200]}",
        )
        for n, (event, height) in enumerate(zip(events, logs, strict=True))
    ]
    return Histogram(bars, [])


def lanes(events: Sequence[Row]) -> list[Dot]:
    """A lane for each actor, and a dot for each event, in the colour of its session."""
    actors = list(dict.fromkeys(event["actor"] for event in events))
    colours = {s: n % COLOURS for n, s in enumerate(dict.fromkeys(e["session"] for e in events))}
    latest: dict[int, tuple[float, float]] = {}
    dots = []
    for n, event in enumerate(events):
        session = event["session"]
        x, y = (
            100 * (n + 0.5) / len(events),
            100 * (actors.index(event["actor"]) + 0.5) / len(actors),
        )
        label = f"Session {session}: {(event['event'] or '')[:200]}"
        dots.append(Dot(x, y, colours[session], label, event["starts"], latest.get(session)))
        latest[session] = x, y
    return dots
