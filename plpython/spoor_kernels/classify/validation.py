"""Runs the trials that spoor._bkm_search asks for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, Floats, take
from spoor_kernels.classify import kmeans, passes
from spoor_kernels.classify.axes import Axis, find_axis, standardise
from spoor_kernels.classify.kmeans import Clusters
from spoor_kernels.threads import Tick

Trial = dict[str, Any]
ROWS_PER_TICK = 1000


@dataclass(frozen=True)
class Search:
    transforms: list[str]
    next_step: Callable[[list[Trial]], dict[str, Any]]
    regularisations: list[dict[str, float]]
    classes: int
    balanced: bool
    spread: bool
    tick: Tick


def validate(sample: Columns, search: Search) -> tuple[Trial, list[Axis], list[Trial]]:
    """The best trial, its axes, and all trials."""
    axes: dict[str, list[Axis]] = {}
    for transform in search.transforms:
        found = [find_axis(x, transform == "log") for x in sample["x"].T]
        if not axes or any(axis.width for axis in found):
            axes[transform] = found
    points = {name: sample | {"z": standardise(sample["x"], axes[name])} for name in axes}
    trials: list[Trial] = []
    while k := (step := search.next_step(trials))["k"]:
        for name in (name for name in points if name in step["transforms"]):
            losses = _losses(points[name], k, search)
            for pair, loss in zip(search.regularisations, losses, strict=True):
                trials.append({"transform": name, "k": k, "loss": round(loss, 6), **pair})
    return step["best"], axes[step["best"]["transform"]], trials


def _losses(points: Columns, k: int, search: Search) -> list[float]:
    folds = np.unique(points["fold"])
    if len(folds) < 2:
        return [1.0] * len(search.regularisations)
    importance = points["w"]
    if search.balanced:
        importance = importance / np.bincount(points["class"], importance)[points["class"]]
    losses, weight = np.zeros(len(search.regularisations)), 0.0
    for fold in folds[: math.ceil(4000 / len(importance))]:
        held = points["fold"] == fold
        training, held_out = take(points, ~held), take(points | {"w": importance}, held)
        start = kmeans.seeds(training, k, search.spread, search.tick)
        clusters = kmeans.settle([training], start, 4, 1e-3, search.tick).clusters
        clusters = clusters[clusters.weights > 0]
        losses += [_loss(held_out, clusters, search, **pair) for pair in search.regularisations]
        weight += held_out["w"].sum()
    return [float(loss) for loss in losses / weight]


def _loss(
    points: Columns, clusters: Clusters, search: Search, variance_floor: float, shrinkage: float
) -> float:
    """The weighted sum, over points, of the mean of the error and half the Brier score."""
    means, spreads = _regularised(clusters, variance_floor, shrinkage)
    shares = clusters.weights
    if search.balanced:
        shares = shares / np.bincount(clusters.classes, shares)[clusters.classes]
    first, loss = clusters.first(search.classes), 0.0
    for start in range(0, len(points["w"]), ROWS_PER_TICK):
        block = take(points, slice(start, start + ROWS_PER_TICK))
        z = np.where(np.isnan(spreads[0]), np.nan, block["z"])
        p = passes.class_probabilities(z, first, shares, means, spreads)
        brier = 1 - 2 * p[np.arange(len(p)), block["class"]] + (p * p).sum(axis=1)
        loss += block["w"] @ ((p.argmax(axis=1) != block["class"]) / 2 + brier / 4)
        search.tick()
    return float(loss)


@np.errstate(invalid="ignore")
def _regularised(clusters: Clusters, floor: float, shrinkage: float) -> tuple[Floats, Floats]:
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
        (1 - shrinkage) * own + shrinkage * pooled + (floor + 1e-9) * total,
    )
