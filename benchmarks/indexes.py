"""Builds each index that is proposed for the planted cases, and times its statement."""

import harness  # noqa: F401  It puts the tests' helpers on the path.
import psycopg
from planted_indexes import MISSING, NEEDLESS, SCHEMA, speedup
from second_servers import DEBIAN, second_server

from pg_spoor.advice import Statement, advise


def score(conn: psycopg.Connection) -> str:
    statements = [Statement(each.lower(), each) for each in (*MISSING, *NEEDLESS)]
    advice = advise(conn.info.dsn, statements)
    gains = {
        each.raw: speedup(conn, each.raw, index)
        for each in statements
        if (index := advice[each.template].index)
    }
    good = {statement for statement, gain in gains.items() if gain >= 3}
    return (
        f"{len(good)} of {len(gains)} proposals are at least three times as fast (the least:"
        f" {min(gains.values()):.1f}); {len(good & MISSING.keys())} of {len(MISSING)} missing"
        f" indexes are found; {len(NEEDLESS)} statements need none"
    )


with second_server(DEBIAN) as server, psycopg.connect(server.conninfo(), autocommit=True) as db:
    db.execute(SCHEMA)
    print(f"Without HypoPG: {score(db)}", flush=True)
    db.execute("CREATE EXTENSION hypopg")
    print(f"With HypoPG: {score(db)}")
