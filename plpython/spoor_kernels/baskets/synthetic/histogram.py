"""Histograms whose every bin and edge come from several owners, and whose clear gaps stay empty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Array, Bools, Floats, Ints
from spoor_kernels.baskets.synthetic.stored import LARGEST, numbers, require
from spoor_kernels.jit import kernel

# A gap is clear if it is so many times the mean step among so many points on either side.
CLEAR_GAP, NEIGHBOURS = 8, 10
LEFT_OUT = -1
# The fewest actors or customers that must share what a twin keeps.
FEWEST_OWNERS = 5

# Rounds values: gives the low and the high end of the cell that each lies in.
Grid = Callable[[Floats], tuple[Floats, Floats]]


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


def even_grid(step: float) -> Grid:
    return lambda values: (values // step * step, (values // step + 1) * step)


def fit_histogram(
    values: Floats,
    owners: Ints,
    grid: Grid,
    shares: int,
    scale: Callable[[Floats], Floats] = np.asarray,
    widest: float = np.inf,
) -> Histogram | None:
    """Bins of whole cells, or None if there are too few owners for one. Owners count from 0.

    A bin with enough owners ends once it has 1 / `shares` of the points, or is `widest` wide.
    Widths and gaps are measured on `scale`, which gets the values in ascending order. Points that
    clear gaps cut off from enough owners are left out.
    """
    if len(np.unique(owners)) < FEWEST_OWNERS:
        return None
    order = np.argsort(values, kind="stable")
    (lows, highs), owners = grid(values[order]), owners[order]
    gaps = _changes(lows) & _after_clear_gap(scale(lows), scale(highs))
    progress = np.arange(len(lows)) * shares / len(lows) + scale(lows) / widest
    # Groups are the smallest bins that have enough owners.
    every_point = np.arange(len(lows), dtype=float)
    groups = _bins(_changes(lows), gaps, owners, every_point)
    if (groups == LEFT_OUT).all():
        gaps[:] = False
        groups = _bins(_changes(lows), gaps, owners, every_point)
    kept = groups != LEFT_OUT
    lows, highs, owners, gaps, progress = (x[kept] for x in (lows, highs, owners, gaps, progress))

    # Each point moves to the last mean at or below it, but never across a gap.
    group = np.cumsum(_changes(groups[kept])) - 1
    mean_lows, mean_highs = grid(_means_of_owners((lows + highs) / 2, owners, group))
    follows_gap = (gaps | (group == 0))[_changes(group)]
    moved_to = group - ((lows < mean_lows[group]) & ~follows_gap[group])
    bins = _bins(_changes(moved_to), gaps, owners, progress)
    ends = mean_highs[np.r_[follows_gap[1:], True]]
    edges = np.union1d(mean_lows[moved_to[_changes(bins)]], ends)
    return Histogram(edges, np.diff(np.searchsorted(mean_lows[moved_to], edges)))


def _changes(values: Array) -> Bools:
    return np.append(True, values[1:] != values[:-1])


def _means_of_owners(values: Floats, owners: Ints, groups: Ints) -> Floats:
    """Each group's mean, in which every owner weighs the same."""
    keys = groups * (owners.max() + 1) + owners
    _, pairs, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    weights = 1 / sizes[pairs]
    return np.asarray(np.bincount(groups, values * weights) / np.bincount(groups, weights))


def _after_clear_gap(lows: Floats, highs: Floats) -> Bools:
    after = np.arange(1, len(lows))
    first, last = np.maximum(after - NEIGHBOURS, 0), np.minimum(after + NEIGHBOURS, len(lows)) - 1
    step = np.maximum(
        (highs[after - 1] - lows[first]) / (after - first),
        (highs[last] - lows[after]) / (last + 1 - after),
    )
    return np.append(False, lows[1:] - highs[:-1] > CLEAR_GAP * np.maximum(step, 0))


@kernel
def _bins(new_cell: Bools, gaps: Bools, owners: Ints, progress: Floats) -> Ints:
    """Each point's bin, named by its first point. Too few points before a gap join the last bin."""
    bins, counted_in = np.full(len(owners), LEFT_OUT), np.full(owners.max() + 1, -1)
    first, distinct, last_bin = 0, 0, LEFT_OUT
    for at in range(len(owners)):
        distinct += counted_in[owners[at]] != first
        counted_in[owners[at]] = first
        end, is_shared = at + 1, distinct >= FEWEST_OWNERS
        at_gap = end == len(owners) or gaps[end]
        if at_gap or (is_shared and new_cell[end] and progress[end] >= progress[first] + 1):
            bins[first:end] = first if is_shared else last_bin
            first, distinct, last_bin = end, 0, LEFT_OUT if at_gap else first
    return bins
