"""spoor demo"""

from pathlib import Path

import click

from pg_spoor.demos.demo import pgbench_demo, shop_demo
from pg_spoor.server.connections import embedded, open_connection


@click.command("demo")
@click.option(
    "--out",
    default="build/demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
)
def command(out: Path) -> None:
    """Analyse the log of a real pgbench workload, and a generated shop's access log."""
    server = embedded()
    click.echo(pgbench_demo(server, out) + "\n")
    with open_connection(server.conninfo()) as conn:
        click.echo(shop_demo(conn, out / "shop"))
