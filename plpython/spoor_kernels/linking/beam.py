"""A beam search for the likeliest way to deal statements out to sessions.

A tail is an open session as far as it has come, and a hypothesis is a list of tails. Each
statement extends one tail of a hypothesis, or starts a new one. A hypothesis's score includes,
for each tail, the chance that it has ended or is still waiting.
"""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import inner_kernel, kernel
from spoor_kernels.keys import find, find_all, mix, number
from spoor_kernels.linking import recall
from spoor_kernels.linking.model import (
    BINS,
    CONTEXTS,
    EDGES,
    HISTORY,
    MEMORY,
    WIDTHS,
    Model,
    remember,
)
from spoor_kernels.linking.statements import LONGEST_BOND, Statements
from spoor_kernels.linking.values import SLOTS, SOURCES

BEAM = 16
MARGIN = 10.0  # A hypothesis is dropped when its log chance is this far under the best.
TEMPER = 0.6  # The model takes all evidence as independent, so it is too sure by this power.
MOST_OPEN = 255  # Sessions at one time.
HELD = 4  # Bonds that one session waits on at a time.
# The columns of a tail's numbers.
ROW, LABEL, VALUES_HASH, HASH, BIN, STAMP, CHILD, SIGNATURE, BONDS = range(9)
KEYS = BONDS + HELD
NODES = KEYS + CONTEXTS
MEMORIES = NODES + CONTEXTS
# The columns of its scores.
ENDING, WAITING, CHANGE, GAIN = range(4)
NEVER = -1e30


class Tables(NamedTuple):
    """A model, laid out for one log."""

    tokens: Ints
    slots: Ints
    is_awaited: Array
    contexts: Ints
    followers: Ints
    survival: Floats
    token_densities: Floats
    pair_densities: Floats
    recalled: Ints  # See recall.py. The search fills it.


def search(log: Statements, model: Model) -> tuple[Ints, Floats]:
    """Each statement's predecessor in its session or -1, and the chance that this is right."""
    is_awaited = np.zeros(len(log.tokens), bool)
    is_awaited[log.bonds[log.bonds >= 0]] = True
    pauses = model.token_pauses
    tables = Tables(
        find_all(number(model.vocabulary)[2], log.tokens),
        find_all(number(model.slots)[2], log.values.slots),
        is_awaited,
        number(model.contexts)[2],
        number(model.followers)[2],
        np.cumsum(pauses[:, ::-1], axis=1)[:, ::-1] - pauses / 2,
        pauses / WIDTHS,
        model.pair_pauses / WIDTHS,
        recall.empty_table(),
    )
    return _backward(*_forward(log, model, tables))


@inner_kernel
def _cue(log: Statements, tail: Ints) -> int:
    """The session's last recurring values, and its last statement."""
    return mix(tail[SIGNATURE], log.tokens[tail[ROW]])


@inner_kernel
def _exact(log: Statements, row: int) -> int:
    return mix(log.values.signatures[row], log.tokens[row])


@inner_kernel
def _link_gain(
    log: Statements, model: Model, tables: Tables, tail: Ints, held: Array, row: int, ending: float
) -> float:
    """The log chance that the tail goes on with this statement."""
    token, last = tables.tokens[row], tail[ROW]
    chance, pair = (1 - model.end_share) * model.token_shares[token], -1
    may_be_known = True
    for level in range(CONTEXTS):
        if tail[NODES + level] >= 0:
            chance *= model.context_weights[tail[NODES + level], 0]
            if may_be_known or level == HISTORY:
                follower = find(tables.followers, mix(tail[KEYS + level], log.tokens[row]))
                may_be_known = follower >= 0
                if may_be_known:
                    chance += model.follower_chances[follower]
                if level == 0:
                    pair = follower
    for at in range(log.values.offsets[row], log.values.offsets[row + 1]):
        slot = tables.slots[at]
        for rank in range(SOURCES if slot >= 0 else 0):
            source = model.sources[slot, rank]
            if source < 0:
                break
            if held[source]:
                rate = model.source_rates[slot, rank]
                is_equal = held[source] == log.values.hashes[at]
                chance *= 1 - rate + rate * is_equal / log.values.shares[at]
                break
    if tail[SIGNATURE]:
        going_on = (1 - ending) / log.values.signature_shares[row]
        chance = recall.blended(
            tables.recalled, _cue(log, tail), _exact(log, row), chance, going_on
        )
    pause, at = log.starts[row] - log.ends[last], tail[BIN]
    while at > 0 and pause <= EDGES[at - 1]:
        at -= 1
    if 0 <= pair < len(model.pair_loyalty):
        chance *= tables.pair_densities[pair, at]
        loyalty = model.pair_loyalty[pair]
    else:
        chance *= tables.token_densities[tables.tokens[last], at]
        loyalty = model.token_loyalty[token]
    if not log.is_inside[row]:
        chance *= 1 - loyalty + loyalty * (log.before[row] == last) / log.connection_shares[row]
    return float(np.log(chance + 1e-300))


