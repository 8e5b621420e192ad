"""Divides baskets into groups with like items."""

import heapq
from collections.abc import Callable

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.baskets.lists import Lists

FEWEST_BASKETS = 25
MOST_GROUPS = 400
POWER_STEPS = 6


def group_baskets(baskets: Lists, anonymous: Bools, tick: Callable[[], None]) -> Ints:
    """Each basket's group. Groups are halved again and again, the one with most rows first."""
    lengths = baskets.sizes
    waiting: list[tuple[int, int, Ints]] = []
    finished: list[Ints] = []

    def add(members: Ints) -> None:
        if len(members) < 2 * FEWEST_BASKETS or lengths[members].max() == 1:
            finished.append(members)
        else:
            heapq.heappush(waiting, (-lengths[members].sum(), members[0], members))

    for kind in np.unique(anonymous):
        add(np.flatnonzero(anonymous == kind))
    while waiting and len(waiting) + len(finished) < MOST_GROUPS:
        members = heapq.heappop(waiting)[2]
        scores = _principal_scores(baskets.take(members), tick)
        cut = np.clip((scores < 0).sum(), FEWEST_BASKETS, len(members) - FEWEST_BASKETS)
        for half in np.split(members[np.argsort(scores, kind="stable")], [cut]):
            add(half)
    groups = np.empty(len(baskets), np.int64)
    for number, members in enumerate(finished + [each[2] for each in waiting]):
        groups[members] = number
    return groups


def _principal_scores(baskets: Lists, tick: Callable[[], None]) -> Floats:
    """Each basket's place along the first principal axis, by the power method.

    An item weighs as much as the baskets that hold it, since frequent itemsets are of common items.
    """
    owners, items = baskets.owners, baskets.values
    if items.max() > len(items):  # Or each step would cost as much as all the items there are.
        _, items = np.unique(items, return_inverse=True)
    weights = np.bincount(items)
    scores = np.random.default_rng(0).normal(size=len(baskets))
    for _ in range(POWER_STEPS):
        tick()
        axis = weights * np.bincount(items, (scores - scores.mean())[owners])
        scores = np.add.reduceat(axis[items], baskets.starts[:-1])
        scores /= np.abs(scores).max() or 1
    return np.asarray(scores - scores.mean())
