"""Histograms whose every bin is shared by several owners, and whose clear gaps stay empty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.baskets.synthetic.stored import LARGEST, numbers, require
from spoor_kernels.jit import kernel

# A gap is clear if it is so many times the mean step among so many points on either side.
CLEAR_GAP, NEIGHBOURS = 8, 10
LEFT_OUT = -1


@dataclass(frozen=True)
class Histogram:
    """Bin n holds counts[n] points from edges[n] to just below edges[n + 1]."""

    edges: Floats
    counts: Ints

    @classmethod
    def load(cls, stored: dict[str, Any], low: float, high: float) -> "Histogram":
        edges = numbers("an edge", stored["edges"], float, low, high)
        counts = numbers("a count", stored["counts"], int, 0, LARGEST)
        require(len(edges) == len(counts) + 1 and counts.any(), "a histogram lacks bins")
        require((np.diff(edges) >= 0).all(), "a histogram is out of order")
        return cls(edges, counts)

    def bins_of(self, values: Floats) -> Ints:
        """LEFT_OUT for a value in no bin, or in an empty one."""
        bins = np.searchsorted(self.edges, values, "right") - 1
        return np.where(np.r_[self.counts, 0][bins] > 0, bins, LEFT_OUT)


@dataclass(frozen=True)
class Points:
    """Each point is known only to lie in a cell, from `lows` to `highs`. Cells do not overlap."""

    lows: Floats
    highs: Floats
    owners: Ints  # numbered from 0


def fit_histogram(
    points: Points,
    fewest_owners: int,
    shares: int,
    scale: Callable[[Floats], Floats] = np.asarray,
    widest: float = np.inf,
) -> Histogram | None:
    """Bins of whole cells, or None if there are too few owners for one.

    A bin with enough owners ends once it has 1 / `shares` of the points, or is `widest` wide.
    Widths and gaps are measured on `scale`. Points that clear gaps cut off from enough owners
    are left out.
    """
    if not len(points.lows):
        return None
    order = np.argsort(points.lows, kind="stable")
    lows, highs, owners = points.lows[order], points.highs[order], points.owners[order]
    new_cell = np.r_[True, lows[1:] > lows[:-1]]
    clear_gaps = new_cell & _after_clear_gap(scale(lows), scale(highs))
    progress = np.arange(len(lows)) * shares / len(lows) + scale(lows) / widest
    for gaps in (clear_gaps, np.zeros(len(lows), bool)):
        bins = _bins(new_cell, gaps, owners, progress, fewest_owners)
        if (kept := np.flatnonzero(bins != LEFT_OUT)).size:
            firsts = kept[np.diff(bins[kept], prepend=LEFT_OUT) > 0]
            lasts = kept[np.r_[gaps[1:], True][kept]]
            edges = np.union1d(lows[firsts], highs[lasts])
            return Histogram(edges, np.diff(np.searchsorted(lows[kept], edges)))
    return None


def _after_clear_gap(lows: Floats, highs: Floats) -> Bools:
    after = np.arange(1, len(lows))
    first, last = np.maximum(after - NEIGHBOURS, 0), np.minimum(after + NEIGHBOURS, len(lows)) - 1
    step = np.maximum(
        (highs[after - 1] - lows[first]) / (after - first),
        (highs[last] - lows[after]) / (last + 1 - after),
    )
    return np.append(False, lows[1:] - highs[:-1] > CLEAR_GAP * np.maximum(step, 0))


@kernel
def _bins(new_cell: Bools, gaps: Bools, owners: Ints, progress: Floats, fewest_owners: int) -> Ints:
    """Each point's bin, named by its first point. Too few points before a gap join the last bin."""
    bins, counted_in = np.full(len(owners), LEFT_OUT), np.full(owners.max() + 1, -1)
    first, distinct, last_bin = 0, 0, LEFT_OUT
    for at in range(len(owners)):
        distinct += counted_in[owners[at]] != first
        counted_in[owners[at]] = first
        end, is_shared = at + 1, distinct >= fewest_owners
        at_gap = end == len(owners) or gaps[end]
        if at_gap or (is_shared and new_cell[end] and progress[end] >= progress[first] + 1):
            bins[first:end] = first if is_shared else last_bin
            first, distinct, last_bin = end, 0, LEFT_OUT if at_gap else first
    return bins
