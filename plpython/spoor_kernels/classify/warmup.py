"""Compiles the classifier's kernels for the argument types that they get."""

import numpy as np

from spoor_kernels.classify import passes


def warm() -> None:
    table, ones, first = np.ones((1, 1)), np.ones(1), np.arange(2)
    passes.add_to_nearest(
        table, first[:1], ones, first, table, np.zeros((1, 2)), np.zeros((1, 1, 3))
    )
    passes.add_products(table, first[:1], ones, first[:1], np.zeros((1, 3)))
