"""The known formats, and the choice among them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from pg_spoor.base.errors import InputError
from pg_spoor.readers import mysql, mysql_tables, sqlserver
from pg_spoor.readers.access import aws, combined, custom, haproxy, json_lines, w3c
from pg_spoor.readers.encoded import json_head
from pg_spoor.readers.postgres import stderr, structured, syslog
from pg_spoor.readers.records import Format, Options, Reader
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import events
from pg_spoor.readers.tables.binary import (
    PARQUET_START,
    WORKBOOK_ENTRIES,
    WORKBOOK_STARTS,
    ZIP_START,
    Parquet,
    Workbook,
)
from pg_spoor.readers.tables.delimited import LINES_ABOVE_HEADER
from pg_spoor.readers.tables.rows import plain_name
from pg_spoor.readers.wrappers import prefixes
from pg_spoor.readers.wrappers.unwrapping import Unwrapped, by_stream, layers, unwrapping_reader

# Of formats that account for as many lines, the first is taken.
LOGS = (
    sqlserver.XML,
    structured.JSONLOG,
    structured.CLOUDNATIVEPG,
    structured.CSVLOG,
    json_lines.CADDY,
    json_lines.TRAEFIK,
    json_lines.CLOUDFLARE,
    json_lines.GOOGLE,
    json_lines.NGINX,
    w3c.W3C,
    mysql.SLOW,
    mysql.GENERAL,
    aws.LOAD_BALANCER,
    haproxy.HAPROXY,
    syslog.HEROKU,
    syslog.SYSLOG,
    stderr.STDERR,
    combined.COMBINED,
)
DELIMITED = (sqlserver.TABLE, mysql_tables.TABLE, events.CSV)
FORMATS = {each.name: each for each in (*LOGS, *DELIMITED, events.JSONL)}
# A format with a smaller share of the lines is taken to fit them by chance.
LEAST_SHARE = 0.05
# Any JSON is a table of events, so that counts for less than a log that is written in JSON.
ANY_JSON_WEIGHT = 0.3
OUTDONE_WEIGHT = 0.1
# What the lines of an unknown file look like, and what to do then.
ADVICE = {
    r"\\x00|[\x01-\x08]": "it is not text, or not UTF-8; unpack it, or name its --encoding",
    r"\b(?:GET|POST|HEAD)\b.{1,40}/": "it seems to be an access log; "
    "give the server's LogFormat, log_format or log-format with --log-format",
    r"\b[^\W\d_a-z]{3,} ?:  ": "it seems to be PostgreSQL's in another language; "
    "set lc_messages = 'C'",
    r"(?i)\b(?:select\b.*\bfrom|insert into)\b": "it has SQL in it; load the database server's own "
    "log, or a CSV file with the columns ts, actor and event",
    r"^\s*<": "the only XML that can be read is a SQL Server Profiler trace",
}
OTHER_ADVICE = (
    "save its events as CSV with a header such as ts,actor,event; "
    "or, if it is one of the formats that --help lists, name that with --format"
)


def zipped_sources(path: Path, name: Path, options: Options, cleanup: ExitStack) -> list[Source]:
    """The files in a zip archive, named as if it were a folder. A workbook counts as no archive."""
    with path.open("rb") as file:
        if file.read(len(ZIP_START)) != ZIP_START:
            return []
    try:
        archive = cleanup.enter_context(ZipFile(path))
    except BadZipFile:
        raise InputError("it is damaged or cut short") from None
    if WORKBOOK_ENTRIES & {*archive.namelist()}:
        return []
    reading = options.encoding, options.record_limit
    return [
        Source(Path(f"{name}/{entry.filename}"), *reading, member=(archive, entry))
        for entry in archive.infolist()
        if not (entry.is_dir() or Path(entry.filename).name.startswith("."))
    ]


def source_of(path: Path, options: Options) -> Source:
    with path.open("rb") as file:
        start = file.read(4)
    kind = Parquet if start == PARQUET_START else Workbook if start in WORKBOOK_STARTS else Source
    return kind(path, options.encoding, options.record_limit)


def choose(source: Source, options: Options) -> tuple[Format, Reader]:
    """The file's format, and a reader for it."""
    if isinstance(source, Parquet):
        return events.PARQUET, events.PARQUET.reader(source, options)
    found, layer = _best(list(layers(source)), options)
    if isinstance(layer, Unwrapped):
        return found, unwrapping_reader(layer, found, options)
    source.strict = found.strict_encoding
    return found, found.reader(source, options)


