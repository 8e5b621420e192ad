"""The compiled loop that fills a twin's baskets with blocks of items."""

import numpy as np

from spoor_kernels.arrays import Array, Bools, Floats, Ints
from spoor_kernels.jit import inner_kernel, kernel

TRIES = 60
REPEAT_TRIES = 12
LEAST_WEIGHT = 1e-12
# How a block fits a basket: it adds some of its items, or all.
PARTLY, WHOLE = 1, 2


@inner_kernel
def last_up_to(ascending: Array, low: int, high: int, value: float) -> int:
    """The last place in [low, high) that holds at most `value`, or else `low`."""
    while high - low > 1:
        middle = (low + high) // 2
        if ascending[middle] > value:
            high = middle
        else:
            low = middle
    return low


@inner_kernel
def draw_place(cumulative: Floats, low: int, high: int) -> int:
    """A place in [low, high) by weight, where `cumulative` sums the weights before each place."""
    drawn = cumulative[low] + np.random.random() * (cumulative[high] - cumulative[low])
    return last_up_to(cumulative, low, high, drawn)


@kernel
def fill_baskets(
    seed: int,
    groups: Ints,
    lengths: Ints,
    returning: Bools,
    group_starts: Ints,
    entry_blocks: Ints,
    cumulative: Floats,
    block_starts: Ints,
    block_items: Ints,
    loyalty: Floats,
    holder: Ints,
    items: Ints,
    entries: Ints,
) -> None:
    """Write each basket's `items`, and at the first item of each whole block its entry.

    An entry is a block's place in a group, and `cumulative` sums the entries' weights from 0.
    A `returning` basket has the customer of the one before. `holder` is -1 for every item.
    After many draws that do not fit, the rest of a basket is drawn from the blocks that then did.
    """
    np.random.seed(seed)
    history, liking = np.empty(len(items), np.int64), np.zeros(len(items) + 1)
    narrowed = np.empty(len(cumulative))
    filled = remembered = 0
    for basket in range(len(groups)):
        low, high = group_starts[groups[basket]], group_starts[groups[basket] + 1]
        if not returning[basket]:
            remembered = 0
        past, end, failures, narrowed_to = remembered, filled + lengths[basket], 0, 0
        repeat_chance = liking[past] / (liking[past] + np.sqrt(past)) if past else 0.0
        while filled < end:
            failures += 1
            if failures > TRIES:
                narrowed_to = _narrow(
                    low, high, entry_blocks, cumulative, block_starts, block_items,
                    holder, basket, end - filled, narrowed,
                )  # fmt: skip
            if narrowed_to:
                entry = draw_place(narrowed, low, high)
            elif past and failures <= REPEAT_TRIES and np.random.random() < repeat_chance:
                wanted = history[draw_place(liking, 0, past)]
                entry = last_up_to(entry_blocks, low, high, wanted)
                if entry_blocks[entry] != wanted:
                    continue
            else:
                entry = draw_place(cumulative, low, high)
            block = entry_blocks[entry]
            first, last = block_starts[block], block_starts[block + 1]
            absent = _absent(block_items, first, last, holder, basket)
            if absent == last - first <= end - filled:
                entries[filled] = entry
                history[remembered] = block
                liking[remembered + 1] = liking[remembered] + loyalty[block]
                remembered += 1
            elif narrowed_to != PARTLY or not absent:
                continue
            failures = 0
            for place in range(first, last):
                item = block_items[place]
                if filled < end and holder[item] != basket:
                    holder[item], items[filled] = basket, item
                    filled += 1


@kernel
def _absent(block_items: Ints, first: int, last: int, holder: Ints, basket: int) -> int:
    count = 0
    for place in range(first, last):
        count += holder[block_items[place]] != basket
    return count


@kernel
def _narrow(
    low: int,
    high: int,
    entry_blocks: Ints,
    cumulative: Floats,
    block_starts: Ints,
    block_items: Ints,
    holder: Ints,
    basket: int,
    room: int,
    narrowed: Floats,
) -> int:
    """Sum into `narrowed` the weights of the blocks that fit best, and return how well they fit."""
    best = 0
    for entry in range(low, high):
        first, last = block_starts[entry_blocks[entry]], block_starts[entry_blocks[entry] + 1]
        absent = _absent(block_items, first, last, holder, basket)
        fit = WHOLE if absent == last - first <= room else min(absent, PARTLY)
        if fit > best:
            best = fit
            narrowed[low : entry + 1] = 0
        weight = max(cumulative[entry + 1] - cumulative[entry], LEAST_WEIGHT)
        narrowed[entry + 1] = narrowed[entry] + (weight if fit == best else 0)
    return best
