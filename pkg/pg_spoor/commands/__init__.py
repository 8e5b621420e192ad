"""One module for each subcommand of `spoor`, and the options that several take."""

import difflib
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        closest = difflib.get_close_matches(args[0], names, 1)
        if closest and args[0] not in names and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Did you mean {closest[0]!r}?")
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{self._package}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command
