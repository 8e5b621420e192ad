"""Shares units among the routes whose requests were open at the time, by EM on a Poisson model.

A request of route r issues units of label t at the rate

    rate[r, t] * timing[r, t, phase] * balance / the length of its window,

where the phase is the eighth of the window that has passed. Requests of one route are more alike
than Poisson counts are, so `balance` lowers the rate of a request that has been given more than its
route's usual number, and raises that of the others.

Each label also has a rate outside requests. Under a steady load the times alone hardly tell that
from the rest. But workers have connections of their own, so the fit leans towards background work
on a connection whose labels are unlike the others', and away from it elsewhere.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma

from spoor_kernels.arrays import Array, Bools, Floats, Ints
from spoor_kernels.requests.candidates import MOST_OPEN, PHASES, find_candidates, weigh
from spoor_kernels.requests.windows import Units, Windows, ranks

# The rarer routes share one set of rates, and so do the rarer labels.
MOST_ROUTES, MOST_LABELS = 200, 1000
BLOCK_CANDIDATES = 1_000_000
# The model is fitted on so many blocks, spread over the log. It is then adapted to each other one.
FITTED_BLOCKS, FITTING_ROUNDS, ADAPTING_ROUNDS = 8, 40, 4
# Priors, as counts. Under the digamma function, one below 1 drives a rare pair's rate to nothing.
ROUTE_PRIOR, OUTSIDE_PRIOR = 0.05, 0.2
# A route's timing of a label is that of all routes together, until it has about so many units.
TIMING_PRIOR = 20
# Each round's factor on the rate outside requests, on a worker's connection and on any other.
WORKER_LEANING, POOL_LEANING, WORKER_DISTANCE = 1.5, 0.85, 0.6
# At first, the work outside requests is taken to be this share of that inside.
FIRST_OUTSIDE = 0.001
LEAST_CHANCE = 1e-3


class Counts(NamedTuple):
    """Expected units by route and label, and outside requests; and what they were counted in."""

    inside: Array
    outside: Array
    requests: Array
    seconds: float

    def plus(self, other: "Counts") -> "Counts":
        return Counts(
            self.inside + other.inside,
            self.outside + other.outside,
            self.requests + other.requests,
            self.seconds + other.seconds,
        )


class Block:
    """A stretch of units, with the balance of each request that was open during it."""

    def __init__(self, units: Units, windows: Windows, routes: Ints, label_count: int) -> None:
        """`routes` gives the model's number for each route of the windows."""
        first, last = units.starts[0], units.starts[-1]
        self.labels, self.windows = units.labels, windows.open_between(first, last)
        starts, ends, _ = self.windows
        modelled = routes[self.windows.routes]
        open_requests = _open_requests(units, self.windows)
        most = int(open_requests.sum())
        self.candidates = find_candidates(
            units.starts, units.ends, units.labels, label_count, starts, ends, modelled, most
        )
        self.chances = np.empty(len(self.candidates.slots), np.float32)
        self.outside_chances = np.zeros(len(self.labels))

        # A long transaction rules out most open requests. Background work is held to the same odds.
        not_ruled_out = (np.diff(self.candidates.offsets) + 1) / (open_requests + 1)
        self._leanings = not_ruled_out * np.where(_is_workers(units), WORKER_LEANING, POOL_LEANING)
        self._routes, self._lengths = modelled, ends - starts
        self._covered = (np.minimum(ends, last) - np.maximum(starts, first)) / self._lengths
        self._pairs = modelled.astype(np.int32)[self.candidates.slot_requests] * label_count
        self._pairs += self.candidates.slot_labels
        self._request_balance = np.ones(len(starts))
        self._slot_balance = np.ones(len(self._pairs), np.float32)
        self._slot_counts = np.zeros(len(self._pairs), np.float32)
        self.counts = Counts(
            np.zeros((routes.max() + 1, label_count)),
            np.zeros(label_count),
            np.bincount(modelled, self._covered, routes.max() + 1),
            max(last - first, 1e-3),
        )

    def share(self, rates: Floats, outside_rates: Floats, timing: Array, cells: Floats) -> None:
        """The E step. It renews `counts` and `chances`, and adds the chances to `cells`."""
        by_request = (self._request_balance / self._lengths).astype(np.float32)
        weights = rates.astype(np.float32).take(self._pairs) * self._slot_balance
        weights *= by_request.take(self.candidates.slot_requests)
        outside = outside_rates[self.labels] * self._leanings
        self._slot_counts, totals = weigh(
            self.candidates, weights, timing.ravel(), outside, self.chances, cells.ravel()
        )
        self.outside_chances = outside / totals
        self.counts = self.counts._replace(
            inside=np.bincount(self._pairs, self._slot_counts, rates.size).reshape(rates.shape),
            outside=np.bincount(self.labels, self.outside_chances, len(outside_rates)),
        )

    def balance(self, counts: Counts) -> None:
        """Moves each request's units, and those of each label, towards its route's mean.

        Earlier corrections fade, so a request that really differs is held back only in part.
        """
        means = counts.inside / np.maximum(counts.requests, 1)[:, None]
        requests = self.candidates.slot_requests
        given = np.bincount(requests, self._slot_counts, len(self._routes))
        usual = means.sum(axis=1)[self._routes] * self._covered
        self._request_balance = self._request_balance**0.9 * np.sqrt((usual + 1) / (given + 1))
        usual = means.astype(np.float32).take(self._pairs)
        usual *= self._covered.astype(np.float32).take(requests)
        self._slot_balance **= 0.75
        self._slot_balance *= np.sqrt((usual + 0.3) / (self._slot_counts + 0.3))

    def route_chances(self, route_count: int) -> sparse.csr_matrix:
        """A row for each unit and a column for each route. The last column is for no request."""
        units = np.arange(len(self.labels))
        kept = np.flatnonzero(self.chances >= LEAST_CHANCE)
        requests = self.candidates.slot_requests[self.candidates.slots[kept]]
        outside = np.flatnonzero(self.outside_chances >= LEAST_CHANCE)
        rows = np.concatenate([np.repeat(units, np.diff(self.candidates.offsets))[kept], outside])
        columns = np.concatenate([self.windows.routes[requests], outside * 0 + route_count])
        chances = np.concatenate([self.chances[kept], self.outside_chances[outside]])
        chances /= np.bincount(rows, chances)[rows]
        return sparse.csr_matrix((chances, (rows, columns)), (len(units), route_count + 1))


