"""Which of a table's columns hold the time, the actor and the event.

Each may stand in several columns, and a row takes the first that is not blank. The usual names are
in sql/loads/columns.json, by which sql/loads/columns.sql reads a user's own table in the same way.
"""

import json
import re
from dataclasses import dataclass
from importlib.resources import files

import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import null_if
from pg_spoor.readers.records import Options
from pg_spoor.readers.tables.rows import plain_name

DEFINITION = json.loads((files("pg_spoor") / "sql/loads/columns.json").read_text())
NAMES: dict[str, list[str]] = DEFINITION["names"]
USUAL_NAMES = {
    "ts": NAMES["ts"],
    "actor": NAMES["user"] + NAMES["visitor"],
    "event": NAMES["event"],
}
OWN_COLUMNS = {"id", "ts", "actor", "event", "raw"}
SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
# A name in a header, unlike a time, an address or a sentence.
COLUMN_NAME = re.compile(r"[^\W\d]\w{0,62}")


@dataclass(frozen=True)
class Choice:
    """Places among a table's columns. `day` holds the date of a `ts` that is a time of day."""

    names: list[str]
    places: dict[str, list[int]]
    day: int | None

    def used(self, part: str) -> list[str]:
        return [self.names[place] for place in self.places[part]]

    @property
    def visitors(self) -> list[int]:
        """The columns of anonymous ids, where there are users' ids too."""
        actors, anonymous = self.places["actor"], set(map(_squeezed, NAMES["visitor"]))
        found = [place for place in actors if _squeezed(self.names[place]) in anonymous]
        return found if len(found) < len(actors) else []

    @property
    def extras(self) -> dict[str, int]:
        """The columns that are kept, under names that are free. Several of ids are all kept."""
        actors = self.places["actor"]
        used_up = {*self.places["ts"][:1], *self.places["event"][:1], self.day}
        used_up |= {*actors} if len(actors) == 1 else set()
        extras: dict[str, int] = {}
        for place, name in enumerate(self.names):
            if name and place not in used_up:
                name = kept_name(name)
                extras[f"{name}_{place + 1}" if name in extras else name] = place
        return extras


def kept_name(name: str) -> str:
    name = plain_name(name).encode()[:52].decode(errors="ignore")  # A name has 63 bytes at most.
    return f"source_{name}" if name in OWN_COLUMNS | SYSTEM_COLUMNS else name


def earlier_columns(options: Options) -> dict[str, list[str]]:
    """Those that the table's earlier files had."""
    return {part: options.settled[part].split() for part in USUAL_NAMES if part in options.settled}


def wanted_names(options: Options) -> set[str]:
    """All that may be used, and so are looked for inside JSON objects too."""
    lists = *USUAL_NAMES.values(), *earlier_columns(options).values()
    given = map(plain_name, [*options.columns.values(), *options.nested])
    return {*given, *(name for names in lists for name in names)} - {""}


def find(names: list[str], options: Options) -> Choice:
    """The columns that were named, or else those of earlier files, or else the usual ones."""
    chosen = {
        part: earlier
        for part, earlier in earlier_columns(options).items()
        if not earlier or _places(names, earlier)
    } | {part: [plain_name(name)] for part, name in options.columns.items()}
    places = {part: _places(names, wanted) for part, wanted in chosen.items()}
    taken = {place for some in places.values() for place in some}
    for part in USUAL_NAMES.keys() - chosen.keys():
        usual = [name for name in USUAL_NAMES[part] if _is_usual(name, names)]
        places[part] = [place for place in _places(names, usual) if place not in taken]
    is_split = "date" in names and [names[place] for place in places["ts"][:1]] == ["time"]
    return Choice(names, places, names.index("date") if is_split else None)


def check(choice: Choice, options: Options) -> None:
    names = list(filter(None, choice.names))
    for part in sorted({"event", *options.columns}):
        if not choice.places[part]:
            # A first line that is no header holds values, which must not be repeated.
            is_header = parts_found(names) and all(map(COLUMN_NAME.fullmatch, names))
            among = f"among {', '.join(names)[:500]}" if is_header else "in its header"
            raise InputError(
                f"there is no column {options.columns.get(part, part)!r} {among}; "
                f"name the right one with --{part}"
            )
    for part, earlier in earlier_columns(options).items():
        is_changed = part in options.columns and choice.used(part)[0] not in earlier
        if is_changed and (not earlier or earlier[0] in names):
            raise InputError(
                f"the table's earlier rows took their {part} from "
                f"{' or '.join(earlier) or 'no column'}; "
                f"to change --{part}, empty the table with TRUNCATE or name another"
            )


def parts_found(names: list[str], options: Options | None = None) -> set[str]:
    return {part for part, places in find(names, options or Options()).places.items() if places}


def cleaned(cells: pa.Array) -> pa.Array:
    """Without the blanks around them, and null if that leaves nothing."""
    if pc.ends_with(cells, "\\x00").true_count:  # As a program with fixed widths leaves it.
        cells = pc.replace_substring_regex(cells, r"\\x00$", "")
    trimmed = pc.utf8_trim(cells, DEFINITION["blanks"])
    if not pc.string_is_ascii(trimmed).false_count:
        return null_if(trimmed, "")
    return null_if(pc.replace_substring(trimmed, "\xa0", " "), "")


def first_id(users: list[pa.Array], visitors: list[pa.Array]) -> pa.Array:
    """Visitor 7 is not user 7, so where there are both kinds, a visitor's number is marked."""
    marked = [pc.replace_substring_regex(ids, r"^(\d+)$", r"visitor \1") for ids in visitors]
    found = pc.coalesce(*(null_if(ids, *DEFINITION["missing_ids"]) for ids in users + marked))
    if not pc.starts_with(found, DEFINITION["id_prefix"]).true_count:
        return found
    return pc.replace_substring(found, DEFINITION["id_prefix"], "")


def first_event(columns: list[pa.Array]) -> pa.Array:
    """Snowplow calls an event "unstruct", and has its name in another column."""
    return pc.coalesce(*(null_if(each, *DEFINITION["vague_events"]) for each in columns), *columns)


def _squeezed(name: str) -> str:
    return name.replace("_", "")


def _places(names: list[str], wanted: list[str]) -> list[int]:
    """userId is user_id too, where no column has just that name."""
    squeezed = list(map(_squeezed, names))
    return [
        names.index(name) if name in names else squeezed.index(_squeezed(name))
        for name in wanted
        if name and _squeezed(name) in squeezed
    ]


def _is_usual(name: str, names: list[str]) -> bool:
    """A name such as `type` says little, unless another shows which product made the table."""
    beside = DEFINITION["only_beside"].get(name)
    return not beside or bool(_places(names, [beside]))
