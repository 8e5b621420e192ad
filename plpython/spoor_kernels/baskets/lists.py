"""Many short lists of numbers, such as baskets of items, laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Ints


@dataclass(frozen=True)
class Lists:
    """List n is values[starts[n]:starts[n + 1]]."""

    starts: Ints
    values: Ints

    @classmethod
    def of_sizes(cls, sizes: Array, values: Array) -> "Lists":
        return cls(np.r_[0, np.cumsum(sizes)].astype(np.int64), values.astype(np.int64, copy=False))

    @classmethod
    def joining(cls, lists: Sequence[Array]) -> "Lists":
        return cls.of_sizes(np.fromiter(map(len, lists), np.int64), np.concatenate(lists))

    @classmethod
    def of_pairs(cls, owners: Ints, values: Ints, count: int) -> "Lists":
        """`count` sorted lists without repeats. No number may be negative."""
        bits = int(values.max(initial=0)).bit_length()
        keys = owners << bits
        keys |= values
        keys.sort()
        if (repeats := np.flatnonzero(keys[1:] == keys[:-1])).size:
            keys = np.delete(keys, repeats)
        sizes = np.bincount(keys >> bits, minlength=count)
        keys &= (1 << bits) - 1
        return cls.of_sizes(sizes, keys)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, n: int) -> Ints:
        return self.values[self.starts[n] : self.starts[n + 1]]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """For each value, the number of its list."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, chosen: Array) -> "Lists":
        sizes = self.starts[chosen + 1] - self.starts[chosen]
        return Lists.of_sizes(sizes, self.values[spans(self.starts[chosen], sizes)])

    def transposed(self, count: int) -> "Lists":
        """For each of `count` values, the lists that hold it."""
        return Lists.of_pairs(self.values, self.owners, count)


def spans(firsts: Ints, sizes: Ints) -> Ints:
    """The ranges that begin at `firsts` and have these sizes, end to end."""
    places = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
    places += np.arange(len(places))
    return places


def runs(costs: Array, budget: int) -> list[slice]:
    """Cut a sequence into runs that cost about `budget` each."""
    steps = (np.cumsum(costs) - costs) // budget
    edges = np.flatnonzero(np.diff(steps, prepend=-1, append=-1)).tolist()
    return list(map(slice, edges[:-1], edges[1:]))
