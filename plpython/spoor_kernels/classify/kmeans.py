"""K-means within each class, step for step as sql/classify/kmeans.sql does it.

Points are columns `z` (a row for each point), `class` (from 0), `w` and, in a sample, `key`.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.classify import passes
from spoor_kernels.classify.clusters import Clusters
from spoor_kernels.classify.space import Space
from spoor_kernels.errors import KernelError
from spoor_kernels.threads import Tick

PRIME = 2**31 - 1


@dataclass(frozen=True)
class Fit:
    clusters: Clusters
    iterations: int
    movement: float | None


def seeds(points: Columns, k: int, spread: bool, tick: Tick) -> Clusters:
    """Up to k distinct points of each class: k-means++ if `spread`, and else at random."""
    z, classes = points["z"], points["class"]
    present, place = np.unique(classes, return_inverse=True)
    starts = np.searchsorted(classes, present)
    gaps = np.full(len(z), np.inf)
    missing = np.nonzero(np.isnan(z))
    chosen = []
    for turn in range(1, k + 1):
        draws = (points["key"] & PRIME) * (turn * 2654435761 % PRIME) % PRIME
        times = -np.log((1 + draws) / 2**31) / points["w"]
        if spread and turn > 1:
            times /= np.maximum(gaps, 1e-6)
        times[gaps <= 1e-6] = np.inf
        fastest = np.flatnonzero(times == np.minimum.reduceat(times, starts)[place])
        winners = fastest[np.searchsorted(fastest, starts)]
        chosen.append(winners[np.isfinite(times[winners])])
        steps = z - np.take(np.nan_to_num(z[winners]), place, axis=0)
        steps[missing] = 0
        gaps = np.minimum(gaps, np.einsum("ij,ij->i", steps, steps))
        tick()
    rows = np.concatenate(chosen)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    return Clusters.seeded(classes[rows], np.nan_to_num(z[rows]))


def settle(
    chunks: Iterable[Columns], clusters: Clusters, max_iterations: int, tolerance: float, tick: Tick
) -> Fit:
    """Iterate until the centres stop moving. Every point's class must have a cluster."""
    fit = Fit(clusters, 0, None)
    while fit.iterations < max_iterations and (fit.movement is None or fit.movement > tolerance):
        moved = _moved(chunks, fit.clusters, tick)
        steps = np.where(moved.counts > 0, moved.means - fit.clusters.means, 0) ** 2
        movement = float(np.average(steps.mean(axis=1), weights=moved.weights))
        fresh = _reseeded(moved)
        fit = Fit(
            moved[moved.weights > 0] + fresh,
            fit.iterations + 1,
            None if len(fresh.classes) else movement,
        )
    return fit


def completed(chunks: Iterable[Columns], clusters: Clusters, space: Space, tick: Tick) -> Clusters:
    """The clusters, after one more iteration if there are products or tallies to gather."""
    if len(space.correlated) or space.sizes.any():
        moved = _moved(chunks, clusters, tick, space)
        return moved[moved.weights > 0]
    return clusters


def _moved(
    chunks: Iterable[Columns], clusters: Clusters, tick: Tick, space: Space | None = None
) -> Clusters:
    size = len(clusters.classes)
    sizes, moments = np.zeros((size, 2)), np.zeros((*clusters.means.shape, 3))
    width, levels = (len(space.correlated), space.sizes.sum()) if space else (0, 0)
    products = np.zeros((size, (width + 1) * (width + 2) // 2 if width else 0))
    tallies = np.zeros((size, levels + 1))
    first = clusters.first(clusters.classes[-1] + 1)
    for chunk in chunks:
        z, w = chunk["z"], chunk["w"]
        if chunk["class"].min(initial=0) < 0 or not np.diff(first)[chunk["class"]].all():
            raise KernelError("a row's class has no cluster")
        chosen = passes.add_to_nearest(z, chunk["class"], w, first, clusters.means, sizes, moments)
        if space and width:
            passes.add_products(z, space.correlated, w, chosen, products)
        if space and levels:
            for level in space.levels(z).T:
                cells = np.bincount(chosen * (levels + 1) + level, w, tallies.size)
                tallies += cells.reshape(tallies.shape)
        tick()
    counts = moments[..., 0]
    means, squares = (moments[..., n] / np.where(counts > 0, counts, 1) for n in (1, 2))
    variances = np.maximum(squares - means**2, 0)
    members, weights = sizes.T
    return Clusters(
        clusters.classes, members, weights, counts, means, variances, products, tallies[:, 1:]
    )


def _reseeded(clusters: Clusters) -> Clusters:
    """For each empty cluster, a centre just beside that of a widely scattered one of its class."""
    classes, centres = [], []
    emptied = clusters.classes[clusters.weights == 0]
    for label, wanted in zip(*np.unique(emptied, return_counts=True), strict=True):
        own = clusters[clusters.classes == label]
        rows, features = np.nonzero(own.variances > 1e-4)
        scatter = (own.counts * own.variances)[rows, features].astype(np.float32)
        for donor in np.argsort(-scatter, kind="stable")[:wanted]:
            centre = own.means[rows[donor]].copy()
            centre[features[donor]] += 0.01 * np.sqrt(own.variances[rows[donor], features[donor]])
            classes.append(label)
            centres.append(centre)
    return Clusters.seeded(
        np.array(classes, np.int64), np.reshape(centres, (-1, clusters.means.shape[1]))
    )
