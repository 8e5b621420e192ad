"""Depth-first mining: Eclat on bit vectors, within the baskets of each item in turn."""

import time
from collections.abc import Callable, Iterator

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

WORDS_PER_STEP = 5_000_000
PATIENCE = 0.5  # Processor seconds: about what importing numba takes.


def mine(search: Search, tick: Callable[[], None], patience: float = PATIENCE) -> Index:
    index = first_level(search)
    singles = np.zeros((index.width, 4), np.int64)
    tree = np.concatenate([singles, *_search(search, tick, patience)])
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


def _search(search: Search, tick: Callable[[], None], patience: float) -> Iterator[Ints]:
    """Yield rows of PARENT, ITEM, COUNT and SIZE, numbered on from the single items."""
    total, deadline = len(search.counts), time.process_time() + patience

    def explore(branch: Branch, descend: Callable[..., Iterator[Ints]], until: float) -> list[Ints]:
        """Nothing, if the time runs out."""
        parts, size = [], total
        for found in descend(search, branch, total):
            tick()
            size += len(found)
            # Every subset of a frequent itemset is frequent, so a long one proves an explosion.
            search.check(max(size, 2 ** int(found[:, SIZE].max()) - 1))
            if time.process_time() >= until:
                return []
            parts.append(found)
        return parts

    for branch in _branches(search, tick):
        parts = explore(branch, _descend, deadline) if time.process_time() < deadline else []
        if not parts:
            from spoor_kernels.baskets.mining import descent

            parts = explore(branch, descent.descend, np.inf)
        total += sum(map(len, parts))
        yield from parts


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


def _descend(search: Search, branch: Branch, number: int) -> Iterator[Ints]:
    """Take an itemset's last extension, and go on with its frequent unions with the others."""
    vectors = (int.from_bytes(row.tobytes(), "little") for row in branch.bits)
    siblings = list(zip(branch.partners.tolist(), branch.counts.tolist(), vectors, strict=True))
    stack = [(branch.item, 2, siblings)]
    found: list[int] = []
    min_count, work, most_work = search.min_count, 0, WORDS_PER_STEP // (branch.bits.shape[1] + 60)
    while stack:
        parent, size, siblings = stack[-1]
        added, count, vector = siblings.pop()
        found += parent, added, count, size
        work += 1
        if not siblings:
            stack.pop()
        elif size < search.max_size:
            work += len(siblings)
            unions = [
                (other, shared, both)
                for other, _, theirs in siblings
                if (shared := (both := vector & theirs).bit_count()) >= min_count
            ]
            if unions:
                stack.append((number, size + 1, unions))
        number += 1
        if work > most_work or not stack or 1 << size > search.max_itemsets:
            yield np.array(found).reshape(-1, 4)
            found, work = [], 0
