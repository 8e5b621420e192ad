"""Opens the files of a load, and puts them in order."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pg_spoor.errors import InputError
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.formats import choose
from pg_spoor.readers.records import Caution, Format, Options, Reader, Rejected
from pg_spoor.readers.source import Source, rereadable


@dataclass(frozen=True)
class Input:
    path: Path
    format: Format
    source: Source
    reader: Reader
    first_time: datetime | None


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def open_inputs(paths: Sequence[Path], options: Options, cleanup: ExitStack) -> list[Input]:
    """The files that are not empty, oldest first, so that ids follow time across rotated logs."""
    inputs = []
    for path in paths:
        with blamed_on(path):
            copy = rereadable(path, options.record_limit, cleanup)
            source = Source(copy, options.encoding, options.record_limit)
            if any(map(str.strip, source.lines())):
                found, source, reader = choose(source, options)
                first_time = _first_time(source, reader) if len(paths) > 1 else None
                inputs.append(Input(path, found, source, reader, first_time))
    if not inputs:
        raise InputError(f"{paths[0]} is empty" if paths else "no file was given")
    for each in inputs:
        if each.reader.layout.name != (kind := inputs[0].reader.layout.name):
            raise InputError(
                f"{each.path} ({each.reader.layout.name}) and {inputs[0].path} ({kind}) "
                "are of different kinds; load each into a table of its own"
            )
    return sorted(inputs, key=lambda each: (not each.first_time, each.first_time or 0))


def _first_time(source: Source, reader: Reader) -> datetime | None:
    records = reader.read(source.lines(), Connections())
    events = (each for each in records if not isinstance(each, Rejected | Caution))
    times = (event[1] for event in itertools.islice(events, 10) if event[1])
    return min((datetime.fromisoformat(str(time)) for time in times), default=None)
