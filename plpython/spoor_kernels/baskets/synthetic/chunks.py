"""What generators share in making chunks for spoor._chunks."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.baskets.lists import runs
from spoor_kernels.bridge import Database

Arguments = dict[str, Any]
Chunks = Iterator[list[str]]

TEXT_PER_CHUNK = 4_000_000


def checked_rng(db: Database, given: Arguments, *parts: str) -> np.random.Generator:
    """Have SQL check these parts of the arguments, and seed a generator."""
    for part in parts:
        db.rows(f"SELECT spoor._check_{part}_arguments($1::jsonb)", json.dumps(given))
    return np.random.default_rng(given["seed"] % 2**64)


class TextColumn:
    """Writes places in a list of texts as an array literal."""

    def __init__(self, texts: Sequence[str]) -> None:
        escaped = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
        self._quoted = np.array([f'"{text}"' for text in escaped], object)
        self.sizes = np.fromiter(map(len, self._quoted), np.int64)

    def literal(self, places: Ints) -> str:
        return "{" + ",".join(self._quoted[places].tolist()) + "}"


def bounded_runs(sizes: Ints) -> list[slice]:
    """Runs of rows whose texts, of these sizes, fit into one chunk."""
    return runs(sizes, TEXT_PER_CHUNK)
