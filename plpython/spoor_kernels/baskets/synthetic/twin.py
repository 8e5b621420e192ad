"""A synthetic twin's model, and the baskets that it makes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Bools, Columns, Floats, Ints
from spoor_kernels.baskets.lists import Lists, runs
from spoor_kernels.baskets.synthetic import sampler
from spoor_kernels.baskets.synthetic.timetable import Timetable

ROWS_PER_CHUNK = 50_000
NOBODY = 0


@dataclass(frozen=True)
class Contents:
    """What baskets are made of. Each group of baskets draws on its own weighted blocks of items."""

    blocks: Lists
    groups: Lists  # of blocks, ascending
    weights: Floats  # beside groups.values
    loyalty: Floats  # for each item


@dataclass(frozen=True)
class Twin:
    contents: Contents
    lengths: Lists  # for each group
    length_counts: Ints  # beside lengths.values
    anonymous: Bools  # for each group: its baskets have no customer
    visits: Ints  # numbers of baskets per customer
    visit_counts: Ints
    repeat_chance: float  # the chance that a customer's next basket is of the same group
    timetable: Timetable | None


class Filler:
    """Fills baskets of given groups and lengths. No length may pass its group's distinct items."""

    def __init__(self, contents: Contents, rng: np.random.Generator) -> None:
        blocks, groups = contents.blocks, contents.groups
        loyalty = (
            np.add.reduceat(contents.loyalty[blocks.values], blocks.starts[:-1]) / blocks.sizes
        )
        cumulative = np.r_[0, np.cumsum(contents.weights)]
        self._tables = (
            groups.starts,
            groups.values,
            cumulative,
            blocks.starts,
            blocks.values,
            loyalty,
        )
        self._items, self._rng = len(contents.loyalty), rng

    def fill(self, groups: Ints, lengths: Ints, customers: Ints) -> Iterator[tuple[slice, Columns]]:
        """Yield runs of baskets, with their rows' item and entry (-1 but at a block's start)."""
        returning = is_returning(customers)
        for run in runs(lengths, ROWS_PER_CHUNK):
            items, entries = np.full((2, lengths[run].sum()), -1)
            seed, holder = int(self._rng.integers(2**32)), np.full(self._items, -1)
            baskets = groups[run], lengths[run], returning[run]
            sampler.fill_baskets(seed, *baskets, *self._tables, holder, items, entries)
            yield run, {"item": items, "entry": entries}


def generate(twin: Twin, baskets: int, rng: np.random.Generator) -> Iterator[Columns]:
    """Yield rows of basket, item, customer and, if the twin knows times, microseconds."""
    filler, done = Filler(twin.contents, rng), 0
    group_of_length = twin.lengths.owners
    for customers in _customers(twin, baskets, rng):
        drawn = np.empty(len(customers), np.int64)
        for anonymous in (False, True):
            wanted = (customers == NOBODY) == anonymous
            counts = twin.length_counts * (twin.anonymous[group_of_length] == anonymous)
            drawn[wanted] = draw(counts, int(wanted.sum()), rng)
        drawn = drawn[
            assign_to_customers(group_of_length[drawn], customers, twin.repeat_chance, rng)
        ]
        lengths = twin.lengths.values[drawn]
        facts: Columns = {"basket": done + 1 + np.arange(len(drawn)), "customer": customers}
        if twin.timetable:
            facts["microseconds"] = twin.timetable.draw(len(drawn), rng)
        for run, rows in filler.fill(group_of_length[drawn], lengths, customers):
            yield rows | {name: np.repeat(each[run], lengths[run]) for name, each in facts.items()}
        done += len(drawn)


def is_returning(customers: Ints) -> Bools:
    return np.asarray((np.diff(customers, prepend=NOBODY) == 0) & (customers != NOBODY))


def assign_to_customers(
    groups: Ints, customers: Ints, repeat_chance: float, rng: np.random.Generator
) -> Ints:
    """Shuffle the customers' baskets among them, so that runs of one customer's share a group."""
    runs = np.cumsum(~is_returning(customers) | (rng.random(len(groups)) >= repeat_chance)) - 1
    places, order = np.flatnonzero(customers != NOBODY), np.arange(len(groups))
    by_run = np.argsort(rng.random(len(groups))[runs[places]], kind="stable")
    order[places[by_run]] = places[np.lexsort((rng.random(len(places)), groups[places]))]
    return order


def draw(weights: Array, size: int, rng: np.random.Generator) -> Ints:
    """Stratified, since a few long baskets or busy customers more or less change many counts."""
    cumulative = np.cumsum(weights)
    shares = (rng.permutation(size) + rng.random(size)) / size
    return np.asarray(np.searchsorted(cumulative[:-1], shares * cumulative[-1], "right"))


def _customers(twin: Twin, baskets: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Each basket's customer, in batches. A basket of nobody's is a party of its own."""
    visits = np.r_[1, twin.visits]
    parties = np.r_[
        twin.length_counts[twin.anonymous[twin.lengths.owners]].sum(), twin.visit_counts
    ]
    known = 0
    while baskets:
        batch = min(baskets, ROWS_PER_CHUNK) / np.average(visits, weights=parties)
        drawn = draw(parties, int(np.ceil(batch)), rng)
        numbers = np.where(drawn > 0, known + np.cumsum(drawn > 0), NOBODY)
        known += int((drawn > 0).sum())
        ends = np.cumsum(visits[drawn])
        total = min(int(ends[-1]), baskets)
        for start in range(0, total, 2 * ROWS_PER_CHUNK):
            places = np.arange(start, min(start + 2 * ROWS_PER_CHUNK, total))
            yield numbers[np.searchsorted(ends, places, "right")]
        baskets -= total
