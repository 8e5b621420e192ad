"""Keeps the connections of different database servers apart, though their process ids are alike."""

import itertools
from pathlib import Path

from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input


def server_of(file: Input, repeats_events: bool, history: History) -> str:
    """A server writes one log at a time, so two from the same time are of two servers."""
    later = [each for each in history.loads if (each.outline.latest or 0) >= (file.start or 0)]
    busy = [each.outline.server for each in later if file.outline.time_shared_with(each.outline)]
    if repeats_events and busy:
        return busy[-1]
    neighbours = (
        load.outline.server
        for load in reversed(history.loads)
        if Path(load.file).parent == file.path.parent
    )
    first = history.source or ""
    further = (f"{first}/{number}".lstrip("/") for number in itertools.count(2))
    return next(name for name in itertools.chain(neighbours, [first], further) if name not in busy)
