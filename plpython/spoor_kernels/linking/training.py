"""Learns linked sessions by turns: fit a model to the sessions, then search with that model.

Those turns mend single links, but keep any mistake that is made throughout a log. So training first
joins all that follows predictably into chains, and then cuts the chains into requests.
"""

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import joined, number, previous
from spoor_kernels.linking.beam import search
from spoor_kernels.linking.cuts import cut_chains, shares
from spoor_kernels.linking.model import Model, fit
from spoor_kernels.linking.pairs import pair_links
from spoor_kernels.linking.statements import Statements, has_follower, regrouped
from spoor_kernels.threads import Tick

MOST_ROUNDS = 6
# First odds of a link to the nearest row, for want of evidence. Joining ends to starts is eager,
# since the cuts that follow undo a join too many, and nothing mends a join too few.
WARY, EAGER = 0.02, 2.0
SELDOM = 0.3
STRAYS = 0.002  # This share of links may hop by mistake, as between a pooler's own checks.


def train(log: Statements, tick: Tick) -> Ints:
    """Each statement's session, named by its first position."""
    if labels_show_everything(log):
        return settled(log, log.labels, tick)
    chains = _first_sessions(log, tick)
    for _ in range(MOST_ROUNDS):
        count = _count(chains)
        chains = refined(log, _join_ends_to_starts(log, chains, tick, most=1), tick)
        if _count(chains) > 0.7 * count:
            break
    if _keep_their_connections(log, chains):
        return settled(log, cut_chains(log, regrouped(log, log.before), tick), tick)
    chains = refined(log, _join_branches(log, chains, tick), tick)
    sessions = refined(log, _join_branches(log, cut_chains(log, chains, tick), tick), tick)
    sessions = _join_ends_to_starts(log, sessions, tick, most=SELDOM)
    if _keep_their_connections(log, sessions):
        sessions = regrouped(log, np.where(sessions == sessions[log.before], log.before, -1))
    return settled(log, sessions, tick)


def sessions_of(log: Statements, model: Model) -> tuple[Ints, Floats]:
    """Each statement's session, and the chance that it follows the right statement."""
    links, chances = search(log, model)
    return regrouped(log, links), np.minimum(chances, 1)


def refined(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    tick()
    return sessions_of(log, fit(log, sessions))[0]


def settled(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    """Refine until hardly a link changes, or twice."""
    for _ in range(2):
        before, sessions = previous(sessions), refined(log, sessions, tick)
        if np.sum(previous(sessions) != before) < 0.01 * _count(sessions):
            break
    return sessions


def labels_show_everything(log: Statements) -> bool:
    """Not so where only some statements get a tag, or where labels are few."""
    is_labelled = log.labels >= 0
    return bool(np.isin(log.tokens, log.tokens[is_labelled]).mean() > 0.99)


def last_positions(sessions: Ints) -> Ints:
    """The position of the last statement of each one's session."""
    lasts = np.zeros(len(sessions), np.int64)
    lasts[sessions] = np.arange(len(sessions))
    return lasts[sessions]


def _first_sessions(log: Statements, tick: Tick) -> Ints:
    """A connection that serves one request is a session, unless it is a request's second one.

    Those are told by how they open: many that open alike do so while another is still at work.
    """
    open_until = np.full(len(log.bonds), len(log.bonds))
    open_until[log.bonds[log.bonds >= 0]] = np.flatnonzero(log.bonds >= 0)
    sessions = regrouped(log, pair_links(log, log.bonds < 0, open_until, WARY, tick))
    if not log.serves_one.any():
        return sessions
    links, tokens = previous(refined(log, sessions, tick)), number(log.tokens)[0]
    interrupts = (log.bonds < 0) & (links >= 0) & has_follower(log.bonds)[links]
    often = np.bincount(tokens, interrupts) > 0.1 * np.bincount(tokens) + 5
    may_link = ~log.serves_one | log.opens_second | (interrupts & often[tokens])
    return regrouped(log, np.where(may_link, links, -1))


def _join_ends_to_starts(log: Statements, sessions: Ints, tick: Tick, most: float) -> Ints:
    """There are few of either, so links across long pauses can be told from chance.

    Only tokens that end or start a session in at most the share `most` of their uses take part.
    """
    is_start, is_end = _free_starts(log, sessions), ~has_follower(previous(sessions))
    is_end &= np.bincount(sessions, log.opens_second, len(sessions))[sessions] == 0
    for marks in (is_start, is_end):
        marks &= shares(log.tokens, marks) <= most
    return _merged(log, sessions, pair_links(log, is_start, is_end * len(sessions), EAGER, tick))


def _join_branches(log: Statements, sessions: Ints, tick: Tick) -> Ints:
    """A session is a parallel branch if most that start as it does come out of running ones.

    They must come out of a few kinds of statement: on a busy server, something is always running.
    And they must do so throughout the log, since a burst of like requests runs in step too.
    """
    is_start, tokens = _free_starts(log, sessions), number(log.tokens)[0]
    links = pair_links(log, is_start, last_positions(sessions), WARY, tick)
    starts, pairs = np.bincount(tokens, is_start), number(tokens[links] * len(tokens) + tokens)[0]
    is_usual = (links >= 0) & (np.bincount(pairs, links >= 0)[pairs] > 1 + 0.04 * starts[tokens])
    is_branch = np.bincount(tokens, is_usual) > 0.55 * (starts + 1)
    tenths = np.flatnonzero(is_usual) * 10 // len(tokens)
    is_branch &= (
        np.bincount(np.unique(tokens[is_usual] * 10 + tenths) // 10, minlength=len(starts)) > 2
    )
    return _merged(log, sessions, np.where(is_branch[tokens], links, -1))


def _keep_their_connections(log: Statements, sessions: Ints) -> bool:
    """Whether links that pass over other statements are strays, or come back to their connection.

    Those are then false: a request that gave its connection back would often be lent another.
    A pool does that throughout a log, so the two tenths with most hops are not asked.
    """
    before = previous(sessions)
    skips = (before >= 0) & (before != log.before)
    returns = skips & (log.connections == log.connections[before])
    strays = STRAYS * ((before >= 0) & ~log.is_inside)
    tenths = np.arange(len(before)) * 10 // len(before)
    excess = np.bincount(tenths, 0.75 * skips - returns - strays, minlength=10)
    return bool(np.sort(excess)[:-2].sum() < 0)


def _free_starts(log: Statements, sessions: Ints) -> Bools:
    """The first statements of sessions, but for those that the connections have settled."""
    starts: Bools = (previous(sessions) < 0) & (~log.serves_one | log.opens_second)
    return starts


def _count(sessions: Ints) -> int:
    return int(np.sum(sessions == np.arange(len(sessions))))


def _merged(log: Statements, sessions: Ints, links: Ints) -> Ints:
    return regrouped(log, previous(joined(sessions, links)))
