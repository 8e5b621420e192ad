"""A fitted model's odds at points, as spoor._bkm_mixture gives them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.classify.clusters import Clusters
from spoor_kernels.classify.space import Space

CELLS_PER_BATCH = 1 << 17


@dataclass(frozen=True)
class Mixture:
    """Each cluster's log density, as coefficients of the terms that `odds` makes of a point."""

    space: Space
    starts: Ints  # Where each class's clusters begin.
    log_shares: Floats
    diagonal: Floats
    interactions: Floats | None
    log_frequencies: Floats

    def odds(self, z: Floats) -> Floats:
        """A row for each class and a column for each point."""
        logs = self._log_densities(z)
        logs -= logs.max(axis=0)
        np.exp(np.maximum(logs, -300, out=logs), out=logs)
        sizes = np.diff(self.starts, append=len(logs))
        if (sizes == sizes[0]).all():  # Several times as fast as reduceat.
            return np.asarray(logs.reshape(len(sizes), sizes[0], -1).sum(axis=1))
        return np.asarray(np.add.reduceat(logs, self.starts))

    def _log_densities(self, z: Floats) -> Floats:
        is_given = ~np.isnan(z.T)
        filled = np.where(is_given, z.T, 0)
        ones = np.ones((1, len(z)))
        terms = [ones, is_given, filled, filled * filled]
        coefficients = [self.log_shares[:, None], self.diagonal]
        if self.interactions is not None:
            u = np.concatenate([ones, filled[self.space.correlated]])
            u *= is_given[self.space.correlated].all(axis=0)
            i, j = _pairs(len(u))
            terms.append(u.take(i, axis=0) * u.take(j, axis=0))
            coefficients.append(self.interactions)
        logs = np.hstack(coefficients) @ np.concatenate(terms)
        for level in self.space.levels(z).T if len(self.space.categories) else ():
            logs += self.log_frequencies[:, level]
        return np.asarray(logs)

    def batch_size(self) -> int:
        """As many points as keep the work in the processor's cache."""
        products = 0 if self.interactions is None else self.interactions.shape[1]
        return max(100, CELLS_PER_BATCH // max(*self.diagonal.shape, products))


def evidence(odds: Floats, priors: Floats) -> Floats:
    """How far each point moves each class's log odds from `priors`, damped by asinh."""
    best, points = odds.argmax(axis=0), np.arange(odds.shape[1])
    rivals = odds.copy()
    rivals[best, points] = 0  # The best's rivals are summed apart, or the total would swallow them.
    rivals_of_best = rivals.sum(axis=0)
    np.subtract(rivals_of_best + odds[best, points], odds, out=rivals)
    rivals[best, points] = rivals_of_best + 1e-200
    moved = np.log(np.divide(odds, rivals, out=rivals), out=rivals)
    moved -= priors[:, None]
    moved /= 2
    return np.asarray(np.multiply(np.arcsinh(moved, out=moved), 2, out=moved))


@cache
def _pairs(size: int) -> tuple[Ints, ...]:
    return np.tril_indices(size)


def diagonal_terms(means: Floats, spreads: Floats) -> Floats:
    """The coefficients of 1, z and z squared for each feature; 0 where it has no spread."""
    constant = -(means * means / spreads + np.log(spreads)) / 2
    return np.nan_to_num(np.hstack([constant, means / spreads, -0.5 / spreads]))


def mixture(
    clusters: Clusters,
    shares: Floats,
    space: Space,
    variance_floor: float,
    shrinkage: float,
    correlation: float,
) -> Mixture:
    width = len(space.correlated) if correlation else 0
    pulls = (shrinkage + (1 - shrinkage) * width / (clusters.members + width))[:, None]
    means, spreads = _regularised(clusters, variance_floor, pulls)
    spreads[:, space.categories] = np.nan
    diagonal = diagonal_terms(means, spreads)
    interactions = None
    if correlation:
        own = space.correlated
        interactions = _interactions(
            clusters.products, means[:, own], spreads[:, own], pulls, correlation
        )
    starts = np.unique(clusters.classes, return_index=True)[1]
    frequencies = _log_frequencies(clusters, space.sizes)
    return Mixture(space, starts, np.log(shares), diagonal, interactions, frequencies)


def _log_frequencies(clusters: Clusters, sizes: Ints) -> Floats:
    """As in spoor._bkm_with_frequencies, after a column of zeros for points with no level."""
    seen = clusters.tallies * (clusters.members / clusters.weights)[:, None]
    logs = [np.zeros((len(seen), 1))]
    for own in np.split(seen, np.cumsum(sizes)[:-1], axis=1):
        if size := own.shape[1]:
            overall = (own.sum(axis=0) + 1) / (own.sum() + size)
            logs.append(np.log((own + size * overall) / (own.sum(axis=1, keepdims=True) + size)))
    return np.hstack(logs)


def _interactions(
    products: Floats, means: Floats, spreads: Floats, pulls: Floats, correlation: float
) -> Floats:
    """As in spoor._bkm_interactions."""
    identity = np.eye(means.shape[1])
    i, j = _pairs(len(identity) + 1)
    n = products[:, 0]
    moments = np.empty((len(n), len(identity) + 1, len(identity) + 1))
    moments[:, i, j] = moments[:, j, i] = products / np.where(n > 0, n, 1)[:, None]
    covariances = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    pooled = np.tensordot(n / (n.sum() or 1), covariances, 1)
    drawn = (1 - pulls[:, :, None]) * covariances + pulls[:, :, None] * pooled

    def per_deviation(matrices: Floats, variances: Floats) -> Floats:
        roots = np.sqrt(variances)
        return np.nan_to_num(matrices / roots[:, :, None] / roots[:, None, :])

    variances = np.maximum(np.einsum("cii->ci", drawn), spreads)
    correlations = identity + (1 - identity) * correlation * per_deviation(drawn, variances)
    q = per_deviation(np.linalg.inv(correlations) - identity, spreads)
    means = np.nan_to_num(means)
    linear = np.einsum("cij,cj->ci", q, means)
    terms = np.empty_like(moments)
    terms[:, 0, 0] = -((linear * means).sum(axis=1) + np.linalg.slogdet(correlations)[1]) / 2
    terms[:, 1:, 0] = linear
    terms[:, 1:, 1:] = -q / (1 + identity)
    return terms[:, i, j]


@np.errstate(invalid="ignore")
def _regularised(clusters: Clusters, floor: float, pulls: Floats) -> tuple[Floats, Floats]:
    """Means and variances as spoor._bkm_regularised gives them; NaN for a constant feature."""
    n, means, variances = clusters.counts, clusters.means, clusters.variances
    _, starts, place = np.unique(clusters.classes, return_index=True, return_inverse=True)
    moments = (means, variances + means**2, variances)
    mean, square, pooled = ((n * each).sum(axis=0) / n.sum(axis=0) for each in moments)
    class_mean, class_square = (
        (np.add.reduceat(n * each, starts) / np.add.reduceat(n, starts))[place]
        for each in moments[:2]
    )
    total = np.where(square - mean**2 > 1e-12 * square + 1e-90, square - mean**2, np.nan)
    unseen = np.isnan(class_mean)
    borrowed = np.where(unseen, total, np.maximum(class_square - class_mean**2, 0))
    own = np.where(n > 0, variances, borrowed)
    return (
        np.where(n > 0, means, np.where(unseen, mean, class_mean)),
        (1 - pulls) * own + pulls * pooled + (floor + 1e-9) * total,
    )
