"""Readings of the talk's entropy rule, which does not say what the entropy is the mean of.

Each takes one actor's surprisals under orders 1 to n, a row for each order, and gives for each
event and threshold whether a session starts there.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

THRESHOLDS = np.geomspace(1e-4, 1e3, 57)
WINDOW = 5


def _rises(before: Floats, after: Floats) -> Bools:
    return after - before > THRESHOLDS * np.maximum(before, 1e-9)


def _since_last_cut(bits: Floats, context_restarts: bool) -> Bools:
    """With `context_restarts`, the n-grams do not reach back past a cut."""
    longest, events = len(bits) - 1, np.ones(len(THRESHOLDS), np.int64)
    total = np.full(len(THRESHOLDS), bits[0 if context_restarts else longest, 0])
    cuts = np.ones((bits.shape[1], len(THRESHOLDS)), bool)
    for at, by_order in enumerate(bits.T[1:], start=1):
        first = by_order[0 if context_restarts else longest]
        more = total + (by_order[np.minimum(events, longest)] if context_restarts else first)
        cuts[at] = _rises(total / events, more / (events + 1))
        total, events = np.where(cuts[at], first, more), np.where(cuts[at], 1, events + 1)
    return cuts


def _over_last(bits: Floats, events: int) -> Bools:
    totals, ends = np.r_[0, np.cumsum(bits[-1])], np.arange(1, bits.shape[1] + 1)
    firsts = np.maximum(ends - events, 0)
    means = ((totals[ends] - totals[firsts]) / (ends - firsts))[:, None]
    return np.vstack([np.ones(len(THRESHOLDS), bool), _rises(means[:-1], means[1:])])


# The first is the one that spoor.sessionize takes.
READINGS: dict[str, Callable[[Floats], Bools]] = {
    "the mean restarts": partial(_since_last_cut, context_restarts=False),
    "the context too": partial(_since_last_cut, context_restarts=True),
    "nothing restarts": partial(_over_last, events=2**62),
    f"the last {WINDOW} events": partial(_over_last, events=WINDOW),
}


def session_f(cuts: Bools, true_starts: Bools) -> Floats:
    """For each column of cuts. The first row starts a session in both."""
    firsts = np.flatnonzero(true_starts)
    ends_well = np.vstack([cuts[firsts[1:]], np.ones(cuts.shape[1], bool)])
    is_whole = np.add.reduceat(cuts.astype(np.int64), firsts) == 1
    hits = (cuts[firsts] & is_whole & ends_well).sum(axis=0)
    return np.asarray(2 * hits / (cuts.sum(axis=0) + len(firsts)))
