"""spoor doctor"""

import textwrap

import click

from pg_spoor.commands import db_option
from pg_spoor.installation import doctor
from pg_spoor.server.connections import connect_unchecked


@click.command("doctor")
@db_option
def command(db: str | None) -> None:
    """Say what a server has and lacks, and how to get it."""
    with connect_unchecked(db) as conn:
        for finding in doctor.examine(conn):
            mark = "ok" if finding.remedy is None else "-" if finding.is_optional else "LACKS"
            click.echo(f"{mark:7}{finding.subject}: {finding.state}")
            if finding.remedy:
                lines = textwrap.fill(finding.remedy, 90, break_on_hyphens=False)
                click.echo(textwrap.indent(lines, " " * 9))
