"""One module for each subcommand of `spoor`, and the options that several take."""

import importlib
import pkgutil
from typing import Any

import click

db_option = click.option(
    "--db",
    envvar="SPOOR_DB",
    show_envvar=True,
    metavar="CONNINFO",
    help="Your own server. Without it, the embedded one is used.",
)
local_option = click.option(
    "--local",
    is_flag=True,
    help="Copy the needed columns to this machine, and compute on the embedded server.",
)


class ModuleGroup(click.Group):
    """Subcommands are the `command` of each module in a package, imported only when used."""

    def __init__(self, *arguments: Any, package: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(each.name.replace("_", "-") for each in modules if each.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{self._package}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command
