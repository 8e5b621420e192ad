"""Standard units for each feature, as spoor._bkm_axis finds them."""

from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Floats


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
    low = x.min()
    centre, scale = low + (x - low).mean(), (x - low).std()
    if scale <= 1e-40:
        return Axis(low)
    z = (x - centre) / scale
    skew = (z * z * z).mean() if logarithmic else 0
    if abs(skew) <= 1.001:
        return Axis(centre, scale)
    origin = low if skew > 0 else x.max()
    steps = np.abs(x - origin)
    width = float(np.quantile(steps[steps > 1e-12 * scale], 0.125, method="inverted_cdf"))
    logs = np.arcsinh((x - origin) / width)
    return Axis(logs.mean(), logs.std(), origin, width)


def standardise(x: Floats, axes: list[Axis]) -> Floats:
    """Centres are nudged as spoor._bkm_standardised nudges them, so that no mean underflows."""
    z = np.empty(x.shape)
    for j, axis in enumerate(axes):
        column = x[:, j] if axis.width is None else np.arcsinh((x[:, j] - axis.origin) / axis.width)
        z[:, j] = (column - ((axis.centre or 0) + 1e-50)) / axis.scale
    return z
