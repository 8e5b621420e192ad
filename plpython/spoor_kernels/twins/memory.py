"""Corrects the choice of an event by all the common events that its actor has had before.

A tree of contexts runs out of actors after a few questions, so it forgets that a purchase needs a
cart, or that one signs up once. So an event that it draws is only accepted with a chance, which is
logistic in those earlier events. This can make a choice rarer, but never adds one.
"""

from collections.abc import Callable

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.jit import inner_kernel, kernel
from spoor_kernels.twins.contexts import Compiled, Contexts, draw_outcome
from spoor_kernels.twins.states import FEATURES, REMEMBERED, SEEN_IN_SESSION

# A row of weights for each remembered event, and one for all others. A column for each feature
# that says whether an event was seen, and a constant. They are whole hundredths of log odds, since
# small integers add up fastest.
SHAPE = (REMEMBERED + 1, FEATURES - SEEN_IN_SESSION + 1)
UNIT, FIRST_LOG_ODDS, LARGEST_WEIGHT = 0.01, 1.0, 10_000
MOST_DRAWS = 20
ROUNDS, MOST_ROWS, RIDGE = 16, 50_000, 5.0


@inner_kernel
def draw_event(tree: Compiled, weights: Array, state: Array) -> int:
    event = 0
    for _ in range(MOST_DRAWS):
        event = draw_outcome(tree, state)
        row, seen = weights[min(event, REMEMBERED)], state[SEEN_IN_SESSION:]
        total = np.int32(row[-1])
        for at in range(len(seen)):
            total = np.int32(total + row[at] * seen[at])
        if np.random.random() * (1 + np.exp(-UNIT * total)) < 1:
            break
    return event


def fit_memory(tree: Contexts, states: Array, events: Ints, tick: Callable[[], None]) -> Array:
    """Moves the weights until events drawn in the real states follow what the real ones follow."""
    sample = np.random.default_rng(0).permutation(len(events))[:MOST_ROWS]
    states, real = np.ascontiguousarray(states[:, sample].T), np.minimum(events[sample], REMEMBERED)
    seen = np.c_[states[:, SEEN_IN_SESSION:], np.ones(len(real), np.float32)]
    weights, compiled = np.zeros(SHAPE), tree.compiled()
    weights[:, -1] = FIRST_LOG_ODDS
    for done in range(ROUNDS):
        tick()
        made = np.minimum(_draw_events(done, compiled, _rounded(weights), states), REMEMBERED)
        for row in range(len(weights)):
            # One Newton step of a ridge regression that tells real rows from drawn ones.
            wanted, got = seen[real == row], seen[made == row]
            curvature = (wanted.T @ wanted + got.T @ got) / 2 + RIDGE * np.eye(SHAPE[1])
            step = np.linalg.solve(curvature, wanted.sum(0) - got.sum(0))
            weights[row] += step * min(1, 2 * (1 - done / ROUNDS))
    return _rounded(weights)


def _rounded(weights: Array) -> Array:
    return np.asarray(np.clip(np.rint(weights / UNIT), -LARGEST_WEIGHT, LARGEST_WEIGHT), np.int16)


@kernel
def _draw_events(seed: int, tree: Compiled, weights: Array, states: Array) -> Ints:
    np.random.seed(seed)
    events = np.empty(len(states), np.int64)
    for at in range(len(states)):
        events[at] = draw_event(tree, weights, states[at])
    return events
