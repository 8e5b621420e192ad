"""The share of linked sessions that are exactly right, where no labels can tell.

A model that learns from its own links is sure of any mistake that it makes throughout a log. So its
own figure is only a ceiling, and the checks here do not use it.
"""

import numpy as np

from spoor_kernels.arrays import Columns, Ints, take
from spoor_kernels.keys import mixed, number, previous
from spoor_kernels.linking import training
from spoor_kernels.linking.cuts import shares
from spoor_kernels.linking.statements import BEGINS, ENDS, Statements, has_follower, statements
from spoor_kernels.threads import Tick

SECOND_FIT = 15_000  # Statements.
# Two fits agree on F squared if their mistakes are independent, and on more if they share them.
AGREEMENT_POWER = 0.75
CROWD = 15  # With this many sessions open at once, half of those that hop are taken to be wrong.
CLEAR_HOP_SHARE = 0.05


def agreement(rows: Columns, sessions: Ints, pace: float, do_hop: bool, tick: Tick) -> float:
    """The F that a second fit supports. `rows` are in the order in which they began.

    It reads half of the log. Sessions that hop leave more room for mistakes that any fit would
    share, so there it reads the log backward instead.
    """
    size = min(len(sessions) if do_hop else (len(sessions) + 1) // 2, SECOND_FIT)
    stretch = np.arange(size) + (len(sessions) - size) // 2
    stretch = stretch[::-1] if do_hop else stretch
    read = _mirrored(take(rows, stretch), pace) if do_hop else take(rows, stretch)
    by_time = np.lexsort((read["seconds"], read["pool"]))
    log, order = statements(take(read, by_time), pace)
    second = training.train(log, tick)
    return float(session_f(sessions[stretch[by_time[order]]], second) ** AGREEMENT_POWER)


def _mirrored(rows: Columns, pace: float) -> Columns:
    """Each start becomes an end, in whole ticks, so that a coarse clock is still seen as one."""
    tick = 1.0 if (rows["seconds"] % 1 == 0).all() else pace / 1000
    return rows | {
        "seconds": rows["duration"] // tick * tick - rows["seconds"],
        "part": BEGINS * (rows["part"] == ENDS) + ENDS * (rows["part"] == BEGINS),
    }


def likely_starts(log: Statements, sessions: Ints) -> float:
    """The share of sessions that open as requests do after a connection's longest rests.

    An opening that is rare there is more likely a wait within a request.
    """
    starts = np.flatnonzero((previous(sessions) < 0) & (log.before >= 0))
    if not len(starts):
        return 1.0
    rests, tokens = log.starts[starts] - log.ends[log.before[starts]], number(log.tokens[starts])[0]
    expected = np.bincount(tokens) / 10
    is_rare = np.bincount(tokens, rests >= np.quantile(rests, 0.9)) + 2 < expected / 3
    return float(1 - is_rare[tokens].mean())


def connections_whole(log: Statements, sessions: Ints) -> float:
    """The F that connections for one request support: each session has one of each kind."""
    numbers = number(sessions)[0]
    openings = np.bincount(numbers, log.before < 0)
    if not log.opens_second.any():
        return float(np.mean(openings == np.bincount(openings.astype(np.int64)).argmax()))
    return float(np.mean((openings == 2) & (np.bincount(numbers, log.opens_second) == 1)))


def hop_share(log: Statements, sessions: Ints) -> float:
    """Among links that nothing settles, the share that change the connection."""
    before = previous(sessions)
    is_free = (before >= 0) & ~log.is_inside
    hops = is_free & (log.connections != log.connections[before])
    return float(hops.sum() / max(is_free.sum(), 1))


def free_of_shared_mistakes(log: Statements, sessions: Ints) -> float:
    """Where sessions hop, any fit may swap their statements or leave them in pieces.

    Swaps grow with the number open at once, and leave sessions of a kind that no other has.
    """
    spans = training.last_positions(sessions) - np.arange(len(sessions)) + 1
    open_at_once = spans[previous(sessions) < 0].sum() / len(sessions)
    exposure = 1.0 if log.opens_second.any() else min(hop_share(log, sessions) / CLEAR_HOP_SHARE, 1)
    sound = 1.0
    if not log.serves_one.any():
        sound = (1 - _share_of_lone_kinds(log, sessions)) * (1 - _share_of_pieces(log, sessions))
    return float((1 - exposure * (1 - sound)) / (1 + exposure * (open_at_once / CROWD) ** 2))


def count_ceiling(sessions: int, requests: int) -> float:
    """The highest F that so many sessions can have against so many requests."""
    return 2 * min(sessions, requests) / max(sessions + requests, 1)


def session_f(one: Ints, other: Ints) -> float:
    one, other = number(one)[0], number(other)[0]
    pieces, firsts, _ = number(mixed(one, other))
    sizes = np.bincount(pieces)
    hits = (sizes == np.bincount(one)[one[firsts]]) & (sizes == np.bincount(other)[other[firsts]])
    return float(2 * hits.sum() / (one.max() + other.max() + 2))


def _share_of_pieces(log: Statements, sessions: Ints) -> float:
    """A loop whose statements nothing ties together falls apart, and the model takes each for a
    request. So a single statement counts as a piece, and another session as often as its first
    token is found in the middle of one. Labels are believed.
    """
    is_start = previous(sessions) < 0
    is_whole = shares(log.tokens, is_start) * has_follower(previous(sessions))
    return float(1 - np.where(log.labels >= 0, 1, is_whole)[is_start].mean())


def _share_of_lone_kinds(log: Statements, sessions: Ints) -> float:
    """A kind is a set of tokens."""
    numbers = number(sessions)[0]
    distinct = number(mixed(numbers, log.tokens))[1]
    hashes = np.zeros(numbers.max() + 1, np.int64)
    np.add.at(hashes, numbers[distinct], log.tokens[distinct])
    kinds = number(hashes)[0]
    return float(np.mean(np.bincount(kinds)[kinds] == 1))
