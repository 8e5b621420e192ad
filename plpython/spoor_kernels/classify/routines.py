"""Fits the classifier to a table that is read once."""

import json
import tempfile
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.classify import kmeans
from spoor_kernels.classify.axes import Axis, standardise
from spoor_kernels.classify.chunks import Chunks, draw_sample
from spoor_kernels.classify.clusters import Clusters
from spoor_kernels.classify.validation import Json, Search, validate
from spoor_kernels.errors import KernelError

# Stands for NULL on the way in, where NaN must still be told apart.
MISSING = -1.2345678987654321e300
CLASS_BITS = 4095 << 32
SEARCH = "SELECT to_jsonb(spoor._bkm_search($1::jsonb, $2::jsonb))"


@entry
def fit(db: Database, source: str, **job: Any) -> Json:
    """The fitted fields of a spoor._bkm, or nothing if the source holds a value out of range."""
    settings, rates = job["settings"], np.array(job["rates"], float)
    with tempfile.TemporaryFile(dir=db.scratch_folder) as overflow:
        chunks = Chunks(overflow)
        if not _read(db, source, job, chunks):
            return {}
        sample = draw_sample(chunks, rates, "id" not in settings, db.tick)
        keys = len(np.unique(sample["key"]))  # As in spoor._bkm_has_too_few_keys.
        is_short = "id" in settings and rates.min() < 1 and keys < job["size"] // 2
        if is_short or ("id_is_key" in settings and keys < len(sample["key"])):
            return {"clusters": None}
        categories, sizes = np.reshape(np.array(job["categories"], np.int64), (-1, 2)).T
        search = Search(
            candidates=job["candidates"],
            step=partial(_search_step, db),
            categories=categories - 1,
            sizes=sizes,
            balanced=settings["balanced"],
            spread=settings["init"] == "kmeans++",
            tick=db.tick,
        )
        db.progress(f"validating on {len(sample['w'])} rows")
        best, extras, trials = validate(sample, search)
        axes = [_centred(axis, j, chunks) for j, axis in enumerate(extras.axes)]
        extras = replace(extras, axes=axes)

        points = sample | {"z": standardise(sample["x"], axes)}
        limits = settings["max_iterations"], settings["tolerance"], db.tick
        start = kmeans.seeds(points, best["k"], search.spread, db.tick)
        found = kmeans.settle([points], start, *limits)
        if rates.min() < 1:
            db.progress("iterating on all rows")
            chunks.change(lambda chunk: _as_points(chunk, axes), db.tick)
            found = kmeans.settle(chunks, _for_all(found.clusters, len(rates)), *limits)
        all_rows = chunks if rates.min() < 1 else [points]
        clusters = kmeans.completed(all_rows, found.clusters, extras, db.tick)
    return best | {
        "axes": [asdict(axis) for axis in axes],
        "clusters": _as_rows(clusters, job["labels"]),
        "correlated": extras.correlated + 1,
        "iterations": found.iterations,
        "movement": found.movement,
        "validation": trials,
    }


def _search_step(db: Database, candidates: Json, trials: list[Json]) -> Json:
    return dict(json.loads(db.value(SEARCH, json.dumps(candidates), json.dumps(trials))))


def _read(db: Database, source: str, job: Json, chunks: Chunks) -> bool:
    given, classes = job["expressions"], len(job["rates"])
    features = {
        f"x{j}": (f"coalesce({x}, '{MISSING!r}')", "float8") for j, x in enumerate(job["features"])
    }
    # Each column costs a call for each row, so the class travels in the free bits of the key.
    columns = {"key": (f"{given['key']} | (coalesce({given['class']}, 0)::bigint << 32)", "bigint")}
    if "weights" in job["settings"]:
        columns["w"] = (given["w"], "float8")
    if "groups" in job["settings"]:
        columns["grouping"] = (given["grouping"], "bigint")
    rows = 0
    for read in db.read(source, columns | features):
        x = np.stack([read.pop(name) for name in features], axis=1)
        places = read["key"] & CLASS_BITS
        chunk = {"w": np.ones(len(x))} | read
        chunk |= {"x": x, "class": (places >> 32) - 1, "key": read["key"] ^ places}
        if chunk["class"].max() >= classes:
            raise KernelError(f"there are more than {classes} classes")
        if chunk["class"].min() < 0:
            chunk = take(chunk, chunk["class"] >= 0)
        missing = chunk["x"] == MISSING
        if not (((np.abs(chunk["x"]) <= 1e50) | missing).all() and (chunk["w"] <= 1e50).all()):
            return False
        chunk["x"][missing] = np.nan
        chunks.append(chunk)
        rows += len(missing)
    return rows > 0


def _centred(axis: Axis, j: int, chunks: Chunks) -> Axis:
    """A feature that the sample lacks is centred on any value of its own."""
    if axis.centre is not None:
        return axis
    seen = (chunk["x"][:, j][~np.isnan(chunk["x"][:, j])] for chunk in chunks)
    return replace(axis, centre=next((x[0] for x in seen if len(x)), 0.0))


def _as_points(chunk: Columns, axes: list[Axis]) -> Columns:
    return {"z": standardise(chunk["x"], axes), "class": chunk["class"], "w": chunk["w"]}


def _for_all(clusters: Clusters, classes: int) -> Clusters:
    """With a cluster for each class that the sample missed."""
    missed = np.setdiff1d(np.arange(classes), clusters.classes)
    centres = np.zeros((len(missed), clusters.means.shape[1]))
    return clusters + Clusters.seeded(missed, centres)


def _as_rows(clusters: Clusters, labels: list[str]) -> list[Json]:
    first = clusters.first(len(labels))
    return [
        {
            "label": labels[label],
            "cluster": n - first[label] + 1,
            "members": int(clusters.members[n]),
            "weight": clusters.weights[n],
            "counts": clusters.counts[n],
            "means": clusters.means[n],
            "variances": clusters.variances[n],
            "products": clusters.products[n] if clusters.products.size else None,
            "tallies": clusters.tallies[n] if clusters.tallies.size else None,
        }
        for n, label in enumerate(clusters.classes)
    ]
