"""Tells an export's new rows from those that were loaded before, by their content."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat

from pg_spoor.base.errors import InputError
from pg_spoor.loader.digests import DIGEST_BYTES, KnownRows, digests_of
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.outline import seconds
from pg_spoor.loader.target import Target
from pg_spoor.loader.transfer import Judge
from pg_spoor.readers.records import EVENT_TABLE, Batch

FEWEST_ALTERED_ROWS = 20


class Contents:
    """Rows are compared in the first file's columns, so one that is added changes nothing.

    With --again, logs are compared in this way too, and with the rows that the table has now.
    """

    def __init__(self, first: Input, target: Target, history: History) -> None:
        self._target, self._history = target, history
        self._is_table = first.reader.layout.name == EVENT_TABLE.name
        own = list(first.reader.layout.extra_columns) if self._is_table else []
        self.compared: list[str] = history.reading.get("compared", own)
        self._earlier = history.digests()
        # These are to be saved. Release 0.1.0 kept no digests, so its rows give them.
        self.digests = bytearray(
            self._present() if first.is_export and not history.reading else b""
        )
        self._loaded: KnownRows | None = None

    def judge(self, file: Input) -> Judge | None:
        if not (file.is_export or file.options.again):
            return None
        earlier = self._earlier + self.digests
        self._loaded = loaded = KnownRows(earlier) if earlier else None
        present = KnownRows(self._present()) if file.options.again else None

        def judge(events: Batch, in_loaded_lines: list[bool]) -> list[bool]:
            digests = self._digests_of(file, events)
            known = loaded.take(digests) if loaded else [False] * len(events)
            for row, is_known in enumerate(known if file.is_export else ()):
                if not is_known:
                    self.digests += digests[row * DIGEST_BYTES : (row + 1) * DIGEST_BYTES]
            if present:  # The table does not tell which container wrote a row.
                return present.take(self._digests_of(file, replace(events, streams=())))
            return list(map(max, known, in_loaded_lines))

        return judge

    def knows_some(self, file: Input) -> bool:
        """Whether the export of a log repeats events that were loaded."""
        if not (file.is_export and (earlier := self._earlier + self.digests)):
            return False
        loaded = KnownRows(earlier)
        return any(any(loaded.take(self._digests_of(file, batch))) for batch in file.batches())

    def check(self, new_rows: int) -> None:
        altered = self._loaded.altered if self._loaded else 0
        if altered >= FEWEST_ALTERED_ROWS and 2 * altered > new_rows:
            raise InputError(
                f"{altered:,} of its rows have the time, actor and event of earlier ones, but "
                "differ in other columns; if they are other events, keep them apart with --source, "
                "and otherwise empty the table with TRUNCATE"
            )

    def _present(self) -> bytes:
        ids = [each for load in self._history.loads for each in load.ids]
        rows = self._target.rows(ids, ["actor", "raw", *self.compared]) if ids else ()
        return self._digests(rows, repeat(""))

    def _digests_of(self, file: Input, events: Batch) -> bytes:
        extras = dict(zip(file.reader.layout.extra_columns, events.extras, strict=False))
        compared = (extras.get(name, repeat(None)) for name in self.compared)
        rows = zip(map(seconds, events.times), events.actors, events.raws, *compared, strict=False)
        return self._digests(rows, events.streams or repeat(""))

    def _digests(self, rows: Iterable[Sequence[object]], streams: Iterable[str]) -> bytes:
        """A log's actors are left out, since a connection's name depends on earlier loads."""
        if self._is_table:
            return digests_of(((*row[:3],), (*row[3:],)) for row in rows)
        return digests_of(
            ((row[0], row[2], at), ()) for row, at in zip(rows, streams, strict=False)
        )
