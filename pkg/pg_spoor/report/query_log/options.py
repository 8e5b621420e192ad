"""The options of `spoor analyze` for this kind of input."""

import click

OPTIONS = [
    click.Option(
        ["--with-values"],
        is_flag=True,
        help="Show example statements with their values, ready for EXPLAIN.",
    )
]
