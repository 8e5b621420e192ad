"""The Quest generator of Agrawal and Srikant (1994)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.synthetic.sampler import draw_place
from spoor_kernels.jit import kernel

ROWS_PER_CHUNK = 50_000
# A pattern with a level of 1 would never add an item.
HIGHEST_CORRUPTION = 0.99
# A basket is closed when so many patterns in a row add nothing, as when it holds all their items.
MOST_IDLE_DRAWS = 30


@dataclass(frozen=True)
class Patterns:
    """Items count from 1."""

    itemsets: Lists
    weights: Floats
    corruption: Floats


def plant(
    rng: np.random.Generator,
    tick: Callable[[], None],
    items: int,
    patterns: int,
    pattern_size: float,
    correlation: float,
    corruption: float,
    corruption_variance: float,
) -> Patterns:
    item_weights = rng.exponential(size=items)
    cumulative = np.cumsum(item_weights)
    itemsets = [np.zeros(0, np.int64)]
    for size in np.minimum(1 + rng.poisson(pattern_size - 1, patterns), items):
        tick()
        shared = min(round(size * rng.exponential(correlation)), size, len(itemsets[-1]))
        chosen = dict.fromkeys(rng.permutation(itemsets[-1])[:shared].tolist())
        chosen |= dict.fromkeys(np.searchsorted(cumulative, rng.random(2 * size) * cumulative[-1]))
        if len(chosen) < size:
            chosen |= dict.fromkeys(np.argsort(rng.exponential(size=items) / item_weights)[:size])
        itemsets.append(np.sort(list(chosen)[:size]))
    weights = rng.exponential(size=patterns)
    levels = rng.normal(corruption, np.sqrt(corruption_variance), patterns)
    return Patterns(
        Lists.joining([itemset + 1 for itemset in itemsets[1:]]),
        weights / weights.sum(),
        np.clip(levels, 0, HIGHEST_CORRUPTION),
    )


def generate(
    planted: Patterns, baskets: int, basket_size: float, rng: np.random.Generator
) -> Iterator[Columns]:
    itemsets, cumulative = planted.itemsets, np.r_[0, np.cumsum(planted.weights)]
    longest = int(itemsets.sizes.max())
    per_chunk = max(1, int(ROWS_PER_CHUNK / (basket_size + longest)))
    holder = np.zeros(itemsets.values.max() + 1, np.int64)
    carried = np.zeros(longest + 1, np.int64)
    for done in range(0, baskets, per_chunk):
        seed = int(rng.integers(2**32))
        aims = 1 + rng.poisson(basket_size - 1, min(per_chunk, baskets - done))
        rows = np.empty((2, aims.sum() + longest * len(aims)), np.int64)
        patterns = itemsets.starts, itemsets.values, cumulative, planted.corruption
        size = _fill(seed, done + 1, aims, *patterns, holder, carried, rows)
        yield {"basket": rows[0, :size], "item": rows[1, :size]}


@kernel
def _fill(
    seed: int,
    first_basket: int,
    aims: Ints,
    starts: Ints,
    members: Ints,
    cumulative: Floats,
    corruption: Floats,
    holder: Ints,
    carried: Ints,
    rows: Ints,
) -> int:
    """`carried` is a pattern on its way into a basket, with its size in the last place."""
    np.random.seed(seed)
    filled = 0
    for basket in range(first_basket, first_basket + len(aims)):
        begun, end, idle = filled, filled + aims[basket - first_basket], 0
        while filled == begun or (filled < end and idle < MOST_IDLE_DRAWS):
            if carried[-1] == 0:
                pattern = draw_place(cumulative, 0, len(corruption))
                _corrupt(
                    members[starts[pattern] : starts[pattern + 1]], corruption[pattern], carried
                )
            if filled > begun and filled + carried[-1] > end and np.random.random() < 0.5:
                break
            idle += 1
            for item in carried[: carried[-1]]:
                if holder[item] != basket:
                    holder[item], rows[0, filled], rows[1, filled] = basket, basket, item
                    filled, idle = filled + 1, 0
            carried[-1] = 0
    return filled


@kernel
def _corrupt(pattern: Ints, level: float, carried: Ints) -> None:
    size = len(pattern)
    for place in range(size):
        carried[place] = pattern[place]
    while size and np.random.random() < level:
        carried[int(np.random.random() * size)] = carried[size - 1]
        size -= 1
    carried[-1] = size
