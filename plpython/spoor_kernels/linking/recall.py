"""What followed the same values earlier in the log.

A cookie leads to one user, a user to one basket, and a page lists the same rows in the same order.
The search learns that as it goes, so that no model holds a value. A row of the table has a key, a
count and, for a cue, the number of different statements that followed it.
"""

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.jit import inner_kernel
from spoor_kernels.keys import mix

ROWS = 1 << 17  # A new key takes the place of an old one.
KEY, COUNT, FOLLOWERS = range(3)
NOVELTY = 4.0  # The weight of the model's own chance, for each different follower of a cue.


def empty_table() -> Ints:
    return np.zeros((ROWS, 3), np.int64)


@inner_kernel
def _counted(table: Ints, key: int) -> int:
    at = key & (ROWS - 1)
    if table[at, KEY] != key:
        table[at, KEY], table[at, COUNT], table[at, FOLLOWERS] = key, 0, 0
    table[at, COUNT] += 1
    return at


@inner_kernel
def note(table: Ints, cue: int, statement: int) -> None:
    is_new = table[_counted(table, mix(cue, statement)), COUNT] == 1
    at = _counted(table, cue)
    table[at, FOLLOWERS] += is_new or table[at, COUNT] == 1


@inner_kernel
def blended(table: Ints, cue: int, statement: int, chance: float, scale: float) -> float:
    """Witten-Bell between `chance` and `scale` times the statement's share of the followers."""
    at, pair = cue & (ROWS - 1), mix(cue, statement)
    if table[at, KEY] != cue:
        return chance
    seen = table[pair & (ROWS - 1), COUNT] if table[pair & (ROWS - 1), KEY] == pair else 0
    unseen = NOVELTY * table[at, FOLLOWERS]
    return float((seen * scale + unseen * chance) / (table[at, COUNT] + unseen))
