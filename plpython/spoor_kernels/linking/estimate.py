"""The share of linked sessions that are exactly right, where no labels can tell.

A model that learns from its own links is sure of any mistake that it makes throughout a log. So its
own figure is only a ceiling, and the checks here do not use it.
"""

import numpy as np

from spoor_kernels.arrays import Bools, Columns, Floats, Ints, take
from spoor_kernels.keys import mixed, number, previous
from spoor_kernels.linking import training
from spoor_kernels.linking.cuts import shares
from spoor_kernels.linking.statements import BEGINS, ENDS, Statements, has_follower, statements
from spoor_kernels.threads import Tick

SECOND_FIT = 15_000  # Statements.
CROWD = 15  # With this many sessions open at once, half of those that hop are taken to be wrong.
CLEAR_HOP_SHARE = 0.05


def agreement(
    rows: Columns, sessions: Ints, sound: Floats, pace: float, do_hop: bool, tick: Tick
) -> float:
    """The F that a second fit supports for the sound sessions. `rows` are in the order of starts.

    Two fits agree on F squared where their mistakes are independent; `sound` allows for the rest.
    The second reads half of the log. Sessions that hop leave more room for mistakes that
    any fit would share, so there it reads the log backward instead.
    """
    size = min(len(sessions) if do_hop else (len(sessions) + 1) // 2, SECOND_FIT)
    stretch = np.arange(size) + (len(sessions) - size) // 2
    stretch = stretch[::-1] if do_hop else stretch
    read = _mirrored(take(rows, stretch), pace) if do_hop else take(rows, stretch)
    by_time = np.lexsort((read["seconds"], read["pool"]))
    log, order = statements(take(read, by_time), pace)
    first, second = sessions[stretch[by_time[order]]], training.train(log, tick)
    return float(np.sqrt(session_f(first, second, sound[first])))


def _mirrored(rows: Columns, pace: float) -> Columns:
    """Each start becomes an end, in whole ticks, so that a coarse clock is still seen as one."""
    tick = 1.0 if (rows["seconds"] % 1 == 0).all() else pace / 1000
    return rows | {
        "seconds": rows["duration"] // tick * tick - rows["seconds"],
        "part": BEGINS * (rows["part"] == ENDS) + ENDS * (rows["part"] == BEGINS),
    }


def likely_starts(log: Statements, sessions: Ints) -> float:
    """The share of sessions that open as requests do after a connection's longest rests.

    An opening that is rare there is more likely a wait within a request. One more start is taken
    to be wrong, so that connections which were hardly ever cut inspire no trust.
    """
    starts = np.flatnonzero((previous(sessions) < 0) & (log.before >= 0))
    if not len(starts):
        return 0.0
    rests, tokens = log.starts[starts] - log.ends[log.before[starts]], number(log.tokens[starts])[0]
    expected = np.bincount(tokens) / 10
    is_rare = np.bincount(tokens, rests >= np.quantile(rests, 0.9)) + 2 < expected / 3
    return float(np.sum(~is_rare[tokens]) / (len(starts) + 1))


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


def soundness(log: Statements, sessions: Ints) -> Floats:
    """For each statement, the chance that its session is free of mistakes that all fits share.

    Where sessions hop, any fit may swap their statements or leave them in pieces. Swaps grow with
    the number open at once, and leave sessions of a kind that no other has. Labels are believed.
    """
    spans = training.last_positions(sessions) - np.arange(len(sessions)) + 1
    open_at_once = spans[previous(sessions) < 0].sum() / len(sessions)
    exposure = 1.0 if log.opens_second.any() else min(hop_share(log, sessions) / CLEAR_HOP_SHARE, 1)
    looks_whole = _has_a_like(log, sessions) * _is_no_piece(log, sessions)
    doubt = exposure * (1 - looks_whole) * (not log.serves_one.any())
    sound = (1 - doubt) / (1 + exposure * (open_at_once / CROWD) ** 2)
    chances: Floats = np.where(log.labels >= 0, 1, sound)
    return chances


def count_ceiling(sessions: int, requests: int) -> float:
    """The highest F that so many sessions can have against so many requests."""
    return 2 * min(sessions, requests) / max(sessions + requests, 1)


def session_f(one: Ints, other: Ints, weights: Floats | None = None) -> float:
    """`weights` count some sessions of `one` for less. They are given for each statement."""
    (one, starts, _), other = number(one), number(other)[0]
    pieces, firsts, _ = number(mixed(one, other))
    sizes = np.bincount(pieces)
    hits = (sizes == np.bincount(one)[one[firsts]]) & (sizes == np.bincount(other)[other[firsts]])
    weights = np.ones(len(one)) if weights is None else weights + 1e-9
    precision = weights[firsts[hits]].sum() / weights[starts].sum()
    return float(min(precision * 2 * len(starts) / (len(starts) + other.max() + 1), 1))


def _is_no_piece(log: Statements, sessions: Ints) -> Floats:
    """A loop whose statements nothing ties together falls apart, and the model takes each for a
    request. So a single statement counts as a piece, and another session as often as its first
    token is found in the middle of one.
    """
    before = previous(sessions)
    chances: Floats = (shares(log.tokens, before < 0) * has_follower(before))[sessions]
    return chances


def _has_a_like(log: Statements, sessions: Ints) -> Bools:
    """Whether another session has the same set of tokens."""
    numbers = number(sessions)[0]
    distinct = number(mixed(numbers, log.tokens))[1]
    hashes = np.zeros(numbers.max() + 1, np.int64)
    np.add.at(hashes, numbers[distinct], log.tokens[distinct])
    kinds = number(hashes)[0]
    are_shared: Bools = (np.bincount(kinds) > 1)[kinds[numbers]]
    return are_shared
