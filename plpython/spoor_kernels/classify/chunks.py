"""A table's rows held for many passes, and the sample that spoor._bkm_sample would draw."""

import pickle
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints, concatenate, take
from spoor_kernels.threads import Tick

MEMORY_BYTES = 256 << 20
KEY_BUCKETS = 16


class Chunks:
    """The first chunks stay in memory. The rest go to a file that no other process can open."""

    def __init__(self, overflow: IO[bytes], memory: int = MEMORY_BYTES) -> None:
        self._overflow = overflow
        self._room = memory
        self._places: list[Columns | int] = []

    def append(self, chunk: Columns) -> None:
        self._room -= sum(column.nbytes for column in chunk.values())
        self._places.append(chunk if self._room >= 0 else self._write(chunk))

    def change(self, changed: Callable[[Columns], Columns], tick: Tick) -> None:
        """Replace each chunk by one that is no larger."""
        for n, chunk in enumerate(self):
            on_disk = isinstance(self._places[n], int)
            self._places[n] = self._write(changed(chunk)) if on_disk else changed(chunk)
            tick()

    def __iter__(self) -> Iterator[Columns]:
        for place in self._places:
            if isinstance(place, int):
                self._overflow.seek(place)
                yield pickle.load(self._overflow)
            else:
                yield place

    def _write(self, chunk: Columns) -> int:
        place = self._overflow.seek(0, 2)
        pickle.dump(chunk, self._overflow, pickle.HIGHEST_PROTOCOL)
        return place


def draw_sample(chunks: Chunks, rates: Floats, count_alike: bool, tick: Tick) -> Columns:
    """Rows in order of class and key, with their folds and with weights that undo the rates."""
    repeated, times = _repeated_keys(chunks, tick) if count_alike else (np.zeros(0, np.int64),) * 2
    taken = np.zeros(len(repeated), bool)
    parts = []
    for chunk in chunks:
        keys, rate = chunk["key"], rates[chunk["class"]]
        luck = ((keys >> 32) & (2**31 - 1)) / 2**31
        copies = (rate + luck >= 1).astype(np.int64)
        if len(repeated):
            place = np.minimum(np.searchsorted(repeated, keys), len(repeated) - 1)
            alike = np.flatnonzero(repeated[place] == keys)
            copies[alike] = 0
            alike = alike[~taken[place[alike]]]
            alike = alike[np.unique(place[alike], return_index=True)[1]]
            copies[alike] = times[place[alike]] * rate[alike] + luck[alike]
            taken[place[alike]] = True
        drawn = np.flatnonzero(copies)
        parts.append(take(chunk, np.repeat(drawn, copies[drawn])))
        tick()
    sample = concatenate(parts)
    sample = take(sample, np.lexsort((sample["key"], sample["class"])))
    ranks = np.arange(len(sample["key"]))
    if "grouping" in sample:
        ranks = np.unique(sample["grouping"], return_inverse=True)[1]
    return sample | {"fold": (ranks + 1) % 4, "w": sample["w"] / rates[sample["class"]]}


def _repeated_keys(chunks: Chunks, tick: Tick) -> tuple[Ints, Ints]:
    """In order, with their counts. They are sorted a range at a time, to let a cancel through."""
    edges = (np.arange(1, KEY_BUCKETS) - KEY_BUCKETS // 2) * (2**64 // KEY_BUCKETS)
    pieces = []
    for chunk in chunks:
        keys = np.sort(chunk["key"])
        pieces.append(np.split(keys, np.searchsorted(keys, edges)))
        tick()
    repeated, times = [], []
    for bucket in zip(*pieces, strict=True):
        keys = np.sort(np.concatenate(bucket))
        again, counts = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
        repeated.append(again)
        times.append(counts + 1)
        tick()
    return np.concatenate(repeated), np.concatenate(times)
