"""A stored model's odds at one point after another, for a model too large for SQL to be quick."""

import json
from collections.abc import Callable

import numpy as np

from spoor_kernels.arrays import Floats
from spoor_kernels.classify.axes import Axis
from spoor_kernels.classify.clusters import Extras
from spoor_kernels.classify.mixture import Mixture, diagonal_terms

# Log odds go back as whole numbers of this many to 1. PL/Python passes each value as text,
# which for a float costs more than the arithmetic.
UNITS = 1e15


def scorer(stored: str) -> Callable[[list[float | None]], list[int]]:
    """`stored` is the JSON of a spoor._bkm. A point is in standard units, with None for NULL."""
    bkm = json.loads(stored)
    clusters = [cluster for cluster in bkm["clusters"] if cluster["weight"] > 0]
    categories = bkm["categories"] or []

    def stacked(field: str) -> Floats:
        return np.array([cluster[field] or [] for cluster in clusters], float)

    extras = Extras(
        correlated=np.array(bkm["correlated"] or [], np.int64) - 1,
        categories=np.array([each["feature"] for each in categories], np.int64) - 1,
        sizes=np.array([len(each["levels"]) for each in categories], np.int64),
        axes=[Axis(axis["centre"], axis["scale"]) for axis in bkm["axes"]],
    )
    labels = [cluster["label"] for cluster in clusters]
    model = Mixture(
        extras=extras,
        starts=np.flatnonzero([n == 0 or own != labels[n - 1] for n, own in enumerate(labels)]),
        log_shares=np.log([cluster["share"] for cluster in clusters]),
        diagonal=diagonal_terms(stacked("means"), stacked("spreads")),
        interactions=stacked("interactions") if bkm["correlated"] else None,
        log_frequencies=np.pad(stacked("log_frequencies"), [(0, 0), (1, 0)]),
    )

    def log_odds(point: list[float | None]) -> list[int]:
        odds = model.odds(np.array([point], float)).ravel()
        return list((np.log(odds) * UNITS).astype(np.int64).tolist())

    return log_odds
