"""Connects to the user's server, or else to the embedded one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from filelock import FileLock

from pg_spoor.base.errors import InstallError, described
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection
from pg_spoor.installation import installer, sources
from pg_spoor.server import EmbeddedServer, default_home

# libpq's variables, but for those that only say how to show things.
LIBPQ_VARIABLE = re.compile(r"PG(?!CLIENTENCODING$|DATESTYLE$|TZ$)[A-Z]")
STANDARD_SETTINGS = """
SET LOCAL datestyle = 'ISO'; SET LOCAL intervalstyle = 'postgres'; SET LOCAL extra_float_digits = 1;
SET LOCAL standard_conforming_strings = on; SET LOCAL bytea_output = 'hex'
"""


class DriverConnection(psycopg.Connection[Any]):
    """Sets what the driver relies on in each transaction, since a pooler keeps nothing longer."""

    @contextmanager
    def transaction(
        self, savepoint_name: str | None = None, force_rollback: bool = False
    ) -> Iterator[psycopg.Transaction]:
        with super().transaction(savepoint_name, force_rollback) as transaction:
            self.execute(STANDARD_SETTINGS)
            yield transaction


@contextmanager
def without_libpq_variables() -> Iterator[None]:
    """They describe the user's own server, and must not steer a connection to the embedded one."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if LIBPQ_VARIABLE.match(name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def embedded() -> EmbeddedServer:
    """The embedded server: running, with this release installed."""
    server = EmbeddedServer(default_home())
    server.start()
    with FileLock(server.home / "install.lock"), open_embedded(server.conninfo()) as conn:
        if installer.installed_release(conn) != sources.release():
            say("Installing pg_spoor in the embedded server and compiling its kernels")
            installer.install(conn)
    return server


def embedded_for_repairs() -> EmbeddedServer:
    """The same, but a failed upgrade is only reported: its cause may take SQL to remove."""
    try:
        return embedded()
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        say(f"The database keeps its older pg_spoor, since the upgrade failed: {described(error)}")
        return EmbeddedServer(default_home())


def open_connection(conninfo: str) -> Connection:
    """An autocommit connection that shows the server's progress notices."""
    conn = DriverConnection.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        fallback_application_name="spoor",
    )
    conn.add_notice_handler(lambda notice: say(notice.message_primary or ""))
    return conn


def open_embedded(conninfo: str) -> Connection:
    """The same, to a database of the embedded server."""
    with without_libpq_variables():
        return open_connection(conninfo)


def connect_unchecked(db: str | None) -> Connection:
    return open_connection(db) if db else open_embedded(embedded().conninfo())


def connect(db: str | None = None) -> Connection:
    """A connection to a database that has pg_spoor installed."""
    conn = connect_unchecked(db)
    try:
        installer.require_this_release(conn)
    except InstallError:
        conn.close()
        raise
    return conn
