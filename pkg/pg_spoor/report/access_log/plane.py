"""Places a few hundred vectors on a plane, and finds the clusters that the eye would see there."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
STEPS, EARLY_STEPS, EXAGGERATION, LEARNING_RATE = 400, 100, 12, 50


def tsne(vectors: Floats, perplexity: float) -> Floats:
    """Exact t-SNE (van der Maaten and Hinton, 2008) of their directions, from two main axes."""
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    wanted = _neighbourhoods(_squared_distances(directions), perplexity).astype(np.float32)
    axes, lengths, _ = np.linalg.svd(directions - directions.mean(axis=0), full_matrices=False)
    places = (1e-3 * axes[:, :2] * lengths[:2] / lengths[0].clip(1e-12)).astype(np.float32)
    speed, gains = np.zeros_like(places), np.ones_like(places)
    for step in range(STEPS):
        exaggeration, momentum = (EXAGGERATION, 0.5) if step < EARLY_STEPS else (1, 0.8)
        nearness = 1 / (1 + _squared_distances(places))
        np.fill_diagonal(nearness, 0)
        pulls = (exaggeration * wanted - nearness / nearness.sum()) * nearness
        gradient = 4 * (pulls.sum(axis=1, keepdims=True) * places - pulls @ places)
        gains = np.where(speed * gradient < 0, gains + 0.2, 0.8 * gains).clip(0.01)
        speed = momentum * speed - LEARNING_RATE * gains * gradient
        places = places + speed
    return np.asarray(places, np.float64)


def clusters(places: Floats, most: int) -> Integers:
    """Each place's cluster: the cut of Ward's tree, into 2 to `most`, with the best silhouette."""
    costs = _squared_distances(places)
    distances = np.sqrt(costs)
    np.fill_diagonal(costs, np.inf)
    labels, sizes = np.arange(len(places)), np.ones(len(places))
    cuts = []
    for left in range(len(places) - 1, 1, -1):
        a, b = divmod(int(costs.argmin()), len(places))
        # Lance and Williams's update of the cost of joining each cluster to the new one.
        joined = (sizes + sizes[a]) * costs[a] + (sizes + sizes[b]) * costs[b] - sizes * costs[a, b]
        costs[a] = costs[:, a] = joined / (sizes + sizes[a] + sizes[b])
        costs[b] = costs[:, b] = np.inf
        sizes[a] += sizes[b]
        labels = np.where(labels == b, a, labels)
        if left <= most:
            cuts.append(labels)
    return max(cuts, key=lambda cut: _silhouette(distances, cut))


def _squared_distances(points: Floats) -> Floats:
    squares = (points**2).sum(axis=1)
    distances: Floats = squares[:, None] + squares - 2 * points @ points.T
    return distances.clip(0)


def _neighbourhoods(distances: Floats, perplexity: float) -> Floats:
    """The chance of each pair, with each point's Gaussian as wide as `perplexity` neighbours."""
    np.fill_diagonal(distances, np.inf)
    distances = distances - distances.min(axis=1, keepdims=True)
    log_precision = np.zeros((len(distances), 1))
    for step in 8 * 0.5 ** np.arange(16):
        chances = np.exp(-distances * np.exp(log_precision))
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = -(chances * np.log(chances + 1e-300)).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    pairs: Floats = (chances + chances.T) / (2 * len(chances))
    return pairs


def _silhouette(distances: Floats, labels: Integers) -> float:
    is_member = labels[:, None] == np.unique(labels)
    sums, sizes = distances @ is_member, is_member.sum(axis=0)
    others_inside = is_member @ sizes - 1
    inside = sums[is_member] / others_inside.clip(1)
    outside = np.where(is_member, np.inf, sums / sizes).min(axis=1)
    widths = (outside - inside) / np.maximum(inside, outside).clip(1e-12)
    return float(np.where(others_inside > 0, widths, 0).mean())