def route_chances(
    units: Units, windows: Windows, route_count: int, tick: Callable[[], None]
) -> Iterator[tuple[slice, sparse.csr_matrix]]:
    """Yields stretches of the units, with the chance of each route and last that of no request."""
    units, routes, label_count = _numbered(units, windows, route_count)
    work = np.cumsum(_open_requests(units, windows) + 1)
    edges = np.searchsorted(work, np.arange(0, work[-1], BLOCK_CANDIDATES))
    stretches = list(pairwise([*edges.tolist(), len(work)]))

    def block(number: int) -> Block:
        return Block(units.part(*stretches[number]), windows, routes, label_count)

    # Not the first and last of a long log, where the request log may lack requests.
    chosen = ((np.arange(FITTED_BLOCKS) + 0.5) * len(stretches) / FITTED_BLOCKS).astype(int)
    fitted = {number: block(number) for number in np.unique(chosen).tolist()}
    counts, timing = _fit(list(fitted.values()), tick)
    for number, stretch in enumerate(stretches):
        tick()
        shared = fitted.pop(number, None) or _adapted(block(number), counts, timing)
        yield slice(*stretch), shared.route_chances(route_count)


def _numbered(units: Units, windows: Windows, route_count: int) -> tuple[Units, Ints, int]:
    """The units with the model's labels, the model's number for each route, and how many labels."""
    labels = np.minimum(ranks(units.labels), MOST_LABELS - 1)
    commonest_first = np.argsort(-np.bincount(windows.routes, minlength=route_count), kind="stable")
    routes = np.minimum(np.argsort(commonest_first), MOST_ROUTES - 1)
    return units._replace(labels=labels), routes, int(labels.max()) + 1


