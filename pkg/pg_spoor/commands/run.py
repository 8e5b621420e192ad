"""spoor run"""

import difflib
import json
import textwrap
from pathlib import Path

import click
from tabulate import tabulate

from pg_spoor.base.queries import Connection, Row, call, call_into, procedure_call
from pg_spoor.commands import db_option, local_option
from pg_spoor.installation.routines import Argument, Routine, public_routines
from pg_spoor.local import calls
from pg_spoor.local.workspace import Workspace
from pg_spoor.server.connections import connect


@click.command("run")
@click.argument("function")
@click.argument("pairs", nargs=-1, metavar="NAME=VALUE...")
@local_option
@click.option("--read", multiple=True, metavar="NAME=FILE", help="Take a value from a file.")
@click.option("--into", metavar="TABLE", help="Put the returned rows into this new table.")
@click.option("--json", "as_json", is_flag=True, help="Print each row as a line of JSON.")
@db_option
def command(
    function: str,
    pairs: tuple[str, ...],
    local: bool,
    read: tuple[str, ...],
    into: str | None,
    as_json: bool,
    db: str | None,
) -> None:
    """Call a SQL function with named arguments, and print its rows.

    The VALUE NULL is no value. Write a list as a,b,c or in JSON.
    """
    routine = _routine(function.removeprefix("spoor."))
    arguments = _arguments(routine, pairs, read)
    with connect(db) as conn, Workspace() as workspace:
        if local:
            found = calls.run(conn, workspace, routine.name, arguments, into)
        else:
            found = _run_on_server(conn, routine, arguments, into)
    if routine.returns != "void":
        _show(found, as_json)


def _run_on_server(
    conn: Connection, routine: Routine, arguments: Row, into: str | None
) -> list[Row]:
    if into and routine.returns == "void":
        raise click.UsageError(f"{routine.name} returns no rows for --into")
    if routine.form == "procedure":
        built = procedure_call(routine.name, **arguments)
        conn.execute(built["sql"].encode(), built["params"])
        return []
    with conn.transaction():
        if into:
            return [{"rows": call_into(conn, into, routine.name, **arguments)}]
        return call(conn, routine.name, **arguments)


def _routine(name: str) -> Routine:
    known = {key: each for key, each in public_routines().items() if each.form != "view"}
    if name not in known:
        close = ", ".join(difflib.get_close_matches(name, known))
        advice = f"did you mean {close}?" if close else "docs/reference.md lists them"
        raise click.UsageError(f"there is no function {name}; {advice}")
    return known[name]


def _arguments(routine: Routine, pairs: tuple[str, ...], files: tuple[str, ...]) -> Row:
    """Checked here, so that a slip shows before anything is copied."""
    declared = {argument.name: argument for argument in routine.arguments}
    given: Row = {}
    for place, pair in enumerate(pairs + files):
        name, equals, text = pair.partition("=")
        if not equals or text.startswith(">"):
            raise _misuse(routine, f"write an argument as NAME=VALUE, not {pair!r}")
        if name not in declared:
            raise _misuse(routine, f"{routine.name} has no argument {name!r}")
        if name in given:
            raise _misuse(routine, f"{name} is given twice")
        given[name] = _value(declared[name], text if place < len(pairs) else _text_of(text))
    if missing := [n for n, each in declared.items() if each.default is None and n not in given]:
        raise _misuse(routine, f"{routine.name} needs {' and '.join(missing)}")
    return given


def _text_of(file: str) -> str:
    try:
        return Path(file).expanduser().read_text(encoding="utf-8-sig").removesuffix("\n")
    except UnicodeError:
        raise click.UsageError(f"{file} is not UTF-8 text") from None


def _misuse(routine: Routine, fault: str) -> click.UsageError:
    signature = f"{routine.name}({', '.join(map(str, routine.arguments))})"
    lines = textwrap.fill(signature, 100, subsequent_indent="    ")
    return click.UsageError(f"{fault}\n\n{lines}\n\n{routine.comment}")


def _value(argument: Argument, text: str) -> object:
    """Text, which the server reads as the argument's type, but for NULL, lists and rows."""
    if text in ("NULL", "null"):
        return None
    is_array = argument.type.endswith("[]")
    if argument.type in ("anyelement", "jsonb") or (is_array and text.startswith("[")):
        try:
            parsed = json.loads(text)
        except ValueError as error:
            raise click.UsageError(f"{argument.name} is not valid JSON: {error}") from None
        if not is_array:
            return parsed if argument.type == "anyelement" else text
        items = [None if item is None else str(item) for item in parsed]
    elif is_array and not text.startswith("{"):
        items = [item.strip() for item in text.split(",")] if text else []
    else:
        return text
    return items


def _show(found: list[Row], as_json: bool) -> None:
    if as_json:
        for row in found:
            click.echo(json.dumps(row, default=str, ensure_ascii=False))
    elif len(found) == 1 and len(found[0]) > 1:
        width = max(map(len, found[0]))
        for name, cell in found[0].items():
            click.echo(f"{name:{width}}  {_cell(cell)}".rstrip())
    elif found and len(found[0]) == 1 and "rows" not in found[0]:
        # Bare, so that an export can be sent to a file.
        click.echo("\n".join(_cell(cell) for row in found for cell in row.values()))
    elif found:
        cells = [[_cell(cell) for cell in row.values()] for row in found]
        click.echo(tabulate(cells, headers=list(found[0]), disable_numparse=True))


def _cell(cell: object) -> str:
    if isinstance(cell, dict | list):
        return json.dumps(cell, default=str, ensure_ascii=False)
    return "" if cell is None else str(cell)
