"""The compiled loops of the search for sequential patterns."""

import numpy as np

from spoor_kernels.arrays import Bools, Ints
from spoor_kernels.jit import kernel
from spoor_kernels.journeys.trails import Places


@kernel
def extend(
    ends: Places,
    events: Places,
    sessions: Places,
    reach: Places,
    has_gaps: bool,
    least: int,
    tally: Ints,
    found: Places,
) -> tuple[Ints, Places]:
    """The events that follow a pattern in `least` sessions or more, given where it ends.

    Returns a row of event, count, start and stop for each, and the places that those slice.
    Without a limit on gaps, only a session's first such place matters. The last two arguments are
    scratch space. `found` has a cell for each place. `tally`, zeros before and after, has a row for
    each event: its latest session, its count, and its number of places, later its next cell.
    """
    touched = np.empty(len(tally), np.int32)
    kinds = size = scanned = 0
    for end in ends:
        session = sessions[end] + 1
        for place in range(max(end, scanned) + 1, reach[end] + 1):
            event = events[place]
            last = tally[event, 0]
            if last == 0:
                touched[kinds] = event
                kinds += 1
            # No branches here: which event comes next is hard to predict.
            is_new = last != session
            is_kept = is_new | has_gaps
            tally[event, 0] = session
            tally[event, 1] += is_new
            tally[event, 2] += is_kept
            found[size] = place
            size += is_kept
        scanned = max(scanned, reach[end])

    children = np.empty((kinds, 4), np.int64)
    frequent = total = 0
    for event in touched[:kinds]:
        count, places = tally[event, 1], tally[event, 2]
        tally[event, 2] = -1
        if count >= least:
            children[frequent] = (np.int64(event), count, total, total + places)
            tally[event, 2] = total
            frequent += 1
            total += places
    longer_ends = np.empty(total, np.int32)
    if frequent:
        for place in found[:size]:
            cell = tally[events[place], 2]
            if cell >= 0:
                longer_ends[cell] = place
                tally[events[place], 2] = cell + 1
    for event in touched[:kinds]:
        tally[event] = 0
    return children[:frequent], longer_ends


@kernel
def describe_sessions(ends: Places, sessions: Places, succeeded: Bools) -> tuple[int, int]:
    """How many of a pattern's sessions have the outcome, and a hash of the set of them all."""
    successes, digest, previous = 0, np.uint64(0), -1
    for end in ends:
        if sessions[end] != previous:
            previous = sessions[end]
            successes += succeeded[previous]
            mixed = np.uint64(previous + 1) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            digest += mixed ^ (mixed >> np.uint64(27))
    return successes, int(digest >> np.uint64(1))


@kernel
def can_insert(
    pattern: Places,
    ends: Places,
    stops: Places,
    events: Places,
    sessions: Places,
    starts: Places,
    tally: Ints,
) -> bool:
    """Whether one more event fits before some event of the pattern in all its sessions (BIDE).

    The pattern must end by `stops`, a place in each of those sessions. The room before its nth
    event lies between the earliest match of the events before that, and the latest of the rest.
    """
    latest = np.empty((len(ends), len(pattern)), np.int32)
    earliest = np.empty((len(ends), len(pattern)), np.int32)
    matched = 0
    for n in range(len(pattern)):
        # tally[event, 0] is the number of sessions in a row that have the event in their room.
        shared = row = 0
        while row < len(ends) and (row == 0 or shared):
            if row == matched:
                _match(
                    pattern,
                    events,
                    starts[sessions[ends[row]]],
                    stops[row],
                    earliest[row],
                    latest[row],
                )
                matched += 1
            shared = 0
            for place in range(earliest[row, n] + 1, latest[row, n]):
                if tally[events[place], 0] == row:
                    tally[events[place], 0] = row + 1
                    shared += 1
            row += 1
        for place in range(earliest[0, n] + 1, latest[0, n]):
            tally[events[place], 0] = 0
        if shared:
            return True
    return False


@kernel
def _match(
    pattern: Places, events: Places, start: int, stop: int, earliest: Places, latest: Places
) -> None:
    """Fill in the earliest end of the first n events, and the latest start of the rest."""
    for n in range(len(pattern)):
        earliest[n] = start
        start += 1
        while events[start] != pattern[n]:
            start += 1
    for n in range(len(pattern) - 1, -1, -1):
        while events[stop] != pattern[n]:
            stop -= 1
        latest[n] = stop
        stop -= 1
