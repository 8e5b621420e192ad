"""Depth-first mining: Eclat on bit vectors, within the baskets of each item in turn."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.baskets.lists import Lists, spans
from spoor_kernels.baskets.mining.itemsets import (
    COUNT,
    ITEM,
    PARENT,
    SIZE,
    Branch,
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
    total = len(search.counts)
    for branch in _branches(search, tick):
        for found in _itemsets(search, branch, total):
            tick()
            total += len(found)
            search.check(total)
            search.check_subsets(int(found[:, SIZE].max()))
            yield found


def _itemsets(search: Search, branch: Branch, number: int) -> Iterable[Ints]:
    """A branch without bit vectors holds only pairs, which spares importing numba."""
    if not branch.bits.size:
        return [np.c_[tuple(np.broadcast_arrays(branch.item, branch.partners, branch.counts, 2))]]
    from spoor_kernels.baskets.mining import descent

    return descent.descend(search, branch, number)


def _branches(search: Search, tick: Callable[[], None]) -> Iterator[Branch]:
    baskets, items = search.baskets, len(search.counts)
    places = Lists.of_pairs(baskets.values, np.arange(len(baskets.values)), items)
    firsts, members = baskets.starts[baskets.owners], baskets.values.astype(np.int32)
    for item in reversed(range(items if search.max_size > 1 else 0)):
        tick()
        # In each basket that holds the item, the items before it.
        sizes = places[item] - firsts[places[item]]
        before = members[spans(places[item] - sizes, sizes)]
        counts = np.bincount(before)
        partners = np.flatnonzero(counts >= search.min_count)
        if len(partners) > 1 and search.max_size > 2:
            yield Branch(item, partners, counts[partners], _bits(before, sizes, partners))
        elif len(partners):
            yield Branch(item, partners, counts[partners], np.zeros((len(partners), 0), np.uint64))


def _bits(members: Array, sizes: Ints, partners: Ints) -> Array:
    """For each partner, a bit for each of the baskets of these sizes that holds it."""
    rows = np.full(members.max() + 1, len(partners))
    rows[partners] = np.arange(len(partners))
    held = np.zeros((len(partners) + 1, (len(sizes) + 63) // 64 * 64), bool)
    held[rows[members], np.repeat(np.arange(len(sizes)), sizes)] = True
    return np.packbits(held[:-1], axis=1).view(np.uint64)
