"""spoor analyze"""

from pathlib import Path

import click

from pg_spoor.commands import db_option
from pg_spoor.commands.load import input_options
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.server.connections import connect


def _label(text: str) -> tuple[str, str]:
    kind, _, client = text.partition("=")
    if not (kind and client):
        raise ValueError(f"{text!r} is not like 'monitor=192.0.2.7' or 'partner=AcmeSync'")
    return kind, client


@click.command("analyze")
@input_options
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for report.html, sessions.csv and summary.json.",
)
@click.option(
    "--method", type=click.Choice(["auto", "hidden", "entropy", "timeout"]), default="auto"
)
@click.option("--level", type=int, help="A level of hidden boundaries; 1 is the finest.")
@click.option("--timeout", metavar="INTERVAL", help="Cut at longer pauses, such as '10 minutes'.")
@click.option(
    "--label",
    "labels",
    type=_label,
    multiple=True,
    metavar="KIND=CLIENT",
    help="Call an address, or user agents that hold this text, human or a kind of bot.",
)
@db_option
def command(
    files: tuple[Path, ...],
    options: Options,
    out: Path,
    db: str | None,
    labels: tuple[tuple[str, str], ...],
    **how: object,
) -> None:
    """Load logs, find their sessions and write a report. The database is left as it was."""
    with connect(db) as conn:
        click.echo(analyze(conn, files, out, options, how, labels))
