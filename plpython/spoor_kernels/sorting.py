"""Sorts more rows than fit in memory, by sorted runs in a scratch file."""

import bisect
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from spoor_kernels.arrays import Array, Bools, Columns, concatenate, take

ROWS_IN_MEMORY = 2_200_000


def sorted_chunks(
    chunks: Iterable[Columns],
    keys: Sequence[str],
    tick: Callable[[], None],
    folder: str | None = None,
    run_size: int = ROWS_IN_MEMORY,
) -> Iterator[Columns]:
    """Yield the rows in order of `keys`, which must not tie. `tick` is called between steps."""
    with tempfile.TemporaryFile(dir=folder) as scratch:
        runs: list[_Run] = []
        pending: list[Columns] = []
        for chunk in chunks:
            pending.append(chunk)
            if sum(len(each[keys[0]]) for each in pending) >= run_size:
                runs.append(_Run(scratch, _sort(pending, keys, tick)))
        if not runs:
            yield from [_sort(pending, keys, tick)] if pending else []
            return
        if pending:
            runs.append(_Run(scratch, _sort(pending, keys, tick)))
        step = max(run_size // (2 * len(runs)), 1)
        while runs := [run for run in runs if run.refill(step)]:
            # No row still on disk comes before the least of the buffers' last rows.
            bound = min(run.key(-1, keys) for run in runs)
            yield _sort([run.pop_up_to(bound, keys) for run in runs], keys, tick)


def _sort(parts: list[Columns], keys: Sequence[str], tick: Callable[[], None]) -> Columns:
    """Empties `parts`. Logs mostly come in time order, so the first key alone is tried first."""
    rows = concatenate(parts)
    parts.clear()
    if len(rows) == 1:
        return {keys[0]: np.sort(rows[keys[0]])}
    _reorder(rows, _rough_order(rows[keys[0]]))
    tick()
    if not _is_sorted([rows[key] for key in keys]):
        order = np.argsort(rows[keys[-1]])
        for key in reversed(keys[:-1]):
            tick()
            order = order[np.argsort(rows[key][order], kind="stable")]
        _reorder(rows, order)
    return rows


def _rough_order(values: Array) -> Array:
    """A stable order by an integer's leading bits, several times as fast as argsort.

    Each position rides in the low bits of its value, so that a plain sort carries it along.
    """
    if values.dtype != np.int64:
        return np.argsort(values, kind="stable")
    bits = len(values).bit_length()
    spare = 63 - max(int(values.max()), ~int(values.min())).bit_length()
    packed = (values >> max(bits - spare, 0) << bits) | np.arange(len(values))
    packed.sort()
    order: Array = packed & ((1 << bits) - 1)
    return order


def _reorder(rows: Columns, order: Array) -> None:
    for name in rows:
        rows[name] = rows[name][order]


def _is_sorted(columns: list[Array]) -> bool:
    in_order: Bools = np.ones(max(len(columns[0]) - 1, 0), bool)
    for values in reversed(columns):
        in_order = (values[:-1] < values[1:]) | ((values[:-1] == values[1:]) & in_order)
    return bool(in_order.all())


class _Run:
    """Sorted rows on disk, with a buffer of the next few."""

    def __init__(self, file: IO[bytes], rows: Columns) -> None:
        self._file = file
        self._offsets = {}
        for name, values in rows.items():
            self._offsets[name] = file.seek(0, 2)
            file.write(values.data)
        self._size, self._read = len(values), 0
        self._buffer = {name: values[:0].copy() for name, values in rows.items()}
        self._buffered = 0

    def refill(self, size: int) -> bool:
        """Top the buffer up to `size` rows, and say whether it holds any."""
        count = min(size - self._buffered, self._size - self._read)
        for name, values in self._buffer.items():
            self._file.seek(self._offsets[name] + self._read * values.itemsize)
            fresh = np.frombuffer(self._file.read(count * values.itemsize), values.dtype)
            self._buffer[name] = np.concatenate([values, fresh])
        self._read += count
        self._buffered += count
        return self._buffered > 0

    def key(self, row: int, keys: Sequence[str]) -> tuple[float, ...]:
        return tuple(self._buffer[key][row] for key in keys)

    def pop_up_to(self, bound: tuple[float, ...], keys: Sequence[str]) -> Columns:
        count = bisect.bisect_right(range(self._buffered), bound, key=lambda n: self.key(n, keys))
        popped = take(self._buffer, slice(count))
        self._buffer = take(self._buffer, slice(count, None))
        self._buffered -= count
        return popped
