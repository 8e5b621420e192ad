"""Compares how often pairs share a basket in real and in simulated data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Bools, Ints
from spoor_kernels.baskets.lists import Lists, runs
from spoor_kernels.jit import kernel

FEWEST_SHARED = 8
VISITS_PER_STEP = 8_000_000


@dataclass(frozen=True)
class Pairs:
    """Each pair comes both ways round, and `first` ascends."""

    first: Ints
    second: Ints
    real: Ints
    simulated: Ints

    def most_lacking(self, least_z: float, partners: int) -> Ints:
        """The places of each first member's few partners that the simulation lacks most."""
        scores = z_score(self.real, self.simulated)
        order = np.flatnonzero(scores >= least_z)
        order = order[np.lexsort((-scores[order], self.first[order]))]
        ranks = np.arange(len(order)) - np.searchsorted(self.first[order], self.first[order])
        return order[ranks < partners]


def z_score(real: Array | int, simulated: Array | int) -> Array:
    """The difference of two Poisson counts, in standard deviations."""
    return np.asarray((real - simulated) / np.sqrt(real + simulated))


def compare(real: Lists, simulated: Lists, size: int, tick: Callable[[], None]) -> Iterator[Pairs]:
    """Yield the pairs that FEWEST_SHARED real baskets hold. Their members are below `size`."""
    real_holders, simulated_holders = real.transposed(size), simulated.transposed(size)
    common: Bools = real_holders.sizes >= FEWEST_SHARED
    visits = np.bincount(real.values, real.sizes[real.owners], size) * common
    for run in runs(visits, VISITS_PER_STEP):
        tick()
        found = np.empty((4, int(visits[run].sum()) // FEWEST_SHARED), np.int64)
        count = _count_pairs(
            run.start + np.flatnonzero(common[run]),
            (real_holders.starts, real_holders.values, real.starts, real.values),
            (
                simulated_holders.starts,
                simulated_holders.values,
                simulated.starts,
                simulated.values,
            ),
            np.zeros((3, size), np.int64),
            found,
        )
        yield Pairs(*found[:, :count])


@kernel
def _count_pairs(
    firsts: Ints, real: tuple[Ints, ...], simulated: tuple[Ints, ...], scratch: Ints, found: Ints
) -> int:
    count, met = 0, scratch[2]
    for first in firsts:
        partners = 0
        for side in range(2):
            holder_starts, holders, starts, members = simulated if side else real
            for basket in holders[holder_starts[first] : holder_starts[first + 1]]:
                for place in range(starts[basket], starts[basket + 1]):
                    second = members[place]
                    if scratch[0, second] + scratch[1, second] == 0:
                        met[partners] = second
                        partners += 1
                    scratch[side, second] += 1
        for second in met[:partners]:
            if scratch[0, second] >= FEWEST_SHARED and second != first:
                found[0, count], found[1, count] = first, second
                found[2, count], found[3, count] = scratch[0, second], scratch[1, second]
                count += 1
            scratch[0, second] = scratch[1, second] = 0
    return count
