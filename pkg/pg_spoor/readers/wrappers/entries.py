"""What a wrapper is, and what it holds."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pg_spoor.readers.source import Record, Source


class Entry(NamedTuple):
    """`text` may have several lines. If `partial`, it goes on in the stream's next entry."""

    line: int
    text: str
    stream: str = ""  # The container, program or log that wrote it.
    time: str | None = None
    partial: bool = False
    continues: bool = False  # It is a further line of the entry before.


class Wrapper(NamedTuple):
    """`fits` sees a file's first lines. `resumable` is as in a Reader."""

    name: str
    fits: Callable[[list[str]], bool]
    entries: Callable[[Iterable[str], Source], Iterator[Entry]]
    resumable: bool = True


class Line(str):
    """A line out of a wrapper, with what the wrapper said about it."""

    __slots__ = ("continues", "stream", "time")
    continues: bool
    stream: str
    time: str | None


def most_fit(head: list[str], fits: Callable[[str], object]) -> bool:
    """The file begins in this way, or it goes on so after a title."""
    lines = [line for line in head[:200] if line.strip()][:50]
    if not lines or fits(lines[0]):
        return bool(lines)
    # After a line of a log, they are more likely to be part of its statement.
    share = 0.8 if re.search(r"\d:\d\d:\d\d.*[\t,]", lines[0][:100]) and lines[0][0] != "{" else 0.5
    return sum(map(bool, map(fits, lines))) >= share * len(lines)


def whole(entries: Iterable[Entry], source: Source) -> Iterator[Entry]:
    """Joins the pieces into which container runtimes cut a long line."""
    begun: dict[str, tuple[Entry, Record]] = {}
    for entry in entries:
        if entry.stream in begun:
            begun[entry.stream][1].add(entry.text)
        elif entry.partial:
            begun[entry.stream] = entry, Record(source, entry.line, entry.text)
        else:
            yield entry
            continue
        if not entry.partial:
            first, text = begun.pop(entry.stream)
            yield first._replace(text=str(text))
    for first, text in begun.values():
        yield first._replace(text=str(text))
