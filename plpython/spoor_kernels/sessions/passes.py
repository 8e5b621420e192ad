"""The compiled loops of the session methods. Callers have checked every index."""

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import kernel
from spoor_kernels.sessions.marks import MARKED


@kernel
def forward_backward(
    windows: Ints, odds: Floats, go_factors: Floats, cut_factors: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each gap's chance of being a cut, and the expected counts by window and state.

    The factors have a row for each window and a column for each state. `odds` multiplies the
    chance of a cut: 0 forbids one, and infinity forces one.
    """
    events, states = len(windows), go_factors.shape[1]
    forward = np.zeros((events + 1, states))
    forward[0, 0] = 1.0
    scales = np.empty(events)
    for i in range(events):
        w, cut_weight, go_weight = windows[i], min(odds[i], 1.0), 1.0 / max(odds[i], 1.0)
        total = 0.0
        for s in range(states):
            cutting = forward[i, s] * cut_factors[w, s] * cut_weight
            going = forward[i, s] * go_factors[w, s] * go_weight
            forward[i + 1, 0] += cutting
            forward[i + 1, min(s + 1, states - 1)] += going
            total += cutting + going
        scales[i] = 1.0 / total
        for s in range(states):
            forward[i + 1, s] = forward[i + 1, s] * scales[i] + 1e-60

    posterior = np.empty(events)
    go, cut = np.zeros(go_factors.shape), np.zeros(go_factors.shape)
    backward = np.ones(states)
    for i in range(events - 1, -1, -1):
        w = windows[i]
        cut_weight = min(odds[i], 1.0) * backward[0] * scales[i]
        go_weight = scales[i] / max(odds[i], 1.0)
        found = 0.0
        for s in range(states):
            cutting = cut_weight * cut_factors[w, s]
            going = go_weight * go_factors[w, s] * backward[min(s + 1, states - 1)]
            backward[s] = cutting + going + 1e-60
            cut[w, s] += forward[i, s] * cutting
            go[w, s] += forward[i, s] * going
            found += forward[i, s] * cutting
        posterior[i] = min(found, 1.0)
    return posterior, go, cut


@kernel
def entropy_scores(
    surprisal: Floats,
    bigram: Floats,
    marks: Array,
    low: int,
    high: int,
    threshold: float,
    absolute: bool,
    lookahead: int,
    mix: int,
    running: Floats,
) -> Floats:
    """What spoor._entropy_scores does; `mix` is 0, 1 or 2, and `running` is updated in place."""
    scores = np.full(high - low, MARKED)
    events, total, bigram_total = running[0], running[1], running[2]
    threshold += 1e-9
    for i in range(low, high):
        if marks[i] <= 0:
            entropy = total / events
            scale = 1.0 if absolute else max(entropy, 1e-9)
            ahead = total + surprisal[i]
            jump = (ahead / (events + 1) - entropy) / scale
            for j in range(i + 1, min(i + lookahead + 1, len(marks))):
                if marks[j] > 0:
                    break
                ahead += surprisal[j]
                jump = min(jump, (ahead / (events + 1 + j - i) - entropy) / scale)
            if mix:
                entropy = bigram_total / events
                other = ((bigram_total + bigram[i]) / (events + 1) - entropy) / max(entropy, 1e-9)
                jump = min(jump, other) if mix == 1 else jump + other
            scores[i - low] = max(-20.0, min((jump - threshold) / max(threshold, 0.01), 20.0))
        if scores[i - low] > 0:
            events = total = bigram_total = 0.0
        events += 1
        total += surprisal[i]
        bigram_total += bigram[i]
    running[0], running[1], running[2] = events, total, bigram_total
    return scores
