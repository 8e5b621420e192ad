"""When things happen: the trend and the closed days of a period, and the hours of a week."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.baskets.synthetic.histogram import Histogram, even_grid, fit_histogram
from spoor_kernels.baskets.synthetic.stored import LARGEST, numbers, require

DAY, WEEK, SLOT = 86_400, 7 * 86_400, 900
SLOT_EDGES = np.arange(0.0, WEEK + 1, SLOT)
TICKS = np.array([DAY * 10**6, 3600 * 10**6, 60 * 10**6, 10**6, 10**3, 1])  # microseconds
MOST_STRETCHES = 2000
# Rounded times keep at least so many steps in the period, of a second to an hour each.
FEWEST_STEPS, COARSEST_STEP = 100, 3600 * 10**6
# The rate of a closed slot, against the mean. It is not 0, so that open time has an inverse.
CLOSED = 1e-6


@dataclass(frozen=True)
class Timetable:
    """The trend says how much falls in each stretch of time, and the week says where within it."""

    trend: Histogram  # in epoch seconds
    utc_offsets: Floats  # of each stretch, in seconds
    week: Floats  # the rate in each slot of a local week, with a mean of 1
    tick: int  # every time is a multiple of so many microseconds

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Timetable":
        """Only `times` is needed: stretches are then equally full, and all hours are alike."""
        stretches = len(stored["times"]) - 1
        bins = {"edges": stored["times"], "counts": stored.get("time_counts", [1] * stretches)}
        offsets = numbers("an offset", stored.get("utc_offsets", [0] * stretches), float, -DAY, DAY)
        week = numbers("a rate", stored.get("week", [1] * (WEEK // SLOT)), float, CLOSED / 2, WEEK)
        require(len(offsets) == stretches and len(week) == WEEK // SLOT, "its times lack a part")
        (tick,) = numbers("a tick", [stored.get("tick", 1)], int, 1, TICKS[0])
        return cls(Histogram.load(bins, -LARGEST, LARGEST), offsets, week, int(tick))

    def stored(self) -> dict[str, Any]:
        trend = {"times": self.trend.edges, "time_counts": self.trend.counts}
        return trend | {"utc_offsets": self.utc_offsets, "week": self.week, "tick": self.tick}

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Microseconds since 1970."""
        totals = np.r_[0, np.cumsum(self.trend.counts)]
        drawn = rng.random(size) * totals[-1]
        stretch = np.searchsorted(totals, drawn, "right") - 1
        share = (drawn - totals[stretch]) / self.trend.counts[stretch]
        first, last, offset = self.trend.edges[:-1], self.trend.edges[1:], self.utc_offsets
        opens, closes = (_open_time(each + offset, self.week)[stretch] for each in (first, last))
        local = _clock_time(opens + share * (closes - opens), self.week)
        seconds = np.clip(local - offset[stretch], first[stretch], last[stretch])
        return microseconds(seconds) // self.tick * self.tick


def fit_timetable(seconds: Floats, utc_offsets: Floats, owners: Ints) -> Timetable | None:
    """None if there are too few owners."""
    order = np.argsort(seconds, kind="stable")
    seconds, utc_offsets, owners = seconds[order], utc_offsets[order], owners[order]
    week = _fit_week(seconds + utc_offsets, owners)
    if week is None:
        return None
    times = microseconds(seconds)
    tick = tick_of(times)
    wanted = np.clip((times[-1] - times[0]) // FEWEST_STEPS, 10**6, COARSEST_STEP)
    grid = even_grid(max(tick, TICKS[wanted >= TICKS][0]) / 1e6)
    trend = fit_histogram(
        seconds, owners, grid, MOST_STRETCHES, lambda each: _open_time(each + utc_offsets, week)
    )
    assert trend is not None
    firsts = np.minimum(np.searchsorted(seconds, trend.edges[:-1]), len(seconds) - 1)
    return Timetable(trend, utc_offsets[firsts], week, tick)


def microseconds(seconds: Floats) -> Ints:
    return np.asarray(np.rint(seconds * 1e6), np.int64)


def tick_of(times: Ints) -> int:
    """The coarsest usual unit, from a day down, that all of these microseconds are multiples of."""
    return int(TICKS[np.gcd.reduce(times) % TICKS == 0][0])


def _fit_week(local: Floats, owners: Ints) -> Floats | None:
    found = fit_histogram(local % WEEK, owners, even_grid(SLOT), WEEK // SLOT)
    if found is None:
        return None
    counts = np.diff(np.interp(SLOT_EDGES, found.edges, np.r_[0, np.cumsum(found.counts)]))
    return np.asarray(np.maximum(counts / counts.mean(), CLOSED))


def _open_time(local: Floats, week: Floats) -> Floats:
    """Seconds on a clock that runs at the week's rate, and so all but stops in closed hours."""
    return _weekly_map(local, SLOT_EDGES, _open_edges(week))


def _clock_time(open_time: Floats, week: Floats) -> Floats:
    return _weekly_map(open_time, _open_edges(week), SLOT_EDGES)


def _open_edges(week: Floats) -> Floats:
    return np.asarray(np.r_[0, np.cumsum(week)] * (WEEK / week.sum()))


def _weekly_map(seconds: Floats, sources: Floats, targets: Floats) -> Floats:
    weeks, within = np.divmod(seconds, WEEK)
    return np.asarray(weeks * WEEK + np.interp(within, sources, targets))
