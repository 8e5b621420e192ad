"""spoor uninstall"""

import click

from pg_spoor.commands import db_option
from pg_spoor.installation import installer
from pg_spoor.server.connections import connect_unchecked


@click.command("uninstall")
@click.option("--force", is_flag=True, help="Also destroy models and objects that depend on it.")
@db_option
def command(force: bool, db: str | None) -> None:
    """Remove pg_spoor from a database."""
    with connect_unchecked(db) as conn:
        installer.uninstall(conn, force=force)
    click.echo("Removed pg_spoor.")
