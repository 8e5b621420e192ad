"""Reads SQL Server Profiler's traces: its XML, or a table saved as CSV."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from xml.parsers import expat

import pyarrow as pa

from pg_spoor.base.errors import InputError
from pg_spoor.readers.batches import parsing_reader
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import (
    QUERY_LOG,
    Event,
    Execution,
    Format,
    Options,
    Parsed,
    Reader,
    Rejected,
)
from pg_spoor.readers.source import Record, Source, in_chunks
from pg_spoor.readers.tables import delimited
from pg_spoor.readers.tables.dates import Dates
from pg_spoor.readers.times import BAD_TIME

LAYOUT = replace(QUERY_LOG, template="sqlserver")
CLASSES = {
    "10": "RPC:Completed",
    "11": "RPC:Starting",
    "12": "SQL:BatchCompleted",
    "13": "SQL:BatchStarting",
    "14": "Audit Login",
    "40": "SQL:StmtStarting",
    "41": "SQL:StmtCompleted",
}
# A trace may show one statement several times. Of each family, the first class that it has counts.
FAMILIES = (
    ("SQL:BatchCompleted", "SQL:BatchStarting", "SQL:StmtCompleted", "SQL:StmtStarting"),
    ("RPC:Completed", "RPC:Starting"),
)
TEXT_COLUMNS = ("query", "textdata")
# Drivers prepare a statement once, and then run it by the number that the server gave it.
PREPARE = re.compile(
    r"(?i)\s*declare\s+@\w+\s+int\s+set\s+@\w+\s*=\s*(\d+)\s[^']*?sp_(?:cursor)?prep(?:exec|are)\s"
    r"(?:\s*@\w+\s+output\s*,)+\s*(?:N?'(?:[^']|'')*+'|NULL)\s*,\s*N?'((?:[^']|'')*+)'"
)
EXECUTE = re.compile(r"(?i)(?:^|\n)\s*exec\s+sp_(?:cursor)?execute\s+(\d+)")
ARGUMENT = re.compile(r",\s*(?:N?'((?:[^']|'')*+)'|([^,\s]++))")
MOST_PREPARED = 100_000
# A trace nests five deep, and has under a hundred kinds of column.
DEEPEST_XML = 20
MOST_COLUMNS = 500
LONGEST_TAG = 20_000

# Each event's line, and its columns by their names in lower case.
Trace = Iterator[tuple[int, dict[str, str]] | Rejected]


def _reader(trace: Callable[[Iterable[str]], Trace], source: Source, options: Options) -> Reader:
    def column(name: str) -> Iterator[str]:
        found = (each for each in trace(source.lines()) if not isinstance(each, Rejected))
        return (row.get(name, "") for _, row in found)

    present = {CLASSES.get(_whole(name), name) for name in {*column("eventclass")}}
    wanted = {next((name for name in family if name in present), "") for family in FAMILIES} | {""}
    dates = Dates(lambda: (pa.array(some) for some in in_chunks(column("starttime"))), options)
    return parsing_reader(
        LAYOUT,
        lambda lines, links: _events(trace(lines), links, wanted, dates),
        options,
        resumable=False,
    )


class Prepared:
    """The statements that each connection has prepared, by their numbers."""

    def __init__(self) -> None:
        self._statements: dict[tuple[str, str], str] = {}

    def resolve(self, actor: str, text: str) -> tuple[str, list[str | None] | None]:
        """For a call by number, the statement that it runs and its values. Else the text itself."""
        if prepared := PREPARE.match(text):
            if len(self._statements) >= MOST_PREPARED:
                del self._statements[next(iter(self._statements))]
            self._statements[actor, prepared[1]] = prepared[2].replace("''", "'")
        elif (call := EXECUTE.search(text, 0, 500)) and (actor, call[1]) in self._statements:
            values = [
                None if bare.upper() == "NULL" else bare or quoted.replace("''", "'")
                for quoted, bare in ARGUMENT.findall(text, call.end())
            ]
            return self._statements[actor, call[1]], values or None
        return text, None


def _events(trace: Trace, connections: Connections, wanted: set[str], dates: Dates) -> Parsed:
    numbers, prepared = itertools.count(1), Prepared()
    for found in trace:
        if isinstance(found, Rejected):
            yield found
            continue
        line, row = found
        kind, spid = row.get("eventclass", ""), _whole(row.get("spid", "")) or "all"
        kind, server = CLASSES.get(_whole(kind), kind), _name(row, "servername") or ""
        if kind == "Audit Login" and not row.get("eventsubclass", "").startswith("2"):
            # Subclass 2 is a pooled connection that is used again.
            connections.close(spid, server=server)
        if kind not in wanted:
            continue
        text = next(filter(None, map(row.get, TEXT_COLUMNS)), "NULL")
        try:
            start, end = (dates.read(row.get(name, "")) for name in ("starttime", "endtime"))
        except ValueError:
            yield Rejected(line, BAD_TIME)
            continue
        duration_ms = (end - start) / timedelta(milliseconds=1) if start and end else None
        if kind and re.fullmatch(r"\d{1,15}", duration := _whole(row.get("duration", ""))):
            duration_ms = int(duration) / 1000
        if text == "NULL":
            yield Rejected(line, "the statement's text is missing")
        else:
            actor = connections.actor(spid, server=server)
            text, parameters = prepared.resolve(actor, text)
            execution = Execution(
                duration_ms,
                parameters=parameters,
                failed=row.get("error", "")[:1] in ("1", "2"),  # 0 is OK, 1 Error and 2 Abort.
                db_user=_name(row, "loginname") or _name(row, "ntusername"),
                database=_name(row, "databasename"),
                application=_name(row, "applicationname"),
            )
            yield Event(next(numbers), line, end or start, actor, text, execution)


def _whole(cell: str) -> str:
    """A whole number without what a spreadsheet adds, as in 1,500, 12.0 or 1.2E+01."""
    text = cell.strip()
    if re.fullmatch(r"\d{1,3}(?:[,.'\s]\d{3}){1,4}", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"\d{1,15}(?:\.\d{1,15})?(?:[eE]\+?\d\d?)?", text):
        return str(round(float(text)))
    return text


def _name(row: dict[str, str], column: str) -> str | None:
    return None if (name := row.get(column, "").strip()) in ("", "NULL") else name


class XmlTrace:
    """Streams the Event elements, each of which holds a Column element for each value."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._done: list[tuple[int, dict[str, str]]] = []
        self._line = self._depth = 0
        self._row: dict[str, str] = {}
        self._column: tuple[str, Record] | None = None
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype

    def read(self, lines: Iterable[str]) -> Trace:
        fed = 0
        try:
            for line in lines:
                # Profiler writes references to control characters, which XML forbids.
                line = re.sub(r"&#x(?:0?[0-8BCEF]|1[0-9A-F]);", " ", line)
                self._parser.Parse(line + "\n")
                # The parser reads an unfinished tag or comment again with each line.
                fed += len(line.encode()) + 1
                if fed - self._parser.CurrentByteIndex > LONGEST_TAG:
                    raise InputError("it has a tag or comment far longer than any in a trace")
                yield from self._done
                self._done.clear()
        except expat.ExpatError as error:
            raise InputError(f"it is not valid XML: {error}") from None
        try:
            self._parser.Parse("", True)
        except expat.ExpatError as error:
            yield Rejected(error.lineno, "the trace is cut short")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > DEEPEST_XML:
            raise InputError(f"its XML nests over {DEEPEST_XML} deep, which no trace does")
        if len(self._row) > MOST_COLUMNS:
            raise InputError(f"an event in it has over {MOST_COLUMNS} columns")
        name = attributes.get("name", "")
        if tag == "Event":
            self._line, self._row = self._parser.CurrentLineNumber, {"eventclass": name or "?"}
        elif tag == "Column" and self._line:
            self._column = name.lower(), Record(self._source, self._line, "")

    def _text(self, text: str) -> None:
        if self._column:
            self._column[1].add(text)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if tag == "Column" and self._column:
            self._row.setdefault(self._column[0], str(self._column[1]))
            self._column = None
        elif tag == "Event" and self._line:
            self._done.append((self._line, self._row))
            self._line = 0

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError("it has a DOCTYPE, which no trace has")


