"""Helpers for working on whole columns, which are Arrow's arrays."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Item = TypeVar("Item")
Result = TypeVar("Result")

TEXT = pa.string()
TIME = pa.timestamp("us", "UTC")
# By the names that PostgreSQL gives them.
TYPES = {
    "text": TEXT,
    "text[]": pa.list_(TEXT),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "boolean": pa.bool_(),
    "timestamptz": TIME,
}
MOST_THREADS = 4


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextmanager
def without_pandas() -> Iterator[None]:
    """Where pandas is installed, Arrow imports it unasked, which takes as long as a small load."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def per_distinct(column: pa.Array, function: Callable[[Any], object], kind: Any) -> pa.Array:
    """Calls `function` once for each distinct value. A null stays null."""
    encoded = column.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def bytes_of(texts: pa.Array) -> memoryview:
    """All the texts end to end, as Arrow holds them."""
    _, offsets, data = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return memoryview(data or b"").cast("B")[start:stop]


def replaced(texts: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    """Few columns have any of the texts to replace, and one search of all their bytes shows it."""
    data = bytes(bytes_of(texts))
    for old, new in replacements.items():
        if old[0].encode() in data:  # One character is found much faster than several.
            texts = pc.replace_substring(texts, old, new)
    return texts


def null_where(condition: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(condition, None, column) if condition.true_count else column


def null_if(column: pa.Array, *values: str) -> pa.Array:
    return null_where(pc.is_in(column, pa.array(values)), column)


def flags(condition: pa.Array) -> Flags:
    return np.asarray(condition.fill_null(False))


def microseconds(times: pa.Array) -> Integers:
    """Since 1970. A missing time is 0."""
    return np.asarray(times.cast(pa.int64()).fill_null(0))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but a few items ahead. Arrow lets go of Python's lock, so this uses more cores."""
    threads = min(os.cpu_count() or 1, MOST_THREADS)
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