def _best(found_layers: list[Source], options: Options) -> tuple[Format, Source]:
    """The format and layer that account for most lines, and of equals the innermost layer."""
    named = FORMATS[options.format] if options.format else None
    if options.log_format:
        server = haproxy if haproxy.is_log_format(options.log_format) else custom
        named = server.format_of(options.log_format)
    elif options.columns and not named:
        layer = next(
            (each for each in reversed(found_layers) if _has_columns(each.head, options)),
            found_layers[0],
        )
        return events.JSONL if events.JSONL.recognises(layer.head) else events.CSV, layer
    best, best_score = (named, found_layers[0]), 0.0
    for depth, layer in enumerate(found_layers):
        scores = _scores(layer, [named] if named else list(FORMATS.values()))
        for name in _outdone(found_layers[depth + 1 :]) & scores.keys():
            scores[name] *= OUTDONE_WEIGHT
        name = max(scores, key=scores.__getitem__)
        # An export's own columns or keys make a table too, but the log inside is what is meant.
        is_inside_table = best[0] in (events.CSV, events.JSONL) and name not in ("csv", "jsonl")
        if scores[name] and (scores[name] >= best_score - 1e-9 or is_inside_table):
            best, best_score = (named or FORMATS[name], layer), scores[name]
    if best[0]:
        return best[0], best[1]
    if options.log_line_prefix is not None:
        return stderr.STDERR, found_layers[-1]
    if _is_table(found_layers[-1].head):
        return events.CSV, found_layers[0]
    raise InputError(f"its format is unknown: {_advice(found_layers[-1].head)}")


def _outdone(inner_layers: list[Source]) -> set[str]:
    """The formats that pass over any text before a line, and so over a wrapper too."""
    wrappers = [each.wrapper for each in inner_layers if isinstance(each, Unwrapped)]
    names = {"stderr", "combined"} if wrappers else set()
    if wrappers and wrappers[0] in prefixes.PREFIXES:
        names |= {each.name for each in DELIMITED}
    return names | {"syslog", "heroku"} if len(wrappers) > 1 else names


def _scores(layer: Source, formats: Sequence[Format]) -> dict[str, float]:
    """The share of the layer's lines that each format accounts for."""
    scores = dict.fromkeys((each.name for each in formats), 0.0)
    total = sum(bool(line.strip()) for line in layer.head)
    for head in by_stream(layer.head).values():
        size = sum(bool(line.strip()) for line in head)
        # A logged statement can look like a header, so a header must come before any line of a log.
        above = list(takewhile(lambda line: not _is_of_log(line), head[:LINES_ABOVE_HEADER]))
        for each in formats:
            if each in DELIMITED:
                count: float = size * each.recognises(above) * (size > 1 or size == total)
            elif each is events.JSONL:
                count = ANY_JSON_WEIGHT * len(json_head(head))
            else:
                count = min(each.recognises(head), size)
            if count and (len(formats) == 1 or count >= LEAST_SHARE * size):
                scores[each.name] += count / total
    # PostgreSQL cuts its messages to syslog into pieces, which only that format joins.
    if isinstance(layer, Unwrapped) and layer.wrapper is prefixes.SYSLOG and len(formats) > 1:
        scores[stderr.STDERR.name] = 0
    return scores


def _is_of_log(line: str) -> bool:
    return bool(json_head([line])) or any(each.recognises([line]) for each in LOGS)


def _is_table(head: list[str]) -> bool:
    """A line of prose may have commas too, but then others begin with the same word."""
    starts = [re.split(r"\W", line.strip(' "'), maxsplit=1)[0] for line in head]
    is_repeated = any(starts[:1]) and starts.count(starts[0]) > 1 + len(head) / 10
    return events.looks_delimited(head) and not is_repeated


def _has_columns(head: list[str], options: Options) -> bool:
    names = f"_{plain_name(' '.join(line[:20_000] for line in head[:LINES_ABOVE_HEADER]))}_"
    words = (word for name in options.columns.values() for word in plain_name(name).split("_"))
    return all(f"_{word}_" in names for word in words)


def _advice(head: list[str]) -> str:
    lines = [line[:1000] for line in head[:200] if line.strip()]
    for pattern, advice in ADVICE.items():
        if sum(bool(re.search(pattern, line)) for line in lines) > len(lines) / 5:
            return advice
    return OTHER_ADVICE
