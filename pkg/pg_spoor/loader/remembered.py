"""What a table remembers of how it was read, and how a later load follows that."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pg_spoor.base.errors import InputError
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input
from pg_spoor.readers.records import Options
from pg_spoor.readers.times import zone_named

# Those that describe a source. A format, an encoding or a year describes one file.
SOURCE_OPTIONS = ("log_line_prefix", "log_format", "client", "timezone", "time_format")


def as_remembered(given: Options, history: History) -> Options:
    """Fills in the options that were not given."""
    earlier: dict[str, Any] = {
        **history.reading.get("options", {}),
        "settled": history.reading.get("settled", {}),
        "path_rules": history.templates.get("path_rules", ()),
        "template": history.templates.get("template"),
    }
    if "timezone" in earlier:
        earlier["timezone"] = zone_named(earlier["timezone"])
    defaults = Options()
    filled = {
        name: value
        for name, value in earlier.items()
        if not getattr(given, name) or getattr(given, name) == getattr(defaults, name)
    }
    return replace(given, **filled)


def to_remember(inputs: list[Input]) -> dict[str, Mapping[str, str]]:
    settled: dict[str, str] = {}
    for file in inputs:
        for what, choice in file.reader.settled.items():
            if settled.setdefault(what, choice) != choice:
                raise InputError(
                    f"{file.path}: its times conflict with those of the other files ({choice} and "
                    f"{settled[what]}); load each on its own, with --time-format and --source"
                )
    options = {name: getattr(inputs[-1].options, name) for name in SOURCE_OPTIONS}
    given = {name: str(value) for name, value in options.items() if value is not None}
    return {"options": given, "settled": settled}


def id_columns(inputs: list[Input], history: History) -> dict[str, list[str]]:
    """The columns of users' and of visitors' ids in all the table's files, best first."""
    found = {}
    for kind in ("users", "visitors"):
        lists = [history.reading.get(kind, []), *(getattr(i.reader.layout, kind) for i in inputs)]
        longest_first = sorted(lists, key=len, reverse=True)
        found[kind] = list(dict.fromkeys(name for names in longest_first for name in names))
    return found
