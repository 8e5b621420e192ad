"""The command-line options that belong to one kind of report."""

from collections.abc import Mapping

import click

from pg_spoor.base.errors import InputError
from pg_spoor.report.access_log import options as access_log
from pg_spoor.report.events import options as events
from pg_spoor.report.query_log import options as query_log

INPUTS = {"query_log": "a query log", "access_log": "an access log", "events": "a table of events"}
OPTIONS: dict[str, list[click.Option]] = {
    "query_log": query_log.OPTIONS,
    "access_log": access_log.OPTIONS,
    "events": events.OPTIONS,
}


def extra_columns(choices: Mapping[str, object]) -> dict[str, str]:
    """The columns that the options name, by what the report calls them."""
    return {name: str(choices[key]) for key, name in events.COLUMNS.items() if key in choices}


def check_choices(kind: str, choices: Mapping[str, object]) -> None:
    """An option that this kind of report cannot honour is an error."""
    for other in OPTIONS.keys() - {kind}:
        for option in OPTIONS[other]:
            if option.name in choices:
                raise InputError(
                    f"{option.opts[0]} is for {INPUTS[other]}, and this input is {INPUTS[kind]}"
                )
