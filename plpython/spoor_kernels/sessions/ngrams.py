"""Counts runs of events, and looks events up in a back-off model."""

from collections.abc import Sequence

import numpy as np

from spoor_kernels.arrays import Array, Columns, Floats, Ints
from spoor_kernels.errors import DamagedModel
from spoor_kernels.sessions.marks import FIRST
from spoor_kernels.sessions.smoothing import Smoothing

START = -1
TOKEN_SPAN = 2**32


def count_runs(tokens: Array, starts: Array, core: slice, order: int) -> tuple[Ints, Ints]:
    """Distinct rows of (the run's codes, whether it ends a sequence), as in spoor._count_runs."""
    codes = np.r_[np.zeros(order - 1, np.int64), 2 * tokens.astype(np.int64) + starts]
    columns = [codes[back : back + len(tokens)][core] for back in range(order)]
    columns.append(np.r_[starts[1:], True][core].astype(np.int64))
    return distinct_rows(columns, None)


def distinct_rows(columns: Sequence[Ints], weights: Ints | None) -> tuple[Ints, Ints]:
    """The distinct rows of columns that are not negative, and the count or weight of each."""
    spans = [int(column.max()) + 1 for column in columns]
    if weights is None and np.prod(spans, dtype=float) < 2**62:
        keys, counts = np.unique(np.ravel_multi_index(tuple(columns), spans), return_counts=True)
        return np.column_stack(np.unravel_index(keys, spans)), counts
    numbers = np.zeros(len(columns[0]), np.int64)
    for column, span in zip(columns, spans, strict=True):
        _, firsts, numbers = np.unique(
            numbers * span + column, return_index=True, return_inverse=True
        )
    rows = np.column_stack([column[firsts] for column in columns])
    return rows, np.bincount(numbers, weights).astype(np.int64)


class BackoffModel:
    """A trie in sorted arrays: an n-gram's key is its context's place and its last token."""

    def __init__(self, by_order: Sequence[Columns], smoothing: Smoothing) -> None:
        """Each order has the columns count, and token1, token2 and so on."""
        self._keys: list[Ints] = []
        self._bits: list[Floats] = []
        self._backoff_bits: list[Floats] = []  # By the place of each order's contexts.
        probability = np.array([1 / smoothing.outcomes])
        suffixes = np.zeros(1, np.int64)  # The place of each n-gram without its first token.
        for order, grams in enumerate(by_order, start=1):
            contexts = np.zeros(len(grams["count"]), np.int64)
            for k in range(1, order):
                contexts = self._find(k, contexts, grams[f"token{k}"])
            keys, counts = contexts * TOKEN_SPAN + grams[f"token{order}"], grams["count"]
            if order == 1:  # The start is a context, though it follows nothing.
                keys, counts = np.r_[keys, START], np.r_[counts, 0]
            sort = np.argsort(keys)
            keys, counts = keys[sort], counts[sort]
            contexts = (keys + TOKEN_SPAN // 2) // TOKEN_SPAN
            suffixes = suffixes[contexts]
            if order > 1:
                suffixes = self._find(order - 1, suffixes, keys - contexts * TOKEN_SPAN)
            if min(contexts[0], suffixes.min(), counts.min()) < 0:
                raise DamagedModel("an n-gram has no count")
            with np.errstate(divide="ignore", invalid="ignore"):
                probability, backoff = smoothing.estimate(
                    order, counts, contexts, probability[suffixes], len(probability)
                )
                self._keys.append(keys)
                # A last 0 answers for the place -1 of an n-gram that was never seen.
                self._bits.append(np.r_[-np.log2(probability), 0])
                self._backoff_bits.append(np.r_[-np.log2(backoff), 0])
        self._uniform_bits = np.log2(smoothing.outcomes)

    def surprisals(self, tokens: Array, marks: Array) -> list[Floats]:
        """Bits of surprise at each event, under each order from 1 up."""
        firsts = np.flatnonzero(marks == FIRST)
        padded = np.insert(tokens.astype(np.int64), firsts, START)
        is_event = padded != START
        context = np.zeros(len(padded), np.int64)
        bits = np.full(len(padded), self._uniform_bits)
        by_order = []
        for order in range(1, len(self._keys) + 1):
            bits = bits + self._backoff_bits[order - 1][context]
            place = self._find(order, context, padded)
            bits = np.where(place >= 0, self._bits[order - 1][place], bits)
            by_order.append(bits[is_event])
            context = np.r_[-1, place[:-1]]
        if not by_order or not np.isfinite(by_order[-1]).all():
            raise DamagedModel("an event has no probability")
        return by_order

    def _find(self, order: int, contexts: Ints, tokens: Array) -> Ints:
        keys, wanted = self._keys[order - 1], contexts * TOKEN_SPAN + tokens
        if order == 1 and keys[-1] == len(keys) - 2:  # The tokens run -2, -1, 1, 2 without a gap.
            place = np.clip(wanted + 1 + (wanted < 0), 0, len(keys) - 1)
        else:
            place = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[place] == wanted, place, -1)


def running_means(values: Floats, restarts: Array, carried: Floats) -> Floats:
    """The mean since the last restart. `carried` is the count and sum before, and is updated."""
    counts = np.arange(len(values) + 1.0) + carried[0]
    sums = np.r_[0, np.cumsum(values)] + carried[1]
    since = np.maximum.accumulate(np.where(restarts, np.arange(len(values)), -1))
    count = counts[1:] - np.where(since >= 0, counts[since], 0)
    total = sums[1:] - np.where(since >= 0, sums[since], 0)
    carried[:] = count[-1], total[-1]
    means: Floats = total / count
    return means
