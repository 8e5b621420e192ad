"""What a session does next: which statement, after what pause, on which connection."""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import inner_kernel, kernel
from spoor_kernels.keys import find_all, mix, mixed, number, previous
from spoor_kernels.linking.statements import Statements
from spoor_kernels.linking.values import commonest_slots, fit_sources

# Pauses in seconds. The first bin is for a statement that began before the last one ended.
EDGES = np.array([-0.0015, 0.0005, 0.0015, *np.geomspace(0.003, 8, 14)])
WIDTHS = np.diff([-0.02, *EDGES, 20])
BINS = len(WIDTHS)
HISTORY = 4
CONTEXTS = HISTORY + 2
# The last tokens, a hash of the set of all, that set as 512 bits, and whether the last was inside.
MEMORY = HISTORY + 10
END = 0
DISCOUNT = 0.8  # Taken from every count, so that a link is little evidence for itself.
PRIOR_COUNT = 10  # How strongly a pair's pauses are drawn toward those of its first token.


class Model(NamedTuple):
    """`vocabulary` numbers the tokens. Tables by token or by pair end in a row for unknown ones."""

    vocabulary: Ints
    token_shares: Floats  # Among statements that continue a session.
    start_shares: Floats  # The share of all statements that are this token and start a session.
    end_share: float
    contexts: Ints
    context_weights: Floats  # Rows of the weight of the shorter context, and the chance to end.
    followers: Ints  # Hashes of a context and a token. Pairs of tokens come first.
    follower_chances: Floats
    token_pauses: Floats
    pair_pauses: Floats
    token_loyalty: Floats  # The chance that the connection is kept rather than drawn anew.
    pair_loyalty: Floats
    slots: Ints
    sources: Ints
    source_rates: Floats


@inner_kernel
def remember(memory: Ints, token: int, is_inside: bool, keys: Ints) -> None:
    """Add a token to a session's memory, and give the hashes of its contexts, shortest first.

    The contexts are the last one to four tokens, the set of all tokens so far, and that set with
    the last one. The set tells the kind of request, and is the same however parallel statements
    interleave. A run of one token counts as two, and of a transaction's statements only the
    first is kept once it has passed.
    """
    if memory[-1]:
        memory[0] = token
    elif token != memory[0] or token != memory[1]:
        for back in range(HISTORY - 1, 0, -1):
            memory[back] = memory[back - 1]
        memory[0] = token
    memory[-1] = is_inside
    word, bit = HISTORY + 1 + (token >> 6 & 7), 1 << (token & 63)
    if not memory[word] & bit:
        memory[word] |= bit
        memory[HISTORY] += mix(token, 0)
    key = 0
    for back in range(HISTORY):
        key = keys[back] = mix(key, memory[back])
    keys[HISTORY] = memory[HISTORY]
    keys[HISTORY + 1] = mix(memory[HISTORY], keys[0])


@kernel
def _context_keys(tokens: Ints, is_inside: Array, by_session: Ints, firsts: Array) -> Ints:
    keys, memory = np.empty((len(tokens), CONTEXTS), np.int64), np.zeros(MEMORY, np.int64)
    for row in by_session:
        if firsts[row]:
            memory[:] = 0
        remember(memory, tokens[row], is_inside[row], keys[row])
    return keys


