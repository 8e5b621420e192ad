"""Makes the events of new actors, one choice at a time."""

from collections.abc import Iterator

import numpy as np

from spoor_kernels.arrays import Array, Columns, Floats, Ints
from spoor_kernels.baskets.synthetic.sampler import last_up_to
from spoor_kernels.baskets.synthetic.timetable import SLOT, WEEK
from spoor_kernels.jit import inner_kernel, kernel
from spoor_kernels.twins.amounts import Bins, draw_amount
from spoor_kernels.twins.contexts import Compiled, draw_outcome
from spoor_kernels.twins.memory import draw_event
from spoor_kernels.twins.model import RARE, EventTwin
from spoor_kernels.twins.states import (
    EVENTS_LEFT,
    FEATURES,
    LAST_ABSENCE,
    LAST_PAUSE,
    add_event,
    begin_session,
    plan_sessions,
    roughly,
)

ROWS_PER_CHUNK = 50_000
ACTORS_PER_BATCH = 50_000
# How often to look for an open hour within one bin of absences, and in how many bins.
TRIES_IN_BIN, BINS_TRIED = 16, 16
NEVER = -1

Choice = tuple[Compiled, Bins]
# The edges, counts and offsets of a trend, and the chance of accepting each slot of the week.
Hours = tuple[Floats, Ints, Floats, Floats]


def event_names(twin: EventTwin) -> list[str]:
    return [*twin.names, *(f"<rare {n + 1}>" for n in range(twin.rare_names))]


def generate(twin: EventTwin, actors: int, rng: np.random.Generator) -> Iterator[Columns]:
    """Yield rows of actor and session, both from 1, microseconds, and a place in event_names."""
    trend, week = twin.starts.trend, twin.starts.week
    model = (
        (twin.first_event.compiled(), twin.next_event.compiled(), twin.memory),
        tuple(each.compiled() for each in (twin.returns, twin.length, twin.pause, twin.absence)),
        (trend.edges, trend.counts, twin.starts.utc_offsets, week / np.average(week, weights=week)),
    )
    sessions, rare = 0, [*twin.names, RARE].index(RARE)
    for done in range(0, actors, ACTORS_PER_BATCH):
        arrivals = twin.arrivals.draw(min(ACTORS_PER_BATCH, actors - done), rng)
        state, progress = np.zeros(FEATURES, np.int16), np.zeros(7, np.int64)
        while progress[0] < len(arrivals):
            rows = np.empty((4, ROWS_PER_CHUNK), np.int64)
            count = _walk(int(rng.integers(2**32)), *model, arrivals, state, progress, rows)
            actor, session, clock, event = rows[:, :count]
            is_rare = event == rare
            event[is_rare] = len(twin.names) + rng.integers(twin.rare_names, size=is_rare.sum())
            yield {
                "actor": done + 1 + actor,
                "session": sessions + session,
                "microseconds": clock,
                "event": event,
            }
        sessions += progress[1]


@kernel
def _walk(
    seed: int,
    events: tuple[Compiled, Compiled, Array],
    choices: tuple[Choice, ...],
    hours: Hours,
    arrivals: Ints,
    state: Array,
    progress: Ints,
    rows: Ints,
) -> int:
    """Fill `rows` and count them. `state` and `progress` carry an actor into the next call."""
    np.random.seed(seed)
    (first_event, next_event, memory), (returns, length, pause, absence) = events, choices
    actor, session, visit, sessions_left, place, events_left, clock = progress
    period_start, period_end, count = hours[0][0], hours[0][-1], 0
    while count < rows.shape[1] and actor < len(arrivals):
        if events_left:
            place, events_left = place + 1, events_left - 1
            event = draw_event(next_event, memory, state)
            add_event(state, event, place)
            state[EVENTS_LEFT] = roughly(events_left)
            state[LAST_PAUSE] = 1 + draw_outcome(pause[0], state)
            clock += draw_amount(pause[1], state[LAST_PAUSE] - 1)
        else:
            clock = clock if visit else arrivals[actor]
            session, visit, place = session + 1, visit + 1, 1
            time_left = (period_end - clock / 1e6) / max(period_end - period_start, 1e-6)
            begin_session(state, visit, time_left)
            sessions_left = _choose(returns, state) if visit == 1 else sessions_left - 1
            plan_sessions(state, visit, sessions_left)
            event = draw_outcome(first_event, state)
            add_event(state, event, place)
            events_left = _choose(length, state)
            state[EVENTS_LEFT] = roughly(events_left)
        rows[0, count], rows[1, count] = actor, session
        rows[2, count], rows[3, count] = clock, event
        count += 1
        if not events_left:
            wait = _absence(absence, hours, state, clock) if sessions_left else NEVER
            clock += wait
            if wait == NEVER:
                actor, visit = actor + 1, 0
    progress[:] = np.array([actor, session, visit, sessions_left, place, events_left, clock])
    return count


@inner_kernel
def _choose(choice: Choice, state: Array) -> int:
    return draw_amount(choice[1], draw_outcome(choice[0], state))


@inner_kernel
def _absence(absence: Choice, hours: Hours, state: Array, clock: int) -> int:
    """A wait that ends in an open hour of the period, or NEVER if none is found."""
    for _ in range(BINS_TRIED):
        chosen = draw_outcome(absence[0], state)
        for _ in range(TRIES_IN_BIN):
            wait = draw_amount(absence[1], chosen)
            if np.random.random() < _openness(hours, (clock + wait) / 1e6):
                state[LAST_ABSENCE] = chosen + 1
                return wait
    return NEVER


@inner_kernel
def _openness(hours: Hours, seconds: float) -> float:
    edges, counts, utc_offsets, week = hours
    stretch = last_up_to(edges, 0, len(counts), seconds)
    if seconds >= edges[-1] or counts[stretch] == 0:
        return 0.0
    chance: float = week[int(np.floor(seconds + utc_offsets[stretch])) % WEEK // SLOT]
    return chance
