"""Distributions of counts. Each is a family of curves over a few free, roughly unit numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from spoor_kernels.arrays import Floats

# DGX is summed term by term up to here, and beyond by its integral.
DGX_TERMS = 5000
VANISHING_SHAPE = 1e-12


@dataclass(frozen=True)
class Sample:
    """Distinct counts, ascending, and how often each occurs."""

    values: Floats
    weights: Floats

    def mean(self, of: Floats | None = None) -> float:
        return float(np.average(self.values if of is None else of, weights=self.weights))

    def variance(self, of: Floats | None = None) -> float:
        return self.mean(((self.values if of is None else of) - self.mean(of)) ** 2)


@dataclass(frozen=True)
class Curve:
    parameters: dict[str, float]
    log_pmf: Callable[[Floats], Floats]
    above: Callable[[Floats], Floats]  # P(X > x), for x from one below the least count


@dataclass(frozen=True)
class Free:
    """A number to search over, and what it means if the best value lies at an end."""

    start: float
    low: float = -40
    high: float = 40
    at_low: str | None = None
    at_high: str | None = None


class NoFit(Exception):
    """The likelihood has no maximum."""


Space = tuple[list[Free], Callable[..., Curve]]


def poisson(sample: Sample, least: int = 0) -> Space:
    rate = sample.mean() - least
    curve = Curve(
        {"lambda": rate},
        lambda x: special.xlogy(x - least, rate) - rate - special.gammaln(x - least + 1),
        lambda x: np.where(x < least, 1, special.pdtrc(np.maximum(x - least, 0), rate)),
    )
    return [], lambda: curve


def nbd(sample: Sample) -> Space:
    mean, excess = sample.mean(), sample.variance() - sample.mean()
    if excess <= 0:
        raise NoFit("the variance is not above the mean, so the best NBD is its limit, the Poisson")
    shape = Free(min(np.log(mean**2 / excess), 15), high=16, at_high="this is the Poisson limit")
    return [shape], lambda log_k: _nbd(np.exp(log_k), mean / np.exp(log_k), False)


def truncated_nbd(sample: Sample) -> Space:
    _require_above_one(sample)
    shape = Free(0, -16, 16, "this is the LSD limit", "this is the truncated Poisson limit")
    # The scale times 1 + shape stays of the data's size at both limits.
    size = Free(np.log(sample.mean() - 1))
    return [shape, size], lambda k, a: _nbd(np.exp(k), np.exp(a) / (1 + np.exp(k)), True)


def lsd(sample: Sample) -> Space:
    _require_above_one(sample)

    def curve(log_odds: float) -> Curve:
        log_q, total = -np.logaddexp(0, -log_odds), np.logaddexp(0, log_odds)
        return Curve(
            {"q": np.exp(log_q)},
            lambda x: x * log_q - np.log(x * total),
            _nbd(VANISHING_SHAPE, np.exp(log_odds), True).above,
        )

    return [Free(np.log(sample.mean() - 1))], curve


def zipf(sample: Sample) -> Space:
    _require_above_one(sample)

    def curve(log_excess: float) -> Curve:
        power = 1 + np.exp(log_excess)
        total = special.zeta(power)
        return Curve(
            {"s": power},
            lambda x: -power * np.log(x) - np.log(total),
            lambda x: special.zeta(power, x + 1) / total,
        )

    return [Free(0, -10, 5)], curve


def inverse_gaussian(sample: Sample) -> Space:
    _require_spread(sample)
    mean = sample.mean()
    free = [
        Free(np.log(mean), at_high="the tail is too heavy for any finite mean"),
        Free(np.log(mean**3 / sample.variance()), -10, 80, "lambda is at its lower limit"),
    ]
    return free, lambda mu, shape: _inverse_gaussian(np.exp(mu), np.exp(shape))


def dgx(sample: Sample) -> Space:
    """Searched by the slope of the log density at the data, which stays finite toward Zipf."""
    _require_spread(sample)
    centre, spread = (
        sample.mean(np.log(sample.values)),
        sample.variance(np.log(sample.values)) ** 0.5,
    )
    free = [Free(0, -1e3, 1e3), Free(np.log(spread), high=5, at_high="this is the Zipf limit")]
    return free, lambda slope, s: _dgx(centre + slope * np.exp(2 * s) / spread, np.exp(s))


# For each family: its least count, and the space to search.
FAMILIES: dict[str, tuple[int, Callable[[Sample], Space]]] = {
    "poisson": (0, poisson),
    "shifted_poisson": (1, lambda sample: poisson(sample, 1)),
    "inverse_gaussian": (1, inverse_gaussian),
    "zipf": (1, zipf),
    "dgx": (1, dgx),
    "nbd": (0, nbd),
    "truncated_nbd": (1, truncated_nbd),
    "lsd": (1, lsd),
}


def _require_above_one(sample: Sample) -> None:
    if sample.values[-1] == 1:
        raise NoFit("every count is 1")


def _require_spread(sample: Sample) -> None:
    if sample.values[-1] - sample.values[0] < 2:
        raise NoFit("two parameters need counts that span three values or more")


def _nbd(shape: float, scale: float, truncated: bool) -> Curve:
    log_zero = -shape * np.log1p(scale)
    total = -np.expm1(log_zero) if truncated else 1.0

    def log_pmf(x: Floats) -> Floats:
        ways = -special.betaln(shape, x + 1) - np.log(x + shape)
        return np.asarray(ways + log_zero - x * np.log1p(1 / scale) - np.log(total))

    def above(x: Floats) -> Floats:
        tail = special.betainc(np.maximum(x, 0) + 1, shape, scale / (1 + scale))
        return np.where(x < 0, 1, tail / total)

    return Curve({"shape": shape, "scale": scale}, log_pmf, above)


def _inverse_gaussian(mean: float, shape: float) -> Curve:
    """Rounded to the nearest count, and up to 1."""

    def log_tails(x: Floats) -> tuple[Floats, Floats]:
        edge = np.where(x < 1, 1e-100, x + 0.5)
        root = np.sqrt(shape / edge)
        z = root * (edge / mean - 1)
        mirrored = np.log(special.erfcx(root * (edge / mean + 1) / np.sqrt(2)) / 2) - z**2 / 2
        return np.logaddexp(special.log_ndtr(z), mirrored), _log_minus(
            special.log_ndtr(-z), mirrored
        )

    def log_pmf(x: Floats) -> Floats:
        (below, over), (up_to, beyond) = log_tails(x - 1), log_tails(x)
        return np.where(up_to < over, _log_minus(up_to, below), _log_minus(over, beyond))

    return Curve({"mu": mean, "lambda": shape}, log_pmf, lambda x: np.exp(log_tails(x)[1]))


def _dgx(mu: float, sigma: float) -> Curve:
    def log_term(x: Floats) -> Floats:
        return np.asarray(-np.log(x) - ((np.log(x) - mu) / sigma) ** 2 / 2)

    def log_integral(x: Floats | int) -> Floats:
        tail = special.log_ndtr((mu - np.log(x + 0.5)) / sigma)
        return np.asarray(np.log(sigma * np.sqrt(2 * np.pi)) + tail)

    terms = np.r_[log_term(np.arange(1.0, DGX_TERMS + 1)), log_integral(DGX_TERMS)]
    log_total = special.logsumexp(terms)

    def log_pmf(x: Floats) -> Floats:
        far = _log_minus(log_integral(x - 1), log_integral(x))
        use_term = (x <= DGX_TERMS) | (x * sigma > 100)
        return np.asarray(np.where(use_term, log_term(x), far) - log_total)

    def above(x: Floats) -> Floats:
        near = np.cumsum(np.exp(terms - log_total)[::-1])[::-1]
        far = np.exp(log_integral(np.maximum(x, DGX_TERMS)) - log_total)
        return np.asarray(np.where(x > DGX_TERMS, far, near[np.minimum(x, DGX_TERMS).astype(int)]))

    return Curve({"mu": mu, "sigma": sigma}, log_pmf, above)


def _log_minus(larger: Floats, smaller: Floats) -> Floats:
    return np.asarray(larger + np.log(-np.expm1(np.minimum(smaller - larger, 0))))
