"""The features of a model, as SQL has prepared them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.errors import KernelError

Json = dict[str, Any]


@dataclass(frozen=True)
class Space:
    """Features are numbered from 0. The fields are those of a spoor._bkm."""

    axes: list[Json]
    correlated: Ints
    categories: Ints
    sizes: Ints  # Each category's number of levels.

    @staticmethod
    def of(bkm: Json) -> "Space":
        categories = bkm["categories"] or []
        correlated = np.array(bkm["correlated"] or [], np.int64) - 1
        if ((correlated < 0) | (correlated >= len(bkm["axes"]))).any():
            raise KernelError("a correlated feature does not exist")
        return Space(
            axes=bkm["axes"],
            correlated=correlated,
            categories=np.array([each["feature"] for each in categories], np.int64) - 1,
            sizes=np.array([len(each["levels"]) for each in categories], np.int64),
        )

    def standardise(self, x: Floats) -> Floats:
        """Centres are nudged as in SQL, where a mean that underflows would be an error."""
        z = np.empty((len(x), len(self.axes)))
        for j, axis in enumerate(self.axes):
            column = x[:, j]
            if axis["width"] is not None:
                column = np.arcsinh((column - float(axis["origin"])) / float(axis["width"]))
            z[:, j] = (column - ((axis["centre"] or 0) + 1e-50)) / float(axis["scale"])
        return z

    def levels(self, z: Floats) -> Ints:
        """Each point's level in each category, from 1, or 0 if it has none."""
        axes = [self.axes[j] for j in self.categories]
        x = z[:, self.categories] * [a["scale"] for a in axes] + [a["centre"] or 0 for a in axes]
        return np.asarray(np.rint(np.nan_to_num(x)), np.int64)
