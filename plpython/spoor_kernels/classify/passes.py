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
) -> Ints:
    """The E step: add each point to its cluster's (members, weight) and (N, sum, squares)."""
    chosen = np.empty(len(z), np.int64)
    for i in range(len(z)):
        nearest, least = first[classes[i]], np.inf
        for cluster in range(first[classes[i]], first[classes[i] + 1]):
            distance = (cluster - first[classes[i]]) * TIE_STEP
            for j in range(z.shape[1]):
                step = z[i, j] - centres[cluster, j]
                distance += step * step if step == step else 0.0
            nearest = cluster if distance < least else nearest
            least = min(distance, least)
        chosen[i] = nearest
        sizes[nearest, 0] += 1
        sizes[nearest, 1] += w[i]
        for j in range(z.shape[1]):
            if z[i, j] == z[i, j]:
                moments[nearest, j, 0] += w[i]
                moments[nearest, j, 1] += w[i] * z[i, j]
                moments[nearest, j, 2] += w[i] * z[i, j] * z[i, j]
    return chosen


@kernel
def add_products(z: Floats, correlated: Ints, w: Floats, chosen: Ints, products: Floats) -> None:
    """Add u(i) * u(j), j <= i, to each point's cluster, where u = (1, the correlated features)."""
    u = np.ones(len(correlated) + 1)
    for n in range(len(z)):
        total = 0.0
        for i in range(len(correlated)):
            u[i + 1] = z[n, correlated[i]]
            total += u[i + 1]
        if total == total:
            own, place = products[chosen[n]], 0
            for i in range(len(u)):
                factor = w[n] * u[i]
                for j in range(i + 1):
                    own[np.uint64(place + j)] += factor * u[j]
                place += i + 1
