"""The links that are possible between requests, and the chance of each, given its odds."""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import number
from spoor_kernels.linking import matching
from spoor_kernels.tasks.requests import Requests

RECENT = 30  # The requests just before one, any of which it may follow.
RARE_VALUES = 3  # It may also follow the last holder of each of its rarest values.
LONGEST_PAUSE = 1800.0
LONGEST_OVERLAP = 0.1
SHORTEST_PAUSE = 0.02


class Links(NamedTuple):
    earlier: Ints
    later: Ints
    log_pauses: Floats
    on_connection: Bools  # Whether `earlier` is the request before `later` on its connection.
    size: int  # Of the list of requests.


def possible_links(requests: Requests, is_free: Bools, keeps_connection: bool) -> Links:
    """Only among the requests that `is_free` marks."""
    size, free = len(is_free), np.flatnonzero(is_free)
    order = free[np.argsort(requests.connections[free], kind="stable")]
    same = np.diff(requests.connections[order]) == 0
    pairs = [order[1:][same] * size + order[:-1][same]]
    if not keeps_connection:
        pairs += [free[back:] * size + free[:-back] for back in range(1, RECENT + 1)]
        pairs.append(_last_holders(requests))
    later, earlier = np.divmod(np.unique(np.concatenate(pairs)), size)
    pauses = requests.starts[later] - requests.ends[earlier]
    kept = is_free[earlier] & is_free[later] & (pauses < LONGEST_PAUSE)
    kept &= keeps_connection | (pauses > -LONGEST_OVERLAP)
    return Links(
        earlier[kept],
        later[kept],
        np.log(np.maximum(pauses[kept], 0) + SHORTEST_PAUSE),
        np.isin((later * size + earlier)[kept], pairs[0]),
        size,
    )


def link_chances(links: Links, odds: Floats, messages: Floats, steps: int) -> Floats:
    """Belief propagation, going on from `messages`. A request has at most one link each way."""
    return matching.link_chances(links.earlier, links.later, odds, messages, links.size, steps)


def loose_ends(links: Links, chances: Floats) -> tuple[Floats, Floats]:
    """Each request's chance of starting a task, and of ending one."""
    starts, ends = (
        np.clip(1 - np.bincount(side, chances, links.size), 0, 1).astype(float)
        for side in (links.later, links.earlier)
    )
    return starts, ends


def likeliest_links(links: Links, chances: Floats) -> tuple[Ints, Floats]:
    """Each request's predecessor or -1, and the chance that this is right.

    The confidence of a task's first request also covers where the task ends.
    """
    likely = np.flatnonzero(chances > 0.05)
    order = likely[np.argsort(-chances[likely], kind="stable")]
    before = matching.choose_links(links.earlier, links.later, chances, order, links.size)
    sureness, ends = loose_ends(links, chances)
    taken = before[links.later] == links.earlier
    sureness[links.later[taken]] = chances[taken]
    ends[links.earlier[taken]] = 1
    tasks, firsts, _ = number(first_requests(before))
    np.multiply.at(sureness, firsts[tasks], ends)
    return before, sureness


def first_requests(before: Ints) -> Ints:
    firsts = np.where(before < 0, np.arange(len(before)), before)
    while (firsts != firsts[firsts]).any():
        firsts = firsts[firsts]
    return firsts


def _last_holders(requests: Requests) -> Ints:
    """Pairs as later * size + earlier. On a busy server these reach further back than RECENT."""
    held = requests.values.tocsc().tocoo()
    repeats = np.flatnonzero(np.diff(held.col) == 0)
    later, earlier = held.row[repeats + 1].astype(np.int64), held.row[repeats]
    order = np.lexsort((-earlier, -held.data[repeats], later))
    ranks = np.arange(len(order)) - np.searchsorted(later[order], later[order])
    pairs: Ints = (later * held.shape[0] + earlier)[order[ranks < RARE_VALUES]]
    return pairs
