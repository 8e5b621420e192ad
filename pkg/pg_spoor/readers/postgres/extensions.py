"""Statements as pgAudit and auto_explain log them, alone or beside the server's own messages."""

import csv
import html
import re
from collections.abc import Iterable
from itertools import chain, pairwise

from pg_spoor.readers.connections import Connections
from pg_spoor.readers.encoded import json_object, json_text
from pg_spoor.readers.postgres.statements import (
    MOST_BACKENDS,
    STATEMENT,
    Backend,
    Message,
    Messages,
    Statement,
    Statements,
)
from pg_spoor.readers.records import Options, Parsed, Rejected

AUDIT = re.compile(
    r'(?:00000: )?AUDIT: (?:SESSION|OBJECT),(\d+),(\d+),(?:(?:"(?:[^"]|"")*+"|[^,]*+),){4}'
    r'(?:"((?:[^"]|"")*+)"?|([^,]*+))(?:,(?:"((?:[^"]|"")*+)"|([^,]*+)))?'
)
PLAN = re.compile(r"(?:00000: )?duration: (\d{1,12}(?:\.\d+)?) ms  plan:\s*", re.ASCII)
PLAN_START = re.compile(r"\n(?:Query Parameters: |[A-Z][^\n]*?  \((?:cost=|actual ))")
QUICK_MS = 1


def has_quick_statements(messages: Iterable[Message]) -> bool:
    """Whether they show that log_min_duration_statement is 0."""
    found = (STATEMENT.match(each.text) for each in messages if each.severity == "LOG")
    return any(match and match[1] and match[2] and float(match[1]) < QUICK_MS for match in found)


def _plan_field(plan: str, name: str) -> str:
    """Its "Query Text" or "Query Parameters", from a plan in text, JSON, XML or YAML."""
    if plan.startswith("{"):
        return json_text((json_object(plan) or {}).get(name))
    if plan.startswith("<"):
        tag = name.replace(" ", "-")
        return html.unescape(plan.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0])
    text = plan.partition(f"{name}: ")[2]
    if text.startswith('"'):
        return json_text((json_object('{"": ' + text.partition("\n")[0] + "}") or {}).get(""))
    return PLAN_START.split(text, maxsplit=1)[0]


def _parameters(audited: str) -> str | None:
    """As the server itself would list them."""
    if not audited or audited.strip() in ("<not logged>", "<none>"):
        return None
    try:
        values = next(csv.reader([audited]))
    except csv.Error:
        return None
    return ", ".join("$1 = '" + value.replace("'", "''") + "'" for value in values)


def _without_nested_plans(messages: Messages) -> Messages:
    """The plan of a statement within a function is followed by its context."""
    for message, following in pairwise(chain(messages, [None])):
        is_nested = (
            isinstance(message, Message)
            and isinstance(following, Message)
            and (following.severity, following.pid) == ("CONTEXT", message.pid)
            and following.text.startswith(("SQL ", "PL/"))
            and PLAN.match(message.text)
        )
        if message and not is_nested:
            yield message


class StatementsOfExtensions(Statements):
    """A statement that is logged in several ways counts once.

    They come in this order: log_statement, pgAudit, auto_explain, log_min_duration_statement.
    """

    AUDITED, EXPLAINED, TIMED = 1, 2, 3

    def __init__(self, connections: Connections, options: Options) -> None:
        super().__init__(connections, options)
        # By process: its last statement's number, the last way that logged it, and pgAudit's id.
        self._seen: dict[tuple[str, str], tuple[int, int, str]] = {}

    def read(self, messages: Messages) -> Parsed:
        return super().read(_without_nested_plans(messages))

    def _logged(self, backend: Backend, message: Message) -> Statement | Rejected | None:
        key, last = (message.server, message.pid), backend.last
        number, last_way, audit_id = self._seen.get(key, (0, 0, ""))
        if not last or number != last.number:
            last_way = 0 if backend.running else self.TIMED
        parameters = duration_ms = None
        if audit := AUDIT.match(message.text):
            if audit[2] != "1" or (last and audit[1] == audit_id):
                return None  # It is within the last statement, or another of its tables.
            way, text, audit_id = (
                self.AUDITED,
                audit[4] or (audit[3] or "").replace('""', '"'),
                audit[1],
            )
            parameters = _parameters(audit[6] or (audit[5] or "").replace('""', '"'))
        elif plan := PLAN.match(message.text):
            way, duration_ms, explained = self.EXPLAINED, float(plan[1]), message.text[plan.end() :]
            text = _plan_field(explained, "Query Text")
            parameters = _plan_field(explained, "Query Parameters") or None
        elif (
            (own := STATEMENT.match(message.text)) and own[1] and own[2] in ("statement", "execute")
        ):
            way, text, duration_ms = self.TIMED, message.text[own.end() :], float(own[1])
        else:
            if own and own[1] and not own[2] and last and last_way == self.EXPLAINED:
                backend.running, last.run_ms = last, None  # The whole duration replaces the plan's.
                self._seen[key] = last.number, self.TIMED, audit_id
            return super()._logged(backend, message)
        if not text.strip():
            return None
        done = None
        if last and last_way < way and _is_same(last.text, text):
            last.text = max(last.text, text, key=len)
            last.parameters = last.parameters or parameters
            if duration_ms is not None:
                backend.running, last.run_ms = None, duration_ms
            backend.step = "execute"
        elif way == self.TIMED:
            return super()._logged(backend, message)
        else:
            done = self._begin(backend, message, text, None)
            self._logged_count += 1
            backend.step = None
            if backend.running:
                backend.running.parameters = parameters or backend.running.parameters
            if duration_ms is not None:
                self._end(backend, duration_ms)
        if len(self._seen) > MOST_BACKENDS:
            del self._seen[next(iter(self._seen))]
        if backend.last:
            # Each statement in a string of several may be audited, so that way stays open.
            is_part = way == self.AUDITED and last_way == 0 and backend.last is last
            self._seen[key] = backend.last.number, 0 if is_part else way, audit_id
        return done


def _is_same(earlier: str, later: str) -> bool:
    """pgAudit may log only its part of a string of statements, and hides a password."""
    one, other = (text.partition("<REDACTED>")[0].strip("; \n") for text in (earlier, later))
    return one in other or other in one
