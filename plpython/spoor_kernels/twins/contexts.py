"""A back-off n-gram model whose contexts are a tree, so that they can ask about any feature.

Each context splits on the feature that says most about the outcome. It keeps only outcomes that
several actors had in it, and hands the other rows to its parent. The root keeps them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.baskets.synthetic.histogram import FEWEST_OWNERS
from spoor_kernels.baskets.synthetic.sampler import draw_place, last_up_to
from spoor_kernels.baskets.synthetic.stored import LARGEST, numbers, require
from spoor_kernels.jit import inner_kernel, kernel

DEEPEST = 14
# What a split must gain for each outcome that it keeps, in log likelihood.
COST_OF_OUTCOME = 2.0
NO_SPLIT = OTHER_VALUES = BACK_OFF = -1

Compiled = tuple[Ints, Ints, Ints, Ints, Ints, Ints, Floats]


@dataclass(frozen=True)
class Contexts:
    """Breadth first. Children ascend by value, and the first takes all values without a child."""

    parents: Ints
    values: Ints  # of the parent's feature
    features: Ints
    sizes: Ints  # how many outcomes each context has
    outcomes: Ints
    counts: Ints  # beside outcomes

    @classmethod
    def load(cls, stored: dict[str, Any], features: int, outcomes: int) -> "Contexts":
        tree = cls(
            numbers("a parent", stored["parents"], int, -1, LARGEST),
            numbers("a value", stored["values"], int, OTHER_VALUES, LARGEST),
            numbers("a feature", stored["features"], int, NO_SPLIT, features - 1),
            numbers("a size", stored["sizes"], int, 0, outcomes + 1),
            numbers("an outcome", stored["outcomes"], int, BACK_OFF, outcomes - 1),
            numbers("a count", stored["counts"], int, 1, LARGEST),
        )
        parents, places = tree.parents, np.arange(len(tree.parents))
        require(
            0 < len(parents) == len(tree.values) == len(tree.features) == len(tree.sizes)
            and tree.sizes.sum() == len(tree.outcomes) == len(tree.counts),
            "lists that belong together differ in length",
        )
        backed_off_to = np.repeat(parents, tree.sizes)[tree.outcomes == BACK_OFF]
        require(
            (parents < places).all()
            and (np.diff(parents) >= 0).all()
            and np.array_equal(np.isin(places, parents), tree.features != NO_SPLIT)
            and tree.sizes[tree.features == NO_SPLIT].all()
            and np.r_[tree.sizes, 0][backed_off_to].all(),
            "its contexts are no tree, or one has no outcome",
        )
        return tree

    def stored(self) -> dict[str, Any]:
        return vars(self)

    def compiled(self) -> Compiled:
        children = np.searchsorted(self.parents, np.arange(len(self.parents) + 1))
        starts, totals = np.r_[0, np.cumsum(self.sizes)], np.r_[0.0, np.cumsum(self.counts)]
        return self.parents, self.values, self.features, children, starts, self.outcomes, totals


@inner_kernel
def draw_outcome(tree: Compiled, state: Array) -> int:
    parents, values, features, children, starts, outcomes, totals = tree
    context = 0
    while features[context] != NO_SPLIT:
        value, first = state[features[context]], children[context]
        child = last_up_to(values, first, children[context + 1], value)
        context = child if values[child] == value else first
    outcome = BACK_OFF
    while outcome == BACK_OFF:
        outcome = outcomes[draw_place(totals, starts[context], starts[context + 1])]
        context = parents[context]
    return outcome


def fit_contexts(states: Array, outcomes: Ints, actors: Ints, tick: Callable[[], None]) -> Contexts:
    """`states` has a row for each feature. Skips negative outcomes; with no others it gives 0."""
    order = np.lexsort((actors, outcomes))
    parents, values, depths, members = [-1], [OTHER_VALUES], [0], [order[outcomes[order] >= 0]]
    features: list[int] = []
    shared: list[Ints] = []
    ends_in = np.full(len(outcomes), -1)
    for context, depth in enumerate(depths):  # The lists grow on the way.
        tick()
        rows, members[context] = members[context], np.zeros(0, np.int64)
        ends_in[rows] = context
        shared.append(_shared_outcomes(outcomes[rows], actors[rows]))
        feature, chosen = NO_SPLIT, rows[:0]
        if depth < DEEPEST and len(shared[-1]):
            feature, chosen = _best_split(states, rows, outcomes[rows], actors[rows])
        features.append(feature)
        for value, part in _parts(rows, states[feature, rows], chosen):
            parents.append(context)
            values.append(value)
            depths.append(depth + 1)
            members.append(part)
    tables = _outcome_tables(parents, shared, ends_in, outcomes, actors)
    return Contexts(
        *map(np.array, (parents, values, features, [len(kept) for kept, _ in tables])),
        *map(np.concatenate, zip(*tables, strict=True)),
    )


def _shared_outcomes(outcomes: Ints, actors: Ints) -> Ints:
    is_new = (np.diff(outcomes, prepend=-1) != 0) | (np.diff(actors, prepend=-1) != 0)
    found, counts = np.unique(outcomes[is_new], return_counts=True)
    return found[counts >= FEWEST_OWNERS]


def _parts(rows: Ints, values: Array, chosen: Ints) -> list[tuple[int, Ints]]:
    """The rows of each chosen value, after the rest. If there is no rest, the commonest is it."""
    if not len(chosen):
        return []
    labels = np.where(np.isin(values, chosen), values, OTHER_VALUES)
    if labels.min() != OTHER_VALUES:
        labels[labels == np.bincount(labels).argmax()] = OTHER_VALUES
    order = np.argsort(labels, kind="stable")
    found, firsts = np.unique(labels[order], return_index=True)
    return list(zip(found.tolist(), np.split(rows[order], firsts[1:]), strict=True))


def _outcome_tables(
    parents: list[int], shared: list[Ints], ends_in: Ints, outcomes: Ints, actors: Ints
) -> list[tuple[Ints, Ints]]:
    """Each context's outcomes and their counts, where BACK_OFF counts the rows that it hands up.

    The parent counts an actor's outcome once, or one crawler would set what everybody backs off to.
    """
    width, order = actors.max(initial=0) + 1, np.argsort(ends_in, kind="stable")
    firsts = np.searchsorted(ends_in[order], np.arange(len(parents)))
    held = [[own] for own in np.split((outcomes * width + actors)[order], firsts)[1:]]
    tables = []
    for context in range(len(parents) - 1, 0, -1):
        pairs = np.concatenate(held.pop())
        is_kept = np.isin(pairs // width, shared[context])
        held[parents[context]].append(np.unique(pairs[~is_kept]))
        tables.append(np.unique(np.where(is_kept, pairs // width, BACK_OFF), return_counts=True))
    pairs = np.concatenate(held.pop()) if ends_in.max(initial=-1) >= 0 else np.zeros(1, np.int64)
    return [np.unique(pairs // width, return_counts=True), *reversed(tables)]


@kernel
def _best_split(states: Array, rows: Ints, outcomes: Ints, actors: Ints) -> tuple[int, Ints]:
    """The feature that gains most, and those of its values that gain."""
    best, most, chosen = NO_SPLIT, 0.0, np.zeros(0, np.int64)
    values = np.empty(len(rows), np.int64)
    for feature in range(len(states)):
        low, high = 1 << 16, 0
        for at in range(len(rows)):
            values[at] = states[feature, rows[at]]
            low, high = min(low, values[at]), max(high, values[at])
        if low < high:
            gains = np.maximum(_gains(values, high + 1, outcomes, actors), 0)
            if gains.sum() > most:
                best, most, chosen = feature, gains.sum(), np.flatnonzero(gains)
    return best, chosen


@kernel
def _gains(values: Ints, width: int, outcomes: Ints, actors: Ints) -> Floats:
    """What a context for each value would gain. Rows are in order of outcome, and then of actor."""
    sizes, gains = np.zeros(width), np.zeros(width)
    for value in values:
        sizes[value] += 1
    rows_left, chance_left = sizes.copy(), np.ones(width)
    counts, distinct, last_actor = np.zeros(width), np.zeros(width), np.full(width, -1)
    met, values_met, first = np.empty(width, np.int64), 0, 0
    for at in range(len(values)):
        value = values[at]
        if counts[value] == 0:
            met[values_met] = value
            values_met += 1
        counts[value] += 1
        distinct[value] += last_actor[value] != actors[at]
        last_actor[value] = actors[at]
        if at + 1 == len(values) or outcomes[at + 1] != outcomes[at]:
            chance = (at + 1 - first) / len(values)
            for place in range(values_met):
                value = met[place]
                if distinct[value] >= FEWEST_OWNERS:
                    ratio = counts[value] / (sizes[value] * chance)
                    gains[value] += counts[value] * np.log(ratio) - COST_OF_OUTCOME
                    rows_left[value] -= counts[value]
                    chance_left[value] -= chance
                counts[value], distinct[value], last_actor[value] = 0, 0, -1
            values_met, first = 0, at + 1
    for value in range(width):
        if 0 < rows_left[value] < sizes[value]:
            ratio = rows_left[value] / (sizes[value] * chance_left[value])
            gains[value] += rows_left[value] * np.log(ratio)
    return gains
