"""spoor doctor"""

import textwrap

import click

from pg_spoor.commands import db_option
from pg_spoor.installation import doctor
from pg_spoor.server.connections import connect_unchecked


@click.command("doctor")
@db_option
def command(db: str | None) -> None:
    """Say what a server has and lacks, and how to get it. Exits with 1 if a job is in trouble."""
    with connect_unchecked(db) as conn:
        findings = list(doctor.examine(conn))
    for finding in findings:
        click.echo(f"{_mark(finding):7}{finding.subject}: {finding.state}")
        if finding.remedy:
            lines = textwrap.fill(finding.remedy, 90, break_on_hyphens=False)
            click.echo(textwrap.indent(lines, " " * 9))
    if any(finding.is_failure for finding in findings):
        raise SystemExit(1)


def _mark(finding: doctor.Finding) -> str:
    if finding.remedy is None:
        return "ok"
    return "FAILS" if finding.is_failure else "-" if finding.is_optional else "LACKS"
