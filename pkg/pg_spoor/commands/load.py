"""spoor load"""

import dataclasses
import functools
import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import webencodings

from pg_spoor.base.progress import never_silent
from pg_spoor.base.queries import call
from pg_spoor.commands import db_option
from pg_spoor.loader import load
from pg_spoor.readers.arrays import without_pandas
from pg_spoor.readers.formats import FORMATS
from pg_spoor.readers.records import QUERY_LOG, TEMPLATES, Options
from pg_spoor.readers.source import RECORD_LIMIT_MB
from pg_spoor.readers.tables.dates import TIME_FORMATS
from pg_spoor.readers.times import zone_named
from pg_spoor.report.query_log.trust import LOG_EVERYTHING
from pg_spoor.server.connections import connect


def _encoding(name: str) -> str:
    for label in (name, re.sub("[-_]", "", name.removesuffix("-sig"))):
        if webencodings.lookup(label):
            return label
    raise ValueError(f"{name!r} is no encoding such as windows-1252 or shift_jis")


def _time_format(name: str) -> str:
    if name not in TIME_FORMATS and "%" not in name:
        raise ValueError(f"use {', '.join(TIME_FORMATS)} or a pattern such as '%d.%m.%Y %H:%M'")
    return name


INPUT_PARAMETERS = [
    click.argument(
        "files",
        nargs=-1,
        required=True,
        type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    ),
    click.option("--format", type=click.Choice(sorted(FORMATS)), help="Instead of recognising it."),
    click.option("--log-line-prefix", metavar="TEXT", help="PostgreSQL's setting."),
    click.option("--log-format", metavar="TEXT", help="Apache's, nginx's or HAProxy's setting."),
    click.option(
        "--client",
        type=click.Choice(["auto", "peer", "forwarded"]),
        default="auto",
        help="Whether X-Forwarded-For names the client.",
    ),
    click.option(
        "--path-rule",
        "path_rules",
        multiple=True,
        metavar="RULE",
        help="One template for many paths, such as '/blog/{slug}'. May be repeated.",
    ),
    click.option("--ts", metavar="COLUMN", help="A table's column of times."),
    click.option("--actor", metavar="COLUMN", help="A table's column of actors."),
    click.option("--event", metavar="COLUMN", help="A table's column of events."),
    click.option("--template", type=click.Choice(TEMPLATES), help="What a table's events are."),
    click.option(
        "--time-format",
        type=_time_format,
        metavar="FORMAT",
        help=f"A table's times: {', '.join(TIME_FORMATS)} or a strptime pattern.",
    ),
    click.option(
        "--timezone", type=zone_named, metavar="ZONE", help="Of times without one; else UTC."
    ),
    click.option("--year", type=click.IntRange(1970, 9998), help="Of a syslog file's first line."),
    click.option(
        "--encoding", type=_encoding, default="utf-8", metavar="NAME", help="If not UTF-8."
    ),
    click.option(
        "--record-limit",
        type=click.IntRange(1, 250),
        default=RECORD_LIMIT_MB,
        show_default=True,
        metavar="MB",
        help="The largest line or statement.",
    ),
]


def input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `files`, and the `options` for reading them."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        columns = {part: name for part in ("ts", "actor", "event") if (name := arguments.pop(part))}
        names = {each.name for each in dataclasses.fields(Options)} & arguments.keys()
        options = Options(columns=columns, **{name: arguments.pop(name) for name in names})
        gc.freeze()  # The collector need not look through the imported modules again and again.
        with without_pandas():
            command(options=options, **arguments)

    for parameter in reversed(INPUT_PARAMETERS):
        parameter(with_options)
    return with_options


@click.command("load")
@input_options
@click.option("--table", required=True, metavar="NAME", help="Created, or else added to.")
@click.option("--source", metavar="NAME", help="The files' server, if the table has several.")
@click.option("--again", is_flag=True, help="Also add events whose rows were deleted.")
@db_option
def command(files: tuple[Path, ...], options: Options, table: str, db: str | None) -> None:
    """Load logs into a table, leaving out what was loaded before.

    Files may be compressed and in any order; - is standard input.
    """
    with connect(db) as conn, never_silent():
        click.echo(loaded := load(conn, files, table, options))
        if loaded.layout.name == QUERY_LOG.name and loaded.events:
            (found,) = call(conn, "completeness", source=table)
            if not found["complete"]:
                remedy = LOG_EVERYTHING[loaded.layout.template]
                click.echo(f"Warning: statements seem to be missing: {found['reason']}; {remedy}.")
