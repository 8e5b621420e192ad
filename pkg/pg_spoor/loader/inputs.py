"""Opens the files of a load, and puts them in order."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.loader.marks import Marks
from pg_spoor.loader.outline import Outline, seconds
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.formats import choose
from pg_spoor.readers.records import EVENT_TABLE, Batch, Event, Format, Options, Reader, one_by_one
from pg_spoor.readers.source import Source, rereadable

BATCH_EVENTS = 1000


@dataclass(frozen=True)
class Input:
    path: Path
    options: Options
    format: Format
    source: Source
    reader: Reader

    @property
    def is_piped(self) -> bool:
        return self.source.path != self.path

    @property
    def is_export(self) -> bool:
        """Its rows are known by their content. Rows without times recur, so those are not."""
        if self.reader.layout.name == EVENT_TABLE.name:
            return bool(self.reader.settled.get("ts"))
        return self.reader.is_export or self.shares_lines

    @cached_property
    def shares_lines(self) -> bool:
        """Whether a line holds several events, as a JSON array may."""
        return 2 * len({event.line for event in self.first_events}) <= len(self.first_events) > 0

    @cached_property
    def first_events(self) -> list[Event]:
        lines = self.source.head[:300] if self.reader.resumable else self.source.lines()
        return sorted(itertools.islice(self._events(lines), 100))

    @cached_property
    def start(self) -> float | None:
        times = (seconds(event.ts) for event in self.first_events)
        return next((time for time in times if time is not None), None)

    @cached_property
    def marks(self) -> Marks:
        marks = Marks()
        for lines in self.source.blocks():
            marks.add(lines)
        return marks

    @cached_property
    def outline(self) -> Outline:
        """This takes a reading of the whole file, which most loads do without."""
        outline = Outline(self.is_piped)
        for batch in self.batches():
            outline.see(batch)
        return outline

    def batches(self) -> Iterator[Batch]:
        events = self._events(self.source.lines())
        while batch := Batch.of(itertools.islice(events, BATCH_EVENTS)):
            yield batch

    def _events(self, lines: Iterable[str]) -> Iterator[Event]:
        records = one_by_one(self.reader.read(lines, Connections()))
        return (each for each in records if isinstance(each, Event))


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def open_sources(
    paths: Sequence[Path], options: Options, cleanup: ExitStack
) -> list[tuple[Path, Source]]:
    """The files that are not empty."""
    sources = []
    for path in paths:
        with blamed_on(path):
            copy = rereadable(path, options.record_limit, cleanup)
            source = Source(copy, options.encoding, options.record_limit)
            if any("".join(lines).strip() for lines in source.blocks()):
                sources.append((path, source))
    if not sources:
        raise InputError(f"{paths[0]} is empty" if paths else "no file was given")
    return sources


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
            if (file := Input(path, options, *choose(source, options))).first_events:
                return file
    file = Input(path, own, *choose(source, own))
    file.first_events  # noqa: B018  # Reading them settles how the times are spelled.
    return file
