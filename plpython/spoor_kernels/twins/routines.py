"""What the SQL functions for twins of events do: read, compute, write."""

import json

import numpy as np

from spoor_kernels.baskets.reading import read_rows
from spoor_kernels.baskets.synthetic.chunks import (
    Arguments,
    Chunks,
    TextColumn,
    bounded_runs,
    checked_rng,
)
from spoor_kernels.bridge import Database, entry
from spoor_kernels.threads import aside
from spoor_kernels.twins import training, walking
from spoor_kernels.twins.model import EventTwin
from spoor_kernels.wire import array_literal

COLUMNS = {
    "actor": ("actor", "bigint"),
    "session": ("session", "bigint"),
    "place": ("place", "bigint"),
    "seconds": ("least(greatest(seconds, -2e11), 2e11)", "float8"),
    "utc_offset": ("utc_offset", "float8"),
    "event": ("event", "text"),
}


@entry
def train(db: Database, sample: str, has_times: bool) -> object:
    """`sample` is a table with COLUMNS, and is not empty."""
    rows = read_rows(db, sample, COLUMNS, "true", ordered=["event"])
    assert rows is not None
    names = np.array(rows.names("event", np.arange(len(rows.keys["event"]))), object)
    twin, counts = aside(lambda tick: training.train(rows.columns, names, has_times, tick), db.tick)
    return {"parameters": twin.stored(), "counts": counts}


def generate(db: Database, given: Arguments) -> Chunks:
    """Chunks of the first and last id, and arrays of actor, microseconds, event and session."""
    rng = checked_rng(db, given, "event_twin")
    stored = db.value("SELECT parameters FROM spoor._current_version($1, 'events')", given["model"])
    twin, done = EventTwin.load(json.loads(stored)), 0
    names = TextColumn(walking.event_names(twin))
    for rows in walking.generate(twin, given["actors"], rng):
        for run in bounded_runs(names.sizes[rows["event"]]):
            yield [
                str(done + run.start + 1),
                str(done + run.stop),
                array_literal(rows["actor"][run]),
                array_literal(rows["microseconds"][run]) if twin.has_times else "{}",
                names.literal(rows["event"][run]),
                array_literal(rows["session"][run]),
            ]
        done += len(rows["event"])
