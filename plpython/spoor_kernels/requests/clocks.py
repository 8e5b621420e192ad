"""Finds how far the web server's clock is ahead of the database's.

Statements of a label rise and fall with the open requests of their routes, and cross-correlation
finds the lag at which they do. Ever finer bins then narrow it down: statements start soon after
requests do and end soon before, so the offset lies between the lags of those two edges.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from spoor_kernels.arrays import Array, Floats
from spoor_kernels.requests.windows import Units, Windows, ranks

# A clock may be minutes off, and a log without a time zone may be read in the wrong one.
ZONE_STEP = 900
ZONES = np.arange(-14 * 3600, 14 * 3600 + 1, ZONE_STEP)
# One search compares a stretch of the query log with the requests, at so many lags either way.
STRETCH_BINS, LAG_BINS, MOST_SEARCHES = 8192, 2048, 64
BINS_PER_WINDOW, STRETCH_REQUESTS = 8, 300
# Routes and labels are folded into so many series.
ROUTE_SERIES, LABEL_SERIES = 6, 24
# Parts of a window, as fractions of it.
THIRDS, START, END = [(0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1)], [(0, 0)], [(1, 1)]
# How many times the best score of requests at random times a match must have. Less will do for
# clocks that nearly agree, as there are few such lags for chance to pick from.
CLEAR_MATCH, NEAR_MATCH, NEAR_BINS = 3, 1.3, 16
# With fewer requests than this nothing can be measured, and the clocks are taken to agree.
FEWEST_REQUESTS = 30


class Peak(NamedTuple):
    offset: float
    clarity: float


def clock_offset(units: Units, windows: Windows, tick: Callable[[], None]) -> float | None:
    """Seconds to take off the windows' times, or None if the two logs match at no offset."""
    first, last = units.starts[0], units.starts[-1]
    if 0 < len(windows.open_between(first, last).starts) < FEWEST_REQUESTS:
        return 0.0
    width = _bin_width(windows, first, last)
    for guess in _guesses(units, windows, width * LAG_BINS):
        tick()
        peak = _peak(units, windows, THIRDS, guess, width, LAG_BINS)
        is_near = abs(peak.offset - _nearest_zone(peak.offset)) <= NEAR_BINS * width
        if peak.clarity >= (NEAR_MATCH if is_near else CLEAR_MATCH):
            return _narrowed(units, windows, peak.offset, width)
    return None


def _bin_width(windows: Windows, first: float, last: float) -> float:
    """Seconds, to suit the requests during the query log, in the nearest zone that has any.

    The rest of a long request log may be far quieter or faster.
    """
    by_zone = (windows.open_between(first + zone, last + zone) for zone in sorted(ZONES, key=abs))
    during = next((each for each in by_zone if len(each.starts) >= FEWEST_REQUESTS), windows)
    # Requests that are far apart need wider bins, or a stretch would hold too few of them.
    stretch = min(STRETCH_REQUESTS * np.ptp(during.starts) / len(during.starts), last - first)
    usual_length = np.median(during.ends - during.starts)
    return float(max(usual_length / BINS_PER_WINDOW, stretch / STRETCH_BINS))


def _nearest_zone(offset: float) -> float:
    return float(round(offset / ZONE_STEP) * ZONE_STEP)


def _guesses(units: Units, windows: Windows, reach: float) -> list[float]:
    """Offsets near which the logs overlap, likeliest first: the least error of any zone's clock."""
    steps = min(int(ZONE_STEP / 2 / (2 * reach) + 0.5), MOST_SEARCHES)
    errors = np.arange(-steps, steps + 1) * 2 * reach
    guesses = np.add.outer(errors, ZONES).ravel()
    # An error of a second counts as much as a zone an hour away.
    unlikeliness = np.add.outer(np.abs(errors), np.abs(ZONES) / 3600).ravel()
    guesses = guesses[np.argsort(unlikeliness, kind="stable")]
    before = np.searchsorted(windows.starts, units.starts[0] + guesses - reach)
    until = np.searchsorted(windows.starts, units.starts[-1] + guesses + reach)
    return list(map(float, guesses[until - before >= FEWEST_REQUESTS][:MOST_SEARCHES]))


def _narrowed(units: Units, windows: Windows, offset: float, width: float) -> float:
    """Where the measured offset cannot be told from none, or from a zone's, it is that."""
    tolerance = width
    for finer in (width / 2, width / 8, width / 32):
        lags = int(2 * tolerance / finer) + 2
        start, end = (_peak(units, windows, edge, offset, finer, lags) for edge in (START, END))
        if min(start.clarity, end.clarity) < CLEAR_MATCH:
            break
        offset, tolerance = (
            (start.offset + end.offset) / 2,
            finer + abs(end.offset - start.offset) / 2,
        )
    return _nearest_zone(offset) if abs(offset - _nearest_zone(offset)) <= tolerance else offset


