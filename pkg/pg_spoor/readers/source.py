"""A file as lines of text, which can be read more than once."""

import itertools
import re
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import webencodings
import xxhash
from xopen import xopen

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say

RECORD_LIMIT_MB = 16
BLOCK_BYTES = 1 << 19  # Junk is judged a block at a time, so a smaller one would let more pass.
BATCH_CHARACTERS = 6_000_000
LINE_CHARACTERS = 50  # What a line takes in memory besides its text.
HEAD_LINES = 1000
HEAD_CHARACTERS = 1 << 20
STANDARD_INPUT = Path("-")
# Junk unpacks to hundreds of times its size, and its lines repeat. A line counts for the work that
# it takes besides its text.
JUNK_EXPANSION = 250
MOST_JUNK_BYTES = 512 << 20
JUNK_LINE_BYTES = 1000
READ_AHEAD_BYTES = 1 << 19
PROGRESS_SECONDS = 4
# After copytruncate, a server goes on writing at its old place, and NUL bytes fill the gap.
GAP = re.compile("\n\0+")


class RecordTooLong(InputError):
    def __init__(self, line: int | None, limit_mb: int) -> None:
        where = f"the record at line {line}" if line else "a record"
        super().__init__(f"{where} is over the limit of {limit_mb} MB; --record-limit raises it")


@dataclass
class Source:
    """With `strict`, bytes of another encoding are an error.

    A server's log may hold any bytes that a client sent, and keeps them as \\xNN.
    """

    path: Path
    encoding: str = "utf-8"
    limit_mb: int = RECORD_LIMIT_MB
    strict: bool = False
    # Of a file inside a zip archive. Its `path` then serves only as a name.
    member: tuple[ZipFile, ZipInfo] | None = None
    # After a full read: whether the last line has no line end, and so may yet grow.
    ends_within_line: bool = False
    # After a full read: the checksums of the first so many bytes, for each of `lengths` that the
    # file reaches and for its whole length. Compression makes no difference.
    lengths: Collection[int] = ()
    checksums: dict[int, str] = field(default_factory=dict)

    @property
    def limit(self) -> int:
        return self.limit_mb << 20

    @property
    def changed_at(self) -> datetime:
        if self.member:
            year, month, day, *_ = self.member[1].date_time
            return datetime(year, max(month, 1), max(day, 1), 23, 59)
        return datetime.fromtimestamp(self.path.stat().st_mtime)

    @cached_property
    def head(self) -> list[str]:
        """The first lines, each cut to a length that is quick to look at."""
        head: list[str] = []
        size = 0
        for line in itertools.islice(self.lines(), HEAD_LINES):
            head.append(line[:HEAD_CHARACTERS])
            if (size := size + len(line)) > HEAD_CHARACTERS:
                break
        return head

    def lines(self) -> Iterator[str]:
        """Without their line ends."""
        return itertools.chain.from_iterable(self.blocks())

    def blocks(self) -> Iterator[list[str]]:
        count, rest, line_end = 0, "", ""
        for text in self._texts():
            if "\0" in text:  # PostgreSQL's text cannot hold one.
                text = GAP.sub("\n", text) if rest else GAP.sub("\n", "\n" + text)[1:]
                text = text.replace("\0", "\\x00")
            line_end = line_end or _line_end(text)
            lines = (text.replace("\r\n", "\n") if "\r" in text else text).split(line_end or "\n")
            lines[0] = (rest.removesuffix("\r") if text[:1] == "\n" else rest) + lines[0]
            if len(lines[0]) > self.limit:
                raise RecordTooLong(count + 1, self.limit_mb)
            rest = lines.pop()
            count += len(lines)
            yield lines
        rest = rest.removesuffix("\r")
        self.ends_within_line = bool(rest)
        if rest:
            yield [rest]

    def unpacked(self) -> Iterator[bytes]:
        checksum, checksums, done = xxhash.xxh3_128(), {}, 0
        for block in _uncompressed(self):
            for length in self.lengths:
                if done < length <= done + len(block):
                    (part := checksum.copy()).update(block[: length - done])
                    checksums[length] = part.hexdigest()
            checksum.update(block)
            done += len(block)
            yield block
        self.checksums = checksums | {done: checksum.hexdigest()}

    def _texts(self) -> Iterator[str]:
        errors = "strict" if self.strict else "backslashreplace"
        decoder = webencodings.IncrementalDecoder(self.encoding, errors)
        try:
            yield from map(decoder.decode, self.unpacked())
            # A log that is being written may end within a character.
            yield decoder.decode(b"", final=self.strict)
        except UnicodeDecodeError as error:
            raise InputError(
                f"it is not {error.encoding} text; name its encoding, as in --encoding windows-1252"
            ) from None


