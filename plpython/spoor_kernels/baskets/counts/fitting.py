"""Maximum-likelihood fits of counts, with goodness of fit."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize, special

from spoor_kernels.arrays import Floats
from spoor_kernels.baskets.counts.families import FAMILIES, Curve, NoFit, Sample

LEAST_EXPECTED = 5
MOST_EDGES = 100


def fit(family: str, sample: Sample, tick: Callable[[], None]) -> dict[str, Any]:
    """A row of spoor.fit_counts. Where the family cannot fit, only its note is filled."""
    least = FAMILIES[family][0]
    try:
        if sample.values[0] < least:
            raise NoFit("the data has zeros, which this family never gives")
        with np.errstate(all="ignore"):
            curve, note = _maximise(family, sample, tick)
            likelihood = float(sample.weights @ curve.log_pmf(sample.values))
            if not np.isfinite(likelihood):
                raise NoFit("some counts lie too far out for their probability to be computed")
            goodness = _goodness(curve, sample, least)
    except NoFit as reason:
        return {"family": family, "note": f"no fit: {reason}"}
    return goodness | {
        "family": family,
        "parameters": curve.parameters,
        "log_likelihood": likelihood,
        "aic": 2 * len(curve.parameters) - 2 * likelihood,
        "note": note,
    }


def _maximise(family: str, sample: Sample, tick: Callable[[], None]) -> tuple[Curve, str | None]:
    free, curve_at = FAMILIES[family][1](sample)
    if not free:
        return curve_at(), None

    def loss(point: Floats) -> float:
        tick()
        return float(
            np.nan_to_num(-sample.mean(curve_at(*point).log_pmf(sample.values)), nan=1e300)
        )

    low, high = np.array([(each.low, each.high) for each in free]).T
    best = np.clip([each.start for each in free], low, high)
    for _ in range(2):  # A simplex can collapse on a bound, so it is set up again.
        steps = np.diag(np.where(best + 0.5 < high, 0.5, -0.5))
        options = {"initial_simplex": np.r_[[best], best + steps], "xatol": 1e-7, "fatol": 1e-11}
        best = optimize.minimize(
            loss, best, method="Nelder-Mead", bounds=optimize.Bounds(low, high), options=options
        ).x
    # Toward a limit the likelihood is flat, and the search stops anywhere.
    for n, each in enumerate(free):
        for end, note in ((each.low, each.at_low), (each.high, each.at_high)):
            limit = np.where(np.arange(len(free)) == n, end, best)
            if note and loss(limit) <= loss(best) + 1e-7:
                return curve_at(*limit), note
    return curve_at(*best), None


def _goodness(curve: Curve, sample: Sample, least: int) -> dict[str, Any]:
    size = sample.weights.sum()
    seen_above = size - np.cumsum(sample.weights)
    gaps = (
        curve.above(sample.values) - seen_above / size,
        curve.above(sample.values - 1) - (seen_above + sample.weights) / size,
    )
    lows = _bin_lows(curve, sample, least)
    expected = -size * np.diff(curve.above(lows - 1), append=0)
    observed = np.bincount(
        np.searchsorted(lows, sample.values, "right") - 1, sample.weights, len(lows)
    )
    chi_square = float(((observed - expected) ** 2 / expected).sum())
    freedom = len(lows) - 1 - len(curve.parameters)
    return {
        "ks": float(np.abs(gaps).max()),
        "chi_square": chi_square,
        "degrees_of_freedom": max(freedom, 0),
        "p_value": float(special.chdtrc(freedom, chi_square)) if freedom > 0 else None,
        "bins": [f"[{low:.0f},{high:.0f})" for low, high in pairwise(lows)]
        + [f"[{lows[-1]:.0f},)"],
        "observed": observed.astype(np.int64),
        "expected": expected,
    }


def _bin_lows(curve: Curve, sample: Sample, least: int) -> Floats:
    """The first count of each bin. Every bin expects LEAST_EXPECTED, and the last has no end."""
    edges = np.union1d(sample.values, sample.values + 1)
    if len(edges) > MOST_EDGES:
        places = np.r_[np.geomspace(1, len(edges), 50), np.linspace(1, len(edges), 50)]
        edges = edges[np.unique(np.rint(places).astype(int)) - 1]
    lows, left = [float(least)], sample.weights.sum()
    for edge, beyond in zip(edges, left * curve.above(edges - 1), strict=True):
        if min(left - beyond, beyond) >= LEAST_EXPECTED:
            lows.append(edge)
            left = beyond
    return np.array(lows)
