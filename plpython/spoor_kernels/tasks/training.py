"""Fits the model to the links that EM finds, and then to those that labels give."""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import entr

from spoor_kernels.arrays import Bools, Floats, Ints
from spoor_kernels.keys import number, previous
from spoor_kernels.tasks import em
from spoor_kernels.tasks.kinds import fit_kinds, kinds_of, timer_kinds
from spoor_kernels.tasks.links import Links, link_chances, loose_ends, possible_links
from spoor_kernels.tasks.model import MOST_LOG_ODDS, Model, design_matrix, features
from spoor_kernels.tasks.requests import Requests, shared_rarity
from spoor_kernels.threads import Tick

LEAST_LOYALTY = 0.85  # With this share of links on one connection, each user has their own.
PENALTY, LABEL_PENALTY = 0.5, 1.0
STEPS = 60
RARE = 3.0  # A value that one request in twenty holds.


def train(requests: Requests, seed: int, tick: Tick) -> Model:
    stored_kinds = fit_kinds(requests)
    kinds = kinds_of(requests, stored_kinds)
    requests = requests._replace(labels=_distinct_labels(requests))
    true_before = previous(requests.labels)
    is_joined = np.isin(requests.labels, requests.labels[true_before >= 0])
    timers = np.setdiff1d(timer_kinds(requests, kinds[1]), kinds[1][is_joined])
    is_free = ~np.isin(kinds[1], timers)

    links = possible_links(requests, is_free, keeps_connection=False)
    is_link = links.earlier == true_before[links.later]
    has_labels = np.count_nonzero(is_link) >= 10
    keeps_connection = bool(
        links.on_connection.all()
        or (has_labels and links.on_connection[is_link].mean() >= LEAST_LOYALTY)
    )
    if not keeps_connection:
        known = _known(requests, links, true_before)
        in_pool = partial(em.in_pool, requests, kinds, links, known, seed, tick)
        chances = in_pool(0)
        keeps_connection = not has_labels and _keep_connections(
            requests, links, chances, in_pool(0.5)
        )
    if keeps_connection:
        links = possible_links(requests, is_free, keeps_connection)
        known = _known(requests, links, true_before)
        if not len(links.later):
            return Model(stored_kinds, timers, True, np.empty(0, np.int64), np.empty(0))
        chances = em.on_connections(requests, kinds, links, known, seed, tick)

    keys, matrix = design_matrix(features(requests, kinds, links, keeps_connection))
    weights = _fit(links, matrix, chances, np.zeros(len(keys)), PENALTY, tick)
    if has_labels:
        labelled = (requests.labels[links.earlier] >= 0) & (requests.labels[links.later] >= 0)
        part = _subset(links, labelled)
        weights = _fit(part, matrix[labelled], chances[labelled], weights, LABEL_PENALTY, tick)
    matters = np.abs(weights) > 0.005
    return Model(stored_kinds, timers, keeps_connection, keys[matters], weights[matters].round(3))


def _keep_connections(requests: Requests, links: Links, blind: Floats, loyal: Floats) -> bool:
    """Whether each user has a connection, by the chances of links found without and with that idea.

    In a quiet pool, EM can settle on whichever request came before on the connection. What gives
    it away is that sure links and rare values both cross between connections.
    """
    if loyal @ links.on_connection < LEAST_LOYALTY * loyal.sum():
        return False
    is_sure = blind > 0.8
    if np.count_nonzero(links.on_connection[is_sure]) >= 0.75 * np.count_nonzero(is_sure):
        return True
    is_shared, by_luck = (
        shared_rarity(requests.values, earlier, links.later)[0] > RARE
        for earlier in (links.earlier, (links.earlier - links.size // 3) % links.size)
    )
    crossing, expected = is_shared[~links.on_connection].sum(), by_luck[~links.on_connection].sum()
    least = max(3 * np.sqrt(crossing + expected), is_shared[links.on_connection].sum() / 4)
    return bool(crossing - expected <= least)


def _distinct_labels(requests: Requests) -> Ints:
    """A label stands for one run on one connection where labels are used again and again: if they
    name kinds of task, or if each connection counts its own tasks."""
    labels, known = requests.labels, np.flatnonzero(requests.labels >= 0)
    if not len(known):
        return labels
    starts_run = (requests.before < 0) | (labels != labels[requests.before])
    first = known[requests.before[known] < 0]
    are_counts = len(first) > 1 and len(set(labels[first])) == 1 and len(known) > 20 * len(first)
    numbers, firsts, _ = number(labels[known])
    ages = np.arange(len(known)) - firsts[numbers]
    are_names = np.median(ages) > len(known) / 4 and starts_run[known].sum() > 10 * len(firsts)
    if not are_counts and not are_names:
        return labels
    order = np.argsort(requests.connections, kind="stable")
    runs = np.empty_like(labels)
    runs[order] = np.cumsum(starts_run[order])
    return np.where(labels < 0, -1, runs)


def _known(requests: Requests, links: Links, true_before: Ints) -> em.Known:
    labels = requests.labels
    places = np.flatnonzero((labels[links.earlier] >= 0) & (labels[links.later] >= 0))
    return em.Known(places, (links.earlier == true_before[links.later])[places].astype(float))


def _subset(links: Links, kept: Bools) -> Links:
    return Links(
        links.earlier[kept],
        links.later[kept],
        links.log_pauses[kept],
        links.on_connection[kept],
        links.size,
    )


def _fit(
    links: Links, matrix: csr_matrix, wanted: Floats, prior: Floats, penalty: float, tick: Tick
) -> Floats:
    """The likeliest weights near `prior`, with the Bethe approximation to the sum over matchings.

    Where each request has one possible link, that is exact, and this is a logistic regression.
    """
    messages = np.ones(len(wanted))

    def loss(weights: Floats) -> tuple[float, Floats]:
        tick()
        log_odds, shift = matrix @ weights, weights - prior
        odds = np.exp(np.clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS))
        chances = np.minimum(link_chances(links, odds, messages, 10), 1)
        entropy = entr(chances).sum() - entr(1 - chances).sum()
        entropy += entr(loose_ends(links, chances)).sum()
        errors = chances - wanted
        total = errors @ log_odds + entropy + penalty / 2 * shift @ shift
        return total, matrix.T @ errors + penalty * shift

    fitted: Floats = minimize(
        loss, prior, jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
    ).x
    return fitted