def fit(log: Statements, sessions: Ints) -> Model:
    """Count what the sessions do. Statements whose session is -1 are left out."""
    rows = np.flatnonzero(sessions >= 0)
    by_session = rows[np.argsort(sessions[rows], kind="stable")]
    before = previous(sessions)
    firsts, linked = before < 0, np.flatnonzero(before >= 0)
    after = np.full(len(sessions), END)
    after[before[linked]] = log.tokens[linked]
    _, first_rows, table = number(log.tokens[rows])
    vocabulary = log.tokens[rows[first_rows]]
    tokens, size = find_all(table, log.tokens), len(vocabulary) + 1

    keys = _context_keys(log.tokens, log.is_inside, by_session, firsts)[rows].T.ravel()
    nexts = np.tile(after[rows], CONTEXTS)
    contexts, context_rows, _ = number(keys)
    follower_keys = mixed(keys, nexts)
    followers, follower_rows, _ = number(follower_keys)
    of_follower, ends = contexts[follower_rows], nexts[follower_rows] == END
    counts = np.bincount(followers)
    totals = np.bincount(contexts) + 0.3
    chances = np.where(counts > 1, counts - DISCOUNT, 0) / totals[of_follower]
    weights = np.column_stack(
        [1 - np.bincount(of_follower, chances), np.bincount(of_follower, chances * ends)]
    )
    is_kept, is_used = (chances > 0) & ~ends, totals > 2
    pair_count = int(np.sum(is_kept & (follower_rows < len(rows))))
    pair_of_row = np.full(len(sessions), -1)
    pair_of_row[rows] = np.where(is_kept, np.cumsum(is_kept) - 1, pair_count)[
        followers[: len(rows)]
    ]
    pairs, earlier = pair_of_row[before[linked]], tokens[before[linked]]

    bins = np.searchsorted(EDGES, log.starts[linked] - log.ends[before[linked]])
    overall = (np.bincount(bins, minlength=BINS) + 0.003) / (len(bins) + 0.003 * BINS)
    token_pauses = _pauses(earlier, size, bins, overall)
    first_of_pair = np.full(pair_count + 1, size - 1)
    first_of_pair[pairs] = earlier
    pair_pauses = _pauses(pairs, pair_count + 1, bins, token_pauses[first_of_pair])

    is_free = ~log.is_inside[linked]
    kept = (log.before[linked] == before[linked])[is_free]
    luck = log.connection_shares[linked][is_free]
    everything = _loyalty(np.zeros(len(kept), np.int64), 1, kept, luck, 0.5)
    token_loyalty = _loyalty(tokens[linked][is_free], size, kept, luck, everything)
    second_of_pair = np.full(pair_count + 1, size - 1)
    second_of_pair[pairs] = tokens[linked]
    pair_loyalty = _loyalty(
        pairs[is_free], pair_count + 1, kept, luck, token_loyalty[second_of_pair]
    )

    slots = commonest_slots(log.values)
    numbers = find_all(number(slots)[2], log.values.slots)
    starts = np.bincount(tokens[rows], firsts[rows], size)
    going_on = np.bincount(tokens[linked], minlength=size) + 0.5
    return Model(
        vocabulary,
        going_on / going_on.sum(),
        (np.maximum(starts - 1, 0) + 0.02) / len(rows),
        float((starts.sum() + 0.5) / (len(rows) + 1)),
        keys[context_rows[is_used]],
        weights[is_used],
        follower_keys[follower_rows[is_kept]],
        chances[is_kept],
        token_pauses,
        pair_pauses,
        token_loyalty,
        pair_loyalty,
        slots,
        *fit_sources(log.values, numbers, by_session, firsts),
    )


def _pauses(groups: Ints, size: int, bins: Ints, prior: Floats) -> Floats:
    """Each group's distribution of pauses, blurred by a bin and drawn toward the prior."""
    counts = np.bincount(groups * BINS + bins, minlength=size * BINS).reshape(size, BINS)
    padded = np.pad(np.maximum(counts - 0.5, 0), ((0, 0), (1, 1)))
    blurred = (
        0.2 * padded[:, :-2] + 0.6 * padded[:, 1:-1] + 0.2 * padded[:, 2:] + PRIOR_COUNT * prior
    )
    shares: Floats = blurred / blurred.sum(axis=1, keepdims=True)
    return shares


def _loyalty(groups: Ints, size: int, kept: Array, luck: Floats, prior: Floats | float) -> Floats:
    """By EM: a kept connection was either held on to, or drawn again by luck."""
    loyalty, counts = np.full(size, prior), np.bincount(groups, minlength=size)
    groups, luck = groups[kept], luck[kept]
    for _ in range(8):
        held = loyalty[groups] / (loyalty[groups] + (1 - loyalty[groups]) * luck)
        loyalty = (np.bincount(groups, held, size) + 5 * prior) / (counts + 5)
    capped: Floats = np.minimum(loyalty, 0.999)
    return capped
