"""Apriori: candidates of one size at a time, counted by a pass over the baskets."""

from collections.abc import Callable, Iterator

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.baskets.lists import Lists, runs
from spoor_kernels.baskets.mining.itemsets import Index, Level, Search, first_level
from spoor_kernels.jit import kernel

CELLS_PER_PASS = 4_000_000
VISITS_PER_STEP = 5_000_000


def mine(search: Search, tick: Callable[[], None]) -> Index:
    index = first_level(search)
    if search.max_size > 2:
        _refuse_explosion(search, tick)
    total = index.width
    while total and len(index.levels) < search.max_size:
        frequent = []
        for parents, items in _candidates(index, tick):
            counts = _count(search.baskets, index, parents, items, tick)
            kept = counts >= search.min_count
            total += int(kept.sum())
            search.check(total)
            frequent.append(np.c_[index.levels[-1].items[parents[kept]], items[kept], counts[kept]])
        rows = np.concatenate(frequent)
        if not len(rows):
            break
        index.add(Level(rows[:, :-1], rows[:, -1]))
    return index


def _refuse_explosion(search: Search, tick: Callable[[], None]) -> None:
    """Grow one itemset greedily. Level by level, a long one would take hours to show."""
    owners, items, size = search.baskets.owners, search.baskets.values, 0
    while len(items) and (counts := np.bincount(items)).max() >= search.min_count:
        tick()
        size += 1
        search.check_subsets(size)
        is_commonest = items == counts.argmax()
        kept = np.isin(owners, owners[is_commonest]) & ~is_commonest
        owners, items = owners[kept], items[kept]


def _candidates(index: Index, tick: Callable[[], None]) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of a parent's row and one more item, where every subset is frequent."""
    itemsets = index.levels[-1].items
    size, prefixes = itemsets.shape[1], index.keys[-1] // index.width
    later = np.searchsorted(prefixes, prefixes, "right") - np.arange(len(prefixes)) - 1
    for run in runs(later, CELLS_PER_PASS // size):
        parents = run.start + np.repeat(np.arange(len(later[run])), later[run])
        siblings = parents + 1 + np.arange(len(parents)) - np.searchsorted(parents, parents)
        items = itemsets[siblings, -1]
        for column in range(size - 1):
            tick()
            kept = index.find(np.c_[np.delete(itemsets[parents], column, axis=1), items]) >= 0
            parents, items = parents[kept], items[kept]
        yield parents, items


def _count(
    baskets: Lists, index: Index, parents: Ints, items: Ints, tick: Callable[[], None]
) -> Ints:
    """The tree's nodes are the root, each level's itemsets in turn, and then the candidates."""
    if not len(items):
        return items
    keys = [*index.keys, parents * index.width + items]
    firsts = np.cumsum([0, 1, *map(len, keys)])
    above = np.concatenate([firsts[n] + each // index.width for n, each in enumerate(keys)])
    children = 1 + np.r_[0, np.cumsum(np.bincount(above, minlength=firsts[-2]))]
    node_items = np.r_[0, np.concatenate(keys) % index.width]
    counts, done = np.zeros(len(node_items), np.int64), 0
    while done < len(baskets):
        tick()
        done = _walk(baskets.starts, baskets.values, done, children, node_items, len(keys), counts)
    return counts[firsts[-2] :]


@kernel
def _walk(
    starts: Ints, members: Ints, basket: int, children: Ints, items: Ints, size: int, counts: Ints
) -> int:
    """For a while, count each basket at the nodes that it holds. Returns the next basket."""
    places, nodes, ends = np.empty((3, size), np.int64)
    visits = 0
    while basket < len(starts) - 1 and visits < VISITS_PER_STEP:
        depth, places[0], nodes[0], ends[0] = 0, starts[basket], children[0], children[1]
        basket += 1
        while depth >= 0:
            visits += 1
            if nodes[depth] == ends[depth] or places[depth] + size - depth > starts[basket]:
                depth -= 1
                continue
            item, low, high = members[places[depth]], nodes[depth], ends[depth]
            places[depth] += 1
            while low < high:
                middle = (low + high) // 2
                if items[middle] < item:
                    low = middle + 1
                else:
                    high = middle
            nodes[depth] = low
            if low < ends[depth] and items[low] == item:
                counts[low] += 1
                if depth + 1 < size:
                    depth += 1
                    places[depth], nodes[depth] = places[depth - 1], children[low]
                    ends[depth] = children[low + 1]
    return basket
