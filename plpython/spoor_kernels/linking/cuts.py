"""Cuts chains of statements into sessions.

Linking joins whatever follows predictably, and so also one user's consecutive requests, or all
that one connection serves. The hidden-boundary model finds where those end.
"""

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import number, previous
from spoor_kernels.linking.statements import Statements, regrouped
from spoor_kernels.sessions import hidden
from spoor_kernels.sessions.marks import CUT, FIRST, FREE, INSIDE
from spoor_kernels.threads import Tick

ORDER, ROUNDS = 5, 40
LEAST_USES = 6  # Rarer tokens count as one.


def cut_chains(log: Statements, chains: Ints, tick: Tick) -> Ints:
    before = previous(chains)
    is_free = (before >= 0) & ~_is_spanned_by_bond(log, chains) & ~log.serves_one
    if is_free.any():
        before[_hidden_cuts(log, chains, is_free, tick)] = -1
    return regrouped(log, before)


def shares(keys: Ints, marks: Bools) -> Floats:
    """For each statement, the share of those with its key that are marked."""
    groups = number(keys)[0]
    marked: Floats = (np.bincount(groups, marks) / np.bincount(groups))[groups]
    return marked


def _is_spanned_by_bond(log: Statements, chains: Ints) -> Bools:
    size, places = len(chains), np.argsort(np.argsort(chains, kind="stable"))
    bound = np.flatnonzero(log.bonds >= 0)
    spans = np.bincount(places[log.bonds[bound]] + 1, minlength=size + 1)
    spans -= np.bincount(places[bound] + 1, minlength=size + 1)
    spanned: Bools = (np.cumsum(spans) > 0)[places]
    return spanned


def _hidden_cuts(log: Statements, chains: Ints, is_free: Bools, tick: Tick) -> Bools:
    order, before = np.argsort(chains, kind="stable"), previous(chains)
    is_linked, tokens = before >= 0, number(log.tokens)[0]
    log_pauses = np.log(np.maximum(log.starts - log.ends[before], 0) + 1e-3)
    edges = np.linspace(log_pauses[is_linked].min(), log_pauses[is_linked].max(), hidden.BINS)[1:-1]
    bins = np.where(is_linked, np.searchsorted(edges, log_pauses, "right") + 1, 0)[order]
    marks = np.where(is_free, FREE, np.where(is_linked, INSIDE, CUT))[order]
    marks[0] = FIRST
    tokens = np.where(np.bincount(tokens)[tokens] < LEAST_USES, hidden.RARE, tokens + 1)[order]
    fitted = hidden.fit(tokens, bins, marks, ORDER, ROUNDS, True, tick)
    level = hidden.Level.parse(fitted | {"edges": edges})
    cuts = np.zeros(len(chains), bool)
    cuts[order] = hidden.level_scores(level, tokens, bins, marks) > 0
    return cuts
