"""Statements in the order in which they began, with what is certain about them."""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Bools, Columns, Floats, Ints, take
from spoor_kernels.jit import kernel
from spoor_kernels.keys import joined, mixed, number, previous
from spoor_kernels.linking.values import MOST_READ, Values, telling_values

BEGINS, ENDS = 1, 2  # A statement's part in a transaction.
# The clock is slowed or sped up until the usual pause on a connection is at most this many seconds.
USUAL_PAUSE = 0.03
# A connection may be missing from the log for this long, and still be in its transaction.
LONGEST_BOND = 60.0
RECENT_CONNECTIONS = 12
# A row of hashes of values travels as 64-bit columns.
VALUE_COLUMNS = [f"values_{n}" for n in range(MOST_READ // 4)]


class Statements(NamedTuple):
    """Positions are -1 where there is no such statement. Times are divided by the log's pace."""

    tokens: Ints  # A hash of the template; see _tokens.
    starts: Floats
    ends: Floats
    connections: Ints
    before: Ints  # The position of the connection's statement before.
    bonds: Ints  # The position of an earlier statement that is surely of the same session.
    is_inside: Bools  # Whether its connection was held for it, as in a transaction.
    serves_one: Bools  # Whether its connection was opened for one request.
    opens_second: Bools  # Whether it opens the second of a request's two such connections.
    labels: Ints  # The known session, numbered from 0, or -1.
    connection_shares: Floats  # The chance of getting this connection by luck.
    log_rates: Floats  # Statements a second, around this one.
    values: Values
    is_coarse: bool  # Whether the clock shows only whole seconds.


def pace_of(logged: Columns) -> float:
    """How many times slower the log is than one whose clock ticks in milliseconds, and whose
    connections usually pause for USUAL_PAUSE. The larger of the two counts.
    """
    seconds, before = logged["seconds"], previous(number(logged["actor"])[0])
    steps = np.diff(seconds).round(6)
    if _is_coarse(seconds) or not (steps > 0).any() or (before < 0).all():
        return 1.0
    pauses = np.sort((seconds - logged["duration"] - seconds[before])[before >= 0].clip(0))
    # A mean, since a median would be a whole number of ticks.
    usual = pauses[: (len(pauses) + 1) * 3 // 4].mean()
    return float(f"{max(steps[steps > 0].min() / 1e-3, usual / USUAL_PAUSE):.3g}")


def _is_coarse(seconds: Floats) -> bool:
    return bool(np.mean(seconds % 1 == 0) > 0.9)


def _start_order(columns: Columns, is_coarse: bool, pace: float) -> tuple[Ints, Floats]:
    """The order in which statements began, and the times at which they ended.

    Statements that share a tick of the clock are spread over it in the order of the log. Each
    pool gets a stretch of time to itself, so that no session spans two.
    """
    seconds, durations = columns["seconds"], columns["duration"] / pace
    steps, pools = np.diff(seconds, prepend=seconds[0]).round(6) / pace, columns["pool"]
    steps[1:][pools[1:] != pools[:-1]] = 2 * LONGEST_BOND + durations.max()
    tick = 1.0 if is_coarse else 1e-3
    ends = np.cumsum(steps)
    if is_coarse:
        ticks = np.cumsum(steps > 0)
        within = np.arange(len(ticks)) - np.searchsorted(ticks, ticks)
        ends += (within + 0.5) / np.bincount(ticks)[ticks]
    order = np.argsort(ends - np.maximum(durations - tick, 0), kind="stable")
    return order, ends[order]


def statements(logged: Columns, pace: float) -> tuple[Statements, Ints]:
    """From rows in order of pool, time and id. Also gives each statement's row."""
    is_coarse = _is_coarse(logged["seconds"])
    pace = 1.0 if is_coarse else pace
    order, ends = _start_order(logged, is_coarse, pace)
    columns = take(logged, order)
    templates = columns["template"]
    starts = ends - columns["duration"] / pace
    connections, serves_one = _connections(columns["actor"], ends, columns["lifetime"] / pace)
    before = previous(connections)
    bonds = _bonds(before, columns["part"], serves_one)
    bonds[starts - ends[bonds] > LONGEST_BOND] = -1
    tokens = _tokens(templates, bonds, columns["part"], before)
    is_inside = bonds >= 0
    labels = np.where(columns["label"] == 0, -1, number(columns["label"])[0])
    labels = spread_labels(_runs(bonds)[0], labels)
    bonds[labels != labels[bonds]] = -1
    same_label = previous(labels)
    ranks = _recency_ranks(connections)
    free = np.bincount(ranks[~is_inside], minlength=RECENT_CONNECTIONS + 1) + 1
    shares = free / free.sum()
    shares[-1] /= RECENT_CONNECTIONS
    return Statements(
        tokens,
        starts,
        ends,
        connections,
        before,
        np.where(same_label >= 0, same_label, bonds),
        is_inside,
        serves_one,
        _second_openings(tokens, serves_one & (before < 0)),
        labels,
        shares[ranks],
        _log_rates(ends),
        telling_values(
            templates, np.column_stack([columns[name] for name in VALUE_COLUMNS]).view(np.uint16)
        ),
        is_coarse,
    ), order


@kernel
def spread_labels(groups: Ints, labels: Ints) -> Ints:
    """Give a statement without a label the last one in its group, or else the first."""
    latest, spread = np.full(len(groups), -1, np.int64), labels.copy()
    for at in range(len(groups) - 1, -1, -1):
        if labels[at] >= 0:
            latest[groups[at]] = labels[at]
    for at in range(len(groups)):
        if labels[at] >= 0:
            latest[groups[at]] = labels[at]
        spread[at] = latest[groups[at]]
    return spread


def regrouped(log: Statements, links: Ints) -> Ints:
    """The sessions that links and bonds make, named by their first positions and split by label."""
    sessions = joined(joined(np.arange(len(links)), links), log.bonds)
    labels = spread_labels(sessions, log.labels)
    numbers, firsts, _ = number(np.where(labels >= 0, -1 - labels, sessions))
    named: Ints = firsts[numbers]
    return named


def has_follower(links: Ints) -> Bools:
    """Whether any link leads to each position."""
    followed: Bools = np.bincount(links[links >= 0], minlength=len(links)) > 0
    return followed


def _connections(actors: Ints, ends: Floats, lifetimes: Floats) -> tuple[Ints, Bools]:
    """Each statement's connection, and whether that was opened for one request, as PHP's are.

    `lifetimes` is the longest that such a connection lasts, or 0 in a pool that has none. A process
    id that comes back later than that is another connection's.
    """
    before = previous(number(actors)[0])
    before[(lifetimes > 0) & (ends - ends[before] > lifetimes)] = -1
    firsts = joined(np.arange(len(before)), before)
    last = np.zeros(len(ends))
    last[firsts] = ends
    return number(firsts)[0], (lifetimes > 0) & (last[firsts] - ends[firsts] <= lifetimes)


def _second_openings(tokens: Ints, opens: Bools) -> Bools:
    """Where each request opens two connections, as for its data and its cache, one kind of opening
    keeps level with all the others together. By chance the counts would drift apart.
    """
    if opens.sum() < 100:
        return opens & False
    kinds, firsts, _ = number(tokens[opens])
    commonest = np.bincount(kinds).argmax()
    leads = [each.sum() for each in np.array_split(np.where(kinds == commonest, 1, -1), 10)]
    is_paired = np.sum(np.square(leads)) < 0.3 * len(kinds)  # Tosses of a coin give 1 for 0.3.
    seconds: Bools = opens & (tokens == tokens[opens][firsts[commonest]]) & is_paired
    return seconds


@kernel
def _bonds(before: Ints, parts: Ints, serves_one: Bools) -> Ints:
    """A pool lends no connection in a transaction."""
    bonds = np.full(len(before), -1, np.int64)
    stays_open = np.zeros(len(before), np.bool_)
    for at in range(len(before)):
        is_inside = before[at] >= 0 and stays_open[before[at]] and parts[at] != BEGINS
        if is_inside or serves_one[at]:
            bonds[at] = before[at]
        stays_open[at] = parts[at] == BEGINS or (is_inside and parts[at] != ENDS)
    return bonds


def _tokens(templates: Ints, bonds: Ints, parts: Ints, before: Ints) -> Ints:
    """Templates, but the first and last statements of a transaction are named for what it does.

    All transactions begin alike, and so do all connections. What tells them apart is their first
    statement that not nearly all runs with the same beginning have.
    """
    runs, depths = _runs(bonds)
    paths = number(_path_hashes(templates, bonds))[0]
    counts = np.bincount(paths)[paths]
    tells = np.flatnonzero((depths > 0) & (counts < 0.9 * counts[bonds]))[::-1]
    telling = np.zeros(len(templates), np.int64)
    telling[runs[tells]] = templates[tells]
    names = np.where(depths == 0, telling, 0)
    names = np.where((parts == ENDS) & (bonds >= 0), templates[before], names)
    return np.where(names == 0, templates, mixed(templates, names))


@kernel
def _runs(bonds: Ints) -> tuple[Ints, Ints]:
    runs, depths = np.arange(len(bonds)), np.zeros(len(bonds), np.int64)
    for at in range(len(bonds)):
        if bonds[at] >= 0:
            runs[at], depths[at] = runs[bonds[at]], depths[bonds[at]] + 1
    return runs, depths


@kernel
def _path_hashes(templates: Ints, bonds: Ints) -> Ints:
    hashes = templates.copy()
    for at in range(len(bonds)):
        if bonds[at] >= 0:
            hashes[at] += hashes[bonds[at]] * 1_000_003
    return hashes


@kernel
def _recency_ranks(connections: Ints) -> Ints:
    """How many other connections were used since this one was."""
    recent = np.full(RECENT_CONNECTIONS + 1, -1, np.int64)
    ranks = np.empty(len(connections), np.int64)
    for at in range(len(connections)):
        rank, moved = 0, connections[at]
        while rank < RECENT_CONNECTIONS and recent[rank] != connections[at]:
            recent[rank], moved = moved, recent[rank]
            rank += 1
        recent[rank], ranks[at] = moved, rank
    return ranks


def _log_rates(ends: Floats) -> Floats:
    """Over 1,000 statements on either side, with idle spells cut to two seconds."""
    clock = np.cumsum(np.clip(np.diff(np.maximum.accumulate(ends), prepend=ends[0]), 0, 2))
    at = np.arange(len(ends))
    low, high = np.maximum(at - 1000, 0), np.minimum(at + 1000, len(ends) - 1)
    rates: Floats = np.log((high - low + 1) / (clock[high] - clock[low] + 0.01))
    return rates
