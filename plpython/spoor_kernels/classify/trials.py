"""Fits a model to some folds of a sample, and scores it on the others."""

import math

import numpy as np

from spoor_kernels.arrays import Bools, Columns, Floats, take
from spoor_kernels.classify import kmeans
from spoor_kernels.classify.mixture import evidence, mixture
from spoor_kernels.classify.space import Json, Space
from spoor_kernels.threads import Tick

# Bins of evidence run from minus this to plus this.
LAST_BIN = 24


def scores(
    points: Columns, bkm: Json, plan: Json, regularisations: list[Json], tick: Tick
) -> list[Json]:
    """For each regularisation, the held-out points' evidence in bins, or else their loss.

    `plan` is a spoor._bkm_trial_plan.
    """
    space, spread = Space.of(bkm), plan["init"] == "kmeans++"
    importance = points["w"] * np.array(plan["importance"], float)[points["class"]]
    bins = np.zeros((len(regularisations), len(plan["labels"]), 2 * LAST_BIN + 1, 2))
    losses, weight = np.zeros(len(regularisations)), 0.0
    for fold in plan["folds"]:
        held = points["fold"] == fold
        training, held_out = take(points, ~held), take(points | {"w": importance}, held)
        start = kmeans.seeds(training, bkm["k"], spread, tick)
        fit = kmeans.settle([training], start, plan["iterations"], plan["tolerance"], tick)
        clusters = kmeans.completed([training], fit.clusters, space, tick)
        clusters = clusters[clusters.weights > 0]
        known, shares = np.unique(clusters.classes), clusters.weights
        if bkm["balanced"]:
            shares = shares / np.bincount(clusters.classes, shares)[clusters.classes]
        priors = np.asarray(np.bincount(clusters.classes, shares / shares.sum()), float)[known]
        priors = np.log(priors / np.maximum(1 - priors, 1e-15))
        for turn, regularisation in enumerate(regularisations):
            model = mixture(clusters, shares, space, **regularisation)
            for first in range(0, len(held_out["w"]), model.batch_size()):
                block = take(held_out, slice(first, first + model.batch_size()))
                odds, is_own = model.odds(block["z"]), known[:, None] == block["class"]
                if plan["calibrates"]:
                    bins[turn, known] += _binned(evidence(odds, priors), is_own, block["w"])
                else:
                    losses[turn] += _losses(odds / odds.sum(axis=0), is_own) @ block["w"]
                tick()
        weight += held_out["w"].sum()
    if plan["calibrates"]:
        return [{"evidence": _as_lists(own)} for own in bins]
    return [{"loss": loss / weight if weight else None} for loss in losses.tolist()]


def _losses(p: Floats, is_own: Bools) -> Floats:
    """The mean of each point's error and half its Brier score."""
    is_wrong = ~is_own[p.argmax(axis=0), np.arange(p.shape[1])]
    return np.asarray(is_wrong / 2 + (1 - ((2 * is_own - p) * p).sum(axis=0)) / 4)


def _binned(found: Floats, is_own: Bools, w: Floats) -> Floats:
    """For each class and bin of evidence, the weight of other classes' points and of its own."""
    bins = np.rint(8 * np.arcsinh(found / 2)).astype(np.int64) + LAST_BIN
    shape = len(found), 2 * LAST_BIN + 1, 2
    cells = (bins + shape[1] * np.arange(len(found))[:, None]) * 2 + is_own
    weights = np.bincount(cells.ravel(), np.tile(w, len(found)), math.prod(shape))
    return np.asarray(weights, float).reshape(shape)


def _as_lists(bins: Floats) -> Json:
    totals = bins.sum(axis=2)
    classes, places = np.nonzero(totals)
    return {
        "classes": (classes + 1).tolist(),
        "bins": (places - LAST_BIN).tolist(),
        "hits": bins[classes, places, 1].tolist(),
        "totals": totals[classes, places].tolist(),
    }
