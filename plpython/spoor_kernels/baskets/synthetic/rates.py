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
    width = counts.max() + 1
    keys, buyers = np.unique(items * width + counts, return_counts=True)
    items, counts = np.divmod(keys, width)
    bought, kinds, examples = _alike(items, counts, buyers)
    shown = np.isin(items, examples)
    likelihood = _log_likelihoods(
        items[shown], counts[shown], buyers[shown], means[examples], customers, tick
    )
    weights = np.bincount(kinds)
    line = np.c_[np.ones(len(examples)), np.log(means[examples])]
    regression = np.linalg.pinv(line * np.sqrt(weights)[:, None], 1e-12) * np.sqrt(weights)
    centres, spread = line[:, 1], 2.0
    for _ in range(ROUNDS):
        tick()
        posterior = softmax(
            likelihood - ((LOG_SHAPES - centres[:, None]) / spread) ** 2 / 2, axis=1
        )
        log_shapes = posterior @ LOG_SHAPES
        centres = line @ (regression @ log_shapes)
        variances = posterior @ LOG_SHAPES**2 - 2 * centres * log_shapes + centres**2
        spread = np.sqrt(max(np.average(variances, weights=weights), NARROWEST_PRIOR**2))
    shape = np.full(size, np.nan)
    shape[bought] = np.exp(log_shapes)[kinds]
    return Rates(shape, means / shape)


def _alike(items: Ints, counts: Ints, buyers: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct items, each one's kind, and the first item of each kind, ascending.

    Items are of a kind if as many buyers have each count, so they get the same fit. However long
    the tail of rare items, it has few kinds.
    """
    bought, firsts = np.unique(items, return_index=True)
    salts = np.random.default_rng(0).integers(2**63, size=counts.max() + 1)
    hashes = np.add.reduceat(salts[counts] * buyers, firsts)
    _, example, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    examples, kinds = np.unique(bought[example][kinds], return_inverse=True)
    return bought, kinds, examples


def _log_likelihoods(
    items: Ints, counts: Ints, buyers: Ints, means: Floats, customers: int, tick: Callable[[], None]
) -> Floats:
    """Of the negative binomial, for each item and shape on the grid, less a constant per item."""
    _, places = np.unique(items, return_inverse=True)
    columns = []
    for shape in np.exp(LOG_SHAPES):
        tick()
        rising = np.bincount(places, buyers * (gammaln(shape + counts) - gammaln(shape)))
        columns.append(
            rising - customers * (shape * np.log1p(means / shape) + means * np.log(shape + means))
        )
    return np.column_stack(columns)
