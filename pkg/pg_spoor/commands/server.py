"""spoor server"""

import click

from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.connections import embedded, embedded_for_repairs


@click.group("server")
def command() -> None:
    """Control the embedded server, which lives under SPOOR_HOME."""


@command.command()
def start() -> None:
    """Set the server up if need be, and start it."""
    click.echo(f"The embedded server is running in {embedded().home}.")


@command.command()
def stop() -> None:
    """Stop the server. Its data is kept."""
    stopped = EmbeddedServer(default_home()).stop()
    click.echo("Stopped the embedded server." if stopped else "The embedded server is not running.")


@command.command()
@click.option("--sqlalchemy", is_flag=True, help="Print a URL for sqlalchemy.create_engine.")
def url(sqlalchemy: bool) -> None:
    """Print a libpq connection string for the server, starting it if need be."""
    server = embedded_for_repairs()
    click.echo(server.sqlalchemy_url() if sqlalchemy else server.conninfo())
