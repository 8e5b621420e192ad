"""A capture from its checks to the finished file."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import psycopg

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.progress import say
from pg_spoor.capture import checks, switch
from pg_spoor.capture.log_files import LogFiles
from pg_spoor.server.connections import open_connection

POLL_SECONDS = 0.2


class Capture(NamedTuple):
    """`stopped_by` is "time", "size", "interrupt" or "lost connection"."""

    size: int
    seconds: float
    stopped_by: str
    changed_settings: bool


def capture(conninfo: str, out: Path, seconds: float, most_bytes: int) -> Capture:
    with open_connection(conninfo) as conn:
        checks.require_access(conn)
        switch.claim(conn)
        plan = checks.plan(conn)
        with _private_file(out) as file:
            _announce(plan, seconds)
            with switch.switched_on(conn, conninfo, plan.changes, seconds) as is_on:
                log = LogFiles(conn, plan.file_names, plan.destination)
                say("Recording. Ctrl-C stops early, and keeps what there is.")
                started = time.monotonic()
                stopped_by = _copy(log, file, is_on, started + seconds, most_bytes)
                took = time.monotonic() - started
            return Capture(file.tell(), took, stopped_by, bool(plan.changes))


def _announce(plan: checks.Plan, seconds: float) -> None:
    for each in plan.changes:
        if each.name in plan.left_on:
            say(f"An earlier capture left {each.name} at '{each.during}'. This one restores it.")
        else:
            say(f"For {seconds:g} s, {each.name} changes from '{each.before}' to '{each.during}'.")
    if plan.changes:
        say("The server undoes that by itself, even if this program is killed.")
        say(f"To undo it by hand: {switch.undoing(plan.changes)}")
    else:
        say("The server already logs every statement, so nothing changes.")
    for name in plan.exempt:
        say(f"Warning: {name} sets log_min_duration_statement, so statements will be missing.")


def _copy(
    log: LogFiles, file: IO[bytes], is_on: Callable[[], bool], deadline: float, most_bytes: int
) -> str:
    """Returns what stopped it."""
    try:
        while True:
            is_last = time.monotonic() >= deadline
            for data in log.news():
                if len(data) > (room := most_bytes - file.tell()):
                    file.write(log.whole_records(data[:room]))
                    return "size"
                file.write(data)
            if is_last:
                return "time"
            if not is_on() and time.monotonic() < deadline:
                return "lost connection"
            time.sleep(min(POLL_SECONDS, max(deadline - time.monotonic(), 0)))
    except KeyboardInterrupt:
        return "interrupt"
    except psycopg.OperationalError:
        return "lost connection"


@contextmanager
def _private_file(out: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, which replaces `out` once it is complete."""
    if out.exists() and not out.is_file():
        raise SpoorError(f"nothing was changed, since {out} is not an ordinary file")
    out.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=out.parent, prefix=f"{out.name}.", suffix=".partial")
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:  # noqa: PTH123
            yield file
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
