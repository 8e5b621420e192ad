"""Learns linked sessions by turns: fit a model to the sessions, then search with that model.

Those turns mend single links, but keep any mistake that is made throughout a log. So steps that
join or cut all sessions of one shape come between them.
"""

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import joined, mixed, number, previous
from spoor_kernels.linking.beam import search
from spoor_kernels.linking.cuts import cut_at_boundaries, cut_at_long_pauses
from spoor_kernels.linking.model import Model, fit
from spoor_kernels.linking.pairs import pair_links
from spoor_kernels.linking.statements import Statements, regrouped
from spoor_kernels.threads import Tick

MOST_ROUNDS = 6
LEAST_HOP_SHARE = 0.004
# First odds of a link to the nearest row, for want of evidence. Joining ends to starts is eager,
# since the cuts that follow undo a join too many, and nothing mends a join too few.
WARY, EAGER = 0.02, 2.0


def sessions_hop(log: Statements, tick: Tick) -> bool:
    """Whether enough of the first links change the connection.

    Where sessions keep their connections, about one in a thousand does. But a coarse clock lets
    like requests be swapped. There a link counts only if it makes its statement likely where the
    connection's own last statement does not, and it counts against in the opposite case.
    """
    before = previous(_searched(log, _first_sessions(log, tick), tick))
    is_free, is_hop = _free_links(log, before)
    linked, own = _follower_shares(log, before), _follower_shares(log, log.before)
    # A hop always counts on a fine clock, to a new connection, or within one label.
    is_plain = (not log.is_coarse) | (log.before < 0) | (log.bonds >= 0)
    in_favour = is_hop & (is_plain | (linked > np.maximum(4 * own, 0.3)))
    against = is_hop & ~is_plain & (own > np.maximum(4 * linked, 0.3))
    return bool(in_favour.sum() - against.sum() >= max(LEAST_HOP_SHARE * is_free.sum(), 10))


def hop_share(log: Statements, sessions: Ints) -> float:
    """Among links outside transactions, the share that change the connection."""
    is_free, is_hop = _free_links(log, previous(sessions))
    return float(is_hop.sum() / max(is_free.sum(), 1))


def train(log: Statements, tick: Tick) -> tuple[Model, Ints, Floats]:
    """The model, and the sessions and chances that it was fitted to."""
    if labels_show_everything(log):
        sessions = _searched(log, log.labels, tick)
    else:
        sessions = pieces = _searched(log, _first_sessions(log, tick), tick)
        for _ in range(MOST_ROUNDS):
            before = _count(sessions)
            sessions = _searched(log, _join_across_waits(log, sessions, tick), tick)
            if _count(sessions) > 0.7 * before:
                break
        for join in (_join_branches, _join_across_waits):
            sessions = _searched(log, join(log, sessions, tick), tick)
        sessions = cut_at_boundaries(log, sessions, pieces, tick)
        sessions = _join_branches(log, cut_at_long_pauses(log, sessions), tick)
        sessions = _mend_breaks(log, _searched(log, sessions, tick), tick)
    sessions, chances = sessions_of(log, fit(log, sessions))
    return fit(log, sessions), sessions, chances


def sessions_of(log: Statements, model: Model) -> tuple[Ints, Floats]:
    """Each statement's session, and the chance that it follows the right statement."""
    links, chances = search(log, model)
    return regrouped(log, links), np.minimum(chances, 1)


def trust(log: Statements, sessions: Ints) -> float:
    """The share of sessions that are free of mistakes which the model cannot see.

    Without labels it learns from its own links, and so is sure of any mistake that it makes
    throughout a log. Those grow with the number of sessions that are open at once, and
    on a clock that hides the pauses between them.
    """
    if labels_show_everything(log):
        return 1.0
    open_at_once = np.sum(
        _lasts(sessions) - np.arange(len(sessions)) + 1, where=previous(sessions) < 0
    ) / len(sessions)
    return float((0.75 if log.is_coarse else 1) / (1.03 + 0.05 * open_at_once))


def labels_show_everything(log: Statements) -> bool:
    """Not so where only some statements get a tag, or where labels are few."""
    is_labelled = log.labels >= 0
    return bool(np.isin(log.tokens, log.tokens[is_labelled]).mean() > 0.99)


def _free_links(log: Statements, before: Ints) -> tuple[Bools, Bools]:
    """The links outside transactions, and those of them that change the connection."""
    is_free = (before >= 0) & ~log.is_inside
    return is_free, is_free & (log.connections != log.connections[before])


def _follower_shares(log: Statements, before: Ints) -> Floats:
    """How often each statement's token follows its predecessor's, in the other statements."""
    earlier = number(np.where(before >= 0, log.tokens[before], 0))[0]
    pairs = number(mixed(earlier, log.tokens))[0]
    shares: Floats = (np.bincount(pairs)[pairs] - 0.9) / np.bincount(earlier)[earlier]
    return shares


def _searched(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    tick()
    return sessions_of(log, fit(log, sessions))[0]


def _first_sessions(log: Statements, tick: Tick) -> Ints:
    open_until = np.full(len(log.bonds), len(log.bonds))
    open_until[log.bonds[log.bonds >= 0]] = np.flatnonzero(log.bonds >= 0)
    return regrouped(log, pair_links(log, log.bonds < 0, open_until, WARY, tick))


def _join_across_waits(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    """Link ends to starts. There are few of either, so long pauses can be told from chance."""
    before = previous(sessions)
    open_until = np.full(len(sessions), len(sessions))
    open_until[before[before >= 0]] = 0
    return _merged(log, sessions, pair_links(log, before < 0, open_until, EAGER, tick))


def _mend_breaks(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    """Link ends to starts once more, but only at tokens that seldom end or start a session."""
    before, tokens = previous(sessions), number(log.tokens)[0]
    is_start, is_end = before < 0, _lasts(sessions) == np.arange(len(sessions))
    for marks in (is_start, is_end):
        marks &= (np.bincount(tokens, marks) < 0.3 * np.bincount(tokens))[tokens]
    return _merged(log, sessions, pair_links(log, is_start, is_end * len(sessions), EAGER, tick))


def _join_branches(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    """A session is a parallel branch if most that start as it does come out of running ones.

    They must come out of a few kinds of statement: on a busy server, something is always running.
    """
    is_start, tokens = previous(sessions) < 0, number(log.tokens)[0]
    links = pair_links(log, is_start, _lasts(sessions), WARY, tick)
    starts, pairs = np.bincount(tokens, is_start), number(tokens[links] * len(tokens) + tokens)[0]
    is_usual = (links >= 0) & (np.bincount(pairs, links >= 0)[pairs] > 1 + 0.04 * starts[tokens])
    is_branch = np.bincount(tokens, is_usual) > 0.55 * (starts + 1)
    return _merged(log, sessions, np.where(is_branch[tokens], links, -1))


def _lasts(sessions: Ints) -> Ints:
    """The position of the last statement of each one's session."""
    lasts = np.zeros(len(sessions), np.int64)
    lasts[sessions] = np.arange(len(sessions))
    return lasts[sessions]


def _count(sessions: Ints) -> int:
    return int(np.sum(sessions == np.arange(len(sessions))))


def _merged(log: Statements, sessions: Ints, links: Ints) -> Ints:
    return regrouped(log, previous(joined(sessions, links)))
