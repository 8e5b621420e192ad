"""Probabilities and back-off weights from counts, under the discounts that SQL has chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spoor_kernels.arrays import Floats, Ints

COMMON = 6  # All counts from this one up are discounted alike.


@dataclass(frozen=True)
class Smoothing:
    """A spoor._ngram_model, whose definition gives the formula."""

    outcomes: float
    scale: Floats
    discount: Floats
    per_follower: Floats
    reserve: Floats
    mixed: float

    @classmethod
    def parse(cls, model: Mapping[str, Any]) -> "Smoothing":
        names = ("scale", "discount", "per_follower", "reserve")
        arrays = {name: np.array(model[name], float) for name in names}
        return cls(outcomes=float(model["outcomes"]), mixed=float(model["mixed"]), **arrays)

    def estimate(
        self, order: int, counts: Ints, contexts: Ints, shorter: Floats, size: int
    ) -> tuple[Floats, Floats]:
        """Each n-gram's probability, and the back-off weight of each of `size` contexts.

        `contexts` is sorted, and `shorter` is each n-gram's probability one order down.
        A count of 0 is no follower.
        """
        k, seen = order - 1, counts > 0
        firsts = np.flatnonzero(np.diff(contexts, prepend=-1))
        followers = np.diff(firsts, append=len(counts))
        classes = np.where(seen, np.minimum(counts, COMMON), COMMON) - 1
        denominators = np.add.reduceat(counts + self.per_follower[k] * seen, firsts)
        denominators += self.reserve[k][np.minimum.reduceat(classes, firsts)]
        kept = self.scale[k] * counts - self.discount[k][classes]
        probability = seen * (kept / np.repeat(denominators, followers) + self.mixed * shorter)
        left = 1 - np.add.reduceat(probability, firsts)
        backoff = np.ones(size)
        backoff[contexts[firsts]] = left / (1 - np.add.reduceat(seen * shorter, firsts))
        return probability, backoff
