"""The requests of a web server's log, as evidence for linking.

A window is the time from a request's start to its end. Both join the log as marks: statements that
are named for the route and share a label. So a session is a path from one mark to the other, and
the model learns from the route what follows the start and what precedes the end.
"""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Bools, Columns, Floats, Ints, concatenate, take
from spoor_kernels.keys import mixed, number
from spoor_kernels.linking import matching
from spoor_kernels.linking.statements import Statements, regrouped

MARKS = -(2**63)  # The actor of all marks.
CANDIDATES = 100  # A session may belong to any of this many windows that start before it.


class Windows(NamedTuple):
    """In order of their starts, in seconds on the query log's clock."""

    starts: Floats
    ends: Floats
    routes: Ints

    def count_during(self, seconds: Floats) -> int:
        return int(self._are_near(seconds).sum())

    def are_filled_by(self, seconds: Floats, sessions: Ints) -> bool:
        """Whether the sessions together last half as long as the windows.

        If not, requests mostly wait, and their times say little about those of their statements.
        """
        numbers, firsts, _ = number(sessions)
        spans = np.zeros(len(firsts))
        np.maximum.at(spans, numbers, seconds - seconds[firsts][numbers])
        return bool(2 * spans.sum() >= np.sum((self.ends - self.starts)[self._are_near(seconds)]))

    def _are_near(self, seconds: Floats) -> Bools:
        """Which start near a statement. A sample has stretches with nothing between them."""
        near = np.concatenate([np.floor(seconds) + step for step in (-1, 0)])
        return np.isin(np.floor(self.starts), near)


def with_marks(rows: Columns, windows: Windows) -> Columns:
    """From and to rows in order of pool and time. `is_statement` tells the two sorts apart."""
    parts = [rows | {"is_statement": np.ones(len(rows["id"]), bool)}]
    for pool in np.unique(rows["pool"]):
        seconds = rows["seconds"][rows["pool"] == pool]
        during = np.flatnonzero((windows.ends >= seconds[0]) & (windows.starts <= seconds[-1]))
        blank = {name: np.zeros(len(during), each.dtype) for name, each in parts[0].items()}
        blank |= {"actor": blank["actor"] + MARKS, "pool": blank["pool"] + pool}
        blank["label"] = mixed(blank["pool"], during)
        for side, times in enumerate((windows.starts, windows.ends)):
            templates = mixed(windows.routes[during], blank["id"] + side)
            parts.append(blank | {"seconds": times[during], "template": templates})
    marked = concatenate(parts)
    return take(marked, np.lexsort((marked["seconds"], marked["pool"])))


def in_windows(log: Statements, sessions: Ints) -> Ints:
    """Give sessions the marks of the windows that fit them best. A mark's session is -1 before."""
    is_mark = sessions < 0
    opens, closes = np.flatnonzero(is_mark & (log.bonds < 0)), np.zeros(len(sessions))
    closes[log.bonds[is_mark & (log.bonds >= 0)]] = log.ends[is_mark & (log.bonds >= 0)]
    numbers, firsts, _ = number(sessions)
    ends = np.zeros(len(firsts))
    np.maximum.at(ends, numbers, log.ends)
    places = np.searchsorted(opens, firsts)[:, None] - np.arange(1, CANDIDATES + 1)
    session, back = np.nonzero((places >= 0) & ~is_mark[firsts, None])
    opening, first = opens[places[session, back]], firsts[session]
    misfit = log.starts[first] - log.ends[opening] + np.abs(closes[opening] - ends[session])
    fits = np.flatnonzero(closes[opening] >= log.starts[first])
    best_first = fits[np.argsort(misfit[fits], kind="stable")]
    links = matching.choose_links(opening, first, np.ones(len(first)), best_first, len(sessions))
    followers = ~is_mark & (firsts[numbers] != np.arange(len(sessions)))
    return regrouped(log, np.where(followers, firsts[numbers], links))
