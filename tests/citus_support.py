"""A Citus cluster for the tests and the benchmark. SPOOR_TEST_CITUS names its coordinator."""

import os
import uuid
from contextlib import contextmanager

import psycopg

from pg_spoor.base.queries import value

COORDINATOR = os.environ.get("SPOOR_TEST_CITUS")
# Workers send rows only in answer to top-level queries; other statements count rows written.
ROWS_SENT = r"""
SELECT coalesce(sum(rows), 0) FROM public.pg_stat_statements
WHERE toplevel AND query ~* '^\s*(SELECT|WITH|TABLE)\M'
  AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


@contextmanager
def scratch_schema():
    """A connection whose tables go in a new schema. That, their models and jobs go afterwards."""
    schema = f"scratch_{uuid.uuid4().hex[:12]}"
    options = f"-c search_path={schema} -c client_min_messages=warning -c citus.shard_count=4"
    with psycopg.connect(COORDINATOR, autocommit=True, options=options) as conn:
        # Tests count rows across the cluster and reinstall it, so they take turns.
        conn.execute("SELECT pg_advisory_lock(hashtext('spoor tests'))")
        conn.execute(f"CREATE SCHEMA {schema}")
        try:
            yield conn
        finally:
            conn.execute("RESET ROLE")
            conn.execute(
                "SELECT spoor.drop_job(name) FROM spoor.jobs"
                " WHERE starts_with(arguments ->> 'source', %s)",
                [schema],
            )
            conn.execute(
                "SELECT spoor.drop_model(name) FROM spoor.models WHERE starts_with(source, %s)",
                [schema],
            )
            conn.execute(f"DROP SCHEMA {schema} CASCADE")


def distribute(conn, plain, spread, key="actor"):
    conn.execute(f"CREATE TABLE {spread} (LIKE {plain})")
    conn.execute("SELECT create_distributed_table(%s, %s)", [spread, key])
    conn.execute(f"INSERT INTO {spread} TABLE {plain}")
    conn.execute(f"ANALYZE {spread}")


def sum_over_workers(conn, query):
    total = "SELECT sum(result::bigint)::bigint FROM run_command_on_workers(%s)"
    return value(conn, total, [query])


def rows_to_coordinator(conn, statement):
    """How many rows the workers send while a statement runs. Needs pg_stat_statements on them."""
    conn.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements SCHEMA public")
    sum_over_workers(conn, "SELECT count(*) FROM public.pg_stat_statements_reset()")
    conn.execute(statement)
    return sum_over_workers(conn, ROWS_SENT)
