"""Compiles the sharing of statements by running it on one request."""

import numpy as np

from spoor_kernels.bridge import Database, entry
from spoor_kernels.linking import warmup as linking
from spoor_kernels.requests.sharing import route_chances
from spoor_kernels.requests.windows import Units, Windows


def warm() -> None:
    times = np.array([0.25, 0.5])
    windows = Windows(np.zeros(1), np.ones(1), np.zeros(1, np.int64))
    list(route_chances(Units(times, times, np.arange(2), np.arange(2)), windows, 1, lambda: None))


@entry
def start_linking(db: Database) -> None:
    linking.warm()
    db.tick()
    warm()
