"""The checksums by which a log's lines are known again, whatever its name or compression."""

import struct
import zlib
from collections.abc import Iterator

MARK_BYTES = 4


class Marks(bytearray):
    """The CRC-32 of each line. Lines count from 1."""

    @property
    def lines(self) -> int:
        return len(self) // MARK_BYTES

    def add(self, lines: list[str]) -> "Marks":
        self.extend(struct.pack(f"<{len(lines)}I", *map(zlib.crc32, map(str.encode, lines))))
        return self

    def of(self, line: int, count: int = 1) -> bytes:
        return bytes(self[(line - 1) * MARK_BYTES : (line - 1 + count) * MARK_BYTES])

    def may_hold(self, mark: bytes) -> bool:
        """Quicker than `places`, and wrong only by rare chance."""
        return self.find(mark) >= 0

    def places(self, mark: bytes) -> Iterator[int]:
        place = -1
        while mark and (place := self.find(mark, place + 1)) >= 0:
            if place % MARK_BYTES == 0:
                yield place // MARK_BYTES + 1
