"""Kinds of request at three resolutions. A shape is a set of templates."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix, diags
from scipy.spatial.distance import squareform

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.keys import find_all, mixed, number
from spoor_kernels.tasks.requests import Requests

MOST_SHAPES = 600
COARSE, FINE = 0.35, 0.15  # The cosine distances up to which shapes are joined.
LEAST_BEATS = 20
LEAST_COSINE = 0.2  # A request that is less like every shape is of an unknown kind.


class Kinds(NamedTuple):
    """The commonest shapes, each of which stands for the requests nearest to it."""

    templates: Ints  # Their hashes.
    template_weights: Floats
    member_shapes: Ints  # This and the next list each template of each shape.
    member_templates: Ints
    coarse: Ints  # Each shape's kind, from 1.
    fine: Ints


def fit_kinds(requests: Requests) -> Kinds:
    held = requests.templates
    weights = np.sqrt(0.1 - np.log(held.getnnz(axis=0) / held.shape[0]))
    shapes, examples = _shapes(requests)
    members = held[examples[np.argsort(-np.bincount(shapes), kind="stable")[:MOST_SHAPES]]]
    vectors = _unit_rows(members @ diags(weights))
    groups = np.ones((2, members.shape[0]), np.int64)
    if members.shape[0] > 1:
        distances = np.clip(1 - (vectors @ vectors.T).toarray(), 0, 1)
        tree = linkage(squareform(distances, checks=False), "average")
        groups[:] = [fcluster(tree, cut, "distance") for cut in (COARSE, FINE)]
    return Kinds(requests.template_hashes, weights, *members.nonzero(), *groups)


def kinds_of(requests: Requests, kinds: Kinds) -> Ints:
    """Three rows: each request's coarse kind, fine kind and shape. 0 is unknown."""
    known = csr_matrix(
        (
            kinds.template_weights[kinds.member_templates],
            (kinds.member_shapes, kinds.member_templates),
        ),
        (len(kinds.coarse), len(kinds.templates)),
    )
    places = find_all(number(kinds.templates)[2], requests.template_hashes)
    weights = np.where(places >= 0, kinds.template_weights[places], kinds.template_weights.max())
    shapes, examples = _shapes(requests)
    vectors = _unit_rows(requests.templates[examples] @ diags(weights))[:, places >= 0]
    centres = _unit_rows(known)[:, places[places >= 0]].T.tocsr()
    nearest = np.zeros(len(examples), np.int64)
    for start in range(0, len(examples), 5000):
        cosines = (vectors[start : start + 5000] @ centres).toarray()
        nearest[start : start + 5000] = (cosines.argmax(1) + 1) * (cosines.max(1) >= LEAST_COSINE)
    nearest = nearest[shapes]
    return np.stack([np.r_[0, kinds.coarse][nearest], np.r_[0, kinds.fine][nearest], nearest])


def timer_kinds(requests: Requests, kinds: Ints) -> Ints:
    """The kinds that mostly come at a steady beat, such as polls. No person is that regular.

    Each queue has a beat of its own, so requests are also told apart by their common values.
    """
    held = requests.placed_values.sign()
    is_common = held.getnnz(axis=0) >= LEAST_BEATS
    queues = (held @ (is_common * np.sqrt(np.arange(held.shape[1]) + 2.0))).round(6)
    is_steady = np.zeros(len(kinds), bool)
    for groups in kinds, number(mixed(kinds, queues.view(np.int64)))[0]:
        for group in np.flatnonzero(np.bincount(groups) >= LEAST_BEATS):
            members = np.flatnonzero(groups == group)
            low, middle, high = np.percentile(np.diff(requests.starts[members]), [25, 50, 75])
            is_steady[members] |= high - low < 0.3 * middle
    return np.flatnonzero(np.bincount(kinds, is_steady) > 0.6 * np.bincount(kinds))


def _shapes(requests: Requests) -> tuple[Ints, Ints]:
    """Each request's shape, and the first request of each shape."""
    held = requests.templates
    return number(np.add.reduceat(requests.template_hashes[held.indices], held.indptr[:-1]))[:2]


def _unit_rows(matrix: csr_matrix) -> csr_matrix:
    return (diags(1 / np.sqrt(matrix.power(2).sum(axis=1).A1 + 1e-12)) @ matrix).tocsr()
