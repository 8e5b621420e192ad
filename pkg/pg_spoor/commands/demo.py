"""spoor demo"""

from pathlib import Path

import click

from pg_spoor.demos.demo import busy_demo, events_demo, pgbench_demo, pool_demo, shop_demo
from pg_spoor.server.connections import embedded, open_embedded


@click.command("demo")
@click.option(
    "--out",
    default="build/demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
)
def command(out: Path) -> None:
    """Analyse the logs of three real workloads, a generated access log and generated events."""
    server = embedded()
    click.echo(pgbench_demo(server, out) + "\n")
    click.echo(pool_demo(server, out / "pool") + "\n")
    click.echo(busy_demo(server, out / "busy") + "\n")
    with open_embedded(server.conninfo()) as conn:
        click.echo(shop_demo(conn, out / "shop") + "\n")
        click.echo(events_demo(conn, out / "events"))
