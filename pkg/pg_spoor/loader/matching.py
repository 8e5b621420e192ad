"""The rule for "loaded before": an event is added if the file has more like it than were loaded."""

from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

from pg_spoor.loader.digests import OTHER_BITS, found_in
from pg_spoor.loader.history import Events, History, Load, OpenEvent, joined
from pg_spoor.loader.staging import Part, Stage, Staged
from pg_spoor.readers.arrays import Flags


@dataclass(frozen=True)
class Match:
    """How a `part` of a staged file compares with some earlier `loads`."""

    part: Part
    loads: list[Load]
    # For each of the part's events: whether the loads have it as it is, and whether they have a row
    # with its time, actor and event, which the file lacks, and which differs in other columns.
    same: Flags
    edited: Flags
    # The loads' closed events that the file lacks.
    missing: Events
    # The loads' open events that the file has, by their index in the part, and those that it lacks.
    completed: dict[int, OpenEvent]
    still_open: list[OpenEvent]

    @property
    def known(self) -> Flags:
        """The events that were loaded before.

        Analytics products revise rows, so two exports differ in some of those that they share. But
        only if most are the same does that show that the others are no events of their own.
        """
        return self.same | self.edited if self.edited.sum() <= self.same.sum() else self.same

    def missing_times(self) -> np.ndarray:
        return np.append(self.missing.times, [each.time for each in self.still_open])


def matched(stage: Stage, part: Part, loads: list[Load], history: History) -> Match:
    """The closed events of the base were not staged, so they are left out here too."""
    digests = part.events.digests
    closed = joined(history.closed_events(load) for load in loads if load is not stage.base)
    same = found_in(digests, closed.digests)
    missing = closed[~found_in(closed.digests, digests[same])]
    opened = [event for load in loads for event in load.open_events]
    completed = _completed(stage, part, opened, same)
    same[list(completed)] = True
    completed_ids = {event.id for event in completed.values()}
    still_open = [event for event in opened if event.id not in completed_ids]
    edited = np.zeros(len(same), bool)
    if len(missing):
        edited[~same] = found_in(digests[~same] & ~OTHER_BITS, missing.digests & ~OTHER_BITS)
    match = Match(part, loads, same, edited, missing, completed, still_open)
    # An older copy of a log may end within a line that the loads have whole.
    if stage.file.source.ends_within_line and not stage.file.reader.is_export:
        same[-1:] |= np.isin(part.events.times[-1:], match.missing_times())
    return match


def _completed(
    stage: Stage, part: Part, opened: list[OpenEvent], taken: Flags
) -> dict[int, OpenEvent]:
    """For each open event, the first of its time that is the same or longer, and is not `taken`."""
    if not opened:
        return {}
    times = part.events.times
    indices = np.flatnonzero(~taken & np.isin(times, [event.time for event in opened]))
    candidates: dict[int, dict[int, Staged]] = {}
    for index, staged in zip(indices, stage.each(part.places[indices]), strict=True):
        candidates.setdefault(int(times[index]), {})[int(index)] = staged
    completed = {}
    for event in opened:
        alike = candidates.get(event.time, {})
        same = [index for index in alike if int(part.events.digests[index]) == event.digest]
        longer = (index for index in alike if _begins_as(alike[index], event))
        if (found := next(iter(same or longer), None)) is not None:
            completed[found] = event
            del alike[found]
    return completed


def checksum(values: object) -> int:
    return xxh3_64_intdigest(ascii(values).encode())


def _begins_as(staged: Staged, event: OpenEvent) -> bool:
    pairs = zip(staged.texts, event.text_lengths, strict=False)
    return checksum([text[:length] for text, length in pairs]) == event.texts_checksum
