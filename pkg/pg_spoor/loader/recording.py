"""What the history keeps of a file."""

import numpy as np

from pg_spoor.loader.history import Beginning, Events, Load, OpenEvent
from pg_spoor.loader.matching import Match, checksum
from pg_spoor.loader.staging import MOST_OPEN_EVENTS, Part, Stage
from pg_spoor.readers.arrays import Integers


def load_of(stage: Stage, match: Match, ids: Integers) -> Load:
    """The load that replaces those of the `match`. `ids` has each place's new id, or 0.

    It takes over their closed events as they are stored, so only the others are left to store: the
    new ones, and those that were open.
    """
    places, events = match.part
    is_unstored, ids = ~match.known, ids[places]
    for index, event in match.completed.items():
        is_unstored[index], ids[index] = True, event.id
    # Only an event whose row has a known id can be completed later.
    is_open = is_unstored & stage.flagged(stage.unfinished())[places] & (ids > 0)
    opened = _open_events(stage, match.part.where(is_open), ids[is_open])
    opened = sorted(opened + match.still_open, key=lambda event: event.time)
    # The oldest of too many open events are closed.
    too_old = opened[:-MOST_OPEN_EVENTS]
    times = events.times if len(events) else [each.latest for each in match.loads] or [0]
    return Load(
        file=str(stage.file.path),
        format=stage.file.format.name,
        lines=stage.scan.last_event_line,
        events=int(np.count_nonzero(~match.known)) + sum(each.events for each in match.loads),
        ids=[],
        earliest=int(np.min(times)),
        latest=int(np.max(times)),
        open_events=opened[-MOST_OPEN_EVENTS:],
        beginning=_beginning(stage, match),
        is_forwarded=stage.scan.is_forwarded,
        unsaved=[
            events[is_unstored & ~is_open],
            Events(
                np.array([event.digest for event in too_old], np.uint64),
                np.array([event.time for event in too_old], np.int64),
            ),
        ],
    )


def _open_events(stage: Stage, part: Part, ids: Integers) -> list[OpenEvent]:
    places, events = part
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
    """A later file that begins with this one is taken to have all the load's events.

    So there is none if the load has events that this file lacks. Nor is there one without times,
    since rows then count by their place in the whole file.
    """
    file = stage.file
    has_times = stage.base or stage.events.times.any()
    if len(match.missing_times()) or not (file.source.checksums and has_times):
        return None
    length, whole = max(file.source.checksums.items())
    rejected = sorted({*stage.scan.rejected_lines})
    return Beginning(length, whole, stage.scan.last_event_line, rejected, file.options_checksum)
