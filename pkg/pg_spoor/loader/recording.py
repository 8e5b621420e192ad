"""What the history keeps of a file."""

import numpy as np

from pg_spoor.loader.history import Beginning, Events, Load, OpenEvent
from pg_spoor.loader.repeats import Match, checksum
from pg_spoor.loader.staging import MOST_OPEN_EVENTS, Stage
from pg_spoor.readers.arrays import Integers


def load_of(stage: Stage, match: Match, ids: Integers) -> Load:
    """The load that replaces those of the `match`. `ids` has each place's new id, or 0.

    It takes over their closed events as they are stored, so only the others are left to store: the
    new ones, and those that were open.
    """
    places, events = match.places, match.events
    is_unstored, ids = ~match.known, ids.copy()
    for index, event in match.completed.items():
        is_unstored[index], ids[places[index]] = True, event.id
    is_unfinished = np.zeros(len(ids), bool)
    is_unfinished[stage.unfinished()] = True
    is_open = is_unstored & (is_unfinished & (ids > 0))[places]
    opened = _open_events(stage, places[is_open], events[is_open], ids[places[is_open]])
    opened = sorted(opened + match.still_open, key=lambda event: event.time)
    # The oldest of too many open events are closed.
    too_old = opened[:-MOST_OPEN_EVENTS]
    times = events.times if len(events) else [each.latest for each in match.loads] or [0]
    return Load(
        file=str(stage.file.path),
        format=stage.file.format.name,
        lines=stage.line_count,
        events=int(np.count_nonzero(~match.known)) + sum(each.events for each in match.loads),
        ids=[],
        earliest=int(np.min(times)),
        latest=int(np.max(times)),
        open_events=opened[-MOST_OPEN_EVENTS:],
        beginning=_beginning(stage, match),
        is_forwarded=stage.is_forwarded,
        unsaved=[
            events[is_unstored & ~is_open],
            Events(
                np.array([event.digest for event in too_old], np.uint64),
                np.array([event.time for event in too_old], np.int64),
            ),
        ],
    )


def _open_events(stage: Stage, places: Integers, events: Events, ids: Integers) -> list[OpenEvent]:
    return [
        OpenEvent(
            id=int(ids[index]),
            line=int(stage.lines[staged.place]),
            time=int(events.times[index]),
            digest=int(events.digests[index]),
            text_lengths=list(map(len, staged.texts)),
            texts_checksum=checksum(staged.texts),
            row_checksum=checksum(staged.row),
        )
        for index, staged in enumerate(stage.each(places))
    ]


def _beginning(stage: Stage, match: Match) -> Beginning | None:
    """A file can stand for its load if it has times, and the load has no other events."""
    file = stage.file
    has_times = stage.base or stage.events.times.any()
    if len(match.missing_times()) or not (file.source.checksums and has_times):
        return None
    length, whole = max(file.source.checksums.items())
    rejected = sorted({*stage.rejected})
    return Beginning(length, whole, stage.line_count, rejected, file.options_checksum)
