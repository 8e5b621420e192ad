"""Compiles the session kernels for the argument types that they get."""

import numpy as np

from spoor_kernels import keys
from spoor_kernels.sessions import passes


def warm() -> None:
    zeros, ones = np.zeros(1, np.int64), np.ones(1)
    keys.number(keys.mixed(zeros, zeros))
    passes.forward_backward(zeros, ones, np.ones((1, 2)), np.ones((1, 2)))
    passes.entropy_scores(ones, ones, np.ones(1, np.int8), 0, 1, 0.1, False, 0, 0, np.zeros(3))
