"""spoor experiment"""

import click

from pg_spoor.commands import ModuleGroup

EXTRA = ("matplotlib", "scipy", "sklearn")
ADVICE = "pip install 'pg-spoor[experiments]'"


class Experiments(ModuleGroup):
    """An experiment whose libraries are missing is still listed, and says how to get them."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        try:
            return super().get_command(ctx, cmd_name)
        except ModuleNotFoundError as error:
            missing = (error.name or "").partition(".")[0]
            if missing not in EXTRA:
                raise

        def refuse() -> None:
            raise click.ClickException(f"this experiment needs {missing}; run {ADVICE}")

        any_arguments = {"ignore_unknown_options": True, "allow_extra_args": True}
        return click.Command(cmd_name, any_arguments, refuse, help=f"Needs {ADVICE}.")


@click.group("experiment", cls=Experiments, package="pg_spoor.experiments")
def command() -> None:
    """Redraw the comparisons of the published methods, on generated data or on yours."""
