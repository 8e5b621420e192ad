"""Opens the files of a load, and puts them in order."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.loader.outline import Outline
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.formats import choose
from pg_spoor.readers.records import EVENT_TABLE, Event, Format, Options, Reader
from pg_spoor.readers.source import Source, rereadable


@dataclass(frozen=True)
class Input:
    path: Path
    format: Format
    source: Source
    reader: Reader
    # Of its first few events.
    beginning: Outline

    @property
    def is_in_any_order(self) -> bool:
        """A server's own file runs forward in time, unlike joined logs or a table."""
        return self.beginning.piped or self.reader.layout.name == EVENT_TABLE.name

    def events(self) -> Iterator[Event]:
        records = self.reader.read(self.source.lines(), Connections())
        return (each for each in records if isinstance(each, Event))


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
                inputs.append(file := Input(path, found, source, reader, Outline(copy != path)))
                file.beginning.see(sorted(itertools.islice(file.events(), 10)))
    if not inputs:
        raise InputError(f"{paths[0]} is empty" if paths else "no file was given")
    for each in inputs:
        if each.reader.layout.name != (kind := inputs[0].reader.layout.name):
            raise InputError(
                f"{each.path} ({each.reader.layout.name}) and {inputs[0].path} ({kind}) "
                "are of different kinds; load each into a table of its own"
            )
    return sorted(inputs, key=lambda each: each.beginning.earliest or math.inf)
