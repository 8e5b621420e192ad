"""The statistics of a model's clusters."""

from dataclasses import dataclass, fields

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.classify.axes import Axis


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


@dataclass(frozen=True)
class Extras:
    """What a model gathers besides moments: products of some features, and tallies of levels."""

    correlated: Ints
    categories: Ints
    sizes: Ints  # Each category's number of levels.
    axes: list[Axis]

    def levels(self, z: Floats) -> Ints:
        """Each point's level in each category, from 1, or 0 if it has none."""
        axes = [self.axes[j] for j in self.categories]
        x = z[:, self.categories] * [a.scale for a in axes] + [a.centre or 0 for a in axes]
        return np.asarray(np.rint(np.nan_to_num(x)), np.int64)
