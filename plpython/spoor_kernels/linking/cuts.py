"""Cuts chains of statements into sessions.

Linking joins whatever follows predictably, and so also one user's consecutive requests. The
hidden-boundary model finds where those end. It also cuts at regular waits inside a request,
such as for a password hash, so its cuts are checked against how the chains begin and end.
"""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import mixed, number, previous
from spoor_kernels.linking.statements import Statements, regrouped
from spoor_kernels.sessions import hidden
from spoor_kernels.sessions.marks import CUT, FIRST, FREE, INSIDE
from spoor_kernels.threads import Tick

# A wait is regular if its upper quartile is less than twice its lower. People's pauses are not.
REGULAR_SPREAD = np.log(2)
SELDOM = 0.15


class Links(NamedTuple):
    """For each statement, what is known of the link to it."""

    before: Ints
    tokens: Ints
    is_fixed: Bools  # A bond spans it.
    log_pauses: Floats
    median: Floats  # Of the log pauses between the same two tokens.
    is_regular: Bools


def cut_at_boundaries(log: Statements, chains: Ints, pieces: Ints, tick: Tick) -> Ints:
    """`pieces` are the sessions as they were before any was joined across a wait."""
    links = _links(log, chains)
    cuts, tokens, is_start = _hidden_cuts(links, chains, tick), links.tokens, links.before < 0
    starts, new_starts = np.bincount(tokens, is_start), np.bincount(tokens, cuts)
    opens_many = starts + new_starts > 0.25 * (starts.sum() + new_starts.sum())
    is_regular_wait = links.is_regular & (~opens_many & (starts < SELDOM * new_starts))[tokens]
    # What follows a usual end is a start too, such as a job that a request sets off.
    often_ends = np.bincount(tokens, ~_marked(links.before)) > 0.3 * np.bincount(tokens)
    seen_to_start = is_start | (cuts & often_ends[tokens[links.before]])
    is_no_start = _is_never_seen(tokens, seen_to_start, cuts) & ~_recurs(tokens, chains, cuts)
    is_no_end = _is_never_seen(
        tokens, ~_marked(previous(pieces)), _marked(np.where(cuts, links.before, -1))
    )
    # As after a redirect: what follows the pause opens a session wherever else it stands.
    is_pause = ~links.is_fixed & (links.median > _usual_pause(log, links, 0.5) + np.log(2))
    is_reopening = is_pause & (starts > 0.5 * np.bincount(tokens))[tokens]
    cuts &= ~(is_regular_wait | is_no_start | (is_no_end[links.before] & ~is_reopening))
    nearly_always_opens = np.bincount(tokens, cuts | is_start) > 0.9 * np.bincount(tokens)
    cuts |= is_pause & nearly_always_opens[tokens]
    return regrouped(log, np.where(cuts, -1, links.before))


def cut_at_long_pauses(log: Statements, sessions: Ints) -> Ints:
    """Cut between two tokens whose pauses are irregular, and four times as long as most."""
    links = _links(log, sessions)
    is_long = links.median > _usual_pause(log, links, 0.9) + np.log(4)
    return regrouped(log, np.where(is_long & ~links.is_regular & ~links.is_fixed, -1, links.before))


def _usual_pause(log: Statements, links: Links, quantile: float) -> float:
    """Of the log pauses outside transactions."""
    pauses = links.log_pauses[(links.before >= 0) & ~log.is_inside]
    return float(np.quantile(pauses, quantile)) if len(pauses) else np.inf


def _marked(links: Ints) -> Bools:
    """Whether any link leads to each position."""
    marked: Bools = np.bincount(links[links >= 0], minlength=len(links)) > 0
    return marked


def _is_never_seen(tokens: Ints, seen: Bools, proposed: Bools) -> Bools:
    """Chains break now and then at any real boundary. At these tokens they all but never do."""
    expected = np.bincount(tokens, proposed) * min(1, seen.sum() / max(proposed.sum(), 1))
    never: Bools = (np.bincount(tokens, seen) + 0.5 < SELDOM * expected)[tokens]
    return never


def _recurs(tokens: Ints, chains: Ints, cuts: Bools) -> Bools:
    """Whether most cuts before this token take their chain back to where it has been."""
    again = cuts.copy()
    again[number(mixed(chains, tokens))[1]] = False
    recurs: Bools = (np.bincount(tokens, again) >= 0.5 * np.bincount(tokens, cuts))[tokens]
    return recurs


def _hidden_cuts(links: Links, chains: Ints, tick: Tick) -> Bools:
    order, is_linked = np.argsort(chains, kind="stable"), links.before >= 0
    cuts = np.zeros(len(chains), bool)
    if (is_linked & ~links.is_fixed).any():
        pauses = links.log_pauses[is_linked]
        edges = np.linspace(pauses.min(), pauses.max(), hidden.BINS)[1:-1]
        bins = np.where(is_linked, np.searchsorted(edges, links.log_pauses, "right") + 1, 0)[order]
        marks = np.where(is_linked, np.where(links.is_fixed, INSIDE, FREE), CUT)[order]
        marks[0] = FIRST
        tokens = np.where(
            np.bincount(links.tokens)[links.tokens] < 6, hidden.RARE, links.tokens + 1
        )[order]
        level = hidden.Level.parse(
            hidden.fit(tokens, bins, marks, 5, 40, True, tick) | {"edges": edges}
        )
        cuts[order] = hidden.level_scores(level, tokens, bins, marks) > 0
    return cuts & is_linked


def _links(log: Statements, sessions: Ints) -> Links:
    size, before, tokens = len(sessions), previous(sessions), number(log.tokens)[0]
    places = np.argsort(np.argsort(sessions, kind="stable"))
    bound = np.flatnonzero(log.bonds >= 0)
    spans = np.bincount(places[log.bonds[bound]] + 1, minlength=size + 1)
    spans -= np.bincount(places[bound] + 1, minlength=size + 1)
    log_pauses = np.log(np.maximum(log.starts - log.ends[before], 0) + 1e-3)
    pairs = number(np.where(before < 0, -1, tokens[before]) * size + tokens)[0]
    counts, ordered = np.bincount(pairs), log_pauses[np.lexsort((log_pauses, pairs))]
    low, median, high = (
        ordered[np.cumsum(counts) - counts + counts * quarters // 4][pairs]
        for quarters in (1, 2, 3)
    )
    is_regular = (high - low < REGULAR_SPREAD) & (counts[pairs] >= 4)
    return Links(before, tokens, (np.cumsum(spans) > 0)[places], log_pauses, median, is_regular)
