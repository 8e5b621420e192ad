"""Where EM starts: pairs of tokens that stand a few rows apart more often than by chance.

On a busy server a statement's predecessor lies far back among other sessions' statements. A start
that favours the nearest rows would there chain the whole log together, and EM would keep that.
"""

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import kernel

# Distances are counted in rows that could be the predecessor, and in bands that end at these.
BAND_ENDS = np.array([1, 3, 8, 20, 50, 120, 300])
MOST_TOKENS = 600  # The rarer ones count as one.
NEAREST = 8  # Predecessors that are candidates whatever their token.
MOST_CANDIDATES = 32


def likely_predecessors(
    tokens: Ints, is_head: Array, open_until: Ints, on_connection: Ints, near: float
) -> tuple[Ints, Ints, Floats]:
    """Pairs of an earlier and a later position, with first odds of a link between them.

    The nearest row has the odds `near` on top of its excess, and those before it less. So has
    the connection's own last statement, however far back.
    """
    ranks = np.argsort(np.argsort(-np.bincount(tokens), kind="stable"))
    eligible = np.flatnonzero(open_until > np.arange(len(tokens)) + 1)
    heads = np.flatnonzero(is_head)
    bands = np.searchsorted(BAND_ENDS, np.arange(1, BAND_ENDS[-1] + 1))
    given = np.minimum(ranks[tokens], MOST_TOKENS), heads, eligible, open_until, bands
    seen = _count_pairs(*given)
    totals = np.maximum(seen.sum(axis=(0, 2), keepdims=True), 1)
    by_chance = seen.sum(axis=0, keepdims=True) * seen.sum(axis=2, keepdims=True) / totals
    excess = np.maximum(seen - by_chance - 1 - 2.5 * np.sqrt(by_chance), 0) / (by_chance + 0.05)
    # An earlier statement of the same session is in excess too, but further back and less so.
    excess[excess < 0.1 * excess.max(axis=(1, 2), keepdims=True).clip(max=20)] = 0
    return _candidates(*given, excess, on_connection, near)


@kernel
def _count_pairs(tokens: Ints, heads: Ints, eligible: Ints, open_until: Ints, bands: Ints) -> Array:
    """By later token, band and earlier token."""
    seen, passed = np.zeros((tokens.max() + 1, len(BAND_ENDS), tokens.max() + 1), np.float32), 0
    for later in heads:
        while passed < len(eligible) and eligible[passed] < later:
            passed += 1
        for lag in range(min(passed, len(bands))):
            earlier = eligible[passed - 1 - lag]
            seen[tokens[later], bands[lag], tokens[earlier]] += open_until[earlier] > later
    return seen


@kernel
def _candidates(
    tokens: Ints,
    heads: Ints,
    eligible: Ints,
    open_until: Ints,
    bands: Ints,
    excess: Array,
    on_connection: Ints,
    near: float,
) -> tuple[Ints, Ints, Floats]:
    room, count, passed = MOST_CANDIDATES * len(heads), 0, 0
    pairs, odds = np.empty((2, room), np.int64), np.empty(room)
    for later in heads:
        while passed < len(eligible) and eligible[passed] < later:
            passed += 1
        first, own = count, on_connection[later]
        if own >= 0 and open_until[own] > later:
            pairs[0, count], pairs[1, count], odds[count] = own, later, near
            count += 1
        for lag in range(min(passed, len(bands))):
            earlier = eligible[passed - 1 - lag]
            found = excess[tokens[later], bands[lag], tokens[earlier]]
            if earlier == own and open_until[own] > later:
                odds[first] = 2 * (found + near)
            elif (found > 0 or lag < NEAREST) and open_until[earlier] > later:
                pairs[0, count], pairs[1, count] = earlier, later
                odds[count] = found + near / (lag + 1)
                count += 1
                if count - first == MOST_CANDIDATES:
                    break
    return pairs[0, :count], pairs[1, :count], odds[:count]
