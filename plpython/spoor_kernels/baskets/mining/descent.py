"""Eclat's branches, and its descent through one, compiled."""

from collections.abc import Callable, Iterator

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.baskets.mining.itemsets import COUNT, ITEM, PARENT, SIZE, Branch, Search
from spoor_kernels.jit import kernel

WORDS_PER_STEP = 50_000_000
FOUND_PER_STEP = 10_000
FIRST_SIBLING = 4  # The stack's one more column.


def branches(search: Search, tick: Callable[[], None]) -> Iterator[Branch]:
    baskets, items = search.baskets, len(search.counts)
    holders = baskets.transposed(items)
    members, scratch = baskets.values.astype(np.int32), np.zeros((2, items), np.int64)
    for item in reversed(range(items if search.max_size > 1 else 0)):
        tick()
        firsts = baskets.starts[holders[item]]
        found = _branch(item, firsts, members, search.min_count, search.max_size > 2, scratch)
        if len(found[0]):
            yield Branch(item, *found)


def descend(search: Search, branch: Branch, number: int) -> Iterator[Ints]:
    top = len(branch.partners)
    deepest = min(search.max_size, search.max_itemsets.bit_length() + 1)
    stack = np.empty((top * min(top, deepest), 5), np.int64)
    stack[:top] = branch.item, 0, 0, 2, 0
    stack[:top, ITEM], stack[:top, COUNT] = branch.partners, branch.counts
    bits = np.empty((len(stack) + 1, branch.bits.shape[1]), np.uint64)
    bits[:top] = branch.bits
    while top:
        found = np.empty((FOUND_PER_STEP, 4), np.int64)
        top, count = _descend(stack, bits, top, number, search.min_count, deepest, found)
        number += count
        yield found[:count].copy()


@kernel
def _branch(
    item: int, firsts: Ints, members: Array, min_count: int, goes_deeper: bool, scratch: Ints
) -> tuple[Ints, Ints, Array]:
    """The item's baskets begin at `firsts` in `members`. The first row of `scratch` stays zero."""
    tally, met, distinct = scratch[0], scratch[1], 0
    for first in firsts:
        for other in members[first:]:
            if other == item:
                break
            met[distinct] = other
            distinct += tally[other] == 0
            tally[other] += 1
    others = met[:distinct]
    partners = np.sort(others[tally[others] >= min_count])
    counts = tally[partners]

    words = (len(firsts) + 63) // 64 if goes_deeper and len(partners) > 1 else 0
    bits = np.zeros((len(partners) + 1, words), np.uint64)  # Row 0 takes the other items.
    tally[others] = 0
    tally[partners] = np.arange(1, len(partners) + 1)
    for basket in range(len(firsts) if words else 0):
        bit = np.uint64(1) << np.uint64(basket & 63)
        for member in members[firsts[basket] :]:
            if member == item:
                break
            bits[tally[member], basket >> 6] |= bit
    tally[partners] = 0
    return partners, counts, bits[1:]


@kernel
def _ones(word: np.uint64) -> int:
    """The number of set bits, in the form that the compiler turns into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))


@kernel
def _descend(
    stack: Ints, bits: Array, top: int, number: int, min_count: int, deepest: int, found: Ints
) -> tuple[int, int]:
    """For a while, move the top itemset to `found` and push its frequent unions with siblings."""
    count = work = 0
    held = bits[-1]
    while top and count < len(found) and work < WORDS_PER_STEP:
        top -= 1
        for column in range(4):
            found[count, column] = stack[top, column]
        first, last, size = stack[top, FIRST_SIBLING], top, stack[top, SIZE]
        if size < deepest:
            for word in range(len(held)):
                held[word] = bits[last, word]
            for sibling in range(first, last):
                shared, theirs, union = 0, bits[sibling], bits[top]
                for word in range(len(held)):
                    union[word] = held[word] & theirs[word]
                    shared += _ones(union[word])
                if shared >= min_count:
                    stack[top, PARENT], stack[top, ITEM] = number + count, stack[sibling, ITEM]
                    stack[top, COUNT], stack[top, SIZE] = shared, size + 1
                    stack[top, FIRST_SIBLING] = last
                    top += 1
            work += (last - first) * (len(held) + 8)
        count += 1
    return top, count
