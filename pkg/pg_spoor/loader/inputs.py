"""Opens the files of a load, and puts them in order."""

import math
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.loader.history import Beginning, Load
from pg_spoor.loader.results import LoadedFile
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.formats import choose, source_of, zipped_sources
from pg_spoor.readers.records import Batch, Format, Options, Reader
from pg_spoor.readers.source import Source, rereadable
from pg_spoor.readers.tables.events import holds_properties

FIRST_LINES = 300
NO_EVENTS = "it holds the properties of Umami's events or sessions, and so is left out"


@dataclass(frozen=True)
class Input:
    path: Path
    options: Options
    source: Source
    format: Format
    reader: Reader

    @cached_property
    def first_times(self) -> list[datetime | None]:
        """Those of its first few events. Reading them also settles the format of its times."""
        lines = self.source.head[:FIRST_LINES] if self.reader.resumable else self.source.lines()
        records = self.reader.read(lines, Connections())
        batches = (each for each in records if isinstance(each, Batch) and len(each.rows))
        return next((each.rows["ts"][:FIRST_LINES].to_pylist() for each in batches), [])

    @property
    def start(self) -> float | None:
        return next((time.timestamp() for time in self.first_times if time), None)

    @property
    def options_checksum(self) -> str:
        return str(zlib.crc32(repr({**vars(self.options), "settled": None}).encode()))

    def longest_beginning(self, loads: list[Load]) -> Load | None:
        """Of the loads whose whole file this one begins with, the longest."""
        lengths = {load: load.beginning.length for load in loads if load.beginning}
        if lengths:
            self.source.lengths = set(lengths.values())
            deque(self.source.unpacked(), maxlen=0)
        begun = [load for load in lengths if self.begins_with(load.beginning)]
        return max(begun, key=lengths.__getitem__, default=None)

    def begins_with(self, beginning: Beginning | None) -> bool:
        return bool(beginning and self.source.checksums.get(beginning.length) == beginning.checksum)

    def is_all_of(self, beginning: Beginning | None) -> bool:
        """Whether reading the file again could give nothing new."""
        if not beginning or beginning.length < max(self.source.checksums):
            return False
        return beginning.options == self.options_checksum or not beginning.rejected


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def open_sources(
    paths: Sequence[Path], options: Options, cleanup: ExitStack
) -> tuple[list[tuple[Path, Source]], list[LoadedFile]]:
    """The files that may have events, each with its name, and those that are left out."""
    named: list[tuple[Path, Source]] = []
    for path in paths:
        with blamed_on(path):
            on_disk = rereadable(path, options.record_limit, cleanup)
            zipped = zipped_sources(on_disk, path, options, cleanup)
            named += [(each.path, each) for each in zipped] or [(path, source_of(on_disk, options))]
    sources, left_out = [], []
    for path, source in named:
        with blamed_on(path):
            if not any(map(str.strip, source.lines())):
                left_out.append(LoadedFile(path, "empty", warnings=["it is empty"]))
            elif len(named) > 1 and holds_properties(source.head):
                left_out.append(LoadedFile(path, "csv", warnings=[NO_EVENTS]))
            else:
                sources.append((path, source))
    if not sources:
        reasons = (f"{file.path} {file.warnings[0].removeprefix('it ')}" for file in left_out)
        raise InputError(next(reasons, f"{paths[0]} is empty" if paths else "no file was given"))
    return sources, left_out


def open_inputs(
    sources: list[tuple[Path, Source]], options: Options, given: Options
) -> list[Input]:
    """Oldest first, so that ids follow time across rotated logs."""
    inputs: list[Input] = []
    for path, source in sources:
        with blamed_on(path):
            inputs.append(file := _open(path, source, options, given))
            options = replace(options, settled={**options.settled, **file.reader.settled})
        if file.reader.layout.name != (kind := inputs[0].reader.layout.name):
            raise InputError(
                f"{path} ({file.reader.layout.name}) and {inputs[0].path} ({kind}) "
                "are of different kinds; load each into a table of its own"
            )
    return sorted(inputs, key=lambda each: each.start or math.inf)


def _open(path: Path, source: Source, options: Options, given: Options) -> Input:
    """A server's format string is taken from an earlier load only where it still fits."""
    own = replace(options, log_format=given.log_format, log_line_prefix=given.log_line_prefix)
    if own != options:
        with suppress(InputError):
            if (file := Input(path, options, source, *choose(source, options))).first_times:
                return file
    file = Input(path, own, source, *choose(source, own))
    _ = file.first_times  # The next file must know the format of this one's times.
    return file
