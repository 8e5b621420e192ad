"""Hahsler's generator (2003): Poisson purchases at Gamma rates, cut into baskets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints
from spoor_kernels.errors import KernelError
from spoor_kernels.jit import kernel

ROWS_PER_CHUNK = 50_000
MOST_PURCHASES = 100_000


@dataclass(frozen=True)
class Cutting:
    """How one customer's purchases become baskets. `interval` is a share of the period."""

    cut: str
    interval: float
    basket_size: float
    size_shape: float

    def lengths(self, count: int, rng: np.random.Generator) -> Ints:
        if self.cut == "poisson":
            return 1 + rng.poisson(self.basket_size - 1, count)
        drawn = rng.wald(self.basket_size, self.size_shape, count)
        return np.clip(np.rint(drawn), 1, 2**31).astype(np.int64)


def draw_items(
    rng: np.random.Generator,
    items: int,
    purchases: float,
    popularity_spread: float,
    shape: float,
    shape_spread: float,
    shapes: list[float] | None,
    scales: list[float] | None,
) -> tuple[Floats, Floats]:
    """Each item's Gamma shape and scale, the most popular first, unless they are given."""
    if shapes is not None and scales is not None:
        found = np.array(shapes, float), np.array(scales, float)
    else:
        means = np.sort(rng.lognormal(0, popularity_spread, items))[::-1]
        drawn = rng.lognormal(np.log(shape), shape_spread, items)
        found = drawn, purchases * means / means.sum() / drawn
    if (most := max(found[1].max(), found[0] @ found[1])) > MOST_PURCHASES * 1.0001:
        raise KernelError(
            f"one customer could be expected to make {most:.0f} purchases, and the limit is "
            f"{MOST_PURCHASES}",
            "Lower purchases or the scales, or raise shape.",
        )
    return found


def generate(
    customers: int,
    shapes: Floats,
    scales: Floats,
    cutting: Cutting,
    related: int,
    pull: float,
    rng: np.random.Generator,
) -> Iterator[Columns]:
    """Yield rows of basket, customer, time (a share of the period) and item, or {} for none.

    A negative binomial count is a Poisson number of logarithmic bursts. So only the bursts are
    drawn, and the pairs of customer and item that have none cost nothing.
    """
    cumulative = np.cumsum(shapes * np.log1p(scales))
    per_chunk, done = max(1, int(ROWS_PER_CHUNK / (shapes @ scales + 1))), 0
    for first in range(0, customers, per_chunk):
        bursts = rng.poisson(cumulative[-1], min(per_chunk, customers - first))
        items = np.searchsorted(cumulative[:-1], rng.random(bursts.sum()) * cumulative[-1], "right")
        sizes = rng.logseries(scales[items] / (1 + scales[items]))
        buyers = np.repeat(np.repeat(np.arange(len(bursts)), bursts), sizes)
        if not len(buyers):
            yield {}
            continue
        items, times = _in_time_order(buyers, np.repeat(items, sizes), rng.random(len(buyers)))
        if pull and related > 1:
            items, times = _in_time_order(
                buyers, items, _pulled(buyers, items, times, related, pull)
            )
        baskets, times, items = _cut(buyers, items, times, cutting, rng)
        starts = np.diff(baskets, prepend=-1) > 0
        numbers = np.cumsum(starts)
        yield {
            "basket": done + numbers,
            "customer": first + 1 + buyers[baskets],
            "time": times[starts][numbers - 1],
            "item": items + 1,
        }
        done += numbers[-1]


def _in_time_order(buyers: Ints, items: Ints, times: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(2 * buyers + times, kind="stable")
    return items[order], times[order]


def _pulled(buyers: Ints, items: Ints, times: Floats, related: int, pull: float) -> Floats:
    """Times moved toward the nearest purchase of the customer's first item in the same family."""
    families = buyers * (items.max() + 1) + items // related
    order = np.argsort(families, kind="stable")
    starts = np.diff(families[order], prepend=-1) > 0
    family, items, times = np.cumsum(starts) - 1, items[order], times[order]
    leads = items == np.minimum.reduceat(items, np.flatnonzero(starts))[family]
    before = np.cumsum(leads) - 1
    around = np.flatnonzero(leads)[np.clip([before, before + 1], 0, leads.sum() - 1)]
    gaps = np.where(family[around] == family, times[around] - times, np.inf)
    moved = np.empty(len(times))
    moved[order] = times + pull * np.where(abs(gaps[0]) <= abs(gaps[1]), gaps[0], gaps[1])
    return moved


def _cut(
    buyers: Ints, items: Ints, times: Floats, cutting: Cutting, rng: np.random.Generator
) -> tuple[Ints, Floats, Ints]:
    """Rows in order of basket, which is named by the place of its first purchase."""
    if cutting.cut == "interval":
        slots = np.floor(times / cutting.interval)
        starts = (np.diff(buyers, prepend=-1) > 0) | (np.diff(slots, prepend=-1) > 0)
        baskets = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    else:
        room = cutting.lengths(len(items), rng)
        baskets = _assign_to_baskets(buyers, items, room, np.full(items.max() + 1, -1))
    width = items.max() + 1
    keys = np.sort(baskets * width + items)
    baskets, items = np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
    return baskets, times[baskets], items


@kernel
def _assign_to_baskets(buyers: Ints, items: Ints, room: Ints, latest: Ints) -> Ints:
    """Put each purchase in its customer's first basket that has room and lacks the item."""
    baskets, openers = np.empty(len(items), np.int64), np.empty(len(items), np.int64)
    opened = first_open = 0
    for place in range(len(items)):
        if place and buyers[place] != buyers[place - 1]:
            first_open = opened
        while first_open < opened and room[first_open] == 0:
            first_open += 1
        basket = max(first_open, latest[items[place]] + 1)
        while basket < opened and room[basket] == 0:
            basket += 1
        if basket == opened:
            openers[basket] = place
            opened += 1
        room[basket] -= 1
        latest[items[place]], baskets[place] = basket, openers[basket]
    return baskets
