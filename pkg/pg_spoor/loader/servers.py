"""Keeps the connections of different database servers apart, though their process ids are alike."""

import itertools
from pathlib import Path

from pg_spoor.loader.history import History, Load
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.overlap import Run

# One server's files may overlap by this much, since its processes write at their own pace.
ROTATION_SECONDS = 2


def server_of(file: Input, runs: list[Run], history: History) -> str:
    """A server writes one log at a time, so two from the same time are of two servers."""
    if runs:
        return runs[0].load.outline.server
    busy = {load.outline.server for load in history.loads if _is_at_the_same_time(file, load)}
    neighbours = (
        load.outline.server
        for load in reversed(history.loads)
        if Path(load.file).parent == file.path.parent
    )
    first = history.source or ""
    further = (f"{first}/{number}".lstrip("/") for number in itertools.count(2))
    return next(name for name in itertools.chain(neighbours, [first], further) if name not in busy)


def _is_at_the_same_time(file: Input, load: Load) -> bool:
    earliest, latest = load.outline.earliest, load.outline.latest
    if file.start is None or earliest is None or latest is None:
        return False
    enough = min(ROTATION_SECONDS, (latest - earliest) / 2)
    return latest - file.start >= enough and (file.outline.latest or 0) - earliest >= enough
