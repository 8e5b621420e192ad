"""Data for the tests of tables on several servers, and a comparison that allows for rounding."""

import random

import pytest
from support import create_table
from trace_support import EVENT_COLUMNS, trace

from pg_spoor.base.queries import call, value

PARAMETERS = """
    SELECT parameters FROM spoor._model_versions WHERE model = %s ORDER BY version DESC LIMIT 1
"""
SESSIONS = "id, session, confidence"
UNUSABLE = [
    (-1, "a0", None, "p", None),
    (-2, "a1", 1.0, None, None),
    (None, "a2", 1.0, "p", None),
    (None, "a3", 1.0, "p", None),
]


def create_events(db, sessions=160, actors=8, id_type="bigint"):
    create_table(db, "events", EVENT_COLUMNS, trace(1, sessions, actors) + UNUSABLE)
    if id_type == "uuid":
        db.execute("ALTER TABLE events ALTER id TYPE uuid USING md5(id::text)::uuid")


def create_points(db, size=400):
    """Two classes of two clusters each, with repeated points and missing values."""
    rng = random.Random(1)
    rows = []
    for n in range(size):
        x, y = (round(rng.gauss(4 * side, 1), 1) for side in (n % 2, n // 2 % 2))
        kind = "ab"[(n + n // 2) % 2] if n % 41 else None
        rows.append((n, f"a{n % 11}", x, y if n % 37 else None, kind))
    create_table(db, "points", "id integer, actor text, x float8, y float8, kind text", rows)


def nearly(found):
    """For comparing nested results, whose floats may have been summed in another order."""
    if isinstance(found, dict):
        return {key: nearly(each) for key, each in found.items()}
    if isinstance(found, list | tuple):
        return type(found)(map(nearly, found))
    return pytest.approx(found, rel=1e-6, abs=1e-9) if isinstance(found, float) else found


def table(db, name, columns="*"):
    return db.execute(f"SELECT {columns} FROM {name} ORDER BY 1").fetchall()


def on_both(db, plain, function, **arguments):
    """Call on the table `plain` and on `spread`. {} in an argument stands for the table."""
    found = [
        call(
            db,
            function,
            source=source,
            **{k: v.format(source) if isinstance(v, str) else v for k, v in arguments.items()},
        )
        for source in (plain, "spread")
    ]
    assert found[1] == nearly(found[0])
    return found[0]


def assert_same_output(db, plain, columns):
    assert table(db, "spread_out", columns) == nearly(table(db, f"{plain}_out", columns))


def assert_same_model(db, plain):
    assert value(db, PARAMETERS, ["spread"]) == nearly(value(db, PARAMETERS, [plain]))
