"""Finds the time and the process in a line's log_line_prefix, whether that is given or not."""

import itertools
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

SEVERITIES = "LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG"
ADDITIONS = "DETAIL|HINT|QUERY|CONTEXT|LOCATION|STATEMENT|BACKTRACE"
SEVERITY = re.compile(rf"({SEVERITIES}|{ADDITIONS}):(?:  | ?$)")
LONGEST_PREFIX = 1000
# The server writes a space and then an offset without a colon, so a colon there begins the next
# field, as in " -03:10.0.0.1(5432)". Only a log that was rewritten has " +05:30" and a space.
ZONE = (
    r"Z|[-+]\d\d(?:\d\d|:[0-5]\d(?![\d.]))?| [-+]\d\d(?:\d\d|:(?:00|30|45)(?![^\s,\"\]]))?"
    r"| (?:ChST|[A-Z]{3,5})"
)
TIME = rf"\d{{4}}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:{ZONE})?"
EPOCH = r"\d{10}\.\d{3}"
SESSION = r"[0-9a-f]{8}\.[0-9a-f]{1,8}"
ESCAPES = {
    "m": ("precise", TIME),
    "n": ("precise", EPOCH),
    "t": ("time", TIME),
    "p": ("pid", r"\d+"),
    "c": ("session", SESSION),
    "l": ("count", r"\d+"),
    "r": ("remote", r"\S*?"),
    "u": ("user", ".*?"),
    "d": ("database", ".*?"),
    "a": ("application", ".*?"),
}
TIMES = re.compile(rf"(?=\d)({TIME}|\b{EPOCH}\b)")
SESSIONS = re.compile(rf"\b(?!{EPOCH}){SESSION}\b")
# Where a process id may stand, from the surest place to the least sure.
PID_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"(?i)\b(?:pid|proc|process|process_id)[=: ] ?(\d{1,10})",
        r"\[ *(\d{1,10}) *]",
        r"(?<![\w./(-])(\d{1,7})(?![\w./)])",
        r"\((\d{1,10})\)",
    )
]
# The user, database and application, each after its usual keys. A name with spaces ends at a mark.
NAMED_IN_PREFIX = [
    re.compile(rf'(?i)\b(?:{keys}) ?= ?(?:"([^"]*)"|(?!\w+ ?=)({name}))')
    for keys, name in (
        ("user|usr|user_?name", r"\[unknown]|[^\s,;|\]]*"),
        ("db|database|db_?name|database_name", r"\[unknown]|[^\s,;|\]]*"),
        ("app|application|app_?name|application_name", r"[^,;|]*?(?=[,;|]| \w+ ?=|\s*$)"),
    )
]
USER_AT_DATABASE = re.compile(r"(?<![\w.$@-])([\w.$@-]+)@([\w.$-]+)")


class Client(NamedTuple):
    user: str | None = None
    database: str | None = None
    application: str | None = None


@lru_cache(maxsize=4096)
def client_named(*names: str | None) -> Client:
    """From the user, database and application as the server writes them."""
    stripped = ((name or "").strip() for name in names)
    return Client(*(None if name in ("", "[unknown]") else name for name in stripped))


class Stamp(NamedTuple):
    """`pid` is empty where the prefix has nothing that tells connections apart."""

    time: str | None
    pid: str
    session: str | None
    first: bool
    client: Client = Client()


def split(line: str) -> tuple[str, str, str] | None:
    """The prefix, severity and text of a line that begins a message."""
    start = max(line.find(":  ", 0, LONGEST_PREFIX) - len("STATEMENT"), 0)
    if match := SEVERITY.search(line, start, LONGEST_PREFIX):
        return line[: match.start()], match[1], line[match.end() :]
    return None


def stamp_reader(given: str | None, lines: Iterable[str]) -> Callable[[str], Stamp | None]:
    """Reads prefixes by the server's setting, or else as these sample lines suggest."""
    if given is not None:
        return _by_setting(given)
    found = [parts for line in lines if line[:1] != "\t" and (parts := split(line))]
    statements = [each for each in found if each[2].startswith(("duration", "statement", "exec"))]
    return _by_example(tuple(prefix for prefix, *_ in statements or found))


