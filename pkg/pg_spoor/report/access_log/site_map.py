"""Lays out path embeddings on a plane with t-SNE, and groups them in clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pg_spoor.base.queries import Row
from pg_spoor.report.access_log import plane

FEWEST_PATHS, MOST_PATHS = 10, 300
MOST_CLUSTERS = 12
LONGEST_LABEL, LETTER_WIDTH, LINE_HEIGHT = 30, 6.7, 15
# For each kind of screen: its smallest plot, in pixels, and the labels that it has room for.
SCREENS = {"large": (670, 540, 36), "small": (320, 320, 10)}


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
class Label:
    """`side` is 1 for a label on the right of its point, and -1 for one on the left."""

    point: Point
    text: str
    side: int
    screen: str


@dataclass(frozen=True)
class SiteMap:
    """The commonest paths come first, and clusters are numbered in that order."""

    points: list[Point]

    @property
    def clusters(self) -> list[list[Point]]:
        numbers = sorted({point.cluster for point in self.points})
        return [[point for point in self.points if point.cluster == n] for n in numbers]

    @property
    def labels(self) -> list[Label]:
        """Each cluster's commonest path, then the commonest others, where there is room."""
        wanted = list(dict.fromkeys([cluster[0] for cluster in self.clusters] + self.points))
        return [label for screen in SCREENS for label in _fitted_labels(wanted, screen)]


def _shortened(path: str) -> str:
    """The start of its last part says most about a long path."""
    if len(path) > LONGEST_LABEL:
        path = "…/" + path.rstrip("/").rpartition("/")[2]
    return path if len(path) <= LONGEST_LABEL else f"{path[: LONGEST_LABEL - 1]}…"


def _fitted_labels(points: list[Point], screen: str) -> list[Label]:
    width, height, most = SCREENS[screen]
    labels: list[Label] = []
    taken: list[tuple[float, float, float]] = []
    for point in points:
        text = _shortened(point.path)
        x, y, side = point.x * width / 100, point.y * height / 100, 1 if point.x < 50 else -1
        left, right = sorted((x, x + side * (point.radius + 6 + LETTER_WIDTH * len(text))))
        covers = any(left < b and a < right and abs(y - line) < LINE_HEIGHT for a, b, line in taken)
        if left >= 0 and right <= width and not covers and len(labels) < most:
            labels.append(Label(point, text, side, screen))
            taken.append((left, right, y))
    return labels


def lay_out(paths: Sequence[Row]) -> SiteMap:
    """`paths` are rows of spoor.embeddings."""
    vectors = np.array([path["vector"] for path in paths])
    places = plane.tsne(vectors - vectors.mean(axis=0), perplexity=min(20, len(paths) / 5))
    places = 3 + 94 * (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    labels = plane.clusters(places, most=min(MOST_CLUSTERS, len(paths) // 3)).tolist()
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
