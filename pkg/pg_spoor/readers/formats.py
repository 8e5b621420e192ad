"""The known formats, and the choice among them."""

import re
from dataclasses import replace
from itertools import takewhile

from pg_spoor.base.errors import InputError
from pg_spoor.readers import mysql, sqlserver
from pg_spoor.readers.access import aws, combined, custom, json_lines, w3c
from pg_spoor.readers.postgres import stderr, structured, syslog
from pg_spoor.readers.records import Format, Options, Reader
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import events
from pg_spoor.readers.tables.rows import LINES_ABOVE_HEADER

# Within each group, the first that fits is taken.
STRUCTURED = (
    sqlserver.XML,
    structured.JSONLOG,
    structured.CLOUDNATIVEPG,
    structured.CSVLOG,
    json_lines.CADDY,
    json_lines.TRAEFIK,
    json_lines.NGINX,
    events.JSONL,
)
DELIMITED = (sqlserver.TABLE, events.CSV)
PLAIN = (
    w3c.W3C,
    mysql.SLOW,
    mysql.GENERAL,
    aws.LOAD_BALANCER,
    combined.COMBINED,
    syslog.HEROKU,
    syslog.SYSLOG,
    stderr.STDERR,
)
FORMATS = {each.name: each for each in (*STRUCTURED, *DELIMITED, *PLAIN)}


def choose(source: Source, options: Options) -> tuple[Format, Source, Reader]:
    """The file's format, the file as that format decodes it, and a reader for it."""
    found = _format(source.head, options)
    if found.strict_encoding:
        source = replace(source, strict=True)
    return found, source, found.reader(source, options)


def _format(head: list[str], options: Options) -> Format:
    if "".join(head[:1]).startswith("PK\3\4"):
        raise InputError("it is a workbook or a zip archive; save it as CSV, or unpack it")
    if options.log_format:
        return custom.CUSTOM
    if options.format:
        return FORMATS[options.format]
    if options.columns:
        return events.JSONL if events.JSONL.recognises(head) else events.CSV
    # A logged statement can look like a header, so a header must come before any line of a log.
    above = list(takewhile(lambda line: not _first(PLAIN, [line]), head[:LINES_ABOVE_HEADER]))
    if found := _first(STRUCTURED, head) or _first(DELIMITED, above) or _first(PLAIN, head):
        return found
    if options.log_line_prefix is not None:
        return stderr.STDERR
    if re.match(r"\s*\[\s*\{", "".join(head[:3])):
        raise InputError("it is one JSON array; save it with an object a line, as by jq -c '.[]'")
    if events.looks_delimited(head):
        return events.CSV
    raise InputError(
        f"it is in none of the known formats ({', '.join(FORMATS)}); name one with --format, "
        "or give the server's --log-format or --log-line-prefix"
    )


def _first(formats: tuple[Format, ...], head: list[str]) -> Format | None:
    return next((each for each in formats if each.recognises(head)), None)
