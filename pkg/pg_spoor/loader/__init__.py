"""Streams logs into a table by COPY, leaving out what was loaded before."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection
from pg_spoor.loader import spelling
from pg_spoor.loader.contents import Contents
from pg_spoor.loader.copies import refuse_copies
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input, blamed_on, open_inputs, open_sources
from pg_spoor.loader.overlap import known_runs
from pg_spoor.loader.reading import as_remembered, to_remember
from pg_spoor.loader.results import Loaded, LoadedFile, Respelled
from pg_spoor.loader.servers import server_of
from pg_spoor.loader.target import Target
from pg_spoor.loader.templates import Templates
from pg_spoor.loader.transfer import Transfer
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import ACCESS_LOG, EVENT_TABLE, QUERY_LOG, Options

__all__ = ["Loaded", "LoadedFile", "load"]


def load(
    conn: Connection,
    paths: Sequence[Path],
    table: str,
    options: Options,
    *,
    to_analyze: bool = False,
) -> Loaded:
    """Append the files' events to `table`, which is created if need be. It is all or nothing.

    With `to_analyze`, the table will only be analysed, next and on this connection.
    """
    with ExitStack() as cleanup:
        sources = open_sources(paths, options, cleanup)
        cleanup.enter_context(conn.transaction())
        target = Target(conn, table)
        history = History(conn, target.name, options.source)
        # The ids of deleted rows are not given out again.
        target.last_id = max([target.last_id, *((ids.upper or 1) - 1 for ids in history.all_ids)])
        inputs = open_inputs(sources, remembered := as_remembered(options, history), options)
        layout = inputs[0].reader.layout
        if history.kind not in (None, layout.name):
            raise InputError(
                f"the table {target.name} is for another kind of input ({history.kind}) than "
                f"{inputs[0].path} ({layout.name}); name another with --table"
            )
        for file in inputs:
            target.fit(file.reader.layout)
        rules: Sequence[str] = list(filter(None, remembered.path_rules))
        if history.kind and not (history.templates or remembered.path_rules):
            rules = spelling.rules_in_use(conn, target, layout)
        templates = spelling.templates_used(layout, replace(remembered, path_rules=rules))
        is_outdated = history.kind and templates != history.templates
        respelled = Respelled()
        if is_outdated:
            respelled = spelling.respell(conn, target, history, layout, rules)
        contents, last_id = Contents(inputs[0], target, history), target.last_id
        warm_up = to_analyze and layout.name != EVENT_TABLE.name
        # An analysis needs an access log's lines only to tell its files apart.
        keeps_lines = not (to_analyze and layout.name == ACCESS_LOG.name and len(inputs) == 1)
        with target.writing(Templates(conn, rules), warm_up, keeps_lines):
            files = _transfer(inputs, target, history, contents)
        _require_events(inputs, files)
        target.finish()
        if layout.name != EVENT_TABLE.name and not options.again:
            refuse_copies(conn, target, history.loads, last_id)
        reading = {**to_remember(inputs), "compared": contents.compared}
        history.save(layout.name, bytes(contents.digests), reading, templates)
    opened = {each.path for each in inputs}
    empty = [
        LoadedFile(path, "empty", warnings=["it is empty"]) for path in paths if path not in opened
    ]
    return Loaded(layout, files + empty, respelled)


def _transfer(
    inputs: list[Input], target: Target, history: History, contents: Contents
) -> list[LoadedFile]:
    files = []
    connections: dict[str, Connections] = {}
    for file in inputs:
        with blamed_on(file.path):
            if any(load.marks is None for load in history.loads):
                target.wait()
            runs = known_runs(file, history)
            transfer = Transfer(file, runs, target, contents.judge(file))
            files.append(transfer.result)
            if transfer.is_unchanged:
                connections.clear()
                continue
            server = ""
            if file.reader.layout.name == QUERY_LOG.name:
                repeats = bool(runs) or contents.knows_some(file)
                server = runs[0].load.outline.server if runs else server_of(file, repeats, history)
                if repeats or server not in connections:
                    # Known lines name their connections again, as they did when they were new.
                    actors = target.actors(file.start if repeats else None)
                    connections[server] = Connections(actors, server)
            transfer.run(connections.get(server) or Connections(), history, server)
            contents.check(transfer.result.events)
    return files


def _require_events(inputs: list[Input], files: list[LoadedFile]) -> None:
    """Among rotated logs, one from a quiet day is no fault."""
    any_event = any(file.events or file.earlier for file in files)
    for given, file in zip(inputs, files, strict=True):
        if file.events or file.earlier:
            continue
        if any_event and not file.rejected:
            file.warn(given.format.if_empty)
            continue
        reasons = [f"line {line}: {reason}" for line, reason in file.rejections[:1]]
        why = "; ".join([*reasons, given.format.if_empty])
        raise InputError(f"{file.path}, read as {file.format}, has no event: {why}")