def _by_setting(setting: str) -> Callable[[str], Stamp | None]:
    parts, named = [], set()
    for padding, letter, text in re.findall(r"%(-?\d*)(.)|([^%]+)", setting.rstrip()):
        if text or letter == "%":
            parts.append(re.escape(text or "%"))
        elif letter == "q":  # Processes without a session stop here.
            parts.append("(?:\\s*$|")
        else:
            name, shape = ESCAPES.get(letter, ("", ".*?"))
            shape = f"(?P<{name}>{shape})" if name and name not in named else f"(?:{shape})"
            named.add(name)
            parts.append(f" *{shape} *" if padding else shape)
    pattern = re.compile("".join(parts) + ")" * parts.count("(?:\\s*$|") + r"\s*$")

    @lru_cache(maxsize=64)
    def read(prefix: str) -> Stamp | None:
        if not (match := pattern.match(prefix)):
            return None
        get = match.groupdict().get
        pid = get("pid") or _session_pid(get("session")) or get("remote") or ""
        client = client_named(get("user"), get("database"), get("application"))
        return Stamp(
            get("precise") or get("time"), pid, get("session"), get("count") == "1", client
        )

    return read


@lru_cache(maxsize=1)  # A file's first lines are read several times.
def _by_example(prefixes: tuple[str, ...]) -> Callable[[str], Stamp | None]:
    def in_most(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.search(prefix)) for prefix in prefixes) > len(prefixes)

    has_time, has_session = in_most(TIMES), in_most(SESSIONS)
    place, nth = _pid_place([TIMES.sub(" ", prefix) for prefix in prefixes])

    @lru_cache(maxsize=4096)
    def process(rest: str) -> tuple[str, str | None, bool, Client]:
        first, client = "[1-1]" in rest, _client_in(rest)
        if has_session and (session := SESSIONS.search(rest)):
            return _session_pid(session[0]), session[0], first, client
        pids = place.findall(rest) if place else []
        return pids[nth] if -len(pids) <= nth < len(pids) else "", None, first, client

    @lru_cache(maxsize=64)
    def read(prefix: str) -> Stamp | None:
        pieces = TIMES.split(prefix)
        if len(pieces) == 1:
            return None if has_time else Stamp(None, *process(prefix))
        time = pieces[1] if len(pieces) == 3 else max(pieces[1::2], key=_lateness)
        return Stamp(time, *process(" ".join(pieces[::2])))

    return read


def _client_in(prefix: str) -> Client:
    found = (pattern.search(prefix) for pattern in NAMED_IN_PREFIX)
    user, database, application = (match[1] or match[2] if match else None for match in found)
    if not database and (pair := USER_AT_DATABASE.search(prefix)):
        user, database = pair.groups()
    return client_named(user, database, application)


def _lateness(time: str) -> tuple[bool, str, bool]:
    """The start of the session, %s, is never after the message's own time. An epoch is %n."""
    return time[4] != "-", time[:19], "." in time


def _pid_place(prefixes: list[str]) -> tuple[re.Pattern[str] | None, int]:
    """Passes over numbers that are zero, as %x and %e can be, or that count lines, as %l does.

    An application's name may hold numbers too, but they tend to be small or in only some lines.
    """
    ranks = {}
    for order, place in enumerate(PID_PLACES):
        found = [place.findall(prefix) for prefix in prefixes]
        varies = len(set(map(len, found))) > 1
        for nth in (0, 1, 2, -1, -2, -3):
            numbers = [int(each[nth]) for each in found if -len(each) <= nth < len(each)]
            steps = sum(after == before + 1 for before, after in itertools.pairwise(numbers))
            counts = 1 in numbers and 2 in numbers and steps > 0
            if 2 * len(numbers) > len(prefixes) and all(numbers) and not counts:
                least, is_usual = min(numbers), len(numbers) > 0.98 * len(prefixes)
                ranks[place, nth] = (is_usual, -order, least > 9, varies * least)
    return max(ranks, key=ranks.__getitem__, default=(None, 0))


def _session_pid(session: str | None) -> str:
    return str(int(session.partition(".")[2], 16)) if session else ""
