"""Which of a table's columns hold the time, the actor and the event.

Each may stand in several columns, and a row takes the first that is not blank. The usual names are
in sql/loads/columns.json, by which sql/loads/columns.sql reads a user's own table in the same way.
"""

import json
import re
from collections.abc import Collection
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
# Among what a table has settled: the parts for which no option named a column.
BY_USUAL_NAMES = "usual"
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
    # The columns that the table's own ts, actor and event stand for, which are not kept again.
    used_up: set[int]

    def used(self, part: str) -> list[str]:
        return [self.names[place] for place in self.places[part]]

    @property
    def visitors(self) -> list[int]:
        """The columns of anonymous ids."""
        return [place for place in self.places["actor"] if _is_anonymous(self.names[place])]

    @property
    def extras(self) -> dict[str, int]:
        """The columns that are kept, under names that are free."""
        extras: dict[str, int] = {}
        for place, name in enumerate(self.names):
            if name and place not in self.used_up and place != self.day:
                name = kept_name(name)
                extras[f"{name}_{place + 1}" if name in extras else name] = place
        return extras


def kept_name(name: str) -> str:
    name = plain_name(name).encode()[:52].decode(errors="ignore")  # A name has 63 bytes at most.
    return f"source_{name}" if name in OWN_COLUMNS | SYSTEM_COLUMNS else name


def earlier_columns(options: Options) -> dict[str, list[str]]:
    """Those that the table's earlier files had."""
    return {part: options.settled[part].split() for part in USUAL_NAMES if part in options.settled}


def had_users(options: Options) -> bool:
    return not all(map(_is_anonymous, earlier_columns(options).get("actor", ())))


def wanted_names(options: Options) -> set[str]:
    """All that may be used, and so are looked for inside JSON objects too."""
    lists = *USUAL_NAMES.values(), *earlier_columns(options).values()
    given = map(plain_name, [*options.columns.values(), *options.nested])
    return {*given, *(name for names in lists for name in names)} - {""}


def find(names: list[str], options: Options, keys: Collection[str] = ()) -> Choice:
    """The columns that were named, or else those of earlier files, or else the usual ones.

    A key of JSON may be absent from a whole file, such as user_id on a day when nobody signed in.
    So where earlier files went by the usual names, the usual `keys` count though they lacked them.
    """
    earlier = earlier_columns(options)
    chosen = {part: some for part, some in earlier.items() if not some or _places(names, some)}
    chosen |= {part: [plain_name(name)] for part, name in options.columns.items()}
    places = {part: _places(names, wanted) for part, wanted in chosen.items()}
    taken = {place for some in places.values() for place in some}
    for part in USUAL_NAMES.keys() - options.columns.keys():
        usual = _places(names, [name for name in USUAL_NAMES[part] if _is_usual(name, names)])
        if part not in chosen:
            places[part] = [place for place in usual if place not in taken]
        elif chosen[part] and part in options.settled.get(BY_USUAL_NAMES, "").split():
            new = {place for place in usual if names[place] in keys} - taken
            in_order = _places(names, USUAL_NAMES[part])
            places[part] = [place for place in in_order if place in new or place in places[part]]
    is_split = "date" in names and [names[place] for place in places["ts"][:1]] == ["time"]
    day = names.index("date") if is_split else None
    return Choice(names, places, day, _used_up(names, places, earlier, keys))


def _used_up(
    names: list[str],
    places: dict[str, list[int]],
    earlier: dict[str, list[str]],
    keys: Collection[str],
) -> set[int]:
    """Each part's first column, but for those that earlier files kept and the ids that tie rows."""
    first = {part: some[0] for part, some in places.items() if some}
    kept = {place for some in earlier.values() for place in _places(names, some[1:])}
    for place in places["actor"]:
        name = names[place]  # A distinct_id is a visitor's until they sign in.
        may_gain_user = name.endswith("distinct_id") or (name in keys and _is_anonymous(name))
        if may_gain_user or len(places["actor"]) > 1 or len(earlier.get("actor", ())) > 1:
            kept.add(place)
    return {*first.values()} - kept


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
    """Visitor 7 is not user 7, so where there are both kinds, a visitor's number is marked.

    Mixpanel's "$device:7" in one column is "7" in another, so with several the prefix is dropped.
    A user such as "undefined" stands for everyone who has not signed in, so it gives way.
    """
    if visitors:
        users = [null_if(ids, *DEFINITION["placeholder_users"]) for ids in users]
    marked = [pc.replace_substring_regex(ids, r"^(\d+)$", r"visitor \1") for ids in visitors]
    found = pc.coalesce(*(null_if(ids, *DEFINITION["missing_ids"]) for ids in users + marked))
    if len(users + visitors) == 1 or not pc.starts_with(found, DEFINITION["id_prefix"]).true_count:
        return found
    return pc.replace_substring(found, DEFINITION["id_prefix"], "")


def first_event(columns: list[pa.Array]) -> pa.Array:
    """Snowplow calls an event "unstruct", and has its name in another column."""
    return pc.coalesce(*(null_if(each, *DEFINITION["vague_events"]) for each in columns), *columns)


def _is_anonymous(name: str) -> bool:
    return _squeezed(name) in map(_squeezed, NAMES["visitor"])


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
