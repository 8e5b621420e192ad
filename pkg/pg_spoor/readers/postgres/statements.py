"""Puts PostgreSQL's log messages together into one event for each statement."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import (
    QUERY_LOG,
    Caution,
    Event,
    Format,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.slow import SlowCheck
from pg_spoor.readers.source import Source
from pg_spoor.readers.times import BAD_TIME, server_time

STATEMENT = re.compile(
    r"(?:00000: )?(?:duration: (\d{1,12}(?:\.\d+)?) ms(?:  |\s*\Z))?"
    r"(?:(statement|execute fetch|execute|parse|bind)(?: [^\n]*?)??:(?: |\Z|(?=\n))|\Z)",
    re.ASCII,
)
CONNECTION = re.compile(r"(?:00000: )?(?:connection (?:received|authorized)|disconnection): ")
# Past this, the process that has been silent longest is taken to have ended.
MOST_BACKENDS = 20_000
NOT_ALL = Caution(
    "most statements seem to be missing from it, but sessions need them all; "
    "set log_min_duration_statement = 0"
)
FAILURES = ("ERROR", "FATAL", "PANIC")


class Message(NamedTuple):
    """`first` marks the first message of a process. `server` tells several servers apart."""

    line: int
    time: str | None
    pid: str
    severity: str
    text: str
    session: str | None = None
    first: bool = False
    server: str = ""


Messages = Iterator[Message | Rejected | Caution]


def postgres_format(
    name: str,
    recognises: Callable[[list[str]], bool],
    messages: Callable[[Iterable[str], Source, Options], Messages],
) -> Format:
    def reader(source: Source, options: Options) -> Reader:
        def read(lines: Iterable[str], connections: Connections) -> Records:
            return Statements(connections, options).read(messages(lines, source, options))

        return Reader(QUERY_LOG, read)

    if_empty = "it holds no statement; set log_min_duration_statement = 0, and lc_messages = 'C'"
    return Format(name, recognises, reader, if_empty)


@dataclass(slots=True)
class Backend:
    """What one process has begun and not ended."""

    # The durations of the last parse and bind, which count towards the next execute.
    steps_ms: list[float] = field(default_factory=list)
    # A statement logged as it began, whose duration or error may follow in a later message.
    running: Event | None = None
    failed: bool = False

    def finish(self, duration_ms: float | None = None) -> Iterator[Event]:
        if self.running:
            total = None if duration_ms is None else round(duration_ms + sum(self.steps_ms), 6)
            yield (*self.running, total)
            self.running, self.steps_ms = None, []


class Statements:
    def __init__(self, connections: Connections, options: Options) -> None:
        self._connections = connections
        self._zone = options.timezone
        self._backends: dict[tuple[str, str], Backend] = {}
        self._numbers = itertools.count(1)
        # Statements with their text, and durations that belong to none of them.
        self._logged_count = self._stray_count = 0
        self._slow = SlowCheck("log_min_duration_statement")

    def read(self, messages: Messages) -> Records:
        for message in messages:
            if not isinstance(message, Message):
                yield message
                continue
            key = message.server, message.pid
            backend = self._backends.pop(key, None) or Backend()
            if message.first or (message.severity == "LOG" and CONNECTION.match(message.text)):
                yield from backend.finish()
                backend = Backend()
                self._connections.close(message.pid, message.session, message.server)
            if message.severity == "LOG":
                yield from self._logged(backend, message)
            elif message.severity in FAILURES:
                backend.failed = True
            elif message.severity == "STATEMENT" and backend.failed:
                yield from self._failed(backend, message)
            if backend.running or backend.steps_ms or backend.failed:
                self._backends[key] = backend
            if len(self._backends) > MOST_BACKENDS:
                yield from self._backends.pop(next(iter(self._backends))).finish()
        for backend in self._backends.values():
            yield from backend.finish()
        yield from self._slow.cautions()
        any_event = next(self._numbers) > 1
        if any_event and (not self._logged_count or self._stray_count > self._logged_count):
            yield NOT_ALL

    def _logged(self, backend: Backend, message: Message) -> Records:
        if backend.failed:
            yield from backend.finish()
        backend.failed = False
        if not (match := STATEMENT.match(message.text)):
            return
        duration, step = float(match[1] or 0), match[2]
        if step in ("statement", "execute"):
            yield from backend.finish()
            if step == "statement":
                backend.steps_ms = []
            yield from self._begin(backend, message, message.text[match.end() :])
            self._logged_count += 1
            if match[1]:  # Only a statement that log_statement left out comes with its duration.
                self._slow.see(duration)
                yield from backend.finish(duration)
        elif step is None and match[1] and backend.running:
            yield from backend.finish(duration)
        elif step != "execute fetch" and match[1]:
            yield from backend.finish()
            self._stray_count += not step and len(backend.steps_ms) > 1
            backend.steps_ms = [*backend.steps_ms[-1:], duration]

    def _failed(self, backend: Backend, message: Message) -> Records:
        """A statement that fails has no duration, so it may appear only beside its error."""
        backend.failed = False
        # A log that is being written may end within the text.
        if not (backend.running and backend.running[4].startswith(message.text)):
            yield from backend.finish()
            yield from self._begin(backend, message, message.text)
        yield from backend.finish()

    def _begin(self, backend: Backend, message: Message, text: str) -> Iterator[Rejected]:
        try:
            ts = None if message.time is None else server_time(message.time, self._zone)
        except ValueError:
            yield Rejected(message.line, f"{BAD_TIME}, or its zone needs --timezone")
            return
        actor = self._connections.actor(message.pid, message.session, message.server)
        backend.running = (next(self._numbers), message.line, ts, actor, text)
