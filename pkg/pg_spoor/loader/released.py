"""Recognises the events that releases up to 0.2.1 loaded. No other module knows their format.

They kept a CRC-32 of each of a log's lines, and a BLAKE2 digest of each of an export's rows.
Today's digests can be made only from a file or from the table's rows. A migration has no files, and
rows may have been pruned, which must not come back. So these records stay until TRUNCATE.
"""

import hashlib
import zlib

import numpy as np
from psycopg import sql

from pg_spoor.base.queries import Row
from pg_spoor.loader.digests import OTHER_BITS, Digests, found_in
from pg_spoor.loader.history import History
from pg_spoor.loader.staging import Stage
from pg_spoor.loader.target import Target
from pg_spoor.loader.writer import Writer
from pg_spoor.readers.arrays import Flags, microseconds
from pg_spoor.readers.records import EVENT_TABLE
from pg_spoor.readers.tables.binary import Parquet

# The times of a release's load may have been read in another zone.
MARGIN_SECONDS = 86_400
NO_LINE = 1 << 32  # No CRC-32 is as large.
FIRST_EVENTS = 100
LINE_CHECKSUMS = "SELECT marks FROM spoor._load_marks WHERE load_id = %s ORDER BY part"
OPEN_ROWS = """
SELECT id, (extract(epoch FROM ts) * 1000000)::bigint, raw FROM {}
WHERE id = ANY({}::bigint[]) AND ts IS NOT NULL AND raw <> ''
"""


class ReleasedLoads:
    def __init__(self, target: Target, history: History, writer: Writer) -> None:
        self._target, self._history, self._writer = target, history, writer

    def known_events(self, stage: Stage) -> Flags:
        """Which of the staged events they have. Any that were open are completed."""
        known, every = np.zeros(len(stage.events), bool), self._history.released
        if not (loads := [load for load in every if _may_share(load["outline"], stage)]):
            return known
        # One load has the digests of all the files that were loaded with it.
        if rows := b"".join(self._history.stored([load["id"] for load in every])):
            loaded = np.frombuffer(rows, ">u8") & ~OTHER_BITS
            for no_actor in None, "null":  # They took that word for an actor's name.
                known |= found_in(_row_digests(stage, no_actor), loaded)
        lines = [each for each in map(self._loaded_lines, loads) if len(each)]
        if lines and not isinstance(stage.file.source, Parquet):
            known |= _known_lines(stage, lines)[stage.lines - 1]
        open_ids = [event[1] for load in loads for event in load["outline"]["open_events"]]
        known[self._complete_open_events(stage, open_ids)] = True
        return known

    def server_of(self, stage: Stage) -> str | None:
        """That of the query log which began as this one does."""
        first_times = stage.events.times[:FIRST_EVENTS]
        for outline in (load["outline"] for load in self._history.released):
            if outline["earliest"] and round(outline["earliest"] * 1e6) in first_times:
                return str(outline["server"])
        return None

    def _loaded_lines(self, load: Row) -> Digests:
        """A line that was rejected, or that follows the last event, may give an event now."""
        parts = self._target.conn.execute(LINE_CHECKSUMS, [load["id"]], binary=True)
        checksums = np.frombuffer(b"".join(part for (part,) in parts), "<u4").astype(np.uint64)
        rejected = np.array(load["outline"]["rejected"], np.int64)
        checksums[rejected[rejected <= len(checksums)] - 1] = NO_LINE
        return checksums[: load["outline"]["last_line"]]

    def _complete_open_events(self, stage: Stage, ids: list[int]) -> list[int]:
        """Returns the places of the events that alone have such a row's time and beginning."""
        query = sql.SQL(OPEN_ROWS).format(self._target.table, ids)
        opened, times = self._target.conn.execute(query).fetchall(), stage.events.times
        candidates = stage.each(np.flatnonzero(np.isin(times, [time for _, time, _ in opened])))
        places = []
        for event_id, time, raw in opened:
            at_that_time = (each for each in candidates if times[each.place] == time)
            longer = [each for each in at_that_time if each.row["raw"].startswith(raw)]
            if len(longer) == 1:
                places.append(longer[0].place)
                self._writer.amend(stage.file.reader.layout, longer[0].row, event_id)
        return places


def _may_share(outline: Row, stage: Stage) -> bool:
    times = stage.events.times
    if not (times.any() and outline["latest"]):
        return len(times) > 0
    first, last = times.min() / 1e6 - MARGIN_SECONDS, times.max() / 1e6 + MARGIN_SECONDS
    return bool(outline["earliest"] <= last and first <= outline["latest"])


def _begin_alike(own: Digests, loaded: Digests) -> bool:
    """The last line of the shorter may be half written."""
    whole = min(len(own), len(loaded)) - 1
    return bool(np.all((own[:whole] == loaded[:whole]) | (loaded[:whole] == NO_LINE)))


def _known_lines(stage: Stage, loads: list[Digests]) -> Flags:
    own = np.fromiter(map(zlib.crc32, map(str.encode, stage.file.source.lines())), np.uint64)
    if not stage.events.times.any():  # Such rows recur, so the files must begin alike.
        loads = [each for each in loads if _begin_alike(own, each)]
    known = found_in(own, np.concatenate([own[:0], *loads]))
    if min(map(len, [own, *loads])) > 1 and not stage.file.reader.is_export:
        # A lone line may agree by chance, or stand on both sides of a rotation.
        known &= np.append(known[1:], False) | np.append(False, known[:-1])
    return known


def _row_digests(stage: Stage, no_actor: str | None) -> Digests:
    """Only the five bytes that stand for the time, the actor and the event."""
    is_table = stage.file.reader.layout.name == EVENT_TABLE.name
    digests = np.zeros(len(stage.events), np.uint64)
    for places, rows in stage.batches(np.ones(len(digests), bool)):
        times = [each / 10**6 or None for each in microseconds(rows["ts"]).tolist()]
        actors, raws = rows["actor"].to_pylist(), rows["raw"].to_pylist()
        for place, time, actor, raw in zip(places, times, actors, raws, strict=True):
            values = (time, actor or no_actor, raw) if is_table else (time, raw, "")
            digest = hashlib.blake2b(ascii(values).encode(), digest_size=8).digest()
            digests[place] = int.from_bytes(digest, "big")
    return digests & ~OTHER_BITS
