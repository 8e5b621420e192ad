"""Numbers 64-bit keys, and finds them again in a hash table."""

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.jit import inner_kernel, kernel

ODD = -7046029254386353131  # 2^64 over the golden ratio, as a signed number.


@kernel
def mix(one: int, other: int) -> int:
    """A hash of two numbers, in that order. It is part of a stored model's format."""
    mixed = (one * ODD + other + 1) * ODD
    return mixed ^ (mixed >> 32 & 0xFFFFFFFF)


@kernel
def mixed(ones: Ints, others: Ints) -> Ints:
    keys = np.empty(len(ones), np.int64)
    for at in range(len(ones)):
        keys[at] = mix(ones[at], others[at])
    return keys


@inner_kernel
def _place(table: Ints, key: int) -> int:
    mask = len(table) - 1
    at = key * ODD >> 32 & mask
    while table[at, 1] >= 0 and table[at, 0] != key:
        at = (at + 1) & mask
    return at


@inner_kernel
def find(table: Ints, key: int) -> int:
    """The key's number, or -1."""
    number: int = table[_place(table, key), 1]
    return number


@kernel
def find_all(table: Ints, keys: Ints) -> Ints:
    numbers = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        numbers[at] = find(table, keys[at])
    return numbers


@kernel
def number(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """Each key's number in order of appearance, where each first appears, and a table for find."""
    table = np.full((64, 2), -1, np.int64)
    numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    count = 0
    for at in range(len(keys)):
        place = _place(table, keys[at])
        if table[place, 1] < 0:
            table[place, 0], table[place, 1], firsts[count] = keys[at], count, at
            count += 1
        numbers[at] = table[place, 1]
        if 3 * count > len(table):
            table = np.full((4 * len(table), 2), -1, np.int64)
            for known in range(count):
                place = _place(table, keys[firsts[known]])
                table[place, 0], table[place, 1] = keys[firsts[known]], known
    return numbers, firsts[:count].copy(), table


@kernel
def previous(groups: Ints) -> Ints:
    """For each position, the one before it in its group, or -1. A negative group is none."""
    latest = np.full(max(groups.max(), 0) + 1, -1, np.int64)
    before = np.full(len(groups), -1, np.int64)
    for at in range(len(groups)):
        if groups[at] >= 0:
            before[at], latest[groups[at]] = latest[groups[at]], at
    return before


@kernel
def joined(groups: Ints, links: Ints) -> Ints:
    """Merge each position's group with that of the position it links to, if that is not -1.

    A group is named by its first position, before and after.
    """
    roots = groups.copy()
    for at in range(len(roots)):
        if links[at] >= 0:
            one, other = at, links[at]
            while roots[one] != one:
                roots[one] = roots[roots[one]]
                one = roots[one]
            while roots[other] != other:
                roots[other] = roots[roots[other]]
                other = roots[other]
            roots[max(one, other)] = min(one, other)
    for at in range(len(roots)):
        roots[at] = roots[roots[at]]
    return roots
