"""The times during which requests were open, and the work that may have been theirs."""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Bools, Floats, Ints


class Windows(NamedTuple):
    """Requests in order of start. Times are seconds, and routes are numbered from 0."""

    starts: Floats
    ends: Floats
    routes: Ints

    def shifted(self, seconds: float) -> "Windows":
        return Windows(self.starts + seconds, self.ends + seconds, self.routes)

    def open_between(self, first: float, last: float) -> "Windows":
        is_open = (self.starts <= last) & (self.ends >= first)
        return Windows(self.starts[is_open], self.ends[is_open], self.routes[is_open])

    def hold(self, starts: Floats, ends: Floats) -> Bools:
        """Whether some window holds the whole of each stretch."""
        latest_ends = np.concatenate([[-np.inf], np.maximum.accumulate(self.ends)])
        return latest_ends[np.searchsorted(self.starts, starts, "right")] >= ends


class Units(NamedTuple):
    """Transactions and lone statements in order of start. Those with one label are alike."""

    starts: Floats
    ends: Floats
    labels: Ints
    connections: Ints

    def part(self, first: int, stop: int) -> "Units":
        rows = slice(first, stop)
        return Units(self.starts[rows], self.ends[rows], self.labels[rows], self.connections[rows])


def ranks(keys: Ints) -> Ints:
    """Numbers the distinct keys from 0, commonest first."""
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[numbers]


def units_of(
    starts: Floats, connections: Ints, labels: Ints, begins: Bools, closes: Bools, windows: Windows
) -> tuple[Units, Ints]:
    """The units of statements that are in order of time, and each statement's unit.

    A transaction is labelled by the set of its statements' labels. One that outlasts every window
    was left open from request to request, so its statements stand alone.
    """
    order = np.argsort(connections, kind="stable")
    starts, labels, begins, closes = starts[order], labels[order], begins[order], closes[order]
    follows_end = np.concatenate([[True], closes[:-1] | (np.diff(connections[order]) != 0)])
    is_first = begins | follows_end
    firsts, stretch = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    # A framework may end its transaction after it has answered.
    worked_until = np.where(closes, starts[firsts][stretch], starts)
    is_whole = begins[firsts] & windows.hold(
        starts[firsts], np.maximum.reduceat(worked_until, firsts)
    )
    is_first |= ~is_whole[stretch]
    firsts, unit = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    ends = np.maximum(np.maximum.reduceat(worked_until, firsts), starts[firsts])

    label_numbers = ranks(labels)
    _, distinct = np.unique(unit * len(labels) + label_numbers, return_index=True)
    label_sets = np.zeros(len(firsts), np.int64)
    np.add.at(label_sets, unit[distinct], labels[distinct])

    by_start = np.argsort(order[firsts])
    unit_of_statement = np.empty_like(unit)
    unit_of_statement[order] = np.argsort(by_start)[unit]
    firsts = firsts[by_start]
    units = Units(starts[firsts], ends[by_start], label_sets[by_start], connections[order[firsts]])
    return units, unit_of_statement
