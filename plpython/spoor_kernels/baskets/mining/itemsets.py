"""Frequent itemsets as the miners return them, and what both miners share."""

import math
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.errors import LimitExceeded

# Depth first, an itemset is found as the itemset numbered PARENT, and one more ITEM.
PARENT, ITEM, COUNT, SIZE = range(4)


@dataclass(frozen=True)
class Search:
    """Baskets of frequent items only, renumbered from the most frequent and ascending."""

    baskets: Lists
    items: Ints  # the original numbers
    counts: Ints
    min_count: int
    max_size: int
    max_itemsets: int

    @classmethod
    def of(cls, baskets: Lists, min_support: float, max_size: int, max_itemsets: int) -> "Search":
        min_count = least_count(min_support, len(baskets))
        counts = np.bincount(baskets.values)
        items = np.argsort(-counts, kind="stable")[: (counts >= min_count).sum()]
        ranks = np.full(len(counts), -1)
        ranks[items] = np.arange(len(items))
        ranks = ranks[baskets.values]
        frequent = ranks >= 0
        ranked = Lists.of_pairs(baskets.owners[frequent], ranks[frequent], len(baskets))
        return cls(ranked, items, counts[items], min_count, max_size, max_itemsets)

    def check(self, found: int) -> None:
        if found > self.max_itemsets:
            raise LimitExceeded(
                f"more than {self.max_itemsets} itemsets are in {self.min_count} or more baskets",
                "Raise min_support, set max_size, or raise max_itemsets.",
            )

    def check_subsets(self, size: int) -> None:
        """Every subset of a frequent itemset is frequent, so a long one proves an explosion."""
        self.check(sum(math.comb(size, each) for each in range(1, min(size, self.max_size) + 1)))


@dataclass(frozen=True)
class Branch:
    """The earlier items that are frequent together with `item`."""

    item: int
    partners: Ints
    counts: Ints
    bits: Array  # For each partner, words with a bit for each basket of the item.


@dataclass(frozen=True)
class Level:
    """The itemsets of one size: rows of ascending items, in lexical order."""

    items: Ints
    counts: Ints


class Index:
    """Finds the counts of frequent itemsets through a prefix tree kept as sorted keys."""

    def __init__(self, first: Level) -> None:
        self.levels, self.keys = [first], [first.items[:, 0]]
        self.width = len(first.counts)

    def add(self, level: Level) -> None:
        self.keys.append(self.find(level.items[:, :-1]) * self.width + level.items[:, -1])
        self.levels.append(level)

    def find(self, itemsets: Ints) -> Ints:
        """Each itemset's row in its level, or -1."""
        rows = itemsets[:, 0]
        for keys, items in zip(self.keys[1:], itemsets.T[1:], strict=False):
            wanted = rows * self.width + items
            rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            rows[keys[rows] != wanted] = -1
        return rows

    def counts(self, itemsets: Ints) -> Ints:
        return np.asarray(self.levels[itemsets.shape[1] - 1].counts[self.find(itemsets)])


def first_level(search: Search) -> Index:
    search.check(len(search.counts))
    return Index(Level(np.arange(len(search.counts))[:, None], search.counts))


def least_count(min_support: float, baskets: int) -> int:
    """The least count whose support is enough. 0.07 * 100 is just over 7, but 7 / 100 is 0.07."""
    count = max(math.ceil(min_support * baskets), 1)
    if count > 1 and (count - 1) / baskets >= min_support:
        return count - 1
    return count
