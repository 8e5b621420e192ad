"""The basket generators' rows, as chunks for spoor._chunks."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from spoor_kernels.arrays import Floats
from spoor_kernels.baskets.lists import runs
from spoor_kernels.baskets.synthetic import nbd, quest, storage, twin
from spoor_kernels.bridge import Database
from spoor_kernels.wire import array_literal

Arguments = dict[str, Any]
Chunks = Iterator[list[str]]

PATTERN_ARGUMENTS = (
    "items", "patterns", "pattern_size", "correlation", "corruption", "corruption_variance"
)  # fmt: skip
ITEM_ARGUMENTS = (
    "items",
    "purchases",
    "popularity_spread",
    "shape",
    "shape_spread",
    "shapes",
    "scales",
)
TEXT_PER_CHUNK = 4_000_000


def quest_rows(db: Database, given: Arguments) -> Chunks:
    rng = _checked(db, given, "patterns", "quest")
    planted = quest.plant(rng, db.tick, *(given[name] for name in PATTERN_ARGUMENTS))
    for rows in quest.generate(planted, given["baskets"], given["basket_size"], rng):
        yield [array_literal(rows["basket"]), array_literal(rows["item"])]


def quest_patterns(db: Database, given: Arguments) -> Chunks:
    rng = _checked(db, given, "patterns")
    planted = quest.plant(rng, db.tick, *(given[name] for name in PATTERN_ARGUMENTS))
    itemsets = planted.itemsets
    yield [
        array_literal(np.arange(1, len(itemsets) + 1)),
        "{" + ",".join(_quoted(array_literal(itemsets[n])) for n in range(len(itemsets))) + "}",
        array_literal(planted.weights),
        array_literal(planted.corruption),
    ]


def nbd_rows(db: Database, given: Arguments) -> Chunks:
    rng = _checked(db, given, "gammas", "nbd")
    gammas = nbd.draw_items(rng, *(given[name] for name in ITEM_ARGUMENTS))
    period, related, pull = given["period"], given["related"], given["pull"]
    cutting = nbd.Cutting(
        given["cut"], given["basket_interval"] / period, given["basket_size"], given["size_shape"]
    )
    for rows in nbd.generate(given["customers"], *gammas, cutting, related, pull, rng):
        db.tick()
        if rows:
            columns = [array_literal(rows[name]) for name in ("basket", "customer", "item")]
            yield [*columns, _microseconds(given["start"] + rows["time"] * period)]


def nbd_items(db: Database, given: Arguments) -> Chunks:
    rng = _checked(db, given, "gammas")
    shapes, scales = nbd.draw_items(rng, *(given[name] for name in ITEM_ARGUMENTS))
    numbers = np.arange(1, len(shapes) + 1)
    for run in runs(np.ones(len(numbers)), nbd.ROWS_PER_CHUNK):
        yield [array_literal(each[run]) for each in (numbers, shapes, scales)]


def twin_rows(db: Database, given: Arguments) -> Chunks:
    rng = _checked(db, given, "twin")
    model, names = storage.load(db, given["model"])
    quoted, sizes = np.array(list(map(_quoted, names)), object), np.array(list(map(len, names)))
    for rows in twin.generate(model, given["baskets"], rng):
        for run in runs(sizes[rows["item"]], TEXT_PER_CHUNK):
            yield [
                array_literal(rows["basket"][run]),
                "{" + ",".join(quoted[rows["item"][run]].tolist()) + "}",
                array_literal(rows["customer"][run]) if len(model.visits) else "{}",
                _microseconds(rows["seconds"][run]) if "seconds" in rows else "{}",
            ]


def _checked(db: Database, given: Arguments, *parts: str) -> np.random.Generator:
    """Have SQL check these parts of the arguments, and seed a generator."""
    for part in parts:
        db.rows(f"SELECT spoor._check_{part}_arguments($1::jsonb)", json.dumps(given))
    return np.random.default_rng(given["seed"] % 2**64)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _microseconds(seconds: Floats) -> str:
    return array_literal(np.floor(seconds * 1e6).astype(np.int64))
