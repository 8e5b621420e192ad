"""What a twin knows of an actor at each step. The features' order is part of the stored format."""

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import inner_kernel, kernel

# Events are in order of how many actors have them. Whether each of the first few has occurred is a
# feature, so that a funnel's earlier steps are remembered past any noise.
REMEMBERED = 24
MOST_EVENTS = 30_000  # A feature has 16 bits.
# Events and bins count from 1 here, and 0 is none. Counts and shares are rough.
(
    LAST_EVENT,
    SECOND_LAST,
    THIRD_LAST,
    FIRST_EVENT,  # of the session
    EVENTS_SO_FAR,  # in the session
    EVENTS_LEFT,
    SESSIONS_SO_FAR,
    SESSIONS_LEFT,
    ACTIVITY,  # the number of binary digits in the actor's number of sessions
    TIME_LEFT,  # of the whole period, when the session began
    LAST_PAUSE,
    LAST_ABSENCE,
    SEEN_IN_SESSION,
) = range(13)
SEEN_BY_ACTOR = SEEN_IN_SESSION + REMEMBERED
FEATURES = SEEN_BY_ACTOR + REMEMBERED


@inner_kernel
def roughly(count: int) -> int:
    """Exact up to 8, and then in steps of about 40%."""
    return count if count <= 8 else int(2 * np.log2(count)) + 3


@inner_kernel
def begin_session(state: Array, visit: int, share_of_time_left: float) -> None:
    """`visit` counts from 1. The last session's events stay in view until this one has its own."""
    if visit == 1:
        for feature in range(FEATURES):
            state[feature] = 0
    state[SESSIONS_SO_FAR] = roughly(visit)
    state[TIME_LEFT] = int(10 * np.sqrt(min(max(share_of_time_left, 0.0), 1.0)))


@inner_kernel
def plan_sessions(state: Array, visit: int, sessions_left: int) -> None:
    state[SESSIONS_LEFT] = roughly(sessions_left)
    state[ACTIVITY] = 1 + int(np.log2(visit + sessions_left))


@inner_kernel
def add_event(state: Array, event: int, place: int) -> None:
    """`place` counts from 1."""
    if place == 1:
        state[LAST_EVENT] = state[SECOND_LAST] = state[LAST_PAUSE] = 0
        state[FIRST_EVENT] = event + 1
        for feature in range(SEEN_IN_SESSION, SEEN_BY_ACTOR):
            state[feature] = 0
    state[THIRD_LAST], state[SECOND_LAST] = state[SECOND_LAST], state[LAST_EVENT]
    state[LAST_EVENT], state[EVENTS_SO_FAR] = event + 1, roughly(place)
    if event < REMEMBERED:
        state[SEEN_IN_SESSION + event] = state[SEEN_BY_ACTOR + event] = 1


@kernel
def replay(
    events: Ints,
    places: Ints,
    events_left: Ints,
    visits: Ints,
    sessions_left: Ints,
    wait_bins: Ints,
    time_left: Floats,
) -> tuple[Array, Array]:
    """The states of real actors, a column each: at each session's start, and after each event.

    An event's wait is the pause or the absence before it.
    """
    at_starts = np.empty((FEATURES, (places == 1).sum()), np.int16)
    at_events = np.empty((FEATURES, len(events)), np.int16)
    state, sessions = np.zeros(FEATURES, np.int16), 0
    for at in range(len(events)):
        if places[at] == 1:
            state[LAST_ABSENCE] = wait_bins[at] + 1
            begin_session(state, visits[at], time_left[at])
            plan_sessions(state, visits[at], sessions_left[at])
            for feature in range(FEATURES):
                at_starts[feature, sessions] = state[feature]
            sessions += 1
        else:
            state[LAST_PAUSE] = wait_bins[at] + 1
        add_event(state, events[at], places[at])
        state[EVENTS_LEFT] = roughly(events_left[at])
        for feature in range(FEATURES):
            at_events[feature, at] = state[feature]
    return at_starts, at_events
