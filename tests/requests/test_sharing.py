"""The sharing of a long log, which is fitted on a part of it."""

import numpy as np
import pytest

from spoor_kernels.requests import sharing
from spoor_kernels.requests.windows import Units, Windows


@pytest.mark.slow
def test_a_route_outside_the_fitted_blocks_keeps_its_statements(monkeypatch):
    monkeypatch.setattr(sharing, "BLOCK_CANDIDATES", 5000)
    monkeypatch.setattr(sharing, "FITTED_BLOCKS", 2)
    rng = np.random.default_rng(0)
    starts, routes = np.sort(rng.uniform(0, 600, 3000)), rng.integers(0, 3, 3000)
    routes[1400:1600:10] = 3
    times = (starts[:, None] + [0.1, 0.4, 0.8]).ravel()
    order = np.argsort(times)
    times, truth = times[order], np.repeat(routes, 3)[order]
    units, windows = Units(times, times, truth, 0 * truth), Windows(starts, starts + 1, routes)

    parts = list(sharing.route_chances(units, windows, 4, lambda: None))
    chances = np.vstack([part.toarray() for _, part in parts])
    assert len(parts) > 10 and chances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert chances[truth == 3, 3].mean() > 0.9
    assert chances[np.arange(len(truth)), truth].mean() > 0.99
