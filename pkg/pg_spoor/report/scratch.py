"""The transaction in which a report's temporary tables live."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from psycopg import errors

from pg_spoor.base.queries import Connection

# PostgreSQL's defaults send nearly every temporary table and sort to disk. Each setting is raised
# to a quarter of shared_buffers, which shows what the server can spare, and at most to 64 MB.
MORE_MEMORY = """
SELECT set_config(%(name)s, (wanted / 1024)::text || 'kB', true)
FROM least(pg_size_bytes(current_setting('shared_buffers')) / 4, pg_size_bytes('64MB')) AS wanted
WHERE wanted > pg_size_bytes(current_setting(%(name)s))
"""


@contextmanager
def scratch_transaction(conn: Connection) -> Iterator[None]:
    """It is rolled back, with its settings."""
    with conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL jit = off; SET LOCAL timezone = 'UTC'")
        conn.execute(MORE_MEMORY, {"name": "work_mem"})
        # This one is fixed once a connection has used a temporary table, as a pooler's may have.
        with suppress(errors.InvalidParameterValue), conn.transaction():
            conn.execute(MORE_MEMORY, {"name": "temp_buffers"})
        yield
