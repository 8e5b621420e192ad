"""The options of `spoor analyze` for this kind of input."""

from pathlib import Path

import click

OPTIONS = [
    click.Option(
        ["--requests"],
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The web server's log of the same time, with durations, to name the endpoints."
        " May be repeated.",
    ),
    click.Option(
        ["--requests-format"],
        metavar="FORMAT",
        help="As --log-format, for the files of --requests.",
    ),
    click.Option(
        ["--explain"],
        metavar="CONNINFO",
        help="Plan the costliest statements in the application's database, and propose indexes."
        " Nothing is run or changed there.",
    ),
    click.Option(
        ["--with-values"],
        is_flag=True,
        help="Show example statements with their values, ready for EXPLAIN.",
    ),
]
