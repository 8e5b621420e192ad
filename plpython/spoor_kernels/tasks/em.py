"""The chance of each link without labels, by EM.

Within a task a request's kind depends on the one before, and the two share rare values. Across
tasks neither holds. Every estimate leaves out the link that it is for.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.keys import mixed, number
from spoor_kernels.tasks.links import RECENT, Links, link_chances, loose_ends
from spoor_kernels.tasks.requests import Requests, shared_rarity
from spoor_kernels.threads import Tick

ROUNDS = 25
SMOOTHING = 2.0  # Counts that a wider context lends to a narrower one.
VALUE_SMOOTHING = 5.0
RARITY_STEP, RARITY_STEPS = 0.8, 8
FIRST_GUESS = 0.35  # The share of requests that start a task, before the first round.
HUMAN_PAUSE = 0.1
PAUSE_BIN = 0.25
# A user's run of tasks fits nearly as well as one long task. So while more than this share of
# requests is linked, the odds of a link are discounted, though by too little to break a sure one.
USUAL_LINKED, LEAST_DISCOUNT = 0.68, 0.1
# A discount feeds on itself: once a step is cut, EM learns that tasks end there. So until the last
# rounds it only keeps the share under a looser bound.
MOST_LINKED, LAST_ROUNDS = 0.8, 4
LEAVING = 0.1  # The chance that a user does no further task.


class Known(NamedTuple):
    """The links that labels decide, and whether each is one."""

    places: Ints
    truth: Floats


def on_connections(
    requests: Requests, kinds: Ints, links: Links, known: Known, seed: int, tick: Tick
) -> Floats:
    """For users who keep a connection. Pauses are log-normal, and longer between tasks."""
    order, sharing = _Order(kinds, links), _Sharing(requests, kinds, links, seed)
    pauses = links.log_pauses
    # Redirects and pieces of one request would form a group of their own, and so would nights.
    is_human = pauses > np.log(HUMAN_PAUSE)
    is_human |= is_human.mean() < 0.1
    low, middle, high = np.percentile(pauses[is_human], [25, 50, 75])
    usual = np.minimum(pauses, middle + 2.5 * (high - low))[is_human]
    first_cut = np.quantile(usual, 1 - FIRST_GUESS)
    chances: Floats = expit(1.1 * (first_cut - pauses) / (usual.std() + 0.05))
    for _ in range(ROUNDS):
        tick()
        chances[known.places] = known.truth
        linked = np.clip(chances[is_human], 1e-6, 1 - 1e-6)
        inside, across = (np.average(usual, weights=side) for side in (linked, 1 - linked))
        variance = np.mean(linked * (usual - inside) ** 2 + (1 - linked) * (usual - across) ** 2)
        slope = max((across - inside) / (variance + 0.01), 0.1)
        odds = order.odds(chances) * sharing.odds(chances)
        chances = (chances + expit(np.log(odds) + slope * ((inside + across) / 2 - pauses))) / 2
    chances[known.places] = known.truth
    return chances


def in_pool(
    requests: Requests,
    kinds: Ints,
    links: Links,
    known: Known,
    seed: int,
    tick: Tick,
    loyalty: float,
) -> Floats:
    """For users who may share connections. `loyalty` is a first guess at how often a user keeps
    theirs; with 0, connections play no part.

    A user's next task follows closely too and shares their token, so it is a second sort of link.
    """
    order, sharing = _Order(kinds, links), _Sharing(requests, kinds, links, seed)
    bins = ((links.log_pauses - links.log_pauses.min()) / PAUSE_BIN).astype(np.int64)
    edges = np.exp(links.log_pauses.min() + PAUSE_BIN * np.arange(bins.max() + 2))
    widths = np.diff(edges)
    starts = np.sort(requests.starts[np.unique(links.later)])
    rate = 1 / (np.minimum(np.diff(starts, prepend=starts[0]), 60).mean() + 1e-4)
    luck = _connection_luck(requests, links, bins)

    def density(weights: Floats, blur: float) -> Floats:
        counts = gaussian_filter1d(np.bincount(bins, weights), blur) + 1e-6
        densities: Floats = (counts / counts.sum() / widths)[bins]
        return densities

    messages, discount = np.ones(len(bins)), 1.0
    pace = min(rate / 5, 2)
    chances = link_chances(links, np.exp(-edges[bins] * pace) / 2, messages, 5)
    next_task = pace / 2 * np.exp(-edges[bins] * pace / 2) + 1e-12
    # Redirects and pieces of one request say nothing of how long a person's tasks are.
    is_human = links.log_pauses > np.log(HUMAN_PAUSE)
    for rounds_left in reversed(range(ROUNDS)):
        tick()
        chances[known.places] = known.truth
        same_task = order.odds(chances) * sharing.odds(chances) * density(chances, 1.5)
        if not len(known.places):
            linked = chances[is_human].sum() / max(len(starts) - chances[~is_human].sum(), 1)
            excess = linked - (USUAL_LINKED if rounds_left < LAST_ROUNDS else MOST_LINKED)
            discount = min(max(discount * np.exp(-8 * excess), LEAST_DISCOUNT), 1)
        same_task[is_human] *= discount
        either = same_task + (1 - LEAVING) * next_task
        arrivals = LEAVING * rate * max(1 - chances.sum() / len(starts), 0.02)
        connection = 1 - loyalty + loyalty * links.on_connection / luck
        same_user = link_chances(links, either * connection / (LEAVING * arrivals), messages, 4)
        chances = same_user * same_task / either
        next_task = density(same_user - chances, 2) * sharing.lift(same_user - chances, 5)
        kept = loyalty * links.on_connection / luck / connection
        loyalty = same_user @ kept / (same_user.sum() + 0.1)
    chances[known.places] = known.truth
    return chances


class _Order:
    """P(go on | kind) P(next kind | kind) against P(end | kind) P(next kind | start)."""

    def __init__(self, kinds: Ints, links: Links) -> None:
        self.links, self.kinds = links, kinds[:2]
        earlier, later = self.kinds[:, links.earlier], self.kinds[:, links.later]
        # The coarse kind is drawn first, and then the fine one within it.
        self.steps = [
            [(_keys(context, later[0]), context) for context in earlier],
            [(_keys(earlier[1], later[1]), _keys(earlier[1], later[0]))],
        ]

    def odds(self, chances: Floats) -> Floats:
        earlier, later, *_, size = self.links
        starts, ends = loose_ends(self.links, chances)
        ending, odds, wider = np.full(size, ends.mean()), np.ones(len(later)), np.zeros(size, int)
        for kind, contexts in zip(self.kinds, self.steps, strict=True):
            counts = np.bincount(kind)[kind]
            ending = (_others(kind, ends) + SMOOTHING * ending) / (counts - 1 + SMOOTHING)
            share = counts / np.bincount(wider)[wider]
            follows = _smoothed(kind, wider, 1 - starts, share, SMOOTHING)[later]
            for pair, context in contexts:
                follows = _smoothed(pair, context, chances, follows, 2 * SMOOTHING)
            odds *= follows / _smoothed(kind, wider, starts, share, SMOOTHING)[later]
            wider = kind
        going_on: Floats = 1 / np.clip(ending[earlier], 1e-3, 1 - 1e-3) - 1
        return np.asarray(odds * going_on)


class _Sharing:
    """How rare a value two requests share, against two unrelated requests of the same kinds."""

    def __init__(self, requests: Requests, kinds: Ints, links: Links, seed: int) -> None:
        coarse, rng = kinds[0], np.random.default_rng(seed % 2**63)
        self.pairs = _keys(coarse[links.earlier], coarse[links.later])
        self.grades = _grades(requests, links.earlier, links.later)
        self.cells = self.pairs * RARITY_STEPS**2 + self.grades
        drawn = rng.integers(len(self.pairs), size=min(30 * len(self.pairs), 100_000))
        members, sizes = np.argsort(coarse, kind="stable"), np.bincount(coarse)
        ones, others = (
            members[np.cumsum(sizes)[kind] - 1 - rng.integers(sizes[kind])]
            for kind in (coarse[links.earlier[drawn]], coarse[links.later[drawn]])
        )
        counts = np.zeros((self.pairs.max() + 1, RARITY_STEPS**2))
        is_unrelated = np.abs(ones - others) > 10
        np.add.at(counts, (self.pairs[drawn], _grades(requests, ones, others)), is_unrelated)
        counts[self.pairs, self.grades] += 0.5  # Once for each cell, however many links it has.
        self.by_luck = (counts + counts.sum(0) / counts.sum()) / (counts.sum(1, keepdims=True) + 1)

    def lift(self, chances: Floats, prior: float) -> Floats:
        """How much likelier than by luck each link's grade is, over all kinds together."""
        expected = np.bincount(self.pairs, chances) @ self.by_luck
        lifts = (np.bincount(self.grades, chances, len(expected)) + prior) / (expected + prior)
        scaled: Floats = lifts[self.grades] / (self.by_luck @ lifts)[self.pairs]
        return scaled

    def odds(self, chances: Floats) -> Floats:
        luck: Floats = self.by_luck[self.pairs, self.grades]
        usual = luck * self.lift(chances, 2)
        return _smoothed(self.cells, self.pairs, chances, usual, VALUE_SMOOTHING) / luck


