"""The rule for "loaded before": an event is added if the file has more like it than were loaded.

Two servers' logs can have lines in common, such as health checks. So a log is compared only with
the loads that are of the same log: one holds the other, or one goes on from the other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from pg_spoor.base.errors import InputError
from pg_spoor.loader.digests import OTHER_BITS, Digests, found_in
from pg_spoor.loader.history import Events, History, Load, OpenEvent, joined
from pg_spoor.loader.staging import Stage, Staged
from pg_spoor.readers.arrays import Flags, Integers
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG

# Health checks repeat a few lines. A log that has this many different lines in common with an
# earlier one, and this share of the events where they overlap, is the same log.
VARIED_LINES, COPIED_SHARE = 20, 0.9
# With this many rows that differ from earlier ones only in other columns, an export was edited.
FEWEST_EDITED_ROWS = 20


@dataclass(frozen=True)
class Match:
    """How some `loads` compare with the `events` that stand at these `places` in a staged file."""

    places: Integers
    events: Events
    loads: list[Load]
    # For each of the events, whether the loads have it.
    known: Flags
    # The loads' closed events that the file lacks.
    missing: Events
    # The loads' open events that the file has, by their index in `events`, and those that it lacks.
    completed: dict[int, OpenEvent]
    still_open: list[OpenEvent]

    def missing_times(self) -> np.ndarray:
        return np.append(self.missing.times, [each.time for each in self.still_open])


class Comparison:
    """Compares `events`, which stand at `places` in a staged file, with the history."""

    def __init__(self, stage: Stage, places: Integers, events: Events, history: History) -> None:
        self._stage, self._places, self._events, self._history = stage, places, events, history

    def run(self) -> Match:
        """Tries each load from the same time alone, and then matches all that the file repeats."""
        times, base, reader = self._events.times, self._stage.base, self._stage.file.reader
        span = (int(times.min()), int(times.max())) if len(times) else None
        loads = (load for load in self._history.loads if load is not base)
        others = [load for load in loads if span and load.overlaps(*span)]
        is_table_with_times = reader.layout.name == EVENT_TABLE.name and reader.is_export
        repeated = []
        for load in others:
            if not (is_table_with_times or load.open_events or self._shares_any(load)):
                continue
            match = self._match([load])
            if is_table_with_times:
                self._refuse_edited_rows(match)
            if match.known.any() and (is_table_with_times or self._is_same_log(match)):
                repeated.append(match)
        if len(repeated) == 1 and not base:
            return repeated[0]
        return self._match([*filter(None, [base]), *(match.loads[0] for match in repeated)])

    @cached_property
    def _sorted_digests(self) -> Digests:
        return np.sort(self._events.digests)

    def _shares_any(self, load: Load) -> bool:
        ours, theirs = self._sorted_digests, self._history.closed_events(load).digests
        return bool((ours.take(ours.searchsorted(theirs), mode="clip") == theirs).any())

    def _match(self, loads: list[Load]) -> Match:
        """The closed events of the base were not staged, so they are left out here too."""
        others = (load for load in loads if load is not self._stage.base)
        closed = joined(map(self._history.closed_events, others))
        known = found_in(self._events.digests, closed.digests)
        missing = closed[~found_in(closed.digests, self._events.digests[known])]
        opened = [event for load in loads for event in load.open_events]
        completed = self._completed(opened, known)
        known[list(completed)] = True
        ids = {event.id for event in completed.values()}
        still_open = [event for event in opened if event.id not in ids]
        match = Match(self._places, self._events, loads, known, missing, completed, still_open)
        # An older copy of a log may end within a line that the loads have whole.
        if self._stage.file.source.ends_within_line and not self._stage.file.reader.is_export:
            known[-1:] |= np.isin(self._events.times[-1:], match.missing_times())
        return match

    def _completed(self, opened: list[OpenEvent], known: Flags) -> dict[int, OpenEvent]:
        """For each open event, the first unknown one of its time that is the same or longer."""
        if not opened:
            return {}
        times = self._events.times
        indices = np.flatnonzero(~known & np.isin(times, [event.time for event in opened]))
        candidates: dict[int, dict[int, Staged]] = {}
        for index, staged in zip(indices, self._stage.each(self._places[indices]), strict=True):
            candidates.setdefault(int(times[index]), {})[int(index)] = staged
        completed = {}
        for event in opened:
            alike = candidates.get(event.time, {})
            same = [index for index in alike if int(self._events.digests[index]) == event.digest]
            longer = (index for index in alike if _begins_as(alike[index], event))
            if (found := next(iter(same or longer), None)) is not None:
                completed[found] = event
                del alike[found]
        return completed

    def _is_same_log(self, match: Match) -> bool:
        """Whether the events in common show one log, and not two servers' health checks."""
        times, base = self._events.times, self._stage.base
        only_in_file, only_in_load = times[~match.known], match.missing_times()
        if base:  # Its events are this file's too, and all that is needed of them is their span.
            only_in_file = np.append(only_in_file, [base.earliest, base.latest])
        one_holds_the_other = not (len(only_in_file) and len(only_in_load))
        if one_holds_the_other:
            return True
        first, last = times[match.known].min(), times[match.known].max()
        if first == last and self._may_lie_across_rotation(match.known):
            return False
        one_goes_on_from_the_other = any(
            earlier.max() <= first and last <= later.min()
            for earlier, later in [(only_in_load, only_in_file), (only_in_file, only_in_load)]
        )
        return one_goes_on_from_the_other or self._is_edited_copy(match, first, last)

    def _is_edited_copy(self, match: Match, first: int, last: int) -> bool:
        """Whether, from the `first` time in common to the `last`, they differ in few events."""
        shared, missing = np.flatnonzero(match.known), match.missing_times()
        # Times may be out of order, so the file's own events among the shared are found by place.
        added = shared[-1] - shared[0] + 1 - len(shared)
        removed = np.count_nonzero((first <= missing) & (missing <= last))
        # Lines that were only added or only removed are a filter's work, and do not count.
        is_nearly_all = len(shared) >= COPIED_SHARE * (len(shared) + min(added, removed))
        return bool(is_nearly_all) and self._is_varied(match.known)

    def _may_lie_across_rotation(self, which: Flags) -> bool:
        """A rotation may fall between two equal lines, unless their connection begins after it."""
        reader, fresh = self._stage.file.reader, self._stage.connections.fresh
        if reader.layout.name == QUERY_LOG.name and not reader.is_export:
            return any(each.texts[1] not in fresh for each in self._stage.each(self._places[which]))
        return not reader.is_export

    def _is_varied(self, which: Flags) -> bool:
        wanted = np.zeros(len(self._stage.events), bool)
        wanted[self._places[which]] = True
        lines: set[str] = set()
        for _, rows in self._stage.batches(wanted):
            lines.update(pc.replace_substring_regex(rows["raw"], r"\d+", "").unique().to_pylist())
            if len(lines) >= VARIED_LINES:
                return True
        return False

    def _refuse_edited_rows(self, match: Match) -> None:
        new = self._events.digests[~match.known]
        edited = np.count_nonzero(np.isin(new & ~OTHER_BITS, match.missing.digests & ~OTHER_BITS))
        if edited >= FEWEST_EDITED_ROWS and 2 * edited > len(new):
            raise InputError(
                f"{edited:,} of its rows have the time, actor and event of earlier ones, but "
                "differ in other columns; if they are other events, keep them apart with --source, "
                "and otherwise empty the table with TRUNCATE"
            )


def checksum(values: object) -> int:
    return xxh3_64_intdigest(ascii(values).encode())


def _begins_as(staged: Staged, event: OpenEvent) -> bool:
    pairs = zip(staged.texts, event.text_lengths, strict=False)
    return checksum([text[:length] for text, length in pairs]) == event.texts_checksum