@inner_kernel
def _extend(
    log: Statements, model: Model, tables: Tables, tail: Ints, held: Array, row: int
) -> float:
    """Add the statement to a copy of a tail, and return the chance that its session ends there."""
    tail[ROW], tail[BIN], tail[CHILD] = row, -1, -1
    tail[LABEL] = max(tail[LABEL], log.labels[row])
    tail[SIGNATURE] = log.values.signatures[row] or tail[SIGNATURE]
    oldest = BONDS
    for at in range(BONDS, BONDS + HELD):
        if tail[at] == log.bonds[row]:
            tail[at] = -1
        if tail[at] < tail[oldest]:
            oldest = at
    if tables.is_awaited[row]:
        tail[oldest] = row
    for at in range(log.values.offsets[row], log.values.offsets[row + 1]):
        slot = tables.slots[at]
        if slot >= 0:
            if held[slot]:
                tail[VALUES_HASH] -= mix(slot, held[slot])
            held[slot] = log.values.hashes[at]
            tail[VALUES_HASH] += mix(slot, held[slot])
    remember(tail[MEMORIES:], log.tokens[row], log.is_inside[row], tail[KEYS:NODES])
    ending = model.end_share
    for level in range(CONTEXTS):
        node = tail[NODES + level] = find(tables.contexts, tail[KEYS + level])
        if node >= 0:
            ending = ending * model.context_weights[node, 0] + model.context_weights[node, 1]
    state = tail[KEYS + HISTORY - 1] + tail[KEYS + HISTORY] + tail[VALUES_HASH] + tail[LABEL]
    state += tail[SIGNATURE]
    for at in range(BONDS, BONDS + HELD):
        state += mix(tail[at], 0)
        if tail[at] >= 0:
            ending = -1.0
    tail[HASH] = mix(state, row)
    return 0.0 if ending < 0 else min(max(ending, 1e-12), 1.0)


