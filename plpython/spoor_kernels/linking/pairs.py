"""Links from pairs of statements that follow each other far more often than by chance.

EM fits a model that looks one statement back. Its E step is belief propagation over the matching
of statements with their recent predecessors.
"""

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import kernel
from spoor_kernels.keys import number
from spoor_kernels.linking.lags import likely_predecessors
from spoor_kernels.linking.matching import choose_links, link_chances
from spoor_kernels.linking.model import BINS, EDGES, WIDTHS
from spoor_kernels.linking.statements import Statements
from spoor_kernels.threads import Tick

ROUNDS = 16
LONGEST_PAUSE = 3.0


def pair_links(log: Statements, is_head: Array, open_until: Ints, near: float, tick: Tick) -> Ints:
    """A predecessor for each head, or -1. A statement can be one for heads before `open_until`."""
    size, tokens = len(log.tokens), number(log.tokens)[0]
    earlier, later, odds = likely_predecessors(tokens, is_head, open_until, log.before, near)
    pauses = log.starts[later] - log.ends[earlier]
    kept = (pauses > -0.02) & (pauses < LONGEST_PAUSE)
    earlier, later, bins = earlier[kept], later[kept], np.searchsorted(EDGES, pauses[kept])
    # Where the connection is the same, how unlikely that is by luck.
    luck = (log.before[later] == earlier) / log.connection_shares[later]
    odds = odds[kept]
    pairs = number(tokens[earlier] * size + tokens[later])[0]
    messages = np.ones(len(odds))
    starts = np.bincount(tokens, is_head).astype(float)
    ends = np.bincount(tokens, open_until > np.arange(size) + 1).astype(float)
    for done in range(ROUNDS):
        tick()
        chances = link_chances(earlier, later, odds, messages, size, 3)
        odds = _odds(log, tokens, starts, ends, earlier, later, pairs, bins, luck, chances)
        if done % 3 == 2:
            kept = (chances > 1e-3) | (odds * messages > 0.1)
            earlier, later, bins, luck = earlier[kept], later[kept], bins[kept], luck[kept]
            odds, messages, pairs = odds[kept], messages[kept], number(pairs[kept])[0]
    chances = link_chances(earlier, later, odds, messages, size, 10)
    likely = np.flatnonzero(chances > 0.05)
    return choose_links(
        earlier, later, chances, likely[np.argsort(-chances[likely], kind="stable")], size
    )


@kernel
def _odds(
    log: Statements,
    tokens: Ints,
    heads: Floats,
    tails: Floats,
    earlier: Ints,
    later: Ints,
    pairs: Ints,
    bins: Ints,
    luck: Floats,
    chances: Floats,
) -> Floats:
    """Each link against an end and a start, by the expected counts of all other links."""
    size, kinds = len(tokens), pairs.max() + 1 if len(pairs) else 0
    counts, starts, ends = np.bincount(tokens), heads.copy(), tails.copy()
    by_bin, by_pair, overall = np.zeros((kinds, BINS)), np.zeros((kinds, 2)), np.full(BINS, 0.01)
    for at in range(len(pairs)):
        by_bin[pairs[at], bins[at]] += chances[at]
        by_pair[pairs[at], 0] += chances[at]
        by_pair[pairs[at], 1] += chances[at] * (luck[at] > 0)
        overall[bins[at]] += chances[at]
        starts[tokens[later[at]]] -= chances[at]
        ends[tokens[earlier[at]]] -= chances[at]
    usual = by_pair[:, 1].sum() / overall.sum()
    overall /= overall.sum()
    rates, odds = np.exp(log.log_rates) / size, np.empty(len(pairs))
    for at in range(len(pairs)):
        one, other, own = tokens[earlier[at]], tokens[later[at]], chances[at]
        seen = max(by_pair[pairs[at], 0] - own, 0)
        pause = (max(by_bin[pairs[at], bins[at]] - own, 0) + 10 * overall[bins[at]]) / (seen + 10)
        loyalty = (by_pair[pairs[at], 1] + 10 * usual) / (by_pair[pairs[at], 0] + 10)
        link = (seen + 0.5 * counts[other] / size) * pause / WIDTHS[bins[at]]
        link *= 1 - loyalty + loyalty * luck[at]
        apart = (max(starts[other], 0) + 0.02) * rates[later[at]] * (max(ends[one], 0) + 0.02)
        odds[at] = min(link / apart, 1e9)
    return odds
