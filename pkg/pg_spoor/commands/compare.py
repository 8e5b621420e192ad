"""spoor compare"""

from pathlib import Path

import click

from pg_spoor.base.progress import never_silent
from pg_spoor.commands import db_option
from pg_spoor.commands.load import input_options
from pg_spoor.installation.routines import public_routines
from pg_spoor.readers.records import Options
from pg_spoor.report.query_log.comparison import compare
from pg_spoor.server.connections import connect

_DEFAULTS = {each.name: each.default for each in public_routines()["compare_kinds"].arguments}
LEAST_SLOWDOWN = round(100 * float(str(_DEFAULTS["min_slowdown"])))  # Per cent


@click.command("compare")
@input_options
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for report.html and summary.json.",
)
@click.option(
    "--fail-over",
    type=click.FloatRange(min=0),
    metavar="PERCENT",
    help="Exit with status 1 if a kind's time or statements grew by more than this,"
    f" beyond noise. For time that takes at least {LEAST_SLOWDOWN}%.",
)
@click.option(
    "--timeout", metavar="INTERVAL", help="End a session at longer pauses, as in '50 ms'."
)
@db_option
def command(
    files: tuple[Path, ...],
    options: Options,
    out: Path | None,
    fail_over: float | None,
    timeout: str | None,
    db: str | None,
) -> None:
    """Show which kinds of session got slower, gained statements or grew a loop.

    BEFORE and AFTER are query logs. The database is left as it was.
    """
    if len(files) != 2:
        raise click.UsageError(f"give two logs, BEFORE and AFTER, not {len(files)}")
    with connect(db) as conn, never_silent():
        comparison = compare(conn, files[0], files[1], options, out, timeout)
    click.echo(comparison)
    if fail_over is None:
        return
    if fail_over < LEAST_SLOWDOWN:
        click.echo(f"A kind's time counts only from {LEAST_SLOWDOWN}% more; less may be drift.")
    if comparison.growth > fail_over / 100:
        raise click.ClickException(
            f"a kind grew by {comparison.growth:.0%}, which is over {fail_over:g}%"
        )
    if not comparison.has_checked_any:
        raise click.ClickException("the logs share too few sessions for --fail-over to check")


command.params[0].metavar = "BEFORE AFTER"
