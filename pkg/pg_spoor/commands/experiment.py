"""spoor experiment"""

import click

from pg_spoor.commands import ModuleGroup


@click.group("experiment", cls=ModuleGroup, package="pg_spoor.experiments")
def command() -> None:
    """Redraw the comparisons of the published methods, on generated data or on yours."""
