"""Whole amounts, such as the microseconds of a pause, in bins that several actors share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.baskets.synthetic.histogram import Histogram, fit_histogram
from spoor_kernels.baskets.synthetic.stored import numbers
from spoor_kernels.baskets.synthetic.timetable import TICKS, tick_of
from spoor_kernels.jit import inner_kernel

# A bin holds this share of the amounts, or less where that would span over a factor of about 1.6.
SHARES, WIDEST = 24, 0.5

# The logarithms of the edges, and the tick.
Bins = tuple[Floats, int]


@dataclass(frozen=True)
class Amounts:
    histogram: Histogram  # in ticks
    tick: int  # every amount is a multiple of it

    @classmethod
    def fit(cls, amounts: Ints, actors: Ints) -> "Amounts":
        """Edges have two significant digits. With too few actors, the one bin holds just 0."""
        tick = tick_of(amounts)
        ticks = (amounts // tick).astype(float)
        found = fit_histogram(ticks, actors, _two_digits, SHARES, np.log1p, WIDEST)
        return cls(found or Histogram(np.array([0.0, 1.0]), np.ones(1, np.int64)), tick)

    @classmethod
    def load(cls, stored: dict[str, Any], most: float) -> "Amounts":
        (tick,) = numbers("a tick", [stored["tick"]], int, 1, TICKS[0])
        return cls(Histogram.load(stored, 0, max(most / tick, 1)), int(tick))

    def stored(self) -> dict[str, Any]:
        return {"edges": self.histogram.edges, "counts": self.histogram.counts, "tick": self.tick}

    def __len__(self) -> int:
        return len(self.histogram.counts)

    def bins_of(self, amounts: Ints) -> Ints:
        return self.histogram.bins_of((amounts // self.tick).astype(float))

    def compiled(self) -> Bins:
        return np.log1p(self.histogram.edges), self.tick


def _two_digits(values: Floats) -> tuple[Floats, Floats]:
    unit = 10 ** np.floor(np.log10(np.maximum(values, 10)) - 1)
    return values // unit * unit, (values // unit + 1) * unit


@inner_kernel
def draw_amount(bins: Bins, chosen: int) -> int:
    """Spread evenly over the chosen bin, on a logarithmic scale."""
    logs, tick = bins
    drawn = logs[chosen] + np.random.random() * (logs[chosen + 1] - logs[chosen])
    return int(np.expm1(drawn)) * tick
