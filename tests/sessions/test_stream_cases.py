"""Small scripts whose last query must give true."""

import re
from pathlib import Path

import psycopg

CASES = Path(__file__).parent.parent / "inputs/streams.sql"


def test_each_script_ends_in_true(db):
    _, *parts = re.split(r"(?m)^-- case: (.*)\n", CASES.read_text())
    failed = {}
    for name, script in zip(parts[::2], parts[1::2], strict=True):
        if "provider = icu" in script and not has_icu(db):
            continue
        with db.transaction(force_rollback=True):
            try:
                for statement in script.strip().split(";\n"):
                    last = db.execute(statement)
                if last.fetchall() != [(True,)]:
                    failed[name] = "not true"
            except psycopg.Error as error:
                failed[name] = str(error)
    assert len(parts) > 20
    assert not failed, "\n".join(f"{name}: {why}" for name, why in failed.items())


def has_icu(db):
    return db.execute("SELECT FROM pg_collation WHERE collprovider = 'i'").rowcount > 0
