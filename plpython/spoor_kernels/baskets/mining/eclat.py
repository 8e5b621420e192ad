"""Depth-first mining: Eclat on bit vectors, within the baskets of each item in turn."""

from collections.abc import Callable, Iterator

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.baskets.mining.itemsets import (
    COUNT,
    ITEM,
    PARENT,
    SIZE,
    Index,
    Level,
    Search,
    first_level,
)


def mine(search: Search, tick: Callable[[], None]) -> Index:
    index = first_level(search)
    singles = np.zeros((index.width, 4), np.int64)
    tree = np.concatenate([singles, *_search(search, tick)])
    rows = np.arange(len(tree))  # For each itemset, its row in its level.
    for size in range(2, tree[:, SIZE].max(initial=0) + 1):
        tick()
        chosen = np.flatnonzero(tree[:, SIZE] == size)
        # An itemset grows by ever more frequent items, so its new item comes first.
        items, parents = tree[chosen, ITEM], rows[tree[chosen, PARENT]]
        order = np.argsort(items * len(index.levels[-1].counts) + parents)
        rows[chosen[order]] = np.arange(len(order))
        itemsets = np.c_[items[order], index.levels[-1].items[parents[order]]]
        index.add(Level(itemsets, tree[chosen[order], COUNT]))
    return index


def _search(search: Search, tick: Callable[[], None]) -> Iterator[Ints]:
    """Yield rows of PARENT, ITEM, COUNT and SIZE, numbered on from the single items."""
    from spoor_kernels.baskets.mining import descent

    total = len(search.counts)
    for branch in descent.branches(search, tick):
        for found in descent.descend(search, branch, total):
            tick()
            total += len(found)
            search.check(total)
            search.check_subsets(int(found[:, SIZE].max()))
            yield found
