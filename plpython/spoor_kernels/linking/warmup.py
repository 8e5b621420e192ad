"""Compiles the linking kernels by running them on a few statements."""

import numpy as np

from spoor_kernels.linking import storage, training
from spoor_kernels.linking.statements import VALUE_COLUMNS, statements
from spoor_kernels.linking.values import read_values


def warm() -> None:
    read_values(np.frombuffer(b"\0", np.uint8), 1)
    ids = np.arange(60)
    rows = dict.fromkeys(["pool", "label", "part", *VALUE_COLUMNS], ids * 0)
    rows |= {"id": ids, "actor": ids % 2, "template": ids % 3}
    log = statements(rows | {"seconds": ids / 100, "duration": ids / 1e6})[0]
    model = training.train(log, lambda: None)[0]
    training.sessions_of(log, storage.parsed(storage.stored(model)))
