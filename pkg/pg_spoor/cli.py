"""The `spoor` command."""

import signal
import sys

import click
import psycopg

from pg_spoor.base.errors import SpoorError, described
from pg_spoor.commands import ModuleGroup


@click.group(
    cls=ModuleGroup,
    package="pg_spoor.commands",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pg-spoor")
def spoor() -> None:
    """Usage mining inside PostgreSQL."""


def main() -> None:
    # As on Ctrl-C, the running query is cancelled and the copy of standard input is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        spoor()
    except (psycopg.Error, SpoorError, OSError) as error:
        sys.exit(f"Error: {described(error)}")
