"""The options of `spoor analyze` for this kind of input."""

import click

OPTIONS: list[click.Option] = []
