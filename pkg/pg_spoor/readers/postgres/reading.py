"""What the formats of PostgreSQL's logs share: from a file's messages to its events."""

from collections.abc import Callable, Iterable
from itertools import chain, groupby

from pg_spoor.readers.backwards import backwards, is_newest_first
from pg_spoor.readers.batches import parsing_reader
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.postgres.extensions import StatementsOfExtensions, has_quick_statements
from pg_spoor.readers.postgres.statements import Message, Messages, Statements
from pg_spoor.readers.records import QUERY_LOG, Format, Options, Parsed, Reader
from pg_spoor.readers.source import Source

IF_EMPTY = "it holds no statement; set log_min_duration_statement = 0, and lc_messages = 'C'"


def postgres_format(
    name: str,
    recognises: Callable[[list[str]], int],
    messages: Callable[[Iterable[str], Source, Options], Messages],
) -> Format:
    def reader(source: Source, options: Options) -> Reader:
        first = [each for each in messages(source.head, source, options) if type(each) is Message]
        newest_first = is_newest_first(message.time for message in first[:200])
        # Where the server logs every statement itself, an extension can only repeat them.
        kind = Statements if has_quick_statements(first) else StatementsOfExtensions

        def read(lines: Iterable[str], connections: Connections) -> Parsed:
            found = messages(lines, source, options)
            return kind(connections, options).read(_oldest_first(found) if newest_first else found)

        return parsing_reader(QUERY_LOG, read, options, resumable=not newest_first)

    return Format(name, recognises, reader, IF_EMPTY)


def _oldest_first(messages: Messages) -> Messages:
    """The messages that one record gave stay in their order."""
    records = groupby(messages, key=lambda message: getattr(message, "line", 0))
    return chain.from_iterable(backwards(list(record) for _, record in records))