@kernel
def _forward(log: Statements, model: Model, tables: Tables) -> tuple[Array, Array, Ints]:
    """The lattice: arcs of (hypothesis before, hypothesis after, predecessor), with weights."""
    size, room = len(log.tokens), (MOST_OPEN + 3) * BEAM + 1
    tails, scores = np.zeros((room, MEMORIES + MEMORY), np.int64), np.zeros((room, 4))
    held = np.zeros((room, SLOTS), np.uint16)
    # Tail 0 is the empty session, which a start extends.
    tails[0, LABEL], tails[0, BONDS:KEYS] = -1, -1
    spare, live = np.arange(room - 1, 0, -1), np.empty(room, np.int64)
    spare_count, live_count = room - 1, 0
    lists, next_lists = np.zeros((2, BEAM, MOST_OPEN + 2), np.int64)  # The length, then the tails.
    totals, next_totals = np.zeros(BEAM), np.zeros(BEAM)
    hashes, next_hashes = np.zeros(BEAM, np.int64), np.zeros(BEAM, np.int64)
    options, option_scores = np.empty((2 * BEAM + 1, 2), np.int64), np.empty(2 * BEAM + 1)
    arcs, weights = np.empty((size * 2 * BEAM, 3), np.int32), np.empty(size * 2 * BEAM, np.float32)
    firsts, arc_count, count, clock = np.zeros(size + 1, np.int64), 0, 1, -np.inf
    for row in range(size):
        clock = max(clock, log.starts[row])
        bond, label = log.bonds[row], log.labels[row]
        # Time passes for every tail, and each is scored against this statement.
        is_bound = False
        for at in range(live_count):
            index = live[at]
            tail, pause = tails[index], clock - log.ends[tails[index, ROW]]
            reached, ending = max(tail[BIN], 0), scores[index, ENDING]
            while reached < BINS - 1 and pause > EDGES[reached]:
                reached += 1
            waiting = scores[index, WAITING]
            if reached != tail[BIN]:
                alive = (1 - ending) * tables.survival[tables.tokens[tail[ROW]], reached]
                is_over = ending > 0 and (alive < 1e-3 * ending or reached == BINS - 1)
                waiting = np.log(ending if is_over else ending + alive)
                tail[BIN] = BINS if is_over else reached
            if pause > LONGEST_BOND:
                tail[BIN] = BINS
            scores[index, CHANGE], scores[index, WAITING] = (
                waiting - scores[index, WAITING],
                waiting,
            )
            is_allowed = tail[BIN] < BINS and (label < 0 or tail[LABEL] < 0 or tail[LABEL] == label)
            if bond >= 0:
                holds = False
                for place in range(BONDS, BONDS + HELD):
                    holds |= tail[place] == bond
                is_allowed &= holds
                is_bound |= is_allowed
            tail[CHILD], scores[index, GAIN] = -1, NEVER
            if is_allowed:
                gain = _link_gain(log, model, tables, tail, held[index], row, ending)
                scores[index, GAIN] = gain - waiting
        tails[0, CHILD] = -1
        start = np.log(model.start_shares[tables.tokens[row]]) + log.log_rates[row]
        scores[0, GAIN] = start - 200 * is_bound  # Finite, so that there is always an option.

        # The best options, in order. Some will turn out to lead to the same state.
        option_count, floor = 0, NEVER / 2
        for old in range(count):
            total, kept = totals[old], 0
            for at in range(1, lists[old, 0] + 1):
                index = lists[old, at]
                total += scores[index, CHANGE]
                if tails[index, BIN] == BINS or lists[old, 0] - at >= MOST_OPEN - 1:
                    hashes[old] -= tails[index, HASH]
                else:
                    kept += 1
                    lists[old, kept] = index
            lists[old, 0] = kept
            for at in range(kept + 1):
                index = lists[old, at] if at else 0
                score = total + scores[index, GAIN]
                if score > floor:
                    place = option_count
                    while place and option_scores[place - 1] < score:
                        option_scores[place] = option_scores[place - 1]
                        options[place, 0], options[place, 1] = (
                            options[place - 1, 0],
                            options[place - 1, 1],
                        )
                        place -= 1
                    option_scores[place], options[place, 0], options[place, 1] = score, old, index
                    option_count = min(option_count + 1, 2 * BEAM)
                    floor = option_scores[0] - MARGIN
                    if option_count == 2 * BEAM:
                        floor = max(floor, option_scores[option_count - 1])

        likeliest = tails[options[0, 1]]
        if likeliest[SIGNATURE]:
            recall.note(tables.recalled, _cue(log, likeliest), _exact(log, row))

        next_count = 0
        for option in range(option_count):
            score, old, index = option_scores[option], options[option, 0], options[option, 1]
            if score < option_scores[0] - MARGIN:
                break
            child = tails[index, CHILD]
            if child < 0:
                spare_count -= 1
                child = tails[index, CHILD] = live[live_count] = spare[spare_count]
                live_count += 1
                for at in range(tails.shape[1]):
                    tails[child, at] = tails[index, at]
                for at in range(SLOTS):
                    held[child, at] = held[index, at]
                scores[child, ENDING] = _extend(log, model, tables, tails[child], held[child], row)
                scores[child, WAITING] = 0
            state = hashes[old] - tails[index, HASH] + tails[child, HASH]
            new = 0
            while new < next_count and next_hashes[new] != state:
                new += 1
            if new == BEAM:
                continue
            if new == next_count:
                next_count += 1
                next_hashes[new], next_totals[new], length = state, score, 1
                for at in range(1, lists[old, 0] + 1):
                    if lists[old, at] != index:
                        next_lists[new, length] = lists[old, at]
                        tails[lists[old, at], STAMP] = row + 1
                        length += 1
                next_lists[new, 0], next_lists[new, length] = length, child
                tails[child, STAMP] = row + 1
            arcs[arc_count, 0], arcs[arc_count, 1] = old, new
            arcs[arc_count, 2] = tails[index, ROW] if index else -1
            weights[arc_count] = score - totals[old]
            arc_count += 1
        firsts[row + 1] = arc_count

        kept = 0
        for at in range(live_count):
            if tails[live[at], STAMP] == row + 1:
                live[kept] = live[at]
                kept += 1
            else:
                spare[spare_count] = live[at]
                spare_count += 1
        live_count, count = kept, next_count
        lists, next_lists = next_lists, lists
        totals, next_totals = next_totals, totals
        hashes, next_hashes = next_hashes, hashes
    return arcs, weights, firsts


@kernel
def _backward(
    arcs: Array,
    weights: Array,
    firsts: Ints,
) -> tuple[Ints, Floats]:
    """Follow the best path back, and sum the chances of all paths that share each of its links."""
    size = len(firsts) - 1
    shares = np.empty(firsts[-1], np.float32)  # Each arc's, among those into its hypothesis.
    reach, next_reach = np.ones(BEAM), np.zeros(BEAM)
    for row in range(size):
        next_reach[:] = 0
        top = weights[firsts[row]]
        for arc in range(firsts[row], firsts[row + 1]):
            shares[arc] = (
                reach[arcs[arc, 0]] * np.exp(min(TEMPER * (weights[arc] - top), 30.0)) + 1e-30
            )
            next_reach[arcs[arc, 1]] += shares[arc]
        for arc in range(firsts[row], firsts[row + 1]):
            shares[arc] /= next_reach[arcs[arc, 1]]
        total = next_reach.sum()
        for at in range(BEAM):
            reach[at] = next_reach[at] / total
    links, chances, best = np.empty(size, np.int64), np.zeros(size), 0
    for row in range(size - 1, -1, -1):
        chosen = firsts[row]
        while arcs[chosen, 1] != best:
            chosen += 1
        links[row], best = arcs[chosen, 2], arcs[chosen, 0]
        next_reach[:] = 0
        for arc in range(firsts[row], firsts[row + 1]):
            chance = reach[arcs[arc, 1]] * shares[arc]
            next_reach[arcs[arc, 0]] += chance
            chances[row] += chance * (arcs[arc, 2] == links[row])
        reach, next_reach = next_reach, reach
    return links, chances
