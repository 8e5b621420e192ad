"""Rewrites real baskets as blocks: items that occur together more than a model of them expects."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.synthetic import pairs

LEAST_Z = 2.0
PARTNERS = 4
# No block of this many items or more is a whole real basket.
IDENTIFYING_LENGTH = 8


class Cover:
    """Every real basket as a union of disjoint blocks. The first blocks are the single items."""

    def __init__(self, baskets: Lists, items: int, tick: Callable[[], None]) -> None:
        holders = baskets.transposed(items)
        self._tick = tick
        self._blocks: list[tuple[int, ...]] = [(item,) for item in range(items)]
        self._holders = [holders[item] for item in range(items)]
        self._numbers: dict[tuple[int, ...], int] = {}
        self._lengths = baskets.sizes

    def blocks(self) -> Lists:
        sizes = np.fromiter(map(len, self._blocks), np.int64)
        return Lists.of_sizes(sizes, np.fromiter(chain.from_iterable(self._blocks), np.int64))

    def holders(self) -> Lists:
        """For each block, the baskets that use it."""
        return Lists.joining(self._holders)

    def join_blocks(self, simulated: Lists) -> int:
        """Join the pairs that the `simulated` baskets of blocks lack, and count them."""
        real = self.holders().transposed(len(self._lengths))
        lacking: list[tuple[float, int, int, int]] = []
        for found in pairs.compare(real, simulated, len(self._blocks), self._tick):
            columns = -pairs.z_score(found.real, found.simulated), found.first, found.second
            best = found.most_lacking(LEAST_Z, PARTNERS)
            lacking += zip(*(x[best].tolist() for x in (*columns, found.simulated)), strict=True)
        joined = 0
        for n, (_, first, second, expected) in enumerate(sorted(lacking)):
            if n % 20 == 0:
                self._tick()
            joined += self._join(first, second, expected)
        return joined

    def _join(self, first: int, second: int, expected: int) -> bool:
        """Earlier joins may have used up the baskets that held both."""
        left, right = self._holders[first], self._holders[second]
        both = np.intersect1d(left, right, assume_unique=True)
        if len(both) < pairs.FEWEST_SHARED or pairs.z_score(len(both), expected) < LEAST_Z:
            return False
        block = tuple(sorted(self._blocks[first] + self._blocks[second]))
        if len(block) >= IDENTIFYING_LENGTH and (self._lengths[both] == len(block)).any():
            return False
        self._holders[first] = np.delete(left, np.searchsorted(left, both))
        self._holders[second] = np.delete(right, np.searchsorted(right, both))
        number = self._numbers.setdefault(block, len(self._blocks))
        if number == len(self._blocks):
            self._blocks.append(block)
            self._holders.append(both[:0])
        self._holders[number] = np.sort(np.r_[self._holders[number], both])
        return True
