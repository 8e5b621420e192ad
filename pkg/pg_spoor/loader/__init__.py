"""Adds the new events of some files to a table.

`load` opens the files (`inputs`), the table (`target`) and the record of its loads (`history`), and
applies the options that the table remembers (`remembered`, `retemplating`). Then `adding` takes
each file through these steps:

1. `inputs` looks for the file's *base*: an earlier load whose whole file this one begins with.
2. `scanning` reads the events after the base. `staging` holds them in a temporary file, with a
   digest of each. An event's *place* is its index there.
3. `repeats` chooses the earlier loads that the file repeats, and `matching` finds the events that
   those have. `released` does both for loads by 0.2.1 and before.
4. `servers` names a query log's connections, and `writer` sends the new rows with their templates.
5. `recording` makes the file's entry in the history, which replaces the loads that it repeats.

An event is *open* if later lines may complete it, as with a half-written line or a connection's
last statement. Its digest may then change, so the history also keeps how its text begins. All
other events are *closed*.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection
from pg_spoor.loader.adding import Adder
from pg_spoor.loader.history import History
from pg_spoor.loader.inputs import Input, blamed_on, open_inputs, open_sources
from pg_spoor.loader.remembered import as_remembered, id_columns, to_remember
from pg_spoor.loader.results import Loaded, LoadedFile
from pg_spoor.loader.retemplating import retemplate, templates_used
from pg_spoor.loader.target import Target
from pg_spoor.loader.templates import Templates
from pg_spoor.loader.writer import Writer
from pg_spoor.readers.records import Layout, Options

__all__ = ["Loaded", "LoadedFile", "load"]


def load(
    conn: Connection,
    paths: Sequence[Path],
    table: str,
    options: Options,
    *,
    left_empty: Collection[str] = (),
    before_reading: Callable[[Layout], object] = lambda layout: None,
) -> Loaded:
    """Append the files' events to `table`, which is created if need be. It is all or nothing.

    The columns in `left_empty` are not filled, unless the templates are made from them.
    `before_reading` may start other work on the connection, which is idle while a file is read.
    """
    with ExitStack() as cleanup:
        sources, left_out = open_sources(paths, options, cleanup)
        cleanup.enter_context(conn.transaction())
        target = Target(conn, table)
        history = History(conn, target.name, options.source)
        remembered = as_remembered(options, history)
        inputs = open_inputs(sources, remembered, options)
        layout = inputs[0].reader.layout
        target.fit(inputs, history)
        templates = templates_used(layout, remembered)
        retemplated = retemplate(target, history, layout, templates)
        writer = Writer(target, Templates(conn, templates.path_rules), left_empty)
        adder = Adder(target, history, writer, inputs[0])
        files = []
        before_reading(layout)
        for file in inputs:
            with blamed_on(file.path):
                files.append(adder.add(file))
        _require_events(inputs, files)
        ids = id_columns(inputs, history)
        if any(file.events for file in files):
            target.link_visitors(**ids)
        target.finish()
        reading = {**to_remember(inputs), "compared": adder.compared, **ids}
        history.save(layout.name, reading, asdict(templates))
    return Loaded(layout, files + left_out, retemplated, inputs[0].reader.columns_used)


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
