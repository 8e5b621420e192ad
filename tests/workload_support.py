"""Small query logs, written out session by session."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from psycopg.types.json import Jsonb
from support import create_table

START = datetime(2026, 1, 1, tzinfo=UTC)
INPUTS = Path(__file__).parent / "inputs"
OTHER_COLUMNS = {
    "plan_ms": "float8",
    "parameters": "text[]",
    "failed": "boolean",
    "confidence": "real",
    "prepared": "boolean",
    "database": "text",
    "error": "text",
}


def make_log(db, sessions, name="log"):
    """A table that is its own sessions table. A statement takes 1 ms, and sessions come at random.

    A statement is its text, or a dict with `raw` and any of actor, at, pause, ms, plan_ms,
    parameters, tags, failed, confidence, prepared, database and error.
    `at` and `pause` are in seconds.
    """
    chance, clock, rows = random.Random(0), 0.0, []
    for session, statements in enumerate(sessions, start=1):
        clock += chance.expovariate(2)
        for each in statements:
            row = {"raw": each} if isinstance(each, str) else each
            clock = row.get("at", clock + row.get("pause", 0.002))
            place = len(rows) + 1, session, row.get("actor", "a"), START + timedelta(seconds=clock)
            tags = Jsonb(row["tags"]) if "tags" in row else None
            others = map(row.get, OTHER_COLUMNS)
            rows.append((*place, row["raw"], row.get("ms", 1), tags, *others))
    db.execute(f"DROP TABLE IF EXISTS {name}")
    create_table(
        db,
        name,
        "id bigint, session bigint, actor text, ts timestamptz, raw text, duration_ms float8,"
        " tags jsonb, " + ", ".join(f"{name} {kind}" for name, kind in OTHER_COLUMNS.items()),
        rows,
    )
    db.execute(f"ALTER TABLE {name} ADD event text")
    db.execute(f"UPDATE {name} SET event = spoor.sql_template(raw)")


def read(table, key=1):
    return f"SELECT * FROM {table} WHERE id = {key}"


def loop(table, times):
    return [read(table, key) for key in range(times)]
