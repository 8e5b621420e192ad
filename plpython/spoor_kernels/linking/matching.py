"""Matches statements or requests with their predecessors, given each link's odds."""

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.jit import kernel


@kernel
def link_chances(
    earlier: Ints, later: Ints, odds: Floats, messages: Floats, size: int, steps: int
) -> Floats:
    """The chance of each link, by belief propagation. An item has at most one link either way."""
    offers, sums = np.empty(len(odds)), np.ones(size)
    for _ in range(steps):
        sums[:] = 1
        for at in range(len(odds)):
            sums[earlier[at]] += odds[at] * messages[at]
        for at in range(len(odds)):
            offers[at] = odds[at] / max(sums[earlier[at]] - odds[at] * messages[at], 1)
        sums[:] = 1
        for at in range(len(odds)):
            sums[later[at]] += offers[at]
        for at in range(len(odds)):
            messages[at] = 1 / max(sums[later[at]] - offers[at], 1)
    for at in range(len(odds)):
        offers[at] /= sums[later[at]]
    return offers


@kernel
def choose_links(earlier: Ints, later: Ints, chances: Floats, order: Ints, size: int) -> Ints:
    """Each item's predecessor, or -1. In `order`, a link must beat a start or an end."""
    links, is_taken = np.full(size, -1, np.int64), np.zeros(size, np.bool_)
    starts, ends = np.ones(size), np.ones(size)
    for at in range(len(chances)):
        starts[later[at]] -= chances[at]
        ends[earlier[at]] -= chances[at]
    for at in order:
        one, other = earlier[at], later[at]
        if links[other] < 0 and not is_taken[one] and chances[at] > min(starts[other], ends[one]):
            links[other], is_taken[one] = one, True
    return links
