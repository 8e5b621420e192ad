"""The hidden-boundary model.

At each gap a session either goes on, with (1 - P(end | h)) P(event | h) P(gap | inside), or is
cut, with P(end | h) P(event | start) P(gap | across). The state is the number of events in the
session so far, capped at the order; h is those events, anchored at the session's start until
the cap is reached. All counts are kept by window (an event with those before it) and state.
sql/sessions/hidden/ is the same model for the SQL engine.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.errors import DamagedModel
from spoor_kernels.keys import mixed, number
from spoor_kernels.sessions.marks import FIRST, FREE, INSIDE, MARKED
from spoor_kernels.sessions.passes import forward_backward

BINS = 25  # Bin 0 is for unknown gaps.
PRIOR_COUNT = 3.0  # How strongly an estimate is drawn toward the next shorter context's.
PAUSE_PRIOR_COUNT = 10.0
STRAY = 0.01  # The chance that any event may turn up next, whatever came before.
RARE = -1  # The token of events that a level saw too seldom to learn, or never.
PRIME = 2_147_483_647


@dataclass(frozen=True)
class Windows:
    """Distinct runs of tokens, grouped by the k tokens before the newest, without and with it."""

    tokens: Ints
    contexts: list[Ints]
    events: list[Ints]
    at_position: Ints
    of_model: Ints


@dataclass(frozen=True)
class Level:
    vocabulary: int
    windows: Ints
    go: Floats
    cut: Floats
    edges: Floats
    inside: Floats
    across: Floats
    pauses: Ints  # Rows of (window, bin, count), for gaps inside a session.
    stray_starts: float
    longest_pause: float

    @staticmethod
    def parse(stored: Mapping[str, Any]) -> "Level":
        try:
            order = int(stored["order"])
            windows = np.array(stored["windows"], np.int64).reshape(-1, order)
            level = Level(
                int(stored["vocabulary"]),
                windows,
                np.array(stored["go"], float).reshape(order, len(windows)).T,
                np.array(stored["cut"], float).reshape(order, len(windows)).T,
                np.array(stored["edges"], float).reshape(BINS - 2),
                np.array(stored["inside"], float).reshape(BINS),
                np.array(stored["across"], float).reshape(BINS),
                np.array(stored["pauses"], np.int64).reshape(-1, 3) - np.array([1, 1, 0], np.int64),
                float(stored.get("stray_starts", 0)),
                float(stored.get("longest_pause", np.inf)),
            )
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise DamagedModel(f"a level of hidden boundaries is malformed ({error})") from None
        numbers = (level.go, level.cut, level.inside, level.across, level.pauses)
        if not (
            2 <= order <= 8
            and level.vocabulary > 0
            and 0 <= level.stray_starts < 1
            and level.longest_pause > 0
            and all(np.isfinite(each).all() and (each >= 0).all() for each in numbers)
            and (level.pauses[:, :2] < [len(windows), BINS]).all()
        ):
            raise DamagedModel("a level of hidden boundaries has numbers out of range")
        return level

    def bins(self, gaps: Floats) -> Ints:
        return np.where(np.isnan(gaps), 0, np.searchsorted(self.edges, gaps, "right") + 1)


def fit(
    tokens: Ints,
    bins: Ints,
    marks: Array,
    order: int,
    rounds: int,
    gated: bool,
    tick: Callable[[], None],
) -> dict[str, Any]:
    """Run EM from a prior that rises with the gap's rank; with no rounds, count marked gaps."""
    windows = _find_windows(tokens, np.empty((0, order), np.int64))
    size = len(windows.tokens)
    vocabulary = int(windows.events[0].max()) + 2
    counted = (marks != FIRST) & ((marks != FREE) | (rounds > 0))
    at = np.where(counted, windows.at_position, size)
    # All that EM needs to know of a gap is its pair of events and its bin.
    pairs = windows.events[1][windows.at_position]
    cells, firsts, _ = number(mixed(pairs, bins))
    cell_pairs, cell_bins = pairs[firsts], bins[firsts]
    cell_events = windows.events[0][windows.at_position[firsts]]
    in_cell = np.bincount(cells, counted)
    ranks = _bin_ranks(bins)
    priors = 0.005 + 0.3 * ranks**6
    odds = (priors / (1 - priors))[bins]
    opens = np.zeros(len(tokens), bool)
    factors = np.ones((size + 1, order)), np.ones((size + 1, order))
    for done in range(rounds + 1):
        tick()
        posterior, go, cut = forward_backward(at, _marked(odds, marks), *factors)
        cuts = np.bincount(cells, posterior * counted).astype(float)
        gone_on = np.maximum(in_cell - cuts, 0)
        across, inside = _gap_distribution(cell_bins, cuts), _gap_distribution(cell_bins, gone_on)
        if done < rounds:
            factors = _factors(windows, go[:-1], cut[:-1], vocabulary, STRAY, leave_out=True)
            ratios, gates = (across / inside)[cell_bins], np.ones(len(cuts))
            if gated and done < rounds - 1:
                weights = (cuts + 1e-9 * in_cell) * (cell_bins > 0)
                gates = _gates(cell_pairs, weights, ratios, ranks[cell_bins], len(tokens))
            if done >= 0.4 * rounds:
                ratios *= 1.2 * _cut_odds(cell_events, cuts, gone_on) ** 0.3
                ratios *= _cut_odds(cell_pairs, cuts, gone_on) ** 0.2
            odds = np.where(opens, ratios[cells], (ratios * gates)[cells])
            if gated and done == 3 * rounds // 4:
                opens = _usual_openings(pairs, posterior)
                odds[opens] = np.inf

    free = posterior[marks == FREE]
    paused = (marks == INSIDE) & (bins > 0) & (rounds == 0)
    pauses, counts = np.unique(at[paused] * BINS + bins[paused], return_counts=True)
    return {
        "order": order,
        "vocabulary": vocabulary,
        "windows": windows.tokens.ravel(),
        "go": go[:-1].T.ravel().round(4),
        "cut": cut[:-1].T.ravel().round(4),
        "inside": inside,
        "across": across,
        "pauses": np.column_stack([pauses // BINS + 1, pauses % BINS + 1, counts]).ravel(),
        "stray_starts": STRAY,
        "error_rate": np.minimum(free, 1 - free).sum() / max(free.sum(), 1),
    }


def level_scores(level: Level, tokens: Ints, bins: Ints, marks: Array) -> Floats:
    tokens = np.where(np.isin(tokens, level.windows[:, -1]), tokens, RARE)
    windows = _find_windows(tokens, level.windows)
    go, cut = np.zeros(windows.tokens.shape), np.zeros(windows.tokens.shape)
    go[windows.of_model], cut[windows.of_model] = level.go, level.cut
    factors = _factors(windows, go, cut, level.vocabulary, level.stray_starts, leave_out=False)
    inside = _inside_by_pair(level, windows, bins) if len(level.pauses) else level.inside[bins]
    odds = _marked(level.across[bins] / inside, marks)
    posterior, _, _ = forward_backward(
        np.where(marks == FIRST, len(go), windows.at_position), odds, *factors
    )
    return np.log((posterior + 1e-12) / (1 - posterior + 1e-12))


def scores(levels: Sequence[Level], tokens: Ints, gaps: Floats, marks: Array) -> Floats:
    """Each level above the first runs on the segments of the one below."""
    found = level_scores(levels[0], tokens, levels[0].bins(gaps), marks)
    late = (gaps > levels[0].longest_pause) & (marks == FREE)  # As in spoor._with_lateness.
    lateness = 2 * np.log(gaps[late] / levels[0].longest_pause) ** 2
    found[late] = np.minimum(found[late] + lateness, MARKED)
    if len(levels) > 1:
        cuts = found > 0
        above = scores(levels[1:], _segment_names(tokens, cuts), gaps[cuts], marks[cuts])
        found[cuts] = np.minimum(found[cuts], above)
    return found


def _segment_names(tokens: Ints, cuts: Array) -> Ints:
    """A hash of each segment's set of tokens, as in spoor._segments."""
    segments = np.cumsum(cuts)
    firsts = number(mixed(segments, tokens % PRIME))[1]
    hashes = (tokens[firsts] % PRIME * 1_103_515_245 + 12_345) % PRIME
    return np.add.reduceat(hashes * hashes % PRIME * hashes % PRIME, np.flatnonzero(cuts[firsts]))


def _find_windows(tokens: Ints, known: Ints) -> Windows:
    """Number the runs in a stream together with a model's, which are laid before it."""
    order = known.shape[1]
    laid = np.concatenate([known.ravel(), np.zeros(order - 1, np.int64), tokens])
    ends = np.r_[order - 1 : known.size : order, len(laid) - len(tokens) : len(laid)]
    keys = laid[order - 1 :]
    for back in range(1, order):
        keys = mixed(keys, laid[order - 1 - back : -back])
    numbers, firsts, _ = number(keys[ends - order + 1])
    runs = laid[ends[firsts, None] + np.arange(1 - order, 1)]
    contexts = [np.zeros(len(runs), np.int64)]
    for back in range(1, order):
        contexts.append(number(mixed(contexts[-1], runs[:, -1 - back].copy()))[0])
    events = [number(mixed(context, runs[:, -1].copy()))[0] for context in contexts]
    return Windows(runs, contexts, events, numbers[len(known) :], numbers[: len(known)])


def _factors(
    windows: Windows, go: Floats, cut: Floats, vocabulary: int, stray_starts: float, leave_out: bool
) -> tuple[Floats, Floats]:
    """The chances of going on and of cutting, with a last row of ones for uncounted gaps.

    `leave_out` takes one occurrence of a window out of its own estimate, without which
    EM only confirms its start.
    """
    go_from, cut_from = _sums_from_each_state(go), _sums_from_each_state(cut)
    cuts, seen = cut_from[0], go_from[0] + cut_from[0]
    own = leave_out / np.maximum(seen, 1)

    def others(groups: Ints, counts: Floats) -> Floats:
        rest: Floats = np.maximum(np.bincount(groups, counts)[groups] - own * counts, 0)
        return rest

    def smooth(k: int, go: Floats, cut: Floats, end: Floats, event: Floats) -> tuple[Floats, ...]:
        went_on, ended = others(windows.contexts[k], go), others(windows.contexts[k], cut)
        return (
            (ended + PRIOR_COUNT * end) / (went_on + ended + PRIOR_COUNT),
            (others(windows.events[k], go) + PRIOR_COUNT * event) / (went_on + PRIOR_COUNT),
        )

    everything, by_event = windows.contexts[0], windows.events[0]
    anywhere = (others(by_event, seen) + 1 / vocabulary) / (others(everything, seen) + 1)
    start = others(by_event, cuts) + PRIOR_COUNT * anywhere
    start /= others(everything, cuts) + PRIOR_COUNT
    start = (1 - stray_starts) * start + stray_starts / vocabulary
    pooled: tuple[Floats, ...] = np.full(len(go), 0.5), np.full(len(go), 1 / vocabulary)
    by_state = []
    for k in range(go.shape[1]):
        state = max(k - 1, 0)
        pooled = smooth(k, go_from[state], cut_from[state], *pooled)
        if k:
            by_state.append(smooth(k, go[:, state], cut[:, state], *pooled))
    going_on, cutting = np.ones((2, len(go) + 1, go.shape[1]))
    for state, (end, event) in enumerate([*by_state, pooled]):
        going_on[:-1, state] = (1 - end) * ((1 - STRAY) * event + STRAY / vocabulary)
        cutting[:-1, state] = end * start
    return np.maximum(going_on, 1e-12), np.maximum(cutting, 1e-12)


def _sums_from_each_state(counts: Floats) -> list[Floats]:
    """For each state, every window's count in that state and the later ones."""
    return list(accumulate(counts.T[::-1]))[::-1]


def _gates(pairs: Ints, cuts: Floats, odds: Floats, ranks: Floats, events: int) -> Floats:
    """A factor below 1 for pairs of events whose cuts fall on ordinary gaps.

    Left alone, EM spends cuts on whatever helps to predict events, such as forgetting a stray
    one. A pair is held back as far as its cuts' mean gap evidence is under half of all cuts',
    and as far as their mean rank among gaps is under three quarters.
    """
    if not cuts.any():
        return np.ones(len(pairs))
    mass = np.bincount(pairs, cuts)[pairs] + 1e-300
    evidence = cuts * np.clip(np.log(odds), -3, 3)
    weak = np.bincount(pairs, evidence)[pairs] / mass - evidence.sum() / cuts.sum() / 2
    short = np.bincount(pairs, cuts * ranks)[pairs] / mass
    short -= min(0.75, 0.95 - cuts.sum() / events / 2)
    gates: Floats = np.exp(3 * np.minimum(weak, 0) + 20 * np.minimum(short, 0))
    return gates


def _cut_odds(groups: Ints, cuts: Floats, gone_on: Floats) -> Floats:
    """Each group's odds of a cut so far.

    In real programs an event nearly always starts a session or nearly never does. Feeding a
    power of these odds back into EM is a prior for that, and settles gaps that it would split.
    """
    odds: Floats = (np.bincount(groups, cuts) + 0.5) / (np.bincount(groups, gone_on) + 0.5)
    return odds[groups]


def _usual_openings(pairs: Ints, posterior: Floats) -> Array:
    """The gaps before two events that open a session three times in four.

    A session that always follows another at once, as after a redirect, is learnt as that one's
    tail, and EM never leaves that state by itself. One round with these gaps cut lets it.
    """
    openings = np.roll(pairs, -1)
    usual: Array = np.bincount(openings, posterior) > 0.75 * (np.bincount(openings) + 3)
    return usual[openings]


def _marked(odds: Floats, marks: Array) -> Floats:
    """Each gap's odds, unless a mark settles it."""
    marked = np.clip(odds, 1e-12, 1e12)
    marked[marks == INSIDE] = 0
    marked[marks > INSIDE] = np.inf
    return marked


def _bin_ranks(bins: Ints) -> Floats:
    counts = np.bincount(bins, minlength=BINS)[1:]
    return np.concatenate([[0.5], (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)])


def _gap_distribution(bins: Ints, weights: Floats) -> Floats:
    counts = np.bincount(bins, weights, BINS)[1:] + 0.04
    return np.concatenate([[1.0], counts / counts.sum()])


def _inside_by_pair(level: Level, windows: Windows, bins: Ints) -> Floats:
    pairs = windows.events[1]
    counts = np.zeros((pairs.max() + 1, BINS))
    window, paused_bin, count = level.pauses.T
    np.add.at(counts, (pairs[windows.of_model[window]], paused_bin), count)
    counts[:, 0] = counts.sum(axis=1)
    at = pairs[windows.at_position]
    shrunk: Floats = counts[at, bins] + PAUSE_PRIOR_COUNT * level.inside[bins]
    shrunk /= counts[at, 0] + PAUSE_PRIOR_COUNT
    return shrunk
