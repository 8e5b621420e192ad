"""spoor bundle"""

from pathlib import Path

import click

from pg_spoor.commands.install import sql_only_option
from pg_spoor.installation import bundles


@click.group("bundle")
def command() -> None:
    """Write the install as files, for psql or CREATE EXTENSION."""


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@sql_only_option
def sql(file: str, sql_only: bool) -> None:
    """Write one FILE that installs or upgrades with `psql -f`."""
    with click.open_file(file, "w", encoding="utf-8") as output:
        output.write(bundles.single_file(python=not sql_only))


@command.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@sql_only_option
def extension(folder: Path, sql_only: bool) -> None:
    """Write the files for CREATE EXTENSION to FOLDER: $(pg_config --sharedir)/extension."""
    for path in bundles.write_extension(folder, python=not sql_only):
        click.echo(f"Wrote {path}")
