"""Knows rows by their content, wherever they stand in a file."""

import hashlib
from collections.abc import Iterable

DIGEST_BYTES = 8
# A digest's first five bytes stand for the time, actor and event alone.
OTHER_BITS = 24


def digests_of(rows: Iterable[tuple[tuple[object, ...], tuple[object, ...]]]) -> bytes:
    """Each row is its time, actor and event, and then its other values."""
    parts = []
    for core, others in rows:
        digest = hashlib.blake2b(ascii(core).encode(), digest_size=DIGEST_BYTES)
        parts.append(digest.digest()[:5])
        digest.update(ascii(others).encode())
        parts.append(digest.digest()[5:])
    return b"".join(parts)


class KnownRows:
    """Each known row answers for one equal row of a file, so identical rows are separate events."""

    def __init__(self, digests: bytes) -> None:
        import numpy as np  # It is slow to import, and a first load does without it.

        self._sorted = np.sort(np.frombuffer(digests, ">u8").astype(np.uint64))
        self._used = np.zeros(len(self._sorted), np.int32)
        # Of the new rows, those that differ from a known one only in their other values.
        self.altered = 0

    def take(self, digests: bytes) -> list[bool]:
        """Whether each is known."""
        import numpy as np

        asked = np.frombuffer(digests, ">u8").astype(np.uint64)
        first, stop = (self._sorted.searchsorted(asked, side) for side in ("left", "right"))
        known = np.zeros(len(asked), bool)
        for row in np.flatnonzero(first < stop).tolist():
            self._used[first[row]] += 1
            known[row] = self._used[first[row]] <= stop[row] - first[row]
        others = np.uint64((1 << OTHER_BITS) - 1)
        unseen = asked[first == stop]
        alike = self._sorted.searchsorted(unseen | others, "right") > self._sorted.searchsorted(
            unseen & ~others
        )
        self.altered += int(alike.sum())
        return list(known.tolist())
