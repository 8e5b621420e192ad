"""The basket generators' rows, as chunks for spoor._chunks."""

import numpy as np

from spoor_kernels.arrays import Columns, Floats, take
from spoor_kernels.baskets.lists import runs
from spoor_kernels.baskets.synthetic import nbd, quest, storage, twin
from spoor_kernels.baskets.synthetic.chunks import (
    Arguments,
    Chunks,
    TextColumn,
    bounded_runs,
    checked_rng,
)
from spoor_kernels.bridge import Database
from spoor_kernels.wire import array_literal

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


def quest_rows(db: Database, given: Arguments) -> Chunks:
    rng = checked_rng(db, given, "patterns", "quest")
    planted = quest.plant(rng, db.tick, *(given[name] for name in PATTERN_ARGUMENTS))
    for rows in quest.generate(planted, given["baskets"], given["basket_size"], rng):
        yield [array_literal(rows["basket"]), array_literal(rows["item"])]


def quest_patterns(db: Database, given: Arguments) -> Chunks:
    rng = checked_rng(db, given, "patterns")
    planted = quest.plant(rng, db.tick, *(given[name] for name in PATTERN_ARGUMENTS))
    itemsets, places = planted.itemsets, np.arange(len(planted.itemsets))
    yield [
        array_literal(places + 1),
        TextColumn([array_literal(itemsets[n]) for n in range(len(itemsets))]).literal(places),
        array_literal(planted.weights),
        array_literal(planted.corruption),
    ]


def nbd_rows(db: Database, given: Arguments) -> Chunks:
    rng = checked_rng(db, given, "gammas", "nbd")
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
    rng = checked_rng(db, given, "gammas")
    shapes, scales = nbd.draw_items(rng, *(given[name] for name in ITEM_ARGUMENTS))
    numbers = np.arange(1, len(shapes) + 1)
    for run in runs(np.ones(len(numbers)), nbd.ROWS_PER_CHUNK):
        yield [array_literal(each[run]) for each in (numbers, shapes, scales)]


def twin_rows(db: Database, given: Arguments) -> Chunks:
    rng = checked_rng(db, given, "twin")
    model, names = storage.load(db, given["model"])
    items = TextColumn(names)
    for rows in twin.generate(model, given["baskets"], rng):
        for run in bounded_runs(items.sizes[rows["item"]]):
            yield _twin_chunk(model, items, take(rows, run))


def detailed_twin_rows(db: Database, given: Arguments) -> Chunks:
    """The same rows, with their details. Those are drawn apart, so that no basket changes."""
    rng = checked_rng(db, given, "twin")
    model, names = storage.load(db, given["model"])
    details = storage.load_details(db, given["model"], len(names))
    items, texts = TextColumn(names), TextColumn(details.texts)
    details_rng = np.random.default_rng([given["seed"] % 2**64, 1])
    for rows in twin.generate(model, given["baskets"], rng):
        drawn = details.draw(rows["item"], details_rng)
        for run in bounded_runs(items.sizes[rows["item"]] + texts.sizes[drawn]):
            yield [*_twin_chunk(model, items, take(rows, run)), texts.literal(drawn[run])]


def _twin_chunk(model: twin.Twin, items: TextColumn, rows: Columns) -> list[str]:
    return [
        array_literal(rows["basket"]),
        items.literal(rows["item"]),
        array_literal(rows["customer"]) if len(model.visits) else "{}",
        array_literal(rows["microseconds"]) if model.timetable else "{}",
    ]


def _microseconds(seconds: Floats) -> str:
    return array_literal(np.floor(seconds * 1e6).astype(np.int64))
