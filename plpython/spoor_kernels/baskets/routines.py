"""What the PL/Python functions for baskets do: read, compute, write."""

import json
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.mining import eclat, rules
from spoor_kernels.baskets.mining.itemsets import Index, Search
from spoor_kernels.baskets.reading import KEYS, Rows, read_rows
from spoor_kernels.bridge import Database, entry
from spoor_kernels.errors import BadData
from spoor_kernels.threads import Tick, aside
from spoor_kernels.wire import unpack_array

if TYPE_CHECKING:
    from spoor_kernels.baskets.synthetic.timetable import Timetable

ROWS_AT_ONCE = 10_000


def fit_counts(db: Database, values: bytes, weights: bytes, families: list[str]) -> object:
    from spoor_kernels.baskets.counts import fitting
    from spoor_kernels.baskets.counts.families import Sample

    sample = Sample(unpack_array(values, "float8"), unpack_array(weights, "float8"))
    return [fitting.fit(family, sample, db.tick) for family in families]


def frequent_itemsets(db: Database, source: str, columns: str, given: str) -> Iterator[Any]:
    settings = json.loads(given)
    if mined := _mine(db, source, columns, settings):
        index, baskets, names = mined
        for level in index.levels[settings["min_size"] - 1 :]:
            for rows in _slices(db, np.argsort(-level.counts, kind="stable")):
                counts = level.counts[rows]
                found = names(level.items[rows]), (counts / baskets).tolist(), counts.tolist()
                yield from zip(*found, strict=True)


def association_rules(db: Database, source: str, columns: str, given: str) -> Iterator[Any]:
    settings = json.loads(given)
    if mined := _mine(db, source, columns, settings):
        index, baskets, names = mined
        limits = "min_confidence", "min_size", "max_consequent", "max_rules"
        for batch in rules.find_rules(index, baskets, db.tick, *(settings[x] for x in limits)):
            batch["support"] = batch["count"] / baskets
            measures = "support", "confidence", "lift", "conviction", "count"
            for rows in _slices(db, np.flatnonzero(batch["lift"] >= settings["min_lift"])):
                sides = names(batch["antecedent"][rows]), names(batch["consequent"][rows])
                yield from zip(*sides, *(batch[x][rows].tolist() for x in measures), strict=True)


@entry
def train(
    db: Database, version_id: int, source: str, columns: dict[str, Any], where: str, seed: int
) -> object:
    from spoor_kernels.baskets.synthetic import details, storage, training
    from spoor_kernels.baskets.synthetic.rates import Rates
    from spoor_kernels.baskets.synthetic.twin import Twin

    rows = read_rows(db, source, columns, where, ordered=[*KEYS, "details"])
    if rows is None:
        raise BadData(f"{source} has no row with both a basket and an item")
    size, items = len(rows.keys["basket"]), len(rows.keys["item"])
    messages: SimpleQueue[str] = SimpleQueue()

    customers = aside(lambda _: _customers(rows), db.tick)
    # For the rule of five owners, a basket without a customer is its own.
    owners = np.where(customers > 0, size + customers, np.arange(size))

    def learn(tick: Tick) -> tuple[Lists, Twin, Rates]:
        order = np.argsort(customers, kind="stable")
        baskets = Lists.of_pairs(rows.columns["basket"], rows.columns["item"], size).take(order)
        sales = training.Sales(baskets, items, customers[order], _timetable(rows, owners))
        return baskets, *training.train(sales, seed, tick, messages.put)

    def report() -> None:
        db.tick()
        while not messages.empty():
            db.progress(messages.get())

    baskets, twin, rates = aside(learn, report)
    names = rows.names("item", np.arange(items))
    storage.store(db, version_id, twin, names, np.bincount(baskets.values) / size, rates)
    if "details" in rows.columns:
        given = rows.columns["item"], rows.columns["details"], owners[rows.columns["basket"]]
        texts = rows.names("details", np.arange(len(rows.keys["details"])))
        rng = np.random.default_rng(seed % 2**64)
        kept = aside(lambda _: details.fit_details(*given, texts, rng), db.tick)
        storage.store_details(db, version_id, kept)
    return {
        "baskets": size,
        "items": items,
        "customers": twin.visit_counts.sum(),
        "groups": len(twin.lengths),
        "blocks": len(twin.contents.blocks) - items,
    }


def _timetable(rows: Rows, owners: Ints) -> "Timetable | None":
    """Of each basket's earliest time that is known."""
    from spoor_kernels.baskets.synthetic.timetable import fit_timetable

    if "seconds" not in rows.columns:
        return None
    baskets, seconds = rows.columns["basket"], rows.columns["seconds"]
    earliest, offsets = np.full((2, len(rows.keys["basket"])), np.inf)
    np.minimum.at(earliest, baskets, seconds)
    is_earliest = seconds == earliest[baskets]
    offsets[baskets[is_earliest]] = rows.columns["utc_offset"][is_earliest]
    known = np.isfinite(earliest)
    return fit_timetable(earliest[known], offsets[known], owners[known])


def _customers(rows: Rows) -> Ints:
    """Each basket's customer, counted from 1, or 0."""
    customers = np.zeros(len(rows.keys["basket"]), np.int64)
    if "customer" in rows.columns:
        known = rows.columns["has_customer"]
        baskets, numbers = rows.columns["basket"][known], rows.columns["customer"][known] + 1
        customers[baskets] = numbers
        if len(mixed := baskets[customers[baskets] != numbers]):
            (name,) = rows.names("basket", mixed.min(keepdims=True))
            raise BadData(
                f"basket {name!r} has more than one customer",
                "If each customer's baskets are numbered apart, join the two columns in a view.",
            )
    return customers


def _mine(
    db: Database, source: str, columns: str, settings: dict[str, Any]
) -> tuple[Index, int, Callable[[Ints], list[list[str]]]] | None:
    """The itemsets, the number of baskets, and a function from rows of items to their names."""
    db.rows("SELECT spoor._check_mining($1::jsonb)", json.dumps(settings))
    wanted = json.loads(columns)
    rows = read_rows(db, source, wanted["columns"], wanted["where"], ordered=["item"])
    if rows is None:
        return None
    filled, size = rows.columns["has_item"], len(rows.keys["basket"])
    pairs = rows.columns["basket"][filled], rows.columns["item"][filled]
    limits = settings["min_support"], settings["max_size"], settings["max_itemsets"]
    search = aside(lambda _: Search.of(Lists.of_pairs(*pairs, size), *limits), db.tick)
    if settings["method"] == "apriori":
        from spoor_kernels.baskets.mining import apriori

        index = apriori.mine(search, db.tick)
    else:
        index = eclat.mine(search, db.tick)
    names = np.empty(len(rows.keys["item"]), object)
    names[search.items] = rows.names("item", search.items)
    return index, size, lambda itemsets: names[np.sort(search.items[itemsets])].tolist()


def _slices(db: Database, rows: Array) -> Iterator[Array]:
    for start in range(0, len(rows), ROWS_AT_ONCE):
        db.tick()
        yield rows[start : start + ROWS_AT_ONCE]
