"""Puts PostgreSQL's log messages together into one event for each statement."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from pg_spoor.readers.connections import Connections
from pg_spoor.readers.postgres.prefix import Client, client_named
from pg_spoor.readers.records import (
    Caution,
    Event,
    Execution,
    Options,
    Parsed,
    Rejected,
)
from pg_spoor.readers.times import BAD_TIME, server_time

STATEMENT = re.compile(
    r"(?:00000: )?(?:duration: (\d{1,12}(?:\.\d+)?) ms(?:  |\s*\Z))?"
    r"(?:(statement|execute fetch|execute|parse|bind)"
    r"(?: (?:from )?([^\n]*?))??:(?: |\Z|(?=\n))|\Z)",
    re.ASCII,
)
CONNECTION = re.compile(r"(?:00000: )?(?:connection (?:received|authorized)|disconnection): ")
AUTHORIZED = re.compile(
    r"authorized: user=(\S+)(?: database=(\S+))?"
    r"(?: application_name=(.*?)(?: (?:SSL enabled|GSS) \(.*)?$)?"
)
# In the DETAIL of a statement, or in the CONTEXT of its error.
PARAMETERS = re.compile(r'(?:[Pp]|(?:unnamed portal|portal "[^"]*") with p)arameters: (?=\$1 = )')
PARAMETER = re.compile(r"\$\d+ = (?:NULL|('[^']*+(?:''[^']*+)*+)'?)")
# Of one process: prepared statements that have not run yet, and portals that may be fetched from.
MOST_PREPARED = 100
MOST_PORTALS = 8
# Past this, the process that has been silent longest is taken to have ended.
MOST_BACKENDS = 20_000
NOT_ALL = Caution(
    "most statements seem to be missing from it, but sessions need them all; "
    "set log_min_duration_statement = 0"
)
FAILURES = ("ERROR", "FATAL", "PANIC")
# Errors after which what looks like a name in the statement may be a value that lacks its quotes.
MALFORMED = re.compile(
    r"(?:\w{5}: )?(?:syntax error|unterminated |trailing junk|zero-length|missing FROM-clause"
    r"|column (?!\S+ of relation).* does not exist|invalid value for parameter|cannot use column)"
)
# Errors that come before the server has looked up every name, and a name that may be a value.
UNCHECKED = re.compile(r"(?:\w{5}: )?(?:current transaction is aborted|.* does not exist)")
BARE_OPERAND = re.compile(
    r"(?i)(?:[=>]|\blike\s|\bin\s*\()\s*+(?!(?:true|false|null|default|select|any|case|current_\w+)\b)"
    r'(?:[^\W\d]\w*+|"[^"]*+")(?![.\']|\s*\()'
)
WORKER_FAILED = re.compile(r"(?:00000: )?.{0,30}parallel worker.{0,20} \(PID (\d+)\) exited")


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
    client: Client = Client()


Messages = Iterator[Message | Rejected | Caution]


@dataclass(slots=True)
class Statement:
    """An event to which later messages may add. `name` is that of its prepared form and portal."""

    number: int
    line: int
    ts: datetime | None
    actor: str
    text: str
    client: Client
    name: str | None
    plan_ms: float | None
    parameters: str | None
    run_ms: float | None = None
    malformed: bool = False
    prepared: bool = False
    error: str | None = None

    def fail(self, error: str) -> None:
        self.error = error.partition("\n")[0]
        self.malformed = bool(
            MALFORMED.match(error) or (UNCHECKED.match(error) and BARE_OPERAND.search(self.text))
        )

    def event(self) -> Event:
        total = None if self.run_ms is None else round(self.run_ms + (self.plan_ms or 0), 6)
        values = _values(self.parameters) if self.parameters else None
        outcome = self.malformed, self.prepared, self.error
        failed = self.error is not None
        execution = Execution(total, self.plan_ms, values, failed, *self.client, *outcome)
        return Event(self.number, self.line, self.ts, self.actor, self.text, execution)


def _values(parameters: str) -> list[str | None]:
    return [each[1:].replace("''", "'") if each else None for each in PARAMETER.findall(parameters)]


@dataclass(slots=True)
class Bind:
    """The parse and bind before an execute. With log_duration alone, their `text` is not logged."""

    steps_ms: list[float] = field(default_factory=list)
    text: str | None = None
    parameters: str | None = None
    prepared: bool = False


@dataclass(slots=True)
class Backend:
    """What one process has begun and not ended."""

    # As its connection's message names it.
    client: Client | None = None
    # The text and duration of each parse, by the statement's name, until its first bind.
    parsed: dict[str, tuple[str, float]] = field(default_factory=dict)
    bind: Bind = field(default_factory=Bind)
    last: Statement | None = None
    # Earlier statements with portals of their own, by name.
    portals: dict[str, Statement] = field(default_factory=dict)
    # A statement or fetch logged as it began, whose duration or error may follow.
    running: Statement | None = None
    # The step that the last message told of, or "error". Lines such as DETAIL belong to it.
    step: str | None = None
    error: str = ""  # What the last one said.

    def replace_last(self, statement: Statement) -> Statement | None:
        """Returns a statement to which nothing more can be added."""
        done, self.last = self.last, statement
        if done and done.name and "/" in done.name:
            name, portal = done.name, done
            done = self.portals.pop(name, None)
            self.portals[name] = portal
            if len(self.portals) > MOST_PORTALS:
                return self.portals.pop(next(iter(self.portals)))
        return done

    def events(self) -> list[Event]:
        return [each.event() for each in (*self.portals.values(), self.last) if each]


class Statements:
    def __init__(self, connections: Connections, options: Options) -> None:
        self._connections = connections
        self._time = lru_cache(maxsize=16)(lambda text: server_time(text, options.timezone))
        self._backends: dict[tuple[str, str], Backend] = {}
        self._numbers = itertools.count(1)
        # Statements with their text, and durations that belong to none of them.
        self._logged_count = self._stray_count = 0

    def read(self, messages: Messages) -> Parsed:
        backends = self._backends
        for message in messages:
            if not isinstance(message, Message):
                yield message
                continue
            key = message.server, message.pid
            backend = backends.pop(key, None) or Backend()
            is_connection = message.severity == "LOG" and CONNECTION.match(message.text)
            if message.first or is_connection:
                yield from backend.events()
                login = AUTHORIZED.search(message.text) if is_connection else None
                backend = Backend(client_named(*login.groups()) if login else None)
                self._connections.close(message.pid, message.session, message.server)
            backends[key] = backend
            if done := self._take(backend, message):
                yield done.event() if isinstance(done, Statement) else done
            if len(backends) > MOST_BACKENDS:
                yield from backends.pop(next(iter(backends))).events()
        for backend in backends.values():
            yield from backend.events()
        any_event = next(self._numbers) > 1
        if any_event and (not self._logged_count or self._stray_count > self._logged_count):
            yield NOT_ALL

    def _take(self, backend: Backend, message: Message) -> Statement | Rejected | None:
        severity = message.severity
        if severity == "LOG":
            return self._logged(backend, message)
        if severity in FAILURES:
            backend.step, backend.error = "error", message.text[:1000]
            if backend.running and severity == "ERROR":
                backend.running.fail(backend.error)
        elif severity == "STATEMENT" and backend.step == "error":
            return self._failed(backend, message)
        elif severity in ("DETAIL", "CONTEXT") and PARAMETERS.match(message.text):
            if backend.step in ("bind", "error"):
                backend.bind.parameters = message.text
            elif backend.step == "execute" and backend.last:
                backend.last.parameters = message.text
        return None

    def _logged(self, backend: Backend, message: Message) -> Statement | Rejected | None:
        if backend.step == "error":
            backend.running, backend.bind = None, Bind()
        if not (match := STATEMENT.match(message.text)):
            backend.step = None
            # A parallel worker logs its leader's statement with its own error.
            if worker := WORKER_FAILED.match(message.text):
                self._backends.pop((message.server, worker[1]), None)
            return None
        duration, step, name = match.groups()
        duration_ms = float(duration) if duration else None
        backend.step = step
        if step in ("statement", "execute"):
            if step == "statement":
                backend.bind = Bind()
            self._logged_count += 1
            done = self._begin(backend, message, message.text[match.end() :], name)
            if duration_ms is not None:
                self._end(backend, duration_ms)
            return done
        if step == "execute fetch":
            is_last = backend.last and backend.last.name == name
            backend.running = backend.last if is_last else backend.portals.get(name)
            if duration_ms is not None:
                self._end(backend, duration_ms)
        elif duration_ms is not None and step is None and backend.running:
            self._end(backend, duration_ms)
        elif duration_ms is not None:
            self._plan(backend, step, name or "", message.text[match.end() :], duration_ms)
        return None

    def _plan(
        self, backend: Backend, step: str | None, name: str, text: str, duration_ms: float
    ) -> None:
        """With log_duration alone, the durations of a parse and a bind do not say what they are."""
        backend.running = None
        if step == "parse":
            if len(backend.parsed) >= MOST_PREPARED:
                backend.parsed.clear()
            backend.parsed[name], backend.bind = (text, duration_ms), Bind()
        elif step == "bind":
            parsed_text, parse_ms = backend.parsed.pop(name.partition("/")[0], (None, 0))
            if parsed_text == text:
                backend.bind = Bind([parse_ms, duration_ms], text)
            else:
                backend.bind = Bind([duration_ms], text, prepared=not name.startswith("<unnamed>"))
        else:
            earlier = backend.bind.steps_ms
            self._stray_count += len(earlier) > 1
            backend.bind = Bind([*earlier[-1:], duration_ms])

    def _end(self, backend: Backend, duration_ms: float) -> None:
        if running := backend.running:
            running.run_ms = (running.run_ms or 0) + duration_ms
            backend.running = None

    def _failed(self, backend: Backend, message: Message) -> Statement | Rejected | None:
        """A statement that fails has no duration, so it may appear only beside its error."""
        done = None
        # A log that is being written may end within the text.
        if not (backend.running and backend.running.text.startswith(message.text)):
            done = self._begin(backend, message, message.text, None)
        if backend.running:
            backend.running.fail(backend.error)
            backend.running.parameters = backend.running.parameters or backend.bind.parameters
        backend.running = backend.step = backend.bind.parameters = None
        return done

    def _begin(
        self, backend: Backend, message: Message, text: str, name: str | None
    ) -> Statement | Rejected | None:
        # A log that is sampled may have one statement's bind and then another's execute.
        bind = backend.bind if (backend.bind.text or text).startswith(text) else Bind()
        backend.running, backend.bind = None, Bind()
        try:
            ts = None if message.time is None else self._time(message.time)
        except ValueError:
            backend.step = None
            return Rejected(message.line, f"{BAD_TIME}, or its zone needs --timezone")
        actor = self._connections.actor(message.pid, message.session, message.server)
        client = message.client
        if backend.client:
            client = Client(*(new or old for new, old in zip(client, backend.client, strict=True)))
        plan_ms = round(sum(bind.steps_ms), 6) if bind.steps_ms else None
        backend.running = Statement(
            *(next(self._numbers), message.line, ts, actor, text, client, name),
            *(plan_ms, bind.parameters),
            prepared=bind.prepared,
        )
        return backend.replace_last(backend.running)
