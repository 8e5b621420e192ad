"""Streams logs into a table by COPY, leaving out what the table already has."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input, blamed_on, open_inputs
from pg_spoor.loader.overlap import known_lines
from pg_spoor.loader.results import Loaded, LoadedFile
from pg_spoor.loader.target import Target
from pg_spoor.loader.transfer import Transfer
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import QUERY_LOG, Options

__all__ = ["Loaded", "LoadedFile", "load"]


def load(conn: Connection, paths: Sequence[Path], table: str, options: Options) -> Loaded:
    """Append the files' events to `table`, which is created if need be. It is all or nothing."""
    with ExitStack() as cleanup:
        inputs = open_inputs(paths, options, cleanup)
        layout = inputs[0].reader.layout
        with conn.transaction():
            target = Target(conn, table, options.path_rules)
            history = History(conn, target.name)
            for kind in {each.kind for each in history.loads} - {layout.name}:
                raise InputError(
                    f"the table {target.name} is for another kind of input ({kind}) than "
                    f"{inputs[0].path} ({layout.name}); name another with --table"
                )
            files = _transfer(inputs, target, history)
            _require_events(inputs, files)
            target.finish()
    opened = {each.path for each in inputs}
    empty = [
        LoadedFile(path, "empty", warnings=["it is empty"]) for path in paths if path not in opened
    ]
    return Loaded(layout, files + empty)


def _transfer(inputs: list[Input], target: Target, history: History) -> list[LoadedFile]:
    files = []
    connections = None
    for file in inputs:
        target.fit(file.reader.layout)
        with blamed_on(file.path):
            known = known_lines(file, history)
            if known and known[0].is_same_file:
                earlier = known[0].load.outline.events
                files.append(LoadedFile(file.path, file.format.name, earlier=earlier))
                connections = None
                continue
            if file.reader.layout.name != QUERY_LOG.name:
                connections = Connections()
            elif known or not connections:
                # Known lines name their connections again, as they did when they were new.
                connections = Connections(target.actors(file.beginning.earliest if known else None))
            transfer = Transfer(file, known, target)
            transfer.run(connections, history)
            files.append(transfer.result)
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
