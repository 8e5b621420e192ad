"""The public functions, procedures and views of this release, read from its SQL files."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from pg_spoor.installation import sources

DEFINITION = re.compile(
    r"^CREATE OR REPLACE (FUNCTION|PROCEDURE) spoor\.([a-z]\w*)\((.*?)\)"
    r"\s+(?:RETURNS\s+(.*?)\s+)?LANGUAGE\s",
    re.M | re.S,
)
COMMENT = re.compile(
    r"^COMMENT ON (FUNCTION|PROCEDURE|VIEW) spoor\.([a-z]\w*)(?:\([^)]*\))? IS\s+'((?:[^']|'')*)';",
    re.M,
)
# What stands between commas, but for those in strings, brackets and comments.
LIST_ITEM = re.compile(r"(?:'[^']*'|\([^)]*\)|\[[^]]*\]|[^,'([])+")
LINE_COMMENT = re.compile(r"('[^']*')|--.*")


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    default: str | None
    """As written in SQL; None if the argument is required."""

    def __str__(self) -> str:
        return f"{self.name} {self.type}" + (f" DEFAULT {self.default}" if self.default else "")


@dataclass(frozen=True)
class Routine:
    name: str
    form: str
    """'function', 'procedure' or 'view'."""
    comment: str
    arguments: tuple[Argument, ...] = ()
    returns: str = "void"


@cache
def declarations() -> dict[str, dict[str, str]]:
    """Each public name's row of functions.csv, in that file's order; see core/functions.sql."""
    with (sources.SQL / "core/functions.csv").open(encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


@cache
def public_routines() -> dict[str, Routine]:
    paths = sources.function_files(python=True)
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    found: dict[str, Routine] = {}
    for form, name, comment in COMMENT.findall(text):
        earlier = found[name].comment + "\n" if name in found else ""
        found[name] = Routine(name, form.lower(), earlier + comment.replace("''", "'"))
    # A name's longest form stands for all. Only its shortest form's arguments are required.
    required: dict[str, int] = {}
    for _, name, listed, returns in sorted(DEFINITION.findall(text), key=lambda each: len(each[2])):
        items = list(_items(listed))
        inputs = [item for item in items if not item.startswith("OUT ")]
        shortest = required.setdefault(name, len(inputs))
        arguments = [_argument(item, place >= shortest) for place, item in enumerate(inputs)]
        result = " ".join(returns.split()) or ("record" if items != inputs else "void")
        routine = found.get(name, Routine(name, "function", ""))
        found[name] = replace(routine, arguments=tuple(arguments), returns=result)
    return dict(sorted(found.items()))


def _items(listed: str) -> Iterator[str]:
    items = LIST_ITEM.findall(LINE_COMMENT.sub(r"\1", listed))
    return filter(None, (" ".join(item.split()) for item in items))


def _argument(item: str, is_optional: bool) -> Argument:
    declared, _, default = item.partition(" DEFAULT ")
    name, _, kind = declared.partition(" ")
    return Argument(name.strip('"'), kind, default or ("…" if is_optional else None))
