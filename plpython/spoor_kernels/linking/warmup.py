"""Compiles the linking kernels by running them on a few statements."""

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.linking import applications
from spoor_kernels.linking.statements import VALUE_COLUMNS
from spoor_kernels.linking.values import read_values


def warm() -> None:
    read_values(np.frombuffer(b"\0", np.uint8), 1)
    ids = np.arange(60)
    rows: Columns = dict.fromkeys(["login", "pool", "label", "part", *VALUE_COLUMNS], ids * 0)
    rows |= {"id": ids, "actor": ids % 2, "template": ids % 3, "lifetime": ids * 0.0}
    rows |= {"seconds": ids / 100, "duration": ids / 1e6}
    (trained,) = applications.train_each(rows, None, lambda: None)
    applications.place(rows, applications.parsed(applications.stored([trained.application])), None)
