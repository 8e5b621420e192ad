"""Seeded event streams of many shapes, with their true sessions."""

import numpy as np

from spoor_kernels.sessions import traces

SHAPES = (
    "plain",
    "rare events",
    "short actors",
    "drift",
    "heavy tails",
    "interleaving",
    "clicks",
    "transactions",
)


def shaped_rows(name, seed, sizes=(150, 400, 800)):
    """Rows of (id, actor, ts, event, session). The seed also draws the grammar and the pauses."""
    rng = np.random.default_rng([seed, SHAPES.index(name)])

    def one_of(*values):
        return values[rng.integers(len(values))]

    sessions, gap = one_of(*sizes), one_of(0.005, 0.01, 1, 20)
    shape = traces.Shape(
        actors=int(sessions / one_of(1, 1.3, 2, 3)) if name == "short actors" else one_of(2, 8, 30),
        kinds=one_of(1, 4, 12, 60),
        steps=one_of(2, 4, 8) if name == "transactions" else one_of(2, 4, 8, 20),
        vocabulary=one_of(6, 20, 60, 300),
        preamble=one_of(0, 0, 1, 2),
        optional=one_of(0, 0.2, 0.5),
        loops=one_of(0, 0.15, 0.5),
        noise=one_of(0, 0.01, 0.1),
        self_repeat=0,
        transactions=name == "transactions",
        gap=gap,
        think=gap * one_of(8, 20, 50, 200, 2000),
        spread=one_of(0.5, 1, 1, 1.4),
    )
    trace = next(traces.generate(sessions, shape, seed))
    actor, event, session = trace["actor"], trace["event"], trace["session"]
    size = len(event)
    starts = np.r_[True, session[1:] != session[:-1]]
    noise = rng.standard_t(4, size).clip(-8, 8) if name == "heavy tails" else rng.normal(size=size)
    pauses = np.where(starts, shape.think, gap) * np.exp(shape.spread * noise)

    if name == "rare events":
        rare = rng.random(size) < one_of(0.3, 0.6, 1)
        event[rare] = 1000 + rng.integers(20_000, size=rare.sum())
    elif name == "drift":  # A third of the events are renamed now and then, and the pace changes.
        event = np.where(
            event % 3 == 2, event + 1000 * (session * one_of(2, 5, 30) // sessions), event
        )
        pauses *= one_of(1, 3) ** (session / sessions)
    elif name == "interleaving":  # Steps run in parallel, so neighbours finish in either order.
        for i in np.flatnonzero(~starts & (rng.random(size) < 0.3)):
            event[[i - 1, i]] = event[[i, i - 1]]
    elif name == "clicks":
        event = rng.zipf(1.4, size) % one_of(20, 500)
        event[starts & (rng.random(size) < one_of(0, 0.5))] = 1
    elif name == "transactions":
        pauses[(event == traces.BEGIN) & ~starts] *= one_of(1, 3)

    seconds = np.empty(size)
    for each in np.unique(actor):
        seconds[actor == each] = np.cumsum(pauses[actor == each])
    if name == "interleaving" and one_of(False, True):  # One actor in four is really two.
        actor = np.where(actor % 4 == 0, actor - 1, actor)
    columns = np.arange(size), actor, seconds.round(3), event, session
    return list(zip(*(column.tolist() for column in columns), strict=True))
