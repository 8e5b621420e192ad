import shutil
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from psycopg import sql

from pg_spoor.base.queries import call
from pg_spoor.server import EmbeddedServer
from pg_spoor.server.cluster import SUPERUSER


@pytest.fixture
def connect(db):
    """Opens more autocommit connections to the test's database."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            psycopg.connect(db.info.dsn, autocommit=True, **options)
        )


@pytest.fixture
def new_user(db, connect):
    """Logs in as a new ordinary role that may use pg_spoor and has a schema of its own."""

    def log_in(granted=True):
        name = f"""a "user's" {uuid.uuid4().hex}"""
        script = "CREATE ROLE {0} LOGIN; CREATE SCHEMA AUTHORIZATION {0}"
        connect(user=SUPERUSER).execute(sql.SQL(script).format(sql.Identifier(name)))
        if granted:
            call(db, "grant_usage", role=name)
        return connect(user=name)

    return log_in


@pytest.fixture
def own_server(server):
    """A running server that this test may crash or restart."""
    own = EmbeddedServer(Path(tempfile.mkdtemp(prefix="spoor-test-", dir="/tmp")), server.programs)
    own.start()
    with psycopg.connect(own.conninfo(), autocommit=True) as conn:
        conn.execute("ALTER SYSTEM SET fsync = off")
        conn.execute("SELECT pg_reload_conf()")
    yield own
    own.stop()
    shutil.rmtree(own.home)
