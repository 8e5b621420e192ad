"""The values in statements, and which earlier value of a session each tends to repeat.

A slot is a place in a template, such as the third literal. Only slots are stored in a model.
"""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import kernel
from spoor_kernels.keys import mix, mixed, number

MOST_READ = 20  # Values of one statement.
MOST_KEPT = 4
NEIGHBOURS = 128  # A value's share is taken among this many uses of its slot.
SLOTS = 256  # The commonest slots, which a model follows.
SOURCES = 6  # For each of them.


class Values(NamedTuple):
    """Statement i has those from offsets[i] to offsets[i + 1]."""

    offsets: Ints
    slots: Ints
    hashes: Ints  # 16 bits, and never 0.
    shares: Floats  # How often the slot holds this value, in other statements nearby.
    signatures: Ints  # For each statement, a hash of its values that recur nearby, or 0.
    signature_shares: Floats  # How often its template has that signature.


@kernel
def read_values(text: Array, rows: int) -> Array:
    """A row of hashes of the numbers and quoted strings, for texts that each end in a zero byte.

    '7' and 7 are equal. Comments and quoted names are passed over.
    """
    hashes = np.zeros((rows, MOST_READ), np.uint16)
    at = size = row = 0
    while at < len(text):
        byte, value, is_value = text[at], 0, False
        at += 1
        if byte == 0:
            row, size = row + 1, 0
        elif byte == 34 or byte == 39:  # " and '
            while text[at] != byte and text[at] != 0:
                value = value * 31 + text[at]
                at += 1
            at += text[at] != 0
            is_value = byte == 39
        elif byte == 47 and text[at] == 42:  # /*
            while text[at] != 0 and not (text[at] == 47 and text[at - 1] == 42):
                at += 1
        elif _is_in_word(byte):
            value, is_value = value + byte, 48 <= byte <= 57
            while _is_in_word(text[at]):
                value = value * 31 + text[at]
                at += 1
        if is_value and size < MOST_READ:
            hashes[row, size] = (mix(value, 0) & 0xFFFFFFFF) % 65535 + 1
            size += 1
    return hashes


@kernel
def _is_in_word(byte: int) -> bool:
    return 97 <= byte | 32 <= 122 or 48 <= byte <= 57 or byte == 95 or byte == 36 or byte > 127


def telling_values(templates: Ints, read: Array) -> Values:
    """Leave out the slots that do not vary, and a value's repeats within a statement."""
    rows, places = np.divmod(np.flatnonzero(read), MOST_READ)
    slots, hashes = mixed(templates[rows], places), read[rows, places].astype(np.int64)
    same, uses = _counts_nearby(slots, hashes)
    kept = _first_distinct(rows, hashes, same < uses)
    offsets = np.searchsorted(rows[kept], np.arange(len(read) + 1))
    recurring = kept[same[kept] > 1]
    signatures = np.zeros(len(read), np.int64)
    np.add.at(signatures, rows[recurring], mixed(slots[recurring], hashes[recurring]))
    alike, nearby = _counts_nearby(templates, signatures)
    shares = (same[kept] - 0.5) / uses[kept]
    return Values(offsets, slots[kept], hashes[kept], shares, signatures, alike / nearby)


def _counts_nearby(places: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Among the neighbouring uses of each one's place: those with the same value, and all."""
    stretches = number(mixed(places, _use_numbers(number(places)[0]) // NEIGHBOURS))[0]
    equals = number(mixed(stretches, values))[0]
    return np.bincount(equals)[equals], np.bincount(stretches)[stretches]


@kernel
def _use_numbers(slots: Ints) -> Ints:
    counts, numbers = np.zeros(len(slots), np.int64), np.empty(len(slots), np.int64)
    for at in range(len(slots)):
        numbers[at] = counts[slots[at]]
        counts[slots[at]] += 1
    return numbers


@kernel
def _first_distinct(rows: Ints, hashes: Array, varies: Array) -> Ints:
    kept = np.empty(len(rows), np.int64)
    size = first = 0
    for at in range(len(rows)):
        if at and rows[at] != rows[at - 1]:
            first = size
        is_wanted = varies[at] and size - first < MOST_KEPT
        for earlier in range(first, size):
            is_wanted &= hashes[kept[earlier]] != hashes[at]
        if is_wanted:
            kept[size] = at
            size += 1
    return kept[:size]


def commonest_slots(values: Values) -> Ints:
    numbers, firsts, _ = number(values.slots)
    order = np.argsort(-np.bincount(numbers, minlength=len(firsts)), kind="stable")
    return values.slots[firsts[order[:SLOTS]]]


def fit_sources(
    values: Values, slots: Ints, by_session: Ints, firsts: Array
) -> tuple[Ints, Floats]:
    """For each slot, the slots whose last value it repeats, best first, and how often it does.

    `slots` numbers the values' slots, and `by_session` lists statements session by session.
    """
    uses, repeats, rarity, luck = _count_repeats(values, slots, by_session, firsts)
    rates = np.clip((repeats - luck - 1) / (uses - luck + 1), 0, 0.99)
    typical = np.exp(rarity / np.maximum(repeats, 1))
    gains = repeats * np.log(rates * typical + 1 - rates) + (uses - repeats) * np.log(1 - rates)
    gains = (gains - 5) / (uses + 5)
    sources = np.argsort(-gains, axis=1, kind="stable")[:, :SOURCES]
    is_useful = np.take_along_axis(gains, sources, 1) > 0.02
    return np.where(is_useful, sources, -1), np.take_along_axis(rates, sources, 1) * is_useful


@kernel
def _count_repeats(values: Values, slots: Ints, by_session: Ints, firsts: Array) -> Floats:
    counts = np.zeros((4, SLOTS, SLOTS))
    held, filled = np.zeros(SLOTS, np.uint16), np.empty(SLOTS, np.int64)
    luck, uses = np.zeros(SLOTS), np.zeros(SLOTS)
    for at in range(len(slots)):
        if slots[at] >= 0:
            luck[slots[at]] += values.shares[at]
            uses[slots[at]] += 1
    size = 0
    for row in by_session:
        if firsts[row]:
            held[:], size = 0, 0
        for at in range(values.offsets[row], values.offsets[row + 1]):
            slot, rarity = slots[at], -np.log(values.shares[at])
            for known in range(size if slot >= 0 else 0):
                source = filled[known]
                counts[0, slot, source] += 1
                if held[source] == values.hashes[at]:
                    counts[1, slot, source] += 1
                    counts[2, slot, source] += rarity
        for at in range(values.offsets[row], values.offsets[row + 1]):
            if slots[at] >= 0:
                if held[slots[at]] == 0:
                    filled[size] = slots[at]
                    size += 1
                held[slots[at]] = values.hashes[at]
    for slot in range(SLOTS):
        for source in range(SLOTS):
            counts[3, slot, source] = counts[0, slot, source] * luck[slot] / (uses[slot] + 1)
    return counts
