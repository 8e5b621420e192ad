"""spoor capture"""

import shlex
from pathlib import Path

import click

from pg_spoor.base.errors import SpoorError
from pg_spoor.capture import capture

EARLY = {"size": " It stopped early, at --max-mb.", "interrupt": " It was stopped early."}


@click.command("capture")
@click.option(
    "--db", required=True, metavar="CONNINFO", help="The application's server, as a superuser."
)
@click.option("--seconds", default=60.0, show_default=True, type=click.FloatRange(0.1, 3600))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file for the log. Only you can read it, since it holds your users' data.",
)
@click.option(
    "--max-mb",
    default=500.0,
    show_default=True,
    type=click.FloatRange(0.001, 1e6),
    help="Stop early at this size.",
)
def command(db: str, seconds: float, out: Path, max_mb: float) -> None:
    """Log a server's statements for a while, fetch that log, and put the settings back."""
    done = capture(db, out, seconds, int(max_mb * 1e6))
    size = f"{done.size / 1e6:,.1f} MB" if done.size >= 1e5 else f"{done.size:,} bytes"
    result = f"Wrote {size} from {done.seconds:.0f} s to {out}.{EARLY.get(done.stopped_by, '')}"
    result += " The settings are as they were." if done.changed_settings else ""
    if done.stopped_by == "lost connection":
        raise SpoorError(f"the connection was lost. {result}")
    click.echo(result)
    if done.size:
        click.echo(f"Next: spoor analyze {shlex.quote(str(out))} --out report")
    else:
        click.echo("The server logged nothing in that time. Was the application in use?")
