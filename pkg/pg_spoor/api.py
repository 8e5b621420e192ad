"""The SQL functions, called from Python."""

import inspect
import keyword
import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

import psycopg

from pg_spoor.base.queries import Connection, Query, Row, procedure_call, query, rows
from pg_spoor.installation.routines import Argument, Routine, public_routines
from pg_spoor.server.connections import connect_unchecked

if TYPE_CHECKING:
    import sqlalchemy

SQLALCHEMY_DRIVER = re.compile(r"^(postgresql)\+\w+(?=://)")
# These always return one row, as do those that train, update or write an output.
ONE_ROW = {"bkm_m_step", "create_job", "cross_entropy", "evaluate_sessions", "event_columns"}
SHAPES = {
    "nothing": "Returns None.",
    "value": "Returns the value.",
    "values": "Returns a list of values.",
    "row": "Returns the row, as a dict.",
    "rows": "Returns a list of dicts.",
}


class Spoor:
    """Every public function, procedure and view of the schema `spoor` is a method.

    `bind` is a connection string, a psycopg connection, or a SQLAlchemy engine or connection.
    Without one it is SPOOR_DB, or else the embedded server. On a connection, calls join the
    caller's transaction. Otherwise each call commits.
    """

    def __init__(
        self, bind: "str | Connection | sqlalchemy.Engine | sqlalchemy.Connection | None" = None
    ) -> None:
        self._own: Connection | None = None
        if bind is None or isinstance(bind, str):
            conninfo = os.environ.get("SPOOR_DB", "") if bind is None else bind
            bind = self._own = connect_unchecked(SQLALCHEMY_DRIVER.sub(r"\1", conninfo))
        self._bind = bind

    def close(self) -> None:
        """Close the connection, if this object opened it."""
        if self._own:
            self._own.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def call(self, function: str, /, **arguments: object) -> list[Row]:
        """Call any function of the schema, and return its rows."""
        return self._rows(query(function, **arguments))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...

    def _rows(self, call: Query) -> list[Row]:
        if isinstance(self._bind, psycopg.Connection):
            return rows(self._bind, call["sql"].encode(), call["params"])
        import sqlalchemy

        bind = self._bind
        with bind.begin() if isinstance(bind, sqlalchemy.Engine) else nullcontext(bind) as conn:
            result = conn.exec_driver_sql(call["sql"], call["params"])
            return [dict(row) for row in result.mappings()]

    def _run_procedure(self, call: Query) -> None:
        """A procedure commits as it goes, so it cannot be in a transaction."""
        bind = self._bind
        if isinstance(bind, psycopg.Connection):
            bind.execute(call["sql"].encode(), call["params"], prepare=False)
            return
        import sqlalchemy

        if isinstance(bind, sqlalchemy.Engine):
            with bind.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
                conn.exec_driver_sql(call["sql"], call["params"])
        else:
            bind.exec_driver_sql(call["sql"], call["params"])


class _SqlDefault:
    """Stands in a signature for a default that the server supplies."""

    def __init__(self, text: str) -> None:
        self._text = {"NULL": "None", "TRUE": "True", "FALSE": "False"}.get(text, text)

    def __repr__(self) -> str:
        return self._text


def _shape(routine: Routine) -> str:
    is_table = routine.returns.startswith(("TABLE", "SETOF spoor.", "SETOF record"))
    is_summary = routine.name.startswith(("train_", "update_")) or any(
        argument.name == "output" for argument in routine.arguments
    )
    if routine.returns == "record" or (is_table and (is_summary or routine.name in ONE_ROW)):
        return "row"
    if is_table or routine.form == "view":
        return "rows"
    if routine.returns == "void":
        return "nothing"
    return "values" if routine.returns.startswith("SETOF") else "value"


def _shaped(found: list[Row], shape: str) -> object:
    if shape == "rows":
        return found
    if shape == "row":
        return found[0] if found else None
    values = [value for row in found for value in row.values()]
    return values if shape == "values" else values[0] if shape == "value" else None


def _parameter(argument: Argument) -> inspect.Parameter:
    return inspect.Parameter(
        argument.name + "_" * keyword.iskeyword(argument.name),
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=_SqlDefault(argument.default) if argument.default else inspect.Parameter.empty,
    )


def _method(routine: Routine) -> Callable[..., object]:
    parameters = [_parameter(argument) for argument in routine.arguments]
    sql_names = {p.name: a.name for p, a in zip(parameters, routine.arguments, strict=True)}
    signature, shape = inspect.Signature(parameters), _shape(routine)

    def method(self: Spoor, /, *positional: object, **named: object) -> object:
        try:
            bound = signature.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(f"{routine.name}(): {error}") from None
        arguments = {sql_names[name]: given for name, given in bound.arguments.items()}
        if routine.form == "procedure":
            self._run_procedure(procedure_call(routine.name, **arguments))
            return None
        if routine.form == "view":
            listing = f"SELECT * FROM spoor.{routine.name} ORDER BY 1"
            return self._rows(Query(sql=listing, params={}))
        return _shaped(self.call(routine.name, **arguments), shape)

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__, method.__qualname__ = routine.name, f"Spoor.{routine.name}"
    method.__doc__ = f"{routine.comment}\n\n{SHAPES[shape]}"
    method.__dict__["__signature__"] = inspect.Signature([receiver, *parameters])
    return method


for _routine in public_routines().values():
    setattr(Spoor, _routine.name, _method(_routine))
