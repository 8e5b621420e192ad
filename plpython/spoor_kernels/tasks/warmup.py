"""Compiles the linking kernels for the types that tasks call them with."""

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.linking.statements import VALUE_COLUMNS
from spoor_kernels.tasks import model, training
from spoor_kernels.tasks.requests import requests_of


def warm() -> None:
    ids = np.arange(12)
    rows: Columns = dict.fromkeys(["connection", "template", *VALUE_COLUMNS], ids % 2)
    rows |= {"request": ids, "label": ids * 0, "seconds": ids / 2, "duration": ids / 1e6}
    requests = requests_of(rows)
    model.predecessors(requests, training.train(requests, 0, lambda: None))
