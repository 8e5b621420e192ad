"""Connects to the user's server, or else to the embedded one."""

import psycopg
from filelock import FileLock

from pg_spoor.base.errors import InstallError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection
from pg_spoor.installation import installer, sources
from pg_spoor.server import EmbeddedServer, default_home


def embedded() -> EmbeddedServer:
    """The embedded server: running, with this release installed."""
    server = EmbeddedServer(default_home())
    server.start()
    with FileLock(server.home / "install.lock"), open_connection(server.conninfo()) as conn:
        if installer.installed_release(conn) != sources.release():
            say("Installing pg_spoor in the embedded server and compiling its kernels")
            installer.install(conn)
    return server


def open_connection(conninfo: str) -> Connection:
    """An autocommit connection that shows the server's progress notices."""
    conn = psycopg.connect(
        conninfo, autocommit=True, client_encoding="UTF8", fallback_application_name="spoor"
    )
    conn.add_notice_handler(lambda notice: say(notice.message_primary or ""))
    return conn


def connect_unchecked(db: str | None) -> Connection:
    return open_connection(db or embedded().conninfo())


def connect(db: str | None = None) -> Connection:
    """A connection to a database that has pg_spoor installed."""
    conn = connect_unchecked(db)
    try:
        installer.require_this_release(conn)
    except InstallError:
        conn.close()
        raise
    return conn
