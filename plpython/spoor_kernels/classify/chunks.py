"""A table's rows, held for many passes."""

import pickle
from collections.abc import Iterator
from typing import IO

from spoor_kernels.arrays import Columns

MEMORY_BYTES = 256 << 20


class Chunks:
    """The first chunks stay in memory. The rest go to a file that no other process can open."""

    def __init__(self, overflow: IO[bytes], memory: int = MEMORY_BYTES) -> None:
        self._overflow = overflow
        self._room = memory
        self._places: list[Columns | int] = []

    def append(self, chunk: Columns) -> None:
        self._room -= sum(column.nbytes for column in chunk.values())
        self._places.append(chunk if self._room >= 0 else self._write(chunk))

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
