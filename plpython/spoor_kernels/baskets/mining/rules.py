"""Association rules from frequent itemsets."""

from collections.abc import Callable, Iterator

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.baskets.mining.itemsets import Index, Level
from spoor_kernels.errors import LimitExceeded


def find_rules(
    index: Index,
    baskets: int,
    tick: Callable[[], None],
    min_confidence: float,
    min_size: int,
    max_consequent: int,
    max_rules: int,
) -> list[Columns]:
    """Batches of rules, each of one shape."""
    batches, total = [], 0
    for level in index.levels[max(min_size, 2) - 1 :]:
        for batch in _confident(index, level, min_confidence, max_consequent, tick):
            total += len(batch["count"])
            if total > max_rules:
                raise LimitExceeded(
                    f"more than {max_rules} rules have a confidence of {min_confidence} or more",
                    "Raise min_support or min_confidence, set max_size or max_consequent, "
                    "or raise max_rules.",
                )
            confidence, expected = batch["confidence"], index.counts(batch["consequent"]) / baskets
            with np.errstate(divide="ignore", invalid="ignore"):
                conviction = np.where(confidence < 1, (1 - expected) / (1 - confidence), np.inf)
            batches.append(batch | {"lift": confidence / expected, "conviction": conviction})
    return batches


def _confident(
    index: Index, level: Level, min_confidence: float, max_consequent: int, tick: Callable[[], None]
) -> Iterator[Columns]:
    """Moving an item to the consequent never raises confidence, so only good rules are grown."""
    size = level.items.shape[1]
    waiting = [([column], np.arange(len(level.counts))) for column in range(size)]
    while waiting:
        tick()
        columns, rows = waiting.pop()
        antecedents = np.delete(level.items[rows], columns, axis=1)
        confidence = level.counts[rows] / index.counts(antecedents)
        kept = confidence >= min_confidence
        if not kept.any():
            continue
        rows = rows[kept]
        yield {
            "antecedent": antecedents[kept],
            "consequent": level.items[rows][:, columns],
            "count": level.counts[rows],
            "confidence": confidence[kept],
        }
        if len(columns) < min(max_consequent, size - 1):
            waiting += [([*columns, column], rows) for column in range(columns[-1] + 1, size)]
