"""Compiles the kernels of twins by running them on a few events."""

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.twins import training, walking


def warm() -> None:
    places = np.arange(60)
    rows: Columns = {"actor": places // 6, "session": places // 3, "place": places}
    rows |= {"event": places % 2, "seconds": places * 1.0, "utc_offset": places * 0.0}
    twin, _ = training.train(rows, np.array(["a", "b"], object), True, lambda: None)
    list(walking.generate(twin, 1, np.random.default_rng(0)))
