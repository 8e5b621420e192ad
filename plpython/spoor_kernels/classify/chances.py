"""One class's probability for each row of a table, under a stored model."""

import json

import numpy as np

from spoor_kernels.bridge import Database
from spoor_kernels.classify import passes
from spoor_kernels.errors import DamagedModel

CELLS_PER_WRITE = 1 << 22


def write_chances(db: Database, points: str, clusters_json: str, label: str, target: str) -> None:
    """Append (id, probability of `label`) for points (id, z1, z2, ...) that lack no feature."""
    clusters = [cluster for cluster in json.loads(clusters_json) if cluster["weight"] > 0]
    clusters.sort(key=lambda cluster: cluster["label"] != label)
    first = np.array([0, sum(cluster["label"] == label for cluster in clusters), len(clusters)])
    shares, means, spreads = (
        np.array([cluster[field] for cluster in clusters], float)
        for field in ("share", "means", "spreads")
    )
    # A role can write its own model rows, and the kernel checks no bounds.
    if shares.ndim != 1 or means.ndim != 2 or spreads.shape != means.shape:
        raise DamagedModel("its clusters do not fit its features")
    features = {f"z{j}": (f"z{j}", "float8") for j in range(1, means.shape[1] + 1)}
    step = max(1, CELLS_PER_WRITE // means.size)
    for chunk in db.read(points, {"id": ("id", "bigint")} | features):
        z = np.stack([chunk[name] for name in features], axis=1)
        z[:, np.isnan(spreads[0])] = np.nan  # A constant feature has no spread.
        for start in range(0, len(z), step):
            rows = slice(start, start + step)
            chances = passes.class_probabilities(z[rows], first, shares, means, spreads)
            db.write(target, {"id": chunk["id"][rows], "chance": chances[:, 0]})
