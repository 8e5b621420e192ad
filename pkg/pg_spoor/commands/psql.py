"""spoor psql"""

import os
import shutil

import click
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pg_spoor.base.errors import SpoorError
from pg_spoor.commands import db_option
from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.connections import embedded_for_repairs, without_libpq_variables


@click.command("psql", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@db_option
def command(arguments: tuple[str, ...], db: str | None) -> None:
    """Open psql on the database. ARGUMENTS are passed on to it."""
    environment = dict(os.environ)
    if not db:
        server = embedded_for_repairs()
        db, psql = server.conninfo(), shutil.which("psql", path=server.programs)
        with without_libpq_variables():
            environment = dict(os.environ)
    else:
        psql = shutil.which("psql") or shutil.which(
            "psql", path=EmbeddedServer(default_home()).programs
        )
    if psql is None:
        raise SpoorError("psql is not on PATH; `spoor server start` fetches one")
    # Every account on the machine can read a command line.
    where = conninfo_to_dict(db)
    if password := where.pop("password", None):
        environment["PGPASSWORD"] = str(password)
        db = make_conninfo("", **where)
    # An error's context lists private functions, which tell a user nothing.
    os.execve(psql, [psql, "--dbname", db, "--set=SHOW_CONTEXT=never", *arguments], environment)
