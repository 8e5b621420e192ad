"""A stored model's probabilities, for many rows at once."""

from collections.abc import Iterator

import numpy as np

from spoor_kernels.arrays import Floats
from spoor_kernels.classify.mixture import Mixture, diagonal_terms, evidence
from spoor_kernels.classify.space import Json, Space


class Scorer:
    """`bkm` is a spoor._bkm, and `classes` are its rows of spoor._bkm_classes."""

    def __init__(self, bkm: Json, classes: list[Json]) -> None:
        clusters = [cluster for cluster in bkm["clusters"] if cluster["weight"] > 0]

        def stacked(field: str) -> Floats:
            return np.array([cluster[field] or [] for cluster in clusters], float)

        labels = [cluster["label"] for cluster in clusters]
        self._mixture = Mixture(
            space=Space.of(bkm),
            starts=np.flatnonzero([n == 0 or own != labels[n - 1] for n, own in enumerate(labels)]),
            log_shares=np.log([cluster["share"] for cluster in clusters]),
            diagonal=diagonal_terms(stacked("means"), stacked("spreads")),
            interactions=stacked("interactions") if bkm["correlated"] else None,
            log_frequencies=np.pad(stacked("log_frequencies"), [(0, 0), (1, 0)]),
        )
        self.is_used = ~np.isnan(stacked("spreads")).all(axis=0)
        self._is_calibrated = bkm["calibration"] is not None
        self._priors, self._slopes, self._shifts = (
            np.array([each[name] for each in classes], float)
            for name in ("prior", "slope", "shift")
        )

    def odds(self, x: Floats) -> Iterator[Floats]:
        """For batches of the rows, arrays with a row for each class. Columns do not sum to one."""
        z, size = self._mixture.space.standardise(x), self._mixture.batch_size()
        for first in range(0, len(z), size):
            odds = self._mixture.odds(z[first : first + size])
            yield self._calibrated(odds) if self._is_calibrated else odds

    def _calibrated(self, odds: Floats) -> Floats:
        """With no evidence, the prior stands."""
        found = evidence(odds, self._priors)
        is_evidence = np.abs(found) > 1e-9
        against = np.multiply(found, -self._slopes[:, None], out=found)
        np.subtract(against, self._shifts[:, None], out=against, where=is_evidence)
        against -= self._priors[:, None]
        np.exp(against, out=against)
        against += 1
        return np.asarray(np.reciprocal(against, out=against))
