"""One pass over a file, which leaves out the lines that an earlier load has read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from pg_spoor.base.errors import InputError
from pg_spoor.loader.history import Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.results import LoadedFile
from pg_spoor.readers.arrays import Integers
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import ACCESS_LOG, HEADER_FOR_PEER, Batch, Caution, Rejected

MOST_REJECTED_LINES = 100_000
# Of a log that has grown: the first lines may hold a header, and the last a record's start.
LINES_READ_AGAIN = 100


class Scan:
    """`batches` yields the events after those of the `base`, a load that the file begins with.

    The public attributes hold what else the pass has found, once it is over.
    """

    def __init__(self, file: Input, base: Load | None) -> None:
        self._file, self._base = file, base
        self.result = LoadedFile(file.path, file.format.name)
        self.connections = Connections()
        self.rejected_lines: list[int] = []
        self.header_lines: list[int] = []
        self.is_forwarded = False
        self._event_count = 0
        # The base's lines end at `_known_until`, but a few of them may give something new now.
        self._known_until = 0
        self._lines_to_retry: list[int] = []
        if base and (beginning := base.beginning):
            self._known_until = beginning.last_line
            self._lines_to_retry = [event.line for event in base.open_events]
            rejected = [line for line in beginning.rejected if line <= beginning.last_line]
            if beginning.options == file.options_checksum:
                self.rejected_lines += rejected
            else:
                self._lines_to_retry += rejected
        self.last_event_line = self._known_until

    def batches(self) -> Iterator[Batch]:
        lines, skipped = self._file.source.lines(), self._lines_to_skip()
        unskipped = chain(islice(lines, LINES_READ_AGAIN), islice(lines, skipped, None))
        for record in self._file.reader.read(unskipped, self.connections):
            if isinstance(record, Batch):
                yield self._unknown(replace(record, lines=_in_whole_file(record.lines, skipped)))
            elif isinstance(record, Caution):
                self.result.warn(record.text)
                self.is_forwarded |= record is HEADER_FOR_PEER
            elif isinstance(record, Rejected):
                line = int(_in_whole_file(np.array(record.line), skipped))
                self._reject(record._replace(line=line))
            else:
                self.header_lines.append(record.line)
        if self._base and not self._file.begins_with(self._base.beginning):
            raise InputError("it was rotated or cut while it was being read; load it again")

    def _lines_to_skip(self) -> int:
        """What a line of a query log means rests on the earlier lines, so none is skipped there."""
        if self._file.reader.layout.name != ACCESS_LOG.name:
            return 0
        first_needed = min([self._known_until, *self._lines_to_retry])
        return max(first_needed - 2 * LINES_READ_AGAIN, 0)

    def _unknown(self, batch: Batch) -> Batch:
        self.last_event_line = max(self.last_event_line, int(batch.lines.max(initial=0)))
        is_unknown = (batch.lines > self._known_until) | np.isin(batch.lines, self._lines_to_retry)
        self._event_count += int(is_unknown.sum())
        return batch.where(is_unknown)

    def _reject(self, rejected: Rejected) -> None:
        if rejected.line > self._known_until:
            self.result.reject(rejected)
        if len(self.rejected_lines) < MOST_REJECTED_LINES:
            self.rejected_lines.append(rejected.line)
        if self.result.rejected > max(MOST_REJECTED_LINES, 100 * self._event_count):
            raise InputError(
                f"nearly all of its first {rejected.line:,} lines were rejected: {rejected.reason}"
            )


def _in_whole_file(lines: Integers, skipped: int) -> Integers:
    """The reader counted the lines without those that were skipped after the first few."""
    return lines + skipped * (lines > LINES_READ_AGAIN)
