"""Further columns of an item, such as its price and quantity, kept together as JSON text."""

from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Ints

ROWS_PER_ITEM = 100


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


def sample_rows(items: Ints, texts: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """Item, text and count of up to ROWS_PER_ITEM rows an item, evenly spaced in order of text."""
    width, sizes = texts.max() + 1, np.bincount(items)
    kept = np.minimum(sizes, ROWS_PER_ITEM)
    owners = np.repeat(np.arange(len(sizes)), kept)
    steps = np.arange(len(owners)) - (np.cumsum(kept) - kept)[owners]
    places = (steps * sizes[owners] + rng.integers(sizes)[owners]) // kept[owners]
    rows = np.sort(items * width + texts)[(np.cumsum(sizes) - sizes)[owners] + places]
    keys, counts = np.unique(rows, return_counts=True)
    return keys // width, keys % width, counts
