"""Standard units for each feature, as spoor._bkm_axis finds them."""

from dataclasses import dataclass, replace

import numpy as np

from spoor_kernels.arrays import Floats, Ints


@dataclass(frozen=True)
class Axis:
    centre: float | None
    scale: float = 1.0
    origin: float = 0.0
    width: float | None = None


def find_axis(x: Floats, logarithmic: bool) -> Axis:
    x = x[~np.isnan(x)]
    if not len(x):
        return Axis(None)
    low, high = x.min(), x.max()
    centre, scale = low + (x - low).mean(), (x - low).std()
    if scale <= 1e-40:
        return Axis(low)
    if not logarithmic:
        return Axis(centre, scale)
    z = (x - centre) / scale
    skew = (z * z * z).mean()
    lower, median, upper = np.quantile(x, [0.125, 0.5, 0.875], method="inverted_cdf")
    if min(scale, 4 * (lower - low), 4 * (high - upper)) > 1.001 * (upper - lower):
        origin, quantile = median, 0.5
    elif abs(skew) > 1.001:
        origin, quantile = low if skew > 0 else high, 0.125
    else:
        return Axis(centre, scale)
    steps = np.abs(x - origin)
    width = float(np.quantile(steps[steps > 1e-12 * scale], quantile, method="inverted_cdf"))
    logs = np.arcsinh((x - origin) / width)
    return Axis(logs.mean(), logs.std(), origin, width)


def standardise(x: Floats, axes: list[Axis]) -> Floats:
    """Centres are nudged as spoor._bkm_standardised nudges them, so that no mean underflows."""
    z = np.empty(x.shape)
    for j, axis in enumerate(axes):
        column = x[:, j] if axis.width is None else np.arcsinh((x[:, j] - axis.origin) / axis.width)
        z[:, j] = (column - ((axis.centre or 0) + 1e-50)) / axis.scale
    return z


def focused(x: Floats, classes: Ints, axes: list[Axis]) -> list[Axis]:
    """The axes, scaled by relevance as spoor._bkm_focused scales them."""
    bins = np.nan_to_num(np.clip(np.floor(2 * standardise(x, axes) + 0.501), -5, 5), nan=6) + 5
    relevances = np.empty(len(axes))
    for j, own in enumerate(bins.T.astype(np.int64)):
        cells = np.bincount(classes * 12 + own, minlength=(classes.max() + 1) * 12).reshape(-1, 12)
        cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
        terms = cells**2 / cells.sum(axis=0) / cells.sum(axis=1, keepdims=True)
        chance = (cells.shape[0] - 1) * (cells.shape[1] - 1) / len(x)
        relevances[j] = max(terms.sum() - 1 - chance, 1e-9)
    factors = np.maximum((relevances / relevances.max()) ** 0.75, 0.05)
    return [replace(axis, scale=axis.scale / f) for axis, f in zip(axes, factors, strict=True)]
