"""spoor analyze"""

from contextlib import ExitStack
from datetime import UTC
from pathlib import Path

import click
from click.core import ParameterSource

from pg_spoor.base.progress import never_silent
from pg_spoor.commands import db_option, local_option
from pg_spoor.commands.load import input_options
from pg_spoor.local.calls import borrowed_table
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.inputs import columns_read
from pg_spoor.report.options import OPTIONS, extra_columns
from pg_spoor.report.stretch import Stretch
from pg_spoor.server.connections import connect

FOR_FILES_ONLY = (
    "format",
    "log_line_prefix",
    "log_format",
    "client",
    "time_format",
    "year",
    "encoding",
    "record_limit",
)


@click.command("analyze")
@input_options
@click.option("--table", metavar="NAME", help="A table or view in the database, instead of files.")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for report.html, sessions.csv and summary.json.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "hidden", "entropy", "timeout", "linked", "tag"]),
    default="auto",
)
@click.option(
    "--level", type=int, help="1 is the finest. In a query log, 1 is requests and 2 is user tasks."
)
@click.option("--timeout", metavar="INTERVAL", help="Cut at longer pauses, such as '10 minutes'.")
@click.option("--since", metavar="TIME", help="A date or time, or so long ago, as in 7d or 12h.")
@click.option("--until", metavar="TIME", help="The same. Events at or after it are left out.")
@click.option("--verbose", is_flag=True, help="Also say how the results were reached.")
@local_option
@db_option
def command(
    files: tuple[Path, ...],
    options: Options,
    table: str | None,
    out: Path,
    since: str | None,
    until: str | None,
    verbose: bool,
    local: bool,
    db: str | None,
    **others: object,
) -> None:
    """Find the sessions in logs or a table, and write a report. The database is left as it was."""
    if bool(files) == bool(table):
        raise click.UsageError("give either files or --table NAME")
    if local and not table:
        raise click.UsageError("--local is for --table; without --db, files stay on this machine")
    for name in filter(_was_given, FOR_FILES_ONLY if table else ()):
        raise click.UsageError(f"--{name.replace('_', '-')} is for files, not for --table")
    how = {name: others.pop(name) for name in ("method", "level", "timeout")}
    choices = {name: given for name, given in others.items() if _was_given(name)}
    stretch = Stretch.read(since, until, options.timezone or UTC)
    with connect(db) as conn, never_silent(), ExitStack() as stack:
        if local and table:
            columns = columns_read(conn, table, options, extra_columns(choices))
            conn = stack.enter_context(borrowed_table(conn, table, columns))
        analysis = analyze(conn, table or files, out, options, how, choices, stretch=stretch)
    click.echo(analysis.text(verbose))


def _was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


command.params[0] = click.Argument(["files"], nargs=-1, type=command.params[0].type)
command.params += [option for options in OPTIONS.values() for option in options]
