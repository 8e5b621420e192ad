"""spoor demo"""

from pathlib import Path

import click

from pg_spoor.database import embedded, open_connection
from pg_spoor.demo import pgbench_demo, shop_demo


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
