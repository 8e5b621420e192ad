"""Runs the epochs of skip-gram training, on one thread or several."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from spoor_kernels.arrays import Array
from spoor_kernels.embeddings import steps
from spoor_kernels.threads import submit

FIRST_RATE, LAST_RATE = 0.025, 0.0001
LANES = 16  # Rows are padded with zeros to whole cache lines, so no loop has a scalar tail.
PRODUCTS_PER_SPAN = 400_000_000
LEAST_SPANS = 100
ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Settings:
    dimensions: int
    window_size: int
    negatives: int
    subsample: float
    epochs: int
    threads: int
    seed: int


def initial_matrices(
    size: int, settings: Settings, tick: Callable[[], None]
) -> tuple[Array, Array]:
    """Small random vectors, and contexts of zero."""
    vectors, contexts = (_aligned_zeros(size + 1, settings.dimensions) for _ in range(2))
    random = np.random.default_rng(settings.seed % 2**64)
    for start in range(0, size, ROWS_AT_ONCE):
        tick()
        rows = vectors[start : min(start + ROWS_AT_ONCE, size), : settings.dimensions]
        rows[:] = (2 * random.random(rows.shape, np.float32) - 1) / settings.dimensions
    return vectors, contexts


def keep_thresholds(counts: Array, subsample: float) -> Array:
    """word2vec's chance of keeping each event, out of 2**32."""
    if not subsample:
        return np.full(len(counts), 2**32, np.int64)
    rarity = subsample * counts.sum() / np.maximum(counts, 1)
    thresholds: Array = (np.minimum(np.sqrt(rarity) + rarity, 1) * 2**32).astype(np.int64)
    return thresholds


def noise_table(counts: Array) -> Array:
    """Tokens, each repeated in proportion to count ** 0.75."""
    weights = np.cumsum(counts**0.75)
    ends = np.rint(weights / weights[-1] * max(32 * len(counts), 4096)).astype(np.int64)
    return np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(ends, prepend=0))


def train(
    corpus: Array, counts: Array, matrices: tuple[Array, Array], settings: Settings
) -> Generator[int, None, None]:
    """Update `matrices` in place, yielding the epoch several times a second. Close it to stop."""
    keep, noise = keep_thresholds(counts, settings.subsample), noise_table(counts)
    shape = (settings.window_size, settings.negatives)
    seeds = np.random.default_rng([settings.seed % 2**64, 1]).integers(2**62, size=settings.epochs)

    def run(epoch: int, span: tuple[int, int]) -> int:
        done = (epoch + span[0] / len(corpus)) / settings.epochs
        rate = FIRST_RATE + (LAST_RATE - FIRST_RATE) * done
        scratch = (
            np.empty(2 * settings.window_size + steps.BLOCK, np.uint32),
            np.empty(settings.negatives + steps.BLOCK, np.uint32),
            np.empty((steps.BLOCK, steps.BLOCK), np.float32),
        )
        seed = int(seeds[epoch])
        steps.train_span(corpus, span, matrices, keep, noise, shape, rate, seed, scratch)
        return epoch

    pool = ThreadPoolExecutor(settings.threads)
    running: deque[Future[int]] = deque()
    try:
        for epoch, span in _spans(len(corpus), settings):
            running.append(submit(pool, partial(run, epoch, span)))
            if len(running) > 2 * settings.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _spans(size: int, settings: Settings) -> Iterator[tuple[int, tuple[int, int]]]:
    """Short enough to cancel between, and for the rate to fall smoothly."""
    products = (settings.dimensions + 100) * (settings.window_size + 6) * (settings.negatives + 6)
    length = min(PRODUCTS_PER_SPAN // products, size * settings.epochs // LEAST_SPANS) + 1
    for epoch in range(settings.epochs):
        for start in range(0, size, length):
            yield epoch, (start, min(start + length, size))


def _aligned_zeros(rows: int, dimensions: int) -> Array:
    width = -(-dimensions // LANES) * LANES
    flat = np.zeros(rows * width + LANES, np.float32)
    skip = -flat.ctypes.data % (LANES * flat.itemsize) // flat.itemsize
    return flat[skip : skip + rows * width].reshape(rows, width)
