"""A twin as rows of tables. What is read back is checked, since the sampler checks nothing."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from spoor_kernels.arrays import Array, Floats
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.synthetic.details import Details
from spoor_kernels.baskets.synthetic.stored import LARGEST, in_range, numbers, parsing, require
from spoor_kernels.baskets.synthetic.timetable import Timetable
from spoor_kernels.baskets.synthetic.twin import Contents, Twin
from spoor_kernels.bridge import Database
from spoor_kernels.errors import KernelError

if TYPE_CHECKING:
    from spoor_kernels.baskets.synthetic.rates import Rates


def store(
    db: Database, version_id: int, twin: Twin, names: list[str], support: Floats, rates: "Rates"
) -> None:
    contents, size = twin.contents, len(names)
    items = {
        "item": names,
        "support": support,
        "loyalty": contents.loyalty,
        "shape": np.where(np.isnan(rates.shape), np.array(None), rates.shape),
        "scale": np.where(np.isnan(rates.shape), np.array(None), rates.scale),
    }
    blocks = [contents.blocks[n] for n in range(size, len(contents.blocks))]
    by_entry, by_length = contents.groups.starts[1:-1], twin.lengths.starts[1:-1]
    groups = {
        "anonymous": twin.anonymous,
        "lengths": np.split(twin.lengths.values, by_length),
        "length_counts": np.split(twin.length_counts, by_length),
        "blocks": np.split(contents.groups.values, by_entry),
        "weights": np.split(contents.weights, by_entry),
    }
    _insert(db, "spoor._basket_items", version_id, 0, items, 5000)
    _insert(db, "spoor._basket_blocks", version_id, size, {"items": blocks}, 5000)
    _insert(db, "spoor._basket_groups", version_id, 0, groups, 1)
    parameters = {
        "visits": twin.visits,
        "visit_counts": twin.visit_counts,
        "habit": twin.repeat_chance,
    }
    parameters |= twin.timetable.stored() if twin.timetable else {"times": []}
    query = "UPDATE spoor._model_versions SET parameters = $2::jsonb WHERE id = $1"
    db.rows(query, version_id, _json(parameters))


def store_details(db: Database, version_id: int, details: Details) -> None:
    columns = {"item": details.items, "details": details.texts, "count": details.counts}
    _insert(db, "spoor._basket_details", version_id, 0, columns, 5000)


def load_details(db: Database, model: str, items: int) -> Details:
    version_id = db.value("SELECT id FROM spoor._current_version($1, 'baskets')", model)
    rows = _select(db, "*", "spoor._basket_details", version_id, 20_000)
    if not rows:
        raise KernelError(
            f"model {model!r} has no details", "Train it with details => '{price, quantity}'."
        )
    owners = np.array([row["item"] for row in rows])
    require(
        np.array_equal(np.unique(owners), np.arange(items)) and (np.diff(owners) >= 0).all(),
        "its details and its items disagree",
    )
    counts = numbers("a count", [row["count"] for row in rows], int, 1, LARGEST)
    return Details(owners, [row["details"] for row in rows], counts)


def load(db: Database, model: str) -> tuple[Twin, list[str]]:
    """The twin, and its items' names."""
    (version,) = db.rows("SELECT id, parameters FROM spoor._current_version($1, 'baskets')", model)
    items = _select(db, "number, item, loyalty", "spoor._basket_items", version["id"], 20_000)
    blocks = _select(db, "number, items", "spoor._basket_blocks", version["id"], 20_000)
    groups = _select(db, "*", "spoor._basket_groups", version["id"], 10)
    found = [row["number"] for row in items + blocks]
    require(found == list(range(len(found))), "items or blocks are missing")
    with parsing():
        twin = _parse(json.loads(version["parameters"]), items, blocks, groups)
    _check(twin, db)
    return twin, [row["item"] for row in items]


def _select(db: Database, columns: str, table: str, version_id: int, step: int) -> list[Any]:
    """A few rows at a time, since nothing interrupts their conversion."""
    query = f"""
        SELECT {columns} FROM {table} WHERE version_id = $1 AND number > $2 ORDER BY number LIMIT $3
    """
    rows: list[Any] = []
    while batch := db.rows(query, version_id, rows[-1]["number"] if rows else -(2**32), step):
        rows += batch
    return rows


def _insert(
    db: Database, table: str, version_id: int, first: int, columns: dict[str, Any], step: int
) -> None:
    rows = (
        dict(zip(columns, cells, strict=True), version_id=version_id, number=number)
        for number, cells in enumerate(zip(*columns.values(), strict=True), first)
    )
    query = f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::json)"
    while batch := list(islice(rows, step)):
        db.rows(query, _json(batch))


def _json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, default=lambda each: each.tolist())


def _parse(parameters: Any, items: list[Any], blocks: list[Any], groups: list[Any]) -> Twin:
    def lists(rows: Iterable[Any], kind: type = int) -> Any:
        parts: list[Array] = [np.fromiter(row, kind) for row in rows]
        return Lists(np.cumsum([0, *map(len, parts)]), np.concatenate(parts))

    entries, weights, lengths, counts = (
        lists((row[name] for row in groups), float if name == "weights" else int)
        for name in ("blocks", "weights", "lengths", "length_counts")
    )
    require(
        np.array_equal(entries.starts, weights.starts)
        and np.array_equal(lengths.starts, counts.starts),
        "lists that belong together differ in length",
    )
    # Each item is a block by itself, so the first list is cut into single items.
    joined = lists([range(len(items)), *(row["items"] for row in blocks)])
    contents = Contents(
        Lists(np.r_[np.arange(len(items)), joined.starts[1:]], joined.values),
        entries,
        weights.values,
        np.array([row["loyalty"] for row in items], float),
    )
    anonymous = np.array([row["anonymous"] for row in groups])
    visits, visit_counts = (np.fromiter(parameters[x], int) for x in ("visits", "visit_counts"))
    return Twin(
        contents,
        lengths,
        counts.values,
        anonymous,
        visits,
        visit_counts,
        float(parameters["habit"]),
        Timetable.load(parameters) if len(parameters["times"]) else None,
    )


def _check(twin: Twin, db: Database) -> None:
    contents = twin.contents
    blocks, groups, items = contents.blocks, contents.groups, len(contents.loyalty)
    for name, values, low, high in (
        ("an item", blocks.values, 0, items - 1),
        ("a block", groups.values, 0, len(blocks) - 1),
        ("a list's size", np.r_[blocks.sizes, groups.sizes, twin.lengths.sizes], 1, LARGEST),
        ("a weight", contents.weights, 0, 1),
        ("a loyalty", contents.loyalty, 0, LARGEST),
        ("a length", twin.lengths.values, 1, items),
        ("a count", np.r_[twin.length_counts, twin.visits, twin.visit_counts], 1, LARGEST),
    ):
        in_range(name, values, low, high)
    require(
        len(twin.visits) == len(twin.visit_counts)
        and twin.anonymous.all() == (not len(twin.visits)),
        "its customers and its groups disagree",
    )
    for group in range(len(groups)):
        db.tick()
        offered = np.count_nonzero(np.bincount(blocks.take(groups[group]).values))
        require(twin.lengths[group].max() <= offered, "a group has too few items for its baskets")
