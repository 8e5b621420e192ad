"""Lays out path embeddings on a plane with t-SNE, and groups them in clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pg_spoor.base.queries import Row

FEWEST_PATHS, MOST_PATHS = 10, 800
MOST_CLUSTERS = 12


@dataclass(frozen=True)
class Point:
    """Places are percentages of the plot, and the radius is in pixels."""

    path: str
    requests: int
    cluster: int
    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class SiteMap:
    """The commonest paths come first, and clusters are numbered in that order."""

    points: list[Point]

    @property
    def clusters(self) -> list[list[Point]]:
        numbers = sorted({point.cluster for point in self.points})
        return [[point for point in self.points if point.cluster == n] for n in numbers]


def lay_out(paths: Sequence[Row]) -> SiteMap:
    """`paths` are rows of spoor.embeddings. scikit-learn takes a second to import."""
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score
    from sklearn.preprocessing import minmax_scale, normalize
    from threadpoolctl import threadpool_limits

    vectors = np.array([path["vector"] for path in paths])
    directions = normalize(vectors - vectors.mean(axis=0))
    with threadpool_limits(1):  # The other core is the server's.
        tsne = TSNE(perplexity=min(20, len(paths) / 5), max_iter=500, random_state=0)
        places = minmax_scale(tsne.fit_transform(directions), (3, 97))
        sizes = range(2, min(MOST_CLUSTERS, len(paths) // 3) + 1)
        cuts = [AgglomerativeClustering(size).fit_predict(directions) for size in sizes]
        labels = max(cuts, key=lambda cut: silhouette_score(directions, cut)).tolist()
    order = list(dict.fromkeys(labels))
    most = max(path["count"] for path in paths)
    return SiteMap(
        [
            Point(
                path["event"],
                path["count"],
                order.index(label),
                x,
                y,
                2.5 + 6 * (path["count"] / most) ** 0.4,
            )
            for path, label, (x, y) in zip(paths, labels, places.tolist(), strict=True)
        ]
    )
