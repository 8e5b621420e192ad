"""The statistics of a model's clusters."""

from dataclasses import dataclass, fields

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Clusters:
    """A row for each cluster, in order of class."""

    classes: Ints
    members: Floats
    weights: Floats
    counts: Floats
    means: Floats
    variances: Floats
    products: Floats
    tallies: Floats

    @staticmethod
    def seeded(classes: Ints, centres: Floats) -> "Clusters":
        nothing, zeros = np.zeros(len(classes)), np.zeros_like(centres)
        return Clusters(
            classes, nothing, nothing, zeros, centres, zeros, zeros[:, :0], zeros[:, :0]
        )

    def __getitem__(self, rows: Ints | Bools) -> "Clusters":
        return Clusters(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Clusters") -> "Clusters":
        names = (field.name for field in fields(self))
        both = Clusters(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))
        return both[np.argsort(both.classes, kind="stable")]

    def first(self, classes: int) -> Ints:
        """Where each class's rows begin, and where the last one's end."""
        return np.searchsorted(self.classes, np.arange(classes + 1))
