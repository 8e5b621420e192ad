"""Packs sessions of tokens into four bytes an event."""

from collections.abc import Iterable

import numpy as np

from spoor_kernels.arrays import Array, Bools, Columns


def pack(chunks: Iterable[Columns], vocabulary: int) -> tuple[Array, Bools, int]:
    """From rows in order of session: the corpus, the tokens that it holds, and its sessions.

    Sessions of one event have no pairs to train on, and are left out.
    """
    packed = bytearray()  # Grows in place, where joining arrays would hold everything twice.
    paired, sessions = np.zeros(vocabulary, bool), 0
    held = np.zeros(0, np.int32)
    last = None
    for chunk in chunks:
        keys = chunk["session"]
        starts = np.r_[last is None or keys[0] != last, keys[1:] != keys[:-1]]
        codes = np.r_[held, 2 * chunk["token"] + starts].astype(np.int32)
        # Whether the last event is alone shows only in the next chunk.
        kept = codes[:-1][codes[:-1] & codes[1:] & 1 == 0]
        held, last = codes[-1:], keys[-1]
        packed += kept.tobytes()
        paired[kept >> 1] = True
        sessions += int(np.count_nonzero(kept & 1))
    held = held[held & 1 == 0]
    packed += held.tobytes()
    paired[held >> 1] = True
    return np.frombuffer(packed, np.int32), paired, sessions
