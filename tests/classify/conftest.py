"""Small labelled tables, and short ways to train on them and read the result."""

import numpy as np
import pytest
from support import create_table

from pg_spoor.base.queries import call


class Classifier:
    """The model `m`, trained on the table `t` unless another is named."""

    def __init__(self, db):
        self.db = db

    def load(self, x, y, table="t", label_type="integer", **extra):
        """Columns id, x1, x2, ..., y and any extra numeric ones. NaN is stored as NULL."""
        names = [*(f"x{j + 1}" for j in range(x.shape[1])), *extra]
        values = np.column_stack([x, *extra.values()]).tolist()
        rows = (
            (n, *(None if np.isnan(v) else v for v in row), label)
            for n, (row, label) in enumerate(zip(values, np.asarray(y).tolist(), strict=True))
        )
        columns = "".join(f"{name} float8, " for name in names)
        create_table(self.db, table, f"id integer, {columns} y {label_type}", rows)

    def train(self, source="t", **arguments):
        return call(self.db, "train_bkm", model="m", source=source, label="y", **arguments)[0]

    def predict(self, source="t"):
        """Rows of (label, probability, probabilities) in order of id."""
        self.db.execute(
            "SELECT spoor.predict('m', %s, 'p', replace => true, probabilities => true)", [source]
        )
        query = "SELECT label, probability, probabilities FROM p ORDER BY id"
        return self.db.execute(query).fetchall()

    def probabilities(self, source="t"):
        return np.array([[p[c] for c in sorted(p)] for _, _, p in self.predict(source)], float)

    def accuracy(self, source="t"):
        return call(self.db, "accuracy", model="m", source=source)[0]["accuracy"]

    def clusters(self):
        """Rows of (members, share, centre, stddev) by label, cluster and feature."""
        query = """
            SELECT members, share, centre, stddev FROM spoor.bkm_clusters
            WHERE model = 'm' ORDER BY label, cluster, feature
        """
        return np.array(self.db.execute(query).fetchall(), float)


@pytest.fixture
def bkm(db):
    return Classifier(db)


@pytest.fixture
def xor():
    """Makes four clear blobs, two of each class, that no naive Bayes can tell apart."""

    def make(n=200, seed=0, missing=0.0):
        rng = np.random.default_rng(seed)
        corners = rng.integers(0, 2, (n, 2))
        x = np.column_stack([corners * 8 + rng.normal(size=(n, 2)), rng.normal(size=n)])
        x *= [1, 100, 0.01]
        x[rng.random(x.shape) < missing] = np.nan
        return x, corners[:, 0] ^ corners[:, 1]

    return make