def _peak(
    units: Units,
    windows: Windows,
    parts: Sequence[tuple[float, float]],
    guess: float,
    width: float,
    lags: int,
) -> Peak:
    """The best of so many `lags` around `guess`, by the stretch of units amid those requests."""
    reach, length = lags * width, STRETCH_BINS * width
    first, last = units.starts[0], units.starts[-1]
    windows = windows.shifted(-guess).open_between(first - reach, last + reach)
    middle = windows.starts[len(windows.starts) // 2] if len(windows.starts) else first
    first = max(min(middle - length / 2, last - length), first)
    stretch = units.part(*np.searchsorted(units.starts, [first, first + length]))
    windows = windows.open_between(first - reach, first + length + reach)
    if not len(stretch.starts) or not len(windows.starts):
        return Peak(guess, 0)

    bins = ((stretch.starts - first) / width).astype(int)
    counts = np.zeros((LABEL_SERIES, bins[-1] + 1))
    np.add.at(counts, (ranks(stretch.labels) % LABEL_SERIES, bins), 1)
    labels = _changes(np.sqrt(counts))  # The root keeps a loop from counting as many requests.

    def scores(delays: Floats) -> Array:
        moved = Windows(windows.starts + delays, windows.ends + delays, windows.routes)
        routes = _route_series(moved, parts, first - reach, width, labels.shape[1] + 2 * lags)
        return _scores(labels, routes)

    jitter = np.random.default_rng(0).normal(0, 8 * BINS_PER_WINDOW * width, len(windows.starts))
    found, by_chance = scores(0 * jitter), scores(jitter)
    # Traffic that repeats itself matches at many lags. The smallest is the likeliest.
    is_peak = (found >= np.roll(found, 1)) & (found >= np.roll(found, -1))
    peaks = np.flatnonzero(is_peak & (found >= 0.7 * found.max()))
    best = peaks[np.argmin(np.abs(peaks - lags))]
    return Peak(guess + width * float(best - lags), float(found[best] / (by_chance.max() + 1e-9)))


def _route_series(
    windows: Windows, parts: Sequence[tuple[float, float]], first: float, width: float, size: int
) -> Floats:
    """How many requests were in each part of their windows, by group of routes and by bin."""
    steps = np.zeros((ROUTE_SERIES, len(parts), size + 1))
    series, lengths = ranks(windows.routes) % ROUTE_SERIES, windows.ends - windows.starts
    for part, fractions in enumerate(parts):
        low, high = (
            np.floor((windows.starts + lengths * fraction - first) / width).astype(int)
            for fraction in fractions
        )
        np.add.at(steps[:, part], (series, low.clip(0, size)), 1 / (high + 1 - low))
        np.add.at(steps[:, part], (series, (high + 1).clip(0, size)), -1 / (high + 1 - low))
    return _changes(steps.cumsum(axis=2)[..., :size].reshape(-1, size))


def _changes(series: Floats) -> Floats:
    """Each series less its moving mean, since unrelated logs also get busy and quiet together."""
    half = BINS_PER_WINDOW
    sums = np.pad(series, [(0, 0), (half + 1, half)], "reflect").cumsum(axis=1)
    means: Floats = (sums[:, 2 * half + 1 :] - sums[:, : -2 * half - 1]) / (2 * half + 1)
    return series - means


def _scores(labels: Floats, routes: Floats) -> Array:
    """For each lag, a sum over pairs of series of their positive z-scores to the fourth power."""
    size = fft.next_fast_len(routes.shape[1], real=True)

    def correlations(ones: Floats, others: Floats) -> Array:
        spectra = fft.rfft(ones.astype(np.float32), size).conj()[:, None]
        lagged: Array = fft.irfft(spectra * fft.rfft(others.astype(np.float32), size), size)
        return lagged[..., : routes.shape[1] - labels.shape[1] + 1]

    variances = correlations(labels**2, routes**2)
    # The floor keeps rounding errors from counting at lags where the logs hardly overlap.
    variances = np.maximum(variances, 0.05 * variances.max(axis=2, keepdims=True) + 1e-6)
    squares = correlations(labels, routes).clip(0) ** 2 / variances
    scores: Array = (squares**2).sum(axis=(0, 1))
    return scores
