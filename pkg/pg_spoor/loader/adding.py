"""Adds one file to the table and to its history."""

import tempfile

import numpy as np
from psycopg.types.range import Int8Range

from pg_spoor.base.wording import counted
from pg_spoor.loader.digests import digests_of, found_in
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.matching import Match, checksum
from pg_spoor.loader.recording import load_of
from pg_spoor.loader.released import ReleasedLoads
from pg_spoor.loader.repeats import match_with_history
from pg_spoor.loader.results import LoadedFile
from pg_spoor.loader.servers import Servers
from pg_spoor.loader.staging import Stage
from pg_spoor.loader.target import Target
from pg_spoor.loader.writer import Writer
from pg_spoor.readers.arrays import Flags, Integers
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG
from pg_spoor.readers.times import JITTER

# A table is newest first if so many of the steps in its time go back.
BACKWARD_SHARE = 0.8
EDITED = (
    "took {} for earlier ones with the same time, actor and event, though other columns differ; "
    "the table keeps the earlier values, and --again would add the rows"
)
JOINED = (
    "its times step back, as in logs that were joined; connections are followed in the order of "
    "the lines, so name the files one by one"
)


class Adder:
    def __init__(self, target: Target, history: History, writer: Writer, first: Input) -> None:
        self._target, self._history, self._writer = target, history, writer
        self._released = ReleasedLoads(target, history, writer)
        self._servers = Servers(target, history, self._released)
        # Rows are compared in the first file's columns, so one that is added changes nothing.
        layout = first.reader.layout
        own = list(layout.extra_columns) if layout.name == EVENT_TABLE.name else []
        self.compared: list[str] = history.reading.get("compared", own)

    def add(self, file: Input) -> LoadedFile:
        base = None if file.options.again else file.longest_beginning(self._history.loads)
        if base and file.is_all_of(base.beginning):
            return LoadedFile(file.path, file.format.name, earlier=base.events)
        with tempfile.TemporaryFile(prefix="spoor-") as spool:
            stage = Stage(file, base if file.reader.resumable else None, self.compared, spool)
            self._add_new_events(stage)
        result = stage.scan.result
        result.earlier = len(stage.events) - result.events
        if stage.base:
            result.earlier += stage.base.events - len(stage.base.open_events)
        is_in_order = np.diff(stage.events.times).min(initial=0) >= -JITTER.total_seconds() * 1e6
        if file.reader.layout.name == QUERY_LOG.name and not is_in_order:
            result.warn(JOINED)
        return result

    def _add_new_events(self, stage: Stage) -> None:
        in_released = self._released.known_events(stage)
        not_in_table = self._not_in_table(stage) if stage.file.options.again else None
        for part in stage.parts():
            match = match_with_history(stage, part.where(~in_released[part.places]), self._history)
            if not_in_table is not None:
                is_new = stage.flagged(part.places) & not_in_table
            else:
                is_new = stage.flagged(match.part.places[~match.known])
                if edited := int(np.count_nonzero(match.known & ~match.same)):
                    stage.scan.result.warn(EDITED.format(counted(edited, "row")))
            self._write_and_record(stage, match, is_new)

    def _not_in_table(self, stage: Stage) -> Flags:
        """For --again: the events that the table lacks now, whatever its history says."""
        layout = stage.file.reader.layout
        rows = self._target.rows(self._history.own_ids(), layout, self.compared)
        present = [
            np.zeros(0, np.uint64),
            *(digests_of(each, layout, self.compared) for each in rows),
        ]
        return ~found_in(stage.events.digests, np.concatenate(present))

    def _write_and_record(self, stage: Stage, match: Match, is_new: Flags) -> None:
        first_id = self._target.last_id + 1
        ids = self._new_ids(stage, is_new)
        server, actors = self._servers.names(stage, match.loads, is_new)
        self._writer.append(stage, ids, actors)
        stage.scan.result.events += int(is_new.sum())
        self._complete_open_events(stage, match)
        if not (is_new.any() or len(match.part.events) or match.loads):
            return
        load = load_of(stage, match, ids)
        load.ids, load.server = [Int8Range(first_id, self._target.last_id + 1)], server
        self._history.add(load, match.loads)
        if load.is_forwarded:
            self._target.mark_forwarded(load.ids)

    def _new_ids(self, stage: Stage, is_new: Flags) -> Integers:
        """The id of the event at each place, or 0 if it is not new."""
        order = np.flatnonzero(is_new)
        if stage.file.reader.layout.name == EVENT_TABLE.name:
            order = order[_order_within_times(stage.events.times, order)]
        ids = np.zeros(len(is_new), np.int64)
        ids[order] = self._target.last_id + 1 + np.arange(len(order))
        self._target.last_id += len(order)
        return ids

    def _complete_open_events(self, stage: Stage, match: Match) -> None:
        places = match.part.places
        by_place = {int(places[index]): event for index, event in match.completed.items()}
        for staged in stage.each(np.fromiter(by_place, np.int64)):
            if checksum(staged.row) != by_place[staged.place].row_checksum:
                self._writer.amend(stage.file.reader.layout, staged.row, by_place[staged.place].id)


def _order_within_times(times: Integers, places: Integers) -> Integers:
    """Ids break ties in time. In a table that is newest first, the later row happened first."""
    steps = np.diff(times)
    if np.count_nonzero(steps < 0) <= BACKWARD_SHARE * np.count_nonzero(steps):
        return np.arange(len(places))
    run_of_equal_times = np.cumsum(np.append(0, steps != 0))
    return np.lexsort((-places, run_of_equal_times[places]))
