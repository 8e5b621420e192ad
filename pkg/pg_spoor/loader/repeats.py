"""Chooses the earlier loads that a file repeats.

Two servers' logs can have lines in common, such as health checks. So a log is compared only with
the loads that are of the same log: one holds the other, or one goes on from the other.
"""

import numpy as np
import pyarrow.compute as pc

from pg_spoor.base.errors import InputError
from pg_spoor.loader.digests import Digests
from pg_spoor.loader.history import History
from pg_spoor.loader.matching import Match, matched
from pg_spoor.loader.staging import Part, Stage
from pg_spoor.readers.arrays import Integers
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG

# Health checks repeat a few lines. A log that has this many different lines in common with an
# earlier one, and this share of the events where they overlap, is the same log.
VARIED_LINES, COPIED_SHARE = 20, 0.9
# With this many rows that differ from earlier ones only in other columns, an export was edited.
FEWEST_EDITED_ROWS = 20


def match_with_history(stage: Stage, part: Part, history: History) -> Match:
    """Tries each load from the same time alone, and then matches all that the file repeats."""
    times, reader = part.events.times, stage.file.reader
    span = (int(times.min()), int(times.max())) if len(times) else None
    others = [load for load in history.loads if load is not stage.base]
    others = [load for load in others if span and load.overlaps(*span)]
    sorted_digests = np.sort(part.events.digests) if others else part.events.digests
    repeated = []
    for load in others:
        if reader.layout.name == EVENT_TABLE.name and reader.is_export:
            match = matched(stage, part, [load], history)
            _refuse_edited_rows(match)
            if match.known.any():
                repeated.append(match)
        elif load.open_events or _has_any(sorted_digests, history.closed_events(load).digests):
            match = matched(stage, part, [load], history)
            if match.known.any() and _is_same_log(stage, match):
                repeated.append(match)
    if len(repeated) == 1 and not stage.base:
        return repeated[0]
    loads = [*filter(None, [stage.base]), *(match.loads[0] for match in repeated)]
    return matched(stage, part, loads, history)


def _has_any(in_order: Digests, wanted: Digests) -> bool:
    return bool((in_order.take(in_order.searchsorted(wanted), mode="clip") == wanted).any())


def _refuse_edited_rows(match: Match) -> None:
    """Rows from before or after the load's time are new in any case, so they do not count."""
    (load,), times = match.loads, match.part.events.times
    is_new = ~match.known & (load.earliest <= times) & (times <= load.latest)
    edited = np.count_nonzero(match.edited & is_new)
    if edited >= FEWEST_EDITED_ROWS and 2 * edited > np.count_nonzero(is_new):
        raise InputError(
            f"{edited:,} of its rows have the time, actor and event of earlier ones, but "
            "differ in other columns, as when an export is saved in another format; if they are "
            "other events, keep them apart with --source, and otherwise empty the table with "
            "TRUNCATE, or export only the rows that it lacks"
        )


def _is_same_log(stage: Stage, match: Match) -> bool:
    """Whether the events in common show one log, and not two servers' health checks."""
    times, shared = match.part.events.times, match.part.places[match.known]
    only_in_file, only_in_load = times[~match.known], match.missing_times()
    if stage.base:  # Its events are this file's too, and all that is needed of them is their span.
        only_in_file = np.append(only_in_file, [stage.base.earliest, stage.base.latest])
    one_holds_the_other = not (len(only_in_file) and len(only_in_load))
    if one_holds_the_other:
        return True
    first, last = times[match.known].min(), times[match.known].max()
    if first == last and _may_lie_across_rotation(stage, shared):
        return False
    one_goes_on_from_the_other = any(
        earlier.max() <= first and last <= later.min()
        for earlier, later in [(only_in_load, only_in_file), (only_in_file, only_in_load)]
    )
    if one_goes_on_from_the_other:
        return True
    return _differ_little(match, first, last) and _are_varied(stage, shared)


def _differ_little(match: Match, first: int, last: int) -> bool:
    """Whether, from the `first` time in common to the `last`, they differ in few events."""
    shared, missing = np.flatnonzero(match.known), match.missing_times()
    # Times may be out of order, so the file's own events among the shared are found by place.
    added = shared[-1] - shared[0] + 1 - len(shared)
    removed = np.count_nonzero((first <= missing) & (missing <= last))
    # Lines that were only added or only removed are a filter's work, and do not count.
    return bool(len(shared) >= COPIED_SHARE * (len(shared) + min(added, removed)))


def _may_lie_across_rotation(stage: Stage, places: Integers) -> bool:
    """A rotation may fall between two equal lines, unless their connection begins after it."""
    reader = stage.file.reader
    if reader.layout.name == QUERY_LOG.name and not reader.is_export:
        pids = {pid for _, pid in (each.texts for each in stage.each(places))}
        return not pids <= stage.scan.connections.fresh
    return not reader.is_export


def _are_varied(stage: Stage, places: Integers) -> bool:
    lines: set[str] = set()
    for _, rows in stage.batches(stage.flagged(places)):
        lines.update(pc.replace_substring_regex(rows["raw"], r"\d+", "").unique().to_pylist())
        if len(lines) >= VARIED_LINES:
            return True
    return False
