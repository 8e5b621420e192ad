"""Spells vectors as SQL arrays. Python's own formatting would take longer than training."""

import numpy as np

from spoor_kernels.arrays import Array
from spoor_kernels.jit import kernel

SCALE = 1e8
WIDEST = 25  # A sign, the twenty digits of any uint64, the exponent and a comma.


@kernel
def array_lines(rows: Array) -> Array:
    """ASCII lines such as {12e-8,-250000000e-8}, written from the end."""
    text = np.empty(rows.size * WIDEST + 2 * len(rows), np.uint8)
    at = len(text)
    for row in rows[::-1]:
        at -= 1
        text[at] = ord("\n")
        for n, value in enumerate(row[::-1]):
            at -= 4
            text[at], text[at + 1], text[at + 2] = ord("e"), ord("-"), ord("8")
            text[at + 3] = ord(",") if n else ord("}")
            digits = np.uint64(abs(value) * SCALE + 0.5)
            while True:
                at -= 1
                text[at] = ord("0") + np.int64(digits % np.uint64(10))
                digits //= np.uint64(10)
                if not digits:
                    break
            if value < 0:
                at -= 1
                text[at] = ord("-")
        at -= 1
        text[at] = ord("{")
    return text[at:-1]
