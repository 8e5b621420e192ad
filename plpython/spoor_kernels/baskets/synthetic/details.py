"""Further columns of an item, such as its price and quantity, kept together as JSON text."""

from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Ints
from spoor_kernels.baskets.synthetic.histogram import FEWEST_OWNERS
from spoor_kernels.errors import BadData

ROWS_PER_ITEM = 100
NO_DETAILS = "{}"


@dataclass(frozen=True)
class Details:
    """Entry n says that counts[n] rows of items[n] had texts[n]. Every item has one, in order."""

    items: Ints
    texts: list[str]
    counts: Ints

    def draw(self, items: Ints, rng: np.random.Generator) -> Ints:
        """An entry for each of these items."""
        totals = np.r_[0, np.cumsum(self.counts)]
        bounds = totals[np.searchsorted(self.items, np.arange(self.items[-1] + 2))]
        drawn = rng.integers(bounds[items], bounds[items + 1])
        return np.asarray(np.searchsorted(totals, drawn, "right") - 1)


def fit_details(
    items: Ints, places: Ints, owners: Ints, texts: list[str], rng: np.random.Generator
) -> Details:
    """From the rows whose text, a place in `texts`, enough owners have with any item."""
    sharers = np.bincount(np.unique(owners * len(texts) + places) % len(texts))
    is_shared = sharers[places] >= FEWEST_OWNERS
    if is_shared.mean() < 0.5:
        raise BadData(
            f"most rows have details that fewer than {FEWEST_OWNERS} customers or baskets share",
            "A twin keeps none of those. Name fewer columns, or round them in a view.",
        )
    bare = np.setdiff1d(items, items[is_shared])
    items, places, counts = _sample_rows(
        np.r_[items[is_shared], bare], np.r_[places[is_shared], np.full(len(bare), len(texts))], rng
    )
    texts = [*texts, NO_DETAILS]
    return Details(items, [texts[place] for place in places], counts)


def _sample_rows(items: Ints, texts: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """Item, text and count of up to ROWS_PER_ITEM rows an item, evenly spaced in order of text."""
    width, sizes = texts.max() + 1, np.bincount(items)
    kept = np.minimum(sizes, ROWS_PER_ITEM)
    owners = np.repeat(np.arange(len(sizes)), kept)
    steps = np.arange(len(owners)) - (np.cumsum(kept) - kept)[owners]
    places = (steps * sizes[owners] + rng.integers(sizes)[owners]) // kept[owners]
    rows = np.sort(items * width + texts)[(np.cumsum(sizes) - sizes)[owners] + places]
    keys, counts = np.unique(rows, return_counts=True)
    return keys // width, keys % width, counts
