"""The classifier's E and M steps and its predictions, on tables.

Modules that need numba are imported late, since prediction does without.
"""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from spoor_kernels import wire
from spoor_kernels.arrays import Bools, Columns, Floats, concatenate, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.classify.chunks import Chunks
from spoor_kernels.classify.clusters import Clusters
from spoor_kernels.classify.scoring import Scorer
from spoor_kernels.classify.space import Json, Space
from spoor_kernels.threads import ahead

# Stands for NULL on the way in, where NaN must still be told apart.
MISSING = -1.2345678987654321e300
LARGEST = 1e50
# Log probabilities go back as whole numbers, since the server parses those far faster than floats.
LOSS_UNITS = 1e15
INSERT_LOSSES = """
INSERT INTO {target}
SELECT n, CASE WHEN is_usable THEN ((SELECT $3::bigint[]))[(place - 1) * $4 + 1:place * $4] END
FROM unnest($1::bigint[], $2::boolean[]) WITH ORDINALITY AS given (n, is_usable, place)
"""
# Rows times clusters in one step, which takes a small part of a second.
CELLS_PER_STEP = 1 << 22


@entry
def scores(db: Database, sample: str, bkm: Json, plan: Json, fits: list[Json]) -> list[list[Json]]:
    """Each fit has its regularisations, and the fields in which it differs from `bkm`."""
    from spoor_kernels.classify import trials

    rows = _sample_rows(db, sample, bkm)
    return [
        trials.scores(_points(rows, bkm | fit), bkm | fit, plan, fit["regularisations"], db.tick)
        for fit in fits
    ]


@entry
def fit(
    db: Database, sample: str, all_rows: Json | None, bkm: Json, settings: Json, labels: list[str]
) -> Json:
    """The fitted fields of a spoor._bkm, or nothing if the source holds a value out of range.

    `all_rows` has the source and its expressions, if it has more rows than the sample.
    """
    from spoor_kernels.classify import kmeans

    space, points = Space.of(bkm), _points(_sample_rows(db, sample, bkm), bkm)
    limits = settings["max_iterations"], settings["tolerance"], db.tick
    start = kmeans.seeds(points, bkm["k"], settings["init"] == "kmeans++", db.tick)
    found = kmeans.settle([points], start, *limits)
    with tempfile.TemporaryFile(dir=db.scratch_folder) as overflow:
        chunks = Chunks(overflow)
        if all_rows is None:
            chunks.append(points)
        else:
            db.progress("iterating on all rows")
            for chunk in _labelled_rows(db, all_rows, is_weighted=bkm["weights"] is not None):
                if chunk["is_bad"].any() or not (chunk["w"] <= LARGEST).all():
                    return {}
                z = space.standardise(chunk["x"])
                chunks.append({"z": z, "class": chunk["class"], "w": chunk["w"]})
            found = kmeans.settle(chunks, _for_all(found.clusters, len(labels)), *limits)
        clusters = kmeans.completed(chunks, found.clusters, space, db.tick)
    return {
        "clusters": _as_rows(clusters, labels),
        "iterations": found.iterations,
        "movement": found.movement,
    }


@entry
def predict(
    db: Database,
    source: str,
    key: str,
    features: list[str],
    bkm: Json,
    classes: list[Json],
    target: str,
    place: int | None,
    all_classes: bool,
) -> None:
    """Fills the table of spoor._bkm_batches."""
    scorer = Scorer(bkm, classes)
    size = max(CELLS_PER_STEP // len(bkm["clusters"]) // (8 if all_classes else 1), 100)
    steps = (
        take(chunk, slice(first, first + size))
        for chunk in _read(db, source, features, {"n": (key, "bigint")})
        for first in range(0, len(chunk["n"]), size)
    )
    if not all_classes:
        for found in ahead(partial(_likeliest, scorer, place), steps, db.tick, threads=2):
            db.write(target, found)
        return
    for found in ahead(partial(_losses, scorer), steps, db.tick):
        arrays = map(wire.array_literal, found.values())
        db.rows(INSERT_LOSSES.format(target=target), *arrays, len(classes))


def _is_usable(scorer: Scorer, rows: Columns) -> Bools:
    return np.asarray(~rows["is_bad"][:, scorer.is_used].any(axis=1))


def _likeliest(scorer: Scorer, place: int | None, rows: Columns) -> Columns:
    best, chances = [], []
    for odds in scorer.odds(rows["x"]):
        best.append(odds.argmax(axis=0) + 1)
        chances.append((odds[place - 1] if place else odds.max(axis=0)) / odds.sum(axis=0))
    places = (np.concatenate(best) * _is_usable(scorer, rows)).astype(np.int32)
    return {"n": rows["n"], "best": places, "probability": np.concatenate(chances)}


def _losses(scorer: Scorer, rows: Columns) -> Columns:
    odds = np.hstack(list(scorer.odds(rows["x"])))
    losses = (np.log(odds.sum(axis=0) / odds) * LOSS_UNITS).astype(np.int64)
    return {"n": rows["n"], "is_usable": _is_usable(scorer, rows), "losses": losses.T.ravel()}


def _read(
    db: Database, source: str, features: list[str], others: Mapping[str, tuple[str, str]]
) -> Iterator[Columns]:
    """Chunks with the matrix `x`, which has NaN for NULL and wherever a value `is_bad`."""
    columns = {f"x{j}": (f"coalesce({x}, '{MISSING!r}')", "float8") for j, x in enumerate(features)}
    for chunk in db.read(source, {**others, **columns}):
        x: Floats = np.stack([chunk.pop(name) for name in columns], axis=1)
        is_absent = ~(np.abs(x) <= LARGEST)
        is_bad = is_absent & (x != MISSING)
        x[is_absent] = np.nan
        yield chunk | {"x": x, "is_bad": is_bad}


def _sample_rows(db: Database, sample: str, bkm: Json) -> Columns:
    """A table of spoor._bkm_sample, in its order."""
    kinds = {"n": "integer", "fold": "integer", "key": "bigint", "w": "float8"}
    columns = {name: (name, kind) for name, kind in kinds.items()}
    features = [f"x{j + 1}" for j in range(bkm["dimensions"])]
    chunks = _read(db, sample, features, columns | {"class": ("class - 1", "bigint")})
    rows = concatenate(list(chunks))
    return take(rows, np.argsort(rows.pop("n")))


def _points(rows: Columns, bkm: Json) -> Columns:
    """The sample's rows in standard units."""
    return {name: rows[name] for name in ("class", "fold", "key", "w")} | {
        "z": Space.of(bkm).standardise(rows["x"])
    }


def _labelled_rows(db: Database, given: Json, is_weighted: bool) -> Iterator[Columns]:
    columns = {"class": (f"coalesce({given['class']}, 0) - 1", "bigint")}
    if is_weighted:
        columns["w"] = (given["w"], "float8")
    for chunk in _read(db, given["source"], given["features"], columns):
        chunk = {"w": np.ones(len(chunk["x"]))} | chunk
        yield chunk if chunk["class"].min() >= 0 else take(chunk, chunk["class"] >= 0)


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
