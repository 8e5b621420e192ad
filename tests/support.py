"""Helpers that several test files share."""

import csv
import time
from pathlib import Path

import pytest
from xopen import xopen

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests/inputs"
SHARED_DATA = ROOT.parent / "shared/data"


def shared(name):
    """A public data set, or a skip where there is none."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return SHARED_DATA / name


def read_csv(path):
    csv.field_size_limit(1 << 30)
    with xopen(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def create_table(db, name, columns, rows):
    db.execute(f"CREATE TABLE {name} ({columns})")
    with db.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    db.execute(f"ANALYZE {name}")


def column(db, query, params=None):
    return [found for (found,) in db.execute(query, params)]


def user_tables(db):
    """Including temporary ones, so that a work table left behind shows."""
    query = """
        SELECT relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind = 'r' AND nspname NOT IN ('spoor', 'pg_catalog', 'information_schema')
    """
    return set(column(db, query))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found
