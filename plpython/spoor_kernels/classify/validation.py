"""Runs the trials that spoor._bkm_search asks for, as sql/classify/validation.sql runs them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Bools, Columns, Floats, Ints, take
from spoor_kernels.classify import kmeans
from spoor_kernels.classify.axes import Axis, find_axis, focused, standardise
from spoor_kernels.classify.clusters import Extras
from spoor_kernels.classify.mixture import mixture
from spoor_kernels.threads import Tick

Json = dict[str, Any]
CELLS_PER_TICK = 1 << 17
# Bins of evidence run from minus this to plus this.
LAST_BIN = 24


@dataclass(frozen=True)
class Search:
    candidates: Json
    step: Callable[[Json, list[Json]], Json]
    categories: Ints
    sizes: Ints
    balanced: bool
    spread: bool
    tick: Tick


def validate(sample: Columns, search: Search) -> tuple[Json, Extras, list[Json]]:
    """The best trial, its axes and extras, and all trials."""
    x = sample["x"]
    axes: dict[tuple[str, bool], list[Axis]] = {}
    for transform in search.candidates["transforms"]:
        logs = [transform == "log" and j not in search.categories for j in range(x.shape[1])]
        found = list(map(find_axis, x.T, logs))
        if not axes or any(axis.width for axis in found):
            axes[transform, False] = found
            if True in search.candidates["focuses"]:
                axes[transform, True] = focused(x, sample["class"], found)
    # As in spoor._bkm_correlatable.
    is_common = 10 * (~np.isnan(x)).sum(axis=0) >= 9 * len(x)
    varies = np.fmax.reduce(x) - np.fmin.reduce(x) > 1e-30
    correlated = np.setdiff1d(np.flatnonzero(is_common & varies), search.categories)
    candidates = search.candidates | {
        "transforms": [transform for transform, focus in axes if not focus],
        "sampled": len(x),
        "correlated": (correlated + 1).tolist(),
    }

    def extras(fit: Json, regularisations: list[Json]) -> Extras:
        is_full = any(each["correlation"] for each in regularisations)
        own = axes[fit["transform"], fit["focus"]]
        wanted = correlated if is_full else correlated[:0]
        return Extras(wanted, search.categories, search.sizes, own)

    step = search.step(candidates, [])
    while step["fits"]:
        trials = step["trials"]
        for fit in step["fits"]:
            tried = fit.pop("regularisations")
            scores = _scores(sample, fit["k"], extras(fit, tried), tried, search)
            trials += [fit | each | score for each, score in zip(tried, scores, strict=True)]
        step = search.step(candidates, trials)
    return step["best"], extras(step["best"], [step["best"]]), step["trials"]


def _scores(
    sample: Columns, k: int, extras: Extras, regularisations: list[Json], search: Search
) -> list[Json]:
    """For each regularisation, the held-out points' evidence in bins, or else their loss."""
    points = {name: sample[name] for name in ("class", "w", "key")}
    points["z"] = standardise(sample["x"], extras.axes)
    classes, w = len(search.candidates["labels"]), sample["w"]
    totals = (
        classes * np.bincount(points["class"], w)[points["class"]] if search.balanced else w.sum()
    )
    importance = w * len(w) / totals
    folds = np.unique(sample["fold"])
    bins = np.zeros((len(regularisations), classes, 2 * LAST_BIN + 1, 2))
    losses, weight = np.zeros(len(regularisations)), 0.0
    for fold in folds[: math.ceil(4000 / len(w)) if len(folds) > 1 else 0]:
        held = sample["fold"] == fold
        training, held_out = take(points, ~held), take(points | {"w": importance}, held)
        start = kmeans.seeds(training, k, search.spread, search.tick)
        clusters = kmeans.settle([training], start, 4, 1e-3, search.tick).clusters
        clusters = kmeans.completed([training], clusters, extras, search.tick)
        clusters = clusters[clusters.weights > 0]
        known, shares = np.unique(clusters.classes), clusters.weights
        if search.balanced:
            shares = shares / np.bincount(clusters.classes, shares)[clusters.classes]
        priors = np.asarray(np.bincount(clusters.classes, shares / shares.sum()), float)[known]
        rows = max(100, CELLS_PER_TICK // max(len(shares), clusters.products.shape[1]))
        for turn, regularisation in enumerate(regularisations):
            model = mixture(clusters, shares, extras, **regularisation)
            for first in range(0, len(held_out["w"]), rows):
                block = take(held_out, slice(first, first + rows))
                odds, is_own = model.odds(block["z"]), known[:, None] == block["class"]
                if search.candidates["calibrates"]:
                    bins[turn, known] += _binned(odds, priors, is_own, block["w"])
                else:
                    losses[turn] += _losses(odds / odds.sum(axis=0), is_own) @ block["w"]
                search.tick()
        weight += held_out["w"].sum()
    if search.candidates["calibrates"]:
        return [{"evidence": _as_lists(own)} for own in bins]
    return [{"loss": round(loss / weight, 6) if weight else 1} for loss in losses.tolist()]


def _losses(p: Floats, is_own: Bools) -> Floats:
    """The mean of each point's error and half its Brier score."""
    is_wrong = ~is_own[p.argmax(axis=0), np.arange(p.shape[1])]
    return np.asarray(is_wrong / 2 + (1 - ((2 * is_own - p) * p).sum(axis=0)) / 4)


def _binned(odds: Floats, priors: Floats, is_own: Bools, w: Floats) -> Floats:
    """For each class and bin of evidence, the weight of other classes' points and of its own."""
    is_best = odds.argmax(axis=0) == np.arange(len(odds))[:, None]
    rivals = np.where(is_best, (odds * ~is_best).sum(axis=0), odds.sum(axis=0) - odds)
    prior = np.log(priors / np.maximum(1 - priors, 1e-15))[:, None]
    half_evidence = np.arcsinh((np.log(odds / (rivals + 1e-200)) - prior) / 2)
    bins = np.rint(8 * np.arcsinh(half_evidence)).astype(np.int64) + LAST_BIN
    shape = len(odds), 2 * LAST_BIN + 1, 2
    cells = (bins + shape[1] * np.arange(len(odds))[:, None]) * 2 + is_own
    weights = np.bincount(cells.ravel(), np.tile(w, len(odds)), math.prod(shape))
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
