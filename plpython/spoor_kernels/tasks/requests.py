"""Requests, each with its times, its templates and the values that its statements hold."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from spoor_kernels.arrays import Columns, Floats, Ints
from spoor_kernels.keys import mixed, number, previous
from spoor_kernels.linking.statements import VALUE_COLUMNS

CONSTANT_SHARE = 0.9  # A value that fills its place in a template this often says nothing.
MOST_RARITY = 7.0
PAIRS_AT_ONCE = 20_000


class Requests(NamedTuple):
    """In order of their first statements. Positions are -1 where there is no such request."""

    numbers: Ints  # Their sessions at level 1.
    first_rows: Ints
    starts: Floats
    ends: Floats
    connections: Ints  # Of the first statement.
    before: Ints  # The connection's request before.
    labels: Ints  # The known task, numbered from 0, or -1.
    template_hashes: Ints
    templates: csr_matrix  # 1 where a request has a template.
    # A value's rarity, -log(its share of requests), where a request holds it.
    values: csr_matrix
    placed_values: csr_matrix  # The same for a value together with its place in a template.


def requests_of(rows: Columns) -> Requests:
    """`rows` are statements in order of time."""
    owners, first_rows, _ = number(rows["request"])
    size = len(first_rows)
    ends = np.full(size, -np.inf)
    np.maximum.at(ends, owners, rows["seconds"])
    templates, template_rows, _ = number(rows["template"])
    connections = number(rows["connection"][first_rows])[0]

    hashes = np.column_stack([rows[name] for name in VALUE_COLUMNS]).view(np.uint16)
    holders, places = np.nonzero(hashes)
    values = hashes[holders, places].astype(np.int64)
    slots = number(templates[holders] * hashes.shape[1] + places)[0]
    placed = number(mixed(slots, values))[0]
    varies = np.bincount(placed)[placed] < CONSTANT_SHARE * np.bincount(slots)[slots]
    varies |= np.bincount(slots)[slots] < 5
    holders = owners[holders[varies]]
    return Requests(
        rows["request"][first_rows],
        first_rows,
        (rows["seconds"] - rows["duration"])[first_rows],
        ends,
        connections,
        previous(connections),
        _labels(owners, rows["label"], size),
        rows["template"][template_rows],
        _incidence(owners, templates, size),
        _rarities(_incidence(holders, values[varies], size)),
        _rarities(_incidence(holders, placed[varies], size)),
    )


def shared_rarity(values: csr_matrix, ones: Ints, others: Ints) -> tuple[Floats, Floats]:
    """For pairs of requests, the rarity of the rarest value that both hold, and the sum of all."""
    rarest, total = np.zeros((2, len(ones)))
    for start in range(0, len(ones), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        shared = values[ones[part]].multiply(values[others[part]]).sqrt()
        rarest[part] = shared.max(axis=1).toarray().ravel()
        total[part] = shared.sum(axis=1).A1
    is_pair = (ones >= 0) & (others >= 0)
    return rarest * is_pair, total * is_pair


def _incidence(rows: Ints, columns: Ints, size: int) -> csr_matrix:
    shape = (size, columns.max(initial=0) + 1)
    matrix = csr_matrix((np.ones(len(rows)), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


def _rarities(held: csr_matrix) -> csr_matrix:
    """Without the values of a single request, which no pair shares."""
    holders = np.bincount(held.indices)[held.indices]
    held.data = np.minimum(np.log(held.shape[0] / holders), MOST_RARITY) * (holders > 1)
    held.eliminate_zeros()
    return held


def _labels(owners: Ints, labels: Ints, size: int) -> Ints:
    """The label that most of each request's labelled statements have. 0 stands for none."""
    known = np.flatnonzero(labels)
    if not len(known):
        return np.full(size, -1)
    votes = csr_matrix((np.ones(len(known)), (owners[known], number(labels[known])[0])))
    votes.resize(size, votes.shape[1])
    return np.where(votes.getnnz(axis=1) > 0, votes.argmax(axis=1).A1, -1)
