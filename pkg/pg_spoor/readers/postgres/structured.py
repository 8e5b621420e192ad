"""Reads csvlog, jsonlog and CloudNativePG's JSON, whose messages come in fields."""

import re
from collections.abc import Iterable

from pg_spoor.readers.encoded import JsonObject, csv_rows, json_head, json_objects, json_text
from pg_spoor.readers.postgres.prefix import SESSION, SEVERITIES, TIME, client_named
from pg_spoor.readers.postgres.reading import postgres_format
from pg_spoor.readers.postgres.statements import FAILURES, Message, Messages
from pg_spoor.readers.records import Options, Rejected
from pg_spoor.readers.source import Source

# The places or keys of: time, process, session, line in the session, severity, text, statement,
# detail, context, user, database, application and kind of process.
# Each release since 8.3 has only added columns to csvlog, at the end.
CSVLOG_COLUMNS = (0, 3, 5, 6, 11, 13, 19, 14, 18, 1, 2, 22, 23)
FEWEST_CSVLOG_COLUMNS = 20
JSONLOG_KEYS = (
    "timestamp pid session_id line_num error_severity message statement "
    "detail context user dbname application_name backend_type"
)
CLOUDNATIVEPG_KEYS = (
    "log_time process_id session_id session_line_num error_severity message query "
    "detail context user_name database_name application_name backend_type"
)
CSVLOG_LINE = re.compile(
    rf'"?{TIME}"?,.{{0,500}}?,"?{SESSION}"?,"?\d+"?,.{{0,300}}?,"?(?:{SEVERITIES})\d?"?,'
)


def _messages(line: int, fields: list[str], server: str = "") -> Messages:
    time, pid, session, count, severity, text, statement, detail, context, *names, kind = fields
    if kind == "parallel worker":  # It only repeats its leader's statement.
        return
    if not (time and pid and severity):
        yield Rejected(line, "the time, process id or severity is missing")
        return
    client = client_named(*names)
    message = Message(
        line, time, pid, severity, text, session or None, count == "1", server, client
    )
    yield message
    if detail:
        yield message._replace(severity="DETAIL", text=detail, first=False)
    if context:
        yield message._replace(severity="CONTEXT", text=context, first=False)
    if statement and severity in FAILURES:
        yield message._replace(severity="STATEMENT", text=statement, first=False)


def _csvlog(lines: Iterable[str], source: Source, _: Options) -> Messages:
    for numbers, row in csv_rows(source, lines):
        if row is None or 0 < len(row) < FEWEST_CSVLOG_COLUMNS:
            yield Rejected(numbers.start, "not a whole record of csvlog")
        elif row:
            row += [""] * 4
            yield from _messages(numbers.start, [row[place] for place in CSVLOG_COLUMNS])


def _jsonlog(lines: Iterable[str], source: Source, _: Options) -> Messages:
    keys = JSONLOG_KEYS.split()
    for found in json_objects(lines):
        if isinstance(found, Rejected):
            yield found
        else:
            yield from _messages(found[0], [json_text(found[1].get(key)) for key in keys])


def _audit_message(audit: JsonObject) -> str:
    """CloudNativePG takes pgAudit's message apart."""
    ids = (json_text(audit.get(key)) for key in ("audit_type", "statement_id", "substatement_id"))
    texts = (json_text(audit.get(key)).replace('"', '""') for key in ("statement", "parameter"))
    return 'AUDIT: {},{},{},,,,,"{}","{}"'.format(*ids, *texts)


def _cloudnativepg(lines: Iterable[str], source: Source, _: Options) -> Messages:
    """Objects without a record are the operator's own messages."""
    keys = CLOUDNATIVEPG_KEYS.split()
    for found in json_objects(lines):
        if isinstance(found, Rejected):
            yield found
        elif isinstance(record := found[1].get("record"), dict):
            if isinstance(audit := record.get("audit"), dict):
                record = record | {"message": _audit_message(audit)}
            fields = [json_text(record.get(key)) for key in keys]
            yield from _messages(found[0], fields, json_text(found[1].get("logging_pod")))


def _count_csvlog(head: list[str]) -> int:
    """A statement may have any lines, so a file that begins as this log accounts for them all."""
    starts = [bool(CSVLOG_LINE.match(line)) for line in head]
    return len(head) if any(starts[:1]) else sum(starts)


def _count_cloudnativepg(head: list[str]) -> int:
    records = json_head(head)
    is_seen = any("logging_pod" in record for record in records)
    return sum("logging_pod" in record or "level" in record for record in records) * is_seen


CSVLOG = postgres_format("csvlog", _count_csvlog, _csvlog)
JSONLOG = postgres_format(
    "jsonlog", lambda head: sum("error_severity" in each for each in json_head(head)), _jsonlog
)
CLOUDNATIVEPG = postgres_format("cloudnativepg", _count_cloudnativepg, _cloudnativepg)
