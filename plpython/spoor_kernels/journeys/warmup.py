"""Compiles the search for sequences by running it on two sessions."""

import numpy as np

from spoor_kernels.journeys.search import Search
from spoor_kernels.journeys.trails import Trails


def warm() -> None:
    events = np.array([0, 1, 2, 0, 1])
    trails = Trails.of(events == 0, events, np.zeros(5), np.arange(3) == 2)
    Search(trails, 1, None, True, lambda: None).patterns(100)
