"""The options of `spoor analyze` for a table of events."""

import csv

import click

# What the columns that --by and --session name are called in the table of events.
BREAKDOWN, OWN_SESSION = "breakdown", "own_session"
COLUMNS = {"by": BREAKDOWN, "session": OWN_SESSION}


def _steps(text: str) -> list[str]:
    steps = [step.strip() for step in next(csv.reader([text], skipinitialspace=True), [])]
    if not steps or not all(steps):
        raise ValueError(f"{text!r} is not a list of events such as view,cart,buy")
    return steps


OPTIONS = [
    click.Option(
        ["--funnel"],
        type=_steps,
        metavar="A,B,C",
        help="Count the actors who took these steps in order. Quote a step with a comma in it.",
    ),
    click.Option(
        ["--within"], metavar="INTERVAL", help="The time allowed for the funnel, such as '1 day'."
    ),
    click.Option(["--by"], metavar="COLUMN", help="Also count the funnel for each of its values."),
    click.Option(["--session"], metavar="COLUMN", help="Take the sessions from this column."),
    click.Option(
        ["--period"],
        type=click.Choice(["day", "week", "month"]),
        help="Of the retention grid; else one that fits the span of the events.",
    ),
]
