"""Makes a call on the embedded server, and writes its model and outputs back."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql

from pg_spoor.base.errors import SpoorError, described
from pg_spoor.base.queries import Connection, Row, call, call_into, result, value
from pg_spoor.local import tables
from pg_spoor.local.workspace import Workspace

VERSION = "SELECT (SELECT version FROM spoor.models WHERE name = %s)"
FULL_NAME = "SELECT (pg_identify_object('pg_class'::regclass, %s::regclass, 0)).identity"
# The other server waits while this machine computes. Compiling would only slow its small queries.
WHILE_WAITING = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off"


def run(
    remote: Connection,
    workspace: Workspace,
    function: str,
    arguments: Mapping[str, object],
    into: str | None = None,
) -> list[Row]:
    """The call's rows or, with `into`, their number. All is one transaction of `remote`."""
    extras = {"into": into} if into else {}

    def compute(local: Connection) -> list[Row]:
        # Tables are now named in full.
        given = {name: plan["arguments"][name] for name in arguments}
        if into:
            return [{"rows": call_into(local, plan["arguments"]["into"], function, **given)}]
        return call(local, function, **given)

    with waiting_transaction(remote):
        plan = result(remote, "local_plan", action=function, arguments={**arguments, **extras})
        found, version = carry_out(remote, workspace, plan, compute)
    return [with_version(row, version) for row in found]


@contextmanager
def borrowed_table(remote: Connection, name: str, columns: Collection[str]) -> Iterator[Connection]:
    """A connection to the embedded server on which `name` is a copy of some of a table."""
    with Workspace() as workspace, workspace.borrowed_by(remote) as local:
        with waiting_transaction(remote):
            table = value(remote, FULL_NAME, [name])
            tables.copy_in(remote, local, table, columns)
        path = sql.Identifier(tables.schema_of(local, table))
        local.execute(sql.SQL("SET LOCAL search_path = {}").format(path))
        yield local


@contextmanager
def waiting_transaction(remote: Connection) -> Iterator[None]:
    with remote.transaction():
        remote.execute(WHILE_WAITING)
        yield


def carry_out(
    remote: Connection, workspace: Workspace, plan: Row, compute: Callable[[Connection], Any]
) -> tuple[Any, int | None]:
    """What `compute` gives, and the number on `remote` of any new version of the model."""
    model = plan["model"]
    with workspace.borrowed_by(remote) as local:
        _copy_inputs(remote, local, plan)
        before = value(local, VERSION, [model])
        try:
            with local.transaction():
                found = compute(local)
        except psycopg.errors.UndefinedColumn as error:
            raise SpoorError(_with_all_columns(remote, local, plan, error)) from None
        for output in plan["outputs"]:
            # A job whose new model is rejected writes none.
            if value(local, "SELECT to_regclass(%s) IS NOT NULL", [output]):
                _publish(local, remote, output, plan["arguments"].get("replace", False))
        if value(local, VERSION, [model]) == before:
            return found, None
        exported = result(local, "export_model", model=model)
        return found, result(remote, "_local_import", model=model, exported=exported)


def with_version(summary: Row, version: int | None) -> Row:
    """The embedded server numbered the version without knowing the earlier ones."""
    return summary | {"version": version} if version and "version" in summary else summary


def _copy_inputs(remote: Connection, local: Connection, plan: Row) -> None:
    if plan["reads_model"]:
        exported = result(remote, "export_model", model=plan["model"])
        call(local, "import_model", model=plan["model"], exported=exported)
    for schema, kind in plan["types"]:
        tables.copy_type(remote, local, schema, kind)
    for table in plan["tables"]:
        tables.copy_in(remote, local, table["name"], table["columns"], table["empty_columns"])
    for table in plan["tables"]:
        _copy_record(remote, local, table["name"])
    for output in plan["outputs"]:
        tables.create_schema_of(local, output)


def _publish(local: Connection, remote: Connection, output: str, replace: object) -> None:
    draft = sql.Identifier(tables.schema_of(local, output), f"spoor_{uuid.uuid4().hex}")
    tables.copy_out(local, remote, output, draft)
    call(remote, "_publish_table", draft=draft.as_string(), target=output, replace=replace)
    _copy_record(local, remote, output)


def _copy_record(reader: Connection, writer: Connection, table: str) -> None:
    if made := result(reader, "_local_record", sessions=table):
        call(writer, "_local_record", sessions=table, made=made)


def _with_all_columns(
    remote: Connection, local: Connection, plan: Row, error: psycopg.Error
) -> str:
    """The hint lists a table's columns, and the copy has only some."""
    message = described(error)
    for name in (table["name"] for table in plan["tables"]):
        copied, whole = (
            f"Its columns are {', '.join(each['name'] for each in tables.describe(conn, name))}."
            for conn in (local, remote)
        )
        if message.startswith(f"{name} "):
            return message.replace(copied, whole)
    return message
