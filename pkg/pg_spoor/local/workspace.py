"""A database of the embedded server that lasts as long as one command."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

import psycopg
from psycopg import sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, call, rows, value
from pg_spoor.installation import installer
from pg_spoor.server.connections import embedded, open_embedded

PREFIX = "spoor_local_"
# A command holds the lock of its database's name, so one that can be locked was left by a crash.
ABANDONED = f"""
SELECT datname FROM pg_database
WHERE CASE WHEN datname ~ '^{PREFIX}[0-9a-f]{{32}}$'
           THEN pg_try_advisory_xact_lock(hashtextextended(datname, 0)) END
"""
OWN_BOT_RULES = """
SELECT name, test, pattern, weight, at_least, reason FROM spoor.bot_rules WHERE NOT built_in
"""


class Workspace(ExitStack):
    """Made on first use. A database of its own lets tables and models keep their names."""

    @contextmanager
    def borrowed_by(self, remote: Connection) -> Iterator[Connection]:
        """A transaction that is never committed, so that not even a killed command leaves rows."""
        local = self._connection
        with local.transaction(force_rollback=True):
            zone = value(remote, "SHOW timezone")
            try:
                with local.transaction():
                    local.execute("SELECT set_config('timezone', %s, true)", [zone])
            except psycopg.errors.InvalidParameterValue:
                say(f"The embedded server does not know the time zone {zone!r}, and uses UTC.")
            local.execute(
                "SELECT set_config('datestyle', %s, true)", [value(remote, "SHOW datestyle")]
            )
            for rule in rows(remote, OWN_BOT_RULES):
                call(local, "set_bot_rule", **rule)
            for entry in rows(remote, "SELECT network::text, note FROM spoor.allowed_addresses"):
                call(local, "allow_address", **entry)
            yield local

    @cached_property
    def _connection(self) -> Connection:
        server, name = embedded(), PREFIX + uuid.uuid4().hex
        admin = self.enter_context(open_embedded(server.conninfo()))
        for row in rows(admin, ABANDONED):
            with suppress(psycopg.errors.ObjectInUse):
                _drop(admin, row["datname"])
        admin.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [name])
        admin.execute("SET client_min_messages = warning")
        self.callback(_drop, admin, name)
        admin.execute(sql.SQL("CREATE DATABASE {} TEMPLATE template0").format(sql.Identifier(name)))
        local = self.enter_context(open_embedded(server.conninfo(name)))
        # An error's message may quote the data, and the server's log would keep it.
        local.execute("SET log_min_messages = fatal; SET log_min_error_statement = panic")
        local.execute("SET client_connection_check_interval = '1s'; SET jit = off")
        installer.install(local, warm=False)
        return local


def _drop(admin: Connection, name: str) -> None:
    admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} (FORCE)").format(sql.Identifier(name)))
