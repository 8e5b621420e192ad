"""Compiles the basket kernels by running them on a few baskets."""

import numpy as np

from spoor_kernels.baskets.mining import apriori, eclat
from spoor_kernels.baskets.mining.itemsets import Search
from spoor_kernels.baskets.synthetic import nbd, quest, training


def warm() -> None:
    def idle(*_: object) -> None:
        pass

    rng = np.random.default_rng(0)
    planted = quest.plant(rng, idle, 5, 40, 3, 0.5, 0.5, 0.1)
    list(quest.generate(planted, 2, 2, rng))
    list(nbd.generate(5, np.ones(9), np.ones(9), nbd.Cutting("poisson", 1, 2, 1), 1, 0, rng))
    baskets = planted.itemsets
    search = Search.of(baskets, 0.01, 9, 1000)
    apriori.mine(search, idle)
    eclat.mine(search, idle)
    nobody = np.zeros(len(baskets), np.int64)
    training.train(training.Sales(baskets, 6, nobody, None), 0, idle, idle)
