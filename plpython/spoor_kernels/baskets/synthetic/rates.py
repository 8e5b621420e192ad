"""Each item's Gamma distribution of purchase rates, pooled across items by empirical Bayes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax

from spoor_kernels.arrays import Floats, Ints

LOG_SHAPES = np.linspace(-16, 6, 111)
ROUNDS = 25
NARROWEST_PRIOR = 0.2


@dataclass(frozen=True)
class Rates:
    """The scale is in purchases per customer over the whole period. NaN if nobody bought."""

    shape: Floats
    scale: Floats

    def purchases_per_buyer(self) -> Floats:
        return np.asarray(self.shape * self.scale / -np.expm1(-self.shape * np.log1p(self.scale)))


def fit_rates(
    items: Ints, counts: Ints, size: int, customers: int, tick: Callable[[], None]
) -> Rates:
    """Some customer bought `items[n]` in `counts[n]` baskets, and all pairs left out are zero.

    The prior of log shape is normal about a straight line in log mean, and is fitted by EM.
    """
    means = np.bincount(items, counts, size) / customers
    bought = np.flatnonzero(means)
    likelihood = _log_likelihoods(items, counts, means, customers, tick)[bought]
    line = np.c_[np.ones(len(bought)), np.log(means[bought])]
    centres, spread = line[:, 1], 2.0
    for _ in range(ROUNDS):
        tick()
        posterior = softmax(
            likelihood - ((LOG_SHAPES - centres[:, None]) / spread) ** 2 / 2, axis=1
        )
        log_shapes = posterior @ LOG_SHAPES
        centres = line @ np.linalg.lstsq(line, log_shapes, rcond=None)[0]
        variances = posterior @ LOG_SHAPES**2 - 2 * centres * log_shapes + centres**2
        spread = np.sqrt(max(variances.mean(), NARROWEST_PRIOR**2))
    shape = np.full(size, np.nan)
    shape[bought] = np.exp(log_shapes)
    return Rates(shape, means / shape)


def _log_likelihoods(
    items: Ints, counts: Ints, means: Floats, customers: int, tick: Callable[[], None]
) -> Floats:
    """Of the negative binomial, for each item and shape on the grid, less a constant per item."""
    width = counts.max() + 1
    keys, buyers = np.unique(items * width + counts, return_counts=True)
    items, counts = np.divmod(keys, width)
    columns = []
    for shape in np.exp(LOG_SHAPES):
        tick()
        rising = np.bincount(items, buyers * (gammaln(shape + counts) - gammaln(shape)), len(means))
        columns.append(
            rising - customers * (shape * np.log1p(means / shape) + means * np.log(shape + means))
        )
    return np.column_stack(columns)
