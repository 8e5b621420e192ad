import pytest
from support import create_table


@pytest.fixture
def make_baskets(db):
    """Creates a table with a row for each item of each list."""

    def create(name, baskets, item_type="text"):
        rows = [(n, item) for n, items in enumerate(baskets) for item in items]
        create_table(db, name, f"basket integer, item {item_type}", rows)

    return create
