"""spoor install"""

import click

from pg_spoor.commands import db_option
from pg_spoor.installation import installer
from pg_spoor.server.connections import connect_unchecked

sql_only_option = click.option(
    "--sql-only", is_flag=True, help="Leave out everything that needs PL/Python."
)


@click.command("install")
@sql_only_option
@db_option
def command(sql_only: bool, db: str | None) -> None:
    """Install or upgrade pg_spoor in a database."""
    with connect_unchecked(db) as conn:
        click.echo(installer.install(conn, sql_only=sql_only))