def _grades(requests: Requests, ones: Ints, others: Ints) -> Ints:
    anywhere, in_place = (
        np.minimum(shared_rarity(values, ones, others)[0] // RARITY_STEP, RARITY_STEPS - 1)
        for values in (requests.values, requests.placed_values)
    )
    grades: Ints = (anywhere * RARITY_STEPS + in_place).astype(np.int64)
    return grades


def _connection_luck(requests: Requests, links: Links, bins: Ints) -> Floats:
    """The chance that an unrelated request, so long before, was the last on the same connection."""
    is_recent = links.later - links.earlier <= RECENT
    shares = np.bincount(requests.connections)[requests.connections] / links.size
    hits, tries = np.bincount(bins, is_recent & links.on_connection), np.bincount(bins, is_recent)
    luck: Floats = (hits[bins] + 5 * shares[links.later]) / (tries[bins] + 5)
    return luck


def _keys(ones: Ints, others: Ints) -> Ints:
    return number(mixed(ones, others))[0]


def _others(groups: Ints, weights: Floats) -> Floats:
    others: Floats = np.maximum(np.bincount(groups, weights)[groups] - weights, 0)
    return others


def _smoothed(cells: Ints, groups: Ints, weights: Floats, prior: Floats, strength: float) -> Floats:
    return (_others(cells, weights) + strength * prior) / (_others(groups, weights) + strength)
