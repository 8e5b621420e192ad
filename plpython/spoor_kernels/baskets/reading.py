"""Reads rows into memory, and numbers their keys and texts."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Columns, Ints
from spoor_kernels.bridge import Database
from spoor_kernels.threads import Tick, aside

KEYS = ("basket", "item", "customer")
KEYS_PER_SORT = 50_000


@dataclass(frozen=True)
class Rows:
    """A key column holds places in its `keys`, which are integers or UTF-8 bytes."""

    columns: Columns
    keys: Columns

    def names(self, column: str, places: Array) -> list[str]:
        keys = self.keys[column][places].tolist()
        return [key.decode() if isinstance(key, bytes) else str(key) for key in keys]


def read_rows(
    db: Database,
    source: str,
    columns: Mapping[str, tuple[str, str]],
    where: str,
    ordered: Sequence[str],
) -> Rows | None:
    """None if there are no rows. The keys of the `ordered` columns are numbered in sorted order."""
    texts: dict[str, dict[bytes, int]] = {
        name: defaultdict(itertools.count().__next__)
        for name, (_, kind) in columns.items()
        if kind == "text"
    }
    parts: dict[str, list[Array]] = {name: [] for name in columns}
    for chunk in db.read(source, columns, where):
        for name, values in chunk.items():
            if name in texts:
                values = np.fromiter(map(texts[name].__getitem__, values), np.int64, len(values))
            parts[name].append(values)
    if not any(parts.values()):
        return None
    return aside(lambda tick: _joined(parts, texts, ordered, tick), db.tick)


def _joined(
    parts: dict[str, list[Array]],
    texts: Mapping[str, Mapping[bytes, int]],
    ordered: Sequence[str],
    tick: Tick,
) -> Rows:
    rows = Rows({}, {})
    for name in list(parts):
        tick()
        values = np.concatenate(parts.pop(name))
        if name in texts:
            keys = rows.keys[name] = np.array(list(texts[name]), object)
            if name in ordered:
                order = _sorted_places(keys, tick)
                rows.keys[name], values = keys[order], np.argsort(order)[values]
        elif name in KEYS:
            rows.keys[name], values = _numbered(values.astype(np.int64, copy=False))
        rows.columns[name] = values
    return rows


def _sorted_places(keys: Array, tick: Tick) -> Ints:
    """In short runs: one long sort would hold the interpreter's lock, and put off a cancel."""
    runs = []
    for start in range(0, len(keys), KEYS_PER_SORT):
        tick()
        runs.append(sorted(zip(keys[start : start + KEYS_PER_SORT], itertools.count(start))))
    return np.fromiter((place for _, place in heapq.merge(*runs)), np.int64, len(keys))


def _numbered(values: Ints) -> tuple[Ints, Ints]:
    """np.unique with the inverse, but without a sort where the values are dense."""
    least = int(values.min())
    if int(values.max()) - least > 4 * len(values):
        return np.unique(values, return_inverse=True)
    offsets = values - least
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present) + least, (np.cumsum(present) - 1)[offsets]
