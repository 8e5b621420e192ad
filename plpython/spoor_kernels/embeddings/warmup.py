"""Compiles the skip-gram kernels for the argument types that they get."""

import numpy as np

from spoor_kernels.embeddings import corpus, literals, skipgram


def warm() -> None:
    settings = skipgram.Settings(2, 1, 1, 0, 1, 1, 0)
    packed, *_ = corpus.pack([{"session": np.zeros(2), "token": np.arange(2)}], 2)
    matrices = skipgram.initial_matrices(2, settings, lambda: None)
    list(skipgram.train(packed, np.ones(2), matrices, settings))
    literals.array_lines(matrices[0])