def _open_requests(units: Units, windows: Windows) -> Ints:
    begun = np.searchsorted(windows.starts, units.starts, "right")
    ended = np.searchsorted(np.sort(windows.ends), units.starts)
    counts: Ints = np.minimum(begun - ended, MOST_OPEN)
    return counts


def _fit(blocks: list[Block], tick: Callable[[], None]) -> tuple[Counts, Array]:
    counts = _summed(blocks)
    rates = np.ones_like(counts.inside)
    outside_rates = counts.outside + FIRST_OUTSIDE * (counts.requests.sum() + 1) / counts.seconds
    timing = np.ones((*rates.shape, PHASES), np.float32)
    for done in range(FITTING_ROUNDS):
        tick()
        cells = np.zeros(timing.shape)
        for block in blocks:
            block.share(rates, outside_rates, timing, cells)
        counts = _summed(blocks)
        rates, outside_rates = _rates(counts)
        timing = _timing(cells)
        # The first rounds' means say little.
        for block in blocks if 2 <= done < FITTING_ROUNDS - 1 else ():
            block.balance(counts)
    return counts, timing


def _adapted(block: Block, fitted: Counts, timing: Array) -> Block:
    """The block may have routes and labels that the fitted ones lack, so it adds its own counts."""
    counts = fitted.plus(block.counts)
    rates = (counts.inside + ROUTE_PRIOR) / np.maximum(counts.requests, 1)[:, None]
    outside_rates = (counts.outside + ROUTE_PRIOR) / counts.seconds
    unused_cells = np.zeros(timing.shape)
    block.share(rates, outside_rates, timing, unused_cells)
    for _ in range(ADAPTING_ROUNDS - 1):
        counts = fitted.plus(block.counts)
        block.balance(counts)
        block.share(*_rates(counts), timing, unused_cells)
    return block


def _summed(blocks: list[Block]) -> Counts:
    return reduce(Counts.plus, (block.counts for block in blocks))


def _rates(counts: Counts) -> tuple[Floats, Floats]:
    """Units for each request by route and label, and for each second outside requests by label."""
    return (
        np.exp(digamma(counts.inside + ROUTE_PRIOR)) / np.maximum(counts.requests, 1)[:, None],
        np.exp(digamma(counts.outside + OUTSIDE_PRIOR)) / counts.seconds,
    )


def _timing(cells: Floats) -> Array:
    """The density of a route's and label's units over the phases, with a mean of 1."""
    of_all_routes = cells.sum(axis=0) + 0.1
    of_all_routes /= of_all_routes.sum(axis=1, keepdims=True)
    smoothed = cells + TIMING_PRIOR * of_all_routes
    timing: Array = (smoothed / smoothed.mean(axis=2, keepdims=True)).astype(np.float32)
    return timing


def _is_workers(units: Units) -> Bools:
    """Whether each unit's connection lasts, and runs mostly other labels than the rest do."""
    _, firsts, connections, sizes = np.unique(
        units.connections, return_index=True, return_inverse=True, return_counts=True
    )
    ages = np.zeros(len(firsts))
    np.maximum.at(ages, connections, units.starts - units.starts[firsts][connections])
    usual_shares = np.bincount(units.labels) / len(units.labels)
    pairs, counts = np.unique(connections * len(usual_shares) + units.labels, return_counts=True)
    connection, label = np.divmod(pairs, len(usual_shares))
    # The total variation distance from the usual shares, shrunk where there are few units.
    excess = np.maximum(counts - sizes[connection] * usual_shares[label], 0)
    distances = np.bincount(connection, excess) / (sizes + 10)
    is_worker: Bools = (ages > np.ptp(units.starts) / 2) & (distances > WORKER_DISTANCE)
    return is_worker[connections]
