"""The checksums by which lines are known again, whatever their file's name or compression."""

import io
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

MARK_BYTES = 4
PART_BYTES = MARK_BYTES << 16
# So many lines in common are no chance, even if both files then go on differently.
LINES_THAT_PROVE = 100


def marks_of(lines: list[str]) -> bytes:
    return struct.pack(f"<{len(lines)}I", *map(zlib.crc32, map(str.encode, lines)))


class Marks:
    """The marks of a file's lines, kept on disk so that memory does not grow with the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.lines = 0

    def add(self, marks: bytes) -> None:
        self.file.seek(0, io.SEEK_END)
        self.file.write(marks)
        self.lines += len(marks) // MARK_BYTES

    def parts(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(lambda: self.file.read(PART_BYTES), b"")


@contextmanager
def new_marks(parts: Iterable[bytes] = ()) -> Iterator[Marks]:
    with tempfile.TemporaryFile() as file:
        marks = Marks(file)
        for part in parts:
            marks.add(part)
        yield marks