class Record:
    """The text of a record that spans lines, held to the size limit."""

    __slots__ = ("_parts", "_size", "_source", "line")

    def __init__(self, source: Source, line: int, text: str) -> None:
        self.line = line
        self._source = source
        self._parts = [text]
        self._size = len(text)

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._size += len(text)
        if self._size > self._source.limit:
            raise RecordTooLong(self.line, self._source.limit_mb)

    def __str__(self) -> str:
        return "".join(self._parts)


def in_chunks(lines: Iterable[str]) -> Iterator[list[str]]:
    """As many lines at a time as a batch should hold."""
    remaining, chunk, size = iter(lines), [], 0
    while few := list(itertools.islice(remaining, 64)):
        chunk += few
        size += sum(map(len, few)) + LINE_CHARACTERS * len(few)
        if size > BATCH_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _line_end(text: str) -> str:
    """Spreadsheets on a Mac can end rows with CR. Elsewhere a lone CR is part of its line."""
    if "\n" not in text:
        return "\r" if "\r" in text[:-1] else ""
    is_mac = (
        "\r\n" not in text and not text.endswith("\n") and 0 <= text.find("\r") < text.find("\n")
    )
    return "\r" if is_mac and text.count("\r") >= text.count("\n") else "\n"


def rereadable(path: Path, limit_mb: int, cleanup: ExitStack) -> Path:
    """The path itself or, for standard input or a pipe, a private copy of what it delivers."""
    if path != STANDARD_INPUT and path.is_file():
        return path
    copy = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="spoor-input-"))  # noqa: SIM115
    stream = sys.stdin.buffer if path == STANDARD_INPUT else cleanup.enter_context(path.open("rb"))
    unbroken = 0
    for block in iter(lambda: stream.read(BLOCK_BYTES), b""):
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if unbroken > 4 * (limit_mb << 20):  # A character has four bytes at most.
            raise RecordTooLong(None, limit_mb)
        copy.write(block)
    copy.flush()
    return Path(copy.name)


def _uncompressed(source: Source) -> Iterator[bytes]:
    reported, unpacked, junk, path = time.monotonic(), 0, 0, source.path
    file, size, packed_share = _opened(source)
    with file:
        for block in _blocks(file):
            unpacked, done = unpacked + len(block), file.tell() * packed_share
            if unpacked > JUNK_EXPANSION * max(done - READ_AHEAD_BYTES, 0) and unpacked > done:
                lines = block.split(b"\n")
                is_junk = len(set(lines)) <= 3 + len(lines) / 100
                junk += is_junk * (len(block) + JUNK_LINE_BYTES * len(lines))
            if junk > MOST_JUNK_BYTES:
                raise InputError(
                    "it unpacks to a great many lines that are all alike, as junk does; "
                    "if it is a log, unpack it first"
                )
            yield block
            if time.monotonic() > reported + PROGRESS_SECONDS:
                say(f"Reading {path.name}: {done / max(size, done):.0%}")
                reported = time.monotonic()


def _opened(source: Source) -> tuple[IO[bytes], int, float]:
    """The file, its size on disk, and how many bytes there go to each one that is read."""
    if not source.member:
        return source.path.open("rb"), source.path.stat().st_size, 1
    archive, entry = source.member
    try:
        file = archive.open(entry)
    except (BadZipFile, RuntimeError):
        raise InputError("it is damaged, has a password, or is packed in an unknown way") from None
    return file, entry.compress_size, entry.compress_size / max(entry.file_size, 1)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    try:
        with xopen(file, "rb", threads=0) as uncompressed:
            yield from iter(lambda: uncompressed.read(BLOCK_BYTES), b"")
    # Each library that xopen may choose has a class of error of its own.
    except Exception:
        raise InputError("it is damaged or cut short") from None