def _is_trace_header(names: list[str]) -> bool:
    joined = {name.replace("_", "") for name in names}
    return {"starttime", "spid"} <= joined and not joined.isdisjoint(TEXT_COLUMNS)


def _table_reader(source: Source, options: Options) -> Reader:
    table = delimited.table(source, _is_trace_header)
    if not _is_trace_header(table.names):
        raise InputError("a trace needs the columns starttime, spid, and query or textdata")
    names = [name.replace("_", "") for name in table.names]

    def trace(lines: Iterable[str]) -> Trace:
        for row in table.rows(lines):
            yield (
                row
                if isinstance(row, Rejected)
                else (row[0], dict(zip(names, row[1], strict=True)))
            )

    return _reader(trace, source, options)


TRACE_START = re.compile(r"\s*+(?:<\?xml[^>]*>\s*)?(?:<!.*?)?<TraceData")
NO_STATEMENT = "it holds no statement; trace SQL:BatchCompleted and RPC:Completed"
XML = Format(
    "sqlserver-xml",
    lambda head: len(head) if TRACE_START.match("".join(head[:20]), 0, 20_000) else 0,
    lambda source, options: _reader(lambda lines: XmlTrace(source).read(lines), source, options),
    NO_STATEMENT,
)
TABLE = Format(
    "sqlserver-table",
    lambda head: any(_is_trace_header(each.names) for each in delimited.headers(head)),
    _table_reader,
    NO_STATEMENT,
    strict_encoding=True,
)
