"""Learns a twin by simulation: make baskets, compare them with the real ones, correct the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints, concatenate
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.synthetic.blocks import Cover
from spoor_kernels.baskets.synthetic.grouping import group_baskets
from spoor_kernels.baskets.synthetic.rates import Rates, fit_rates
from spoor_kernels.baskets.synthetic.timetable import Timetable
from spoor_kernels.baskets.synthetic.twin import (
    NOBODY,
    Contents,
    Filler,
    Twin,
    assign_to_customers,
    is_returning,
)

ROUNDS = 10
STEPS_PER_ROUND = (1.0, 1.0)
FINAL_STEPS = (1.0,) * 4 + (0.7, 0.5, 0.3, 0.2)
SIZE_CLASSES = 12
MOST_LOYALTY = 100


@dataclass(frozen=True)
class Sales:
    """Baskets that are not empty, in order of customer. Customers count from 1, or are NOBODY."""

    baskets: Lists
    items: int
    customers: Ints
    timetable: Timetable | None


def train(
    sales: Sales, seed: int, tick: Callable[[], None], progress: Callable[[str], None]
) -> tuple[Twin, Rates]:
    rng = np.random.default_rng(seed % 2**64)
    groups = group_baskets(sales.baskets, sales.customers == NOBODY, tick)
    rates = _rates(sales, tick)
    cover = Cover(sales.baskets, sales.items, tick)
    calibration = _Calibration(sales, groups, rates, rng, tick)
    for done in range(ROUNDS):
        progress(f"finding items that go together, round {done + 1} of at most {ROUNDS}")
        calibration.adjust(cover, STEPS_PER_ROUND)
        if not cover.join_blocks(calibration.simulated_baskets()):
            break
    calibration.adjust(cover, FINAL_STEPS)
    return _twin(sales, groups, calibration.contents()), rates


def _rates(sales: Sales, tick: Callable[[], None]) -> Rates:
    items, counts = _purchase_counts(sales, sales.baskets.values)
    if not len(items):
        return Rates(*np.full((2, sales.items), np.nan))
    customers = len(np.setdiff1d(sales.customers, NOBODY))
    return fit_rates(items, counts, sales.items, customers, tick)


def _purchase_counts(sales: Sales, items: Ints) -> tuple[Ints, Ints]:
    """If the baskets held `items`: for each customer and item bought, the item and how often."""
    customers = sales.customers[sales.baskets.owners]
    known = customers != NOBODY
    pairs, counts = np.unique(customers[known] * sales.items + items[known], return_counts=True)
    return pairs % sales.items, counts


def _repeat_chance(sales: Sales) -> float:
    """The root of the share of repeats among the purchases that could be repeats."""
    _, counts = _purchase_counts(sales, sales.baskets.values)
    possible = sales.baskets.sizes[is_returning(sales.customers)].sum()
    return float(min((counts - 1).sum() / max(possible, 1), 1) ** 0.5)


def _twin(sales: Sales, groups: Ints, contents: Contents) -> Twin:
    lengths = Lists.of_pairs(groups, sales.baskets.sizes, len(contents.groups))
    _, length_counts = np.unique(
        groups * (sales.items + 1) + sales.baskets.sizes, return_counts=True
    )
    anonymous = np.bincount(groups, sales.customers != NOBODY) == 0
    _, per_customer = np.unique(sales.customers[sales.customers != NOBODY], return_counts=True)
    visits, visit_counts = np.unique(per_customer, return_counts=True)
    repeat_chance = _repeat_chance(sales)
    return Twin(
        contents,
        lengths,
        length_counts,
        anonymous,
        visits,
        visit_counts,
        repeat_chance,
        sales.timetable,
    )


class _Calibration:
    """Moves the weights until simulated baskets use each block as often as the real ones do.

    A weight is the block's hazard in its group, times factors for the block, for blocks of that
    size in that group, and for that block in that group. They make up for draws that do not fit.
    """

    def __init__(
        self,
        sales: Sales,
        groups: Ints,
        rates: Rates,
        rng: np.random.Generator,
        tick: Callable[[], None],
    ) -> None:
        order = assign_to_customers(groups, sales.customers, _repeat_chance(sales), rng)
        nobody = np.flatnonzero(sales.customers == NOBODY)  # Group by group suits the cache.
        order[nobody] = nobody[np.argsort(groups[nobody], kind="stable")]
        self._sales, self._groups = replace(sales, baskets=sales.baskets.take(order)), groups[order]
        self._real_groups, self._rng, self._tick = groups, rng, tick
        self._group_sizes = np.bincount(groups)
        self._repeat_odds = np.nan_to_num(rates.purchases_per_buyer() - 1)
        self._loyalty = 0.1 * self._repeat_odds
        self._block_factors = np.ones(0)
        self._size_factors = np.ones(len(self._group_sizes) * SIZE_CLASSES)

    def adjust(self, cover: Cover, steps: tuple[float, ...]) -> None:
        self._count_uses(cover)
        for step in steps:
            items, entries = self._simulate()
            made = self._hazards(np.bincount(entries[entries >= 0], minlength=len(self._real)))
            for factors, kinds in (
                (self._size_factors, self._size_classes),
                (self._block_factors, self._entries.values),
            ):
                wanted, got = (np.bincount(kinds, x, len(factors)) for x in (self._real, made))
                change = _correction(wanted, got, step)
                factors *= change
                made = made * change[kinds]
            self._entry_factors *= _correction(self._real + 5, made + 5, step)
            self._adjust_loyalty(items, step)

    def contents(self) -> Contents:
        weights = self._real * self._entry_factors * self._block_factors[self._entries.values]
        weights *= self._size_factors[self._size_classes]
        weights /= np.bincount(self._entry_groups, weights)[self._entry_groups]
        return Contents(self._blocks, self._entries, weights, self._loyalty)

    def simulated_baskets(self) -> Lists:
        _, entries = self._simulate()
        blocks, baskets = self._entries.values[entries], self._sales.baskets.owners
        return Lists.of_pairs(baskets[entries >= 0], blocks[entries >= 0], len(self._groups))

    def _count_uses(self, cover: Cover) -> None:
        self._blocks, holders = cover.blocks(), cover.holders()
        size = len(self._blocks)
        groups = self._real_groups[holders.values]
        keys, uses = np.unique(groups * size + holders.owners, return_counts=True)
        self._entry_groups, blocks = np.divmod(keys, size)
        self._entries = Lists.of_sizes(np.bincount(self._entry_groups), blocks)
        self._real, self._entry_factors = self._hazards(uses), np.ones(len(uses))
        sizes = np.minimum(self._blocks.sizes[blocks], SIZE_CLASSES) - 1
        self._size_classes = self._entry_groups * SIZE_CLASSES + sizes
        self._block_factors = np.r_[self._block_factors, np.ones(size - len(self._block_factors))]

    def _hazards(self, uses: Array) -> Floats:
        """-n ln(1 - uses / n) in a group of n: the draws needed, since a repeat is thrown away."""
        baskets = self._group_sizes[self._entry_groups] + 0.5
        return np.asarray(-baskets * np.log1p(-uses / baskets))

    def _simulate(self) -> tuple[Ints, Ints]:
        """New contents for the real baskets' groups, lengths and customers."""
        filler, chunks = Filler(self.contents(), self._rng), []
        for _, rows in filler.fill(self._groups, self._sales.baskets.sizes, self._sales.customers):
            self._tick()
            chunks.append(rows)
        rows = concatenate(chunks)
        return rows["item"], rows["entry"]

    def _adjust_loyalty(self, made: Ints, step: float) -> None:
        """Toward the purchases per buyer that each item's Gamma distribution gives."""
        items, counts = _purchase_counts(self._sales, made)
        wanted = np.bincount(items, minlength=len(self._loyalty)) * self._repeat_odds
        got = np.bincount(items, counts - 1, len(self._loyalty))
        overall = _correction(wanted.sum(), got.sum(), 1)
        self._loyalty *= overall**step * _correction(wanted + 10, got * overall + 10, step)
        self._loyalty = np.minimum(self._loyalty, MOST_LOYALTY)


def _correction(wanted: Array, got: Array, step: float) -> Floats:
    return np.asarray(np.clip((wanted + 3) / (got + 3), 0.5, 2) ** step)
