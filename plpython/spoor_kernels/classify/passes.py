"""The compiled passes over points. NaN stands for a missing feature.

The clusters of class c are rows first[c] to first[c + 1] of every table of clusters.
"""

import numpy as np

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.jit import kernel

# A cluster's distance is raised by its number times this, so that rounding never decides a tie.
TIE_STEP = 1e-9


@kernel
def add_to_nearest(
    z: Floats,
    classes: Ints,
    w: Floats,
    first: Ints,
    centres: Floats,
    sizes: Floats,
    moments: Floats,
) -> None:
    """The E step: add each point to its cluster's (members, weight) and (N, sum, squares)."""
    for i in range(len(z)):
        nearest, least = first[classes[i]], np.inf
        for cluster in range(first[classes[i]], first[classes[i] + 1]):
            distance = (cluster - first[classes[i]]) * TIE_STEP
            for j in range(z.shape[1]):
                step = z[i, j] - centres[cluster, j]
                distance += step * step if step == step else 0.0
            nearest = cluster if distance < least else nearest
            least = min(distance, least)
        sizes[nearest, 0] += 1
        sizes[nearest, 1] += w[i]
        for j in range(z.shape[1]):
            if z[i, j] == z[i, j]:
                moments[nearest, j, 0] += w[i]
                moments[nearest, j, 1] += w[i] * z[i, j]
                moments[nearest, j, 2] += w[i] * z[i, j] * z[i, j]


@kernel
def class_probabilities(
    z: Floats, first: Ints, shares: Floats, means: Floats, spreads: Floats
) -> Floats:
    """Each class's share * Normal(z | mean, spread), summed over its clusters and normalised."""
    precisions, norms = (0.5 / spreads).T.copy(), (0.5 * np.log(spreads)).T.copy()
    centres, log_shares = means.T.copy(), np.log(shares)
    probabilities = np.zeros((len(z), len(first) - 1))
    logs = np.empty(len(shares))
    for i in range(len(z)):
        logs[:] = log_shares
        for j in range(z.shape[1]):
            if z[i, j] == z[i, j]:
                for cluster in range(len(logs)):
                    step = z[i, j] - centres[j, cluster]
                    logs[cluster] -= step * step * precisions[j, cluster] + norms[j, cluster]
        peak, total = logs.max(), 0.0
        for label in range(len(first) - 1):
            for cluster in range(first[label], first[label + 1]):
                probabilities[i, label] += np.exp(max(logs[cluster] - peak, -300.0))
            total += probabilities[i, label]
        for label in range(len(first) - 1):
            probabilities[i, label] /= total
    return probabilities
