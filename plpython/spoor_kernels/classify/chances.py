"""One class's probability under a stored model, as spoor._bkm_posterior gives it.

A role can write its own model rows, so this is plain numpy, which checks every shape.
"""

import json

import numpy as np

from spoor_kernels.bridge import Database

CELLS_PER_TICK = 1 << 18


def write_chances(db: Database, points: str, clusters_json: str, label: str, target: str) -> None:
    """Append (id, probability of `label`) for points (id, z1, z2, ...) that lack no feature."""
    clusters = [cluster for cluster in json.loads(clusters_json) if cluster["weight"] > 0]
    shares, means, spreads = (
        np.array([cluster[field] for cluster in clusters], float)
        for field in ("share", "means", "spreads")
    )
    wanted = np.array([cluster["label"] == label for cluster in clusters])
    # A constant feature has no spread, and counts for nothing.
    precisions = np.nan_to_num(0.5 / spreads)
    peaks = np.log(shares) - np.nansum(np.log(spreads), axis=1) / 2
    features = {f"z{j}": (f"z{j}", "float8") for j in range(1, means.shape[1] + 1)}
    step = max(1, CELLS_PER_TICK // means.size)
    for chunk in db.read(points, {"id": ("id", "bigint")} | features):
        z = np.stack([chunk[name] for name in features], axis=1)
        chances = np.empty(len(z))
        for start in range(0, len(z), step):
            apart = z[start : start + step, None] - means
            logs = peaks - np.einsum("icj,icj,cj->ic", apart, apart, precisions)
            odds = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -300))
            chances[start : start + step] = odds @ wanted / odds.sum(axis=1)
            db.tick()
        db.write(target, {"id": chunk["id"], "chance": np.minimum(chances, 1)})
