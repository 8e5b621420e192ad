"""The SQL functions, called from Python."""

import inspect
import json
import keyword
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import psycopg
from psycopg.types.json import Jsonb

from pg_spoor.base import frames
from pg_spoor.base.queries import Connection, Query, Row, procedure_call, query, rows
from pg_spoor.installation.routines import Argument, Routine, declarations, public_routines
from pg_spoor.server.connections import connect_unchecked

if TYPE_CHECKING:
    import sqlalchemy

SQLALCHEMY_DRIVER = re.compile(r"^(postgresql)\+\w+(?=://)")
# The columns in which these functions give a classifier's labels, as text.
LABEL_COLUMNS = {
    "predict_row": ["predict_row"],
    "class_probabilities": ["label"],
    "explain_row": ["label"],
    "accuracy": ["label"],
    "cross_validate": ["label"],
    "confusion_matrix": ["actual", "predicted"],
}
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
        arguments = _converted(function, arguments)
        tables = [name for name, given in arguments.items() if frames.is_frame(given)]
        if not tables:
            found = self._rows(query(function, **arguments))
        else:
            with self._transaction() as conn, ExitStack() as stack:
                for name in tables:
                    table = frames.temporary_table(conn, arguments[name])
                    arguments[name] = stack.enter_context(table)
                built = query(function, **arguments)
                found = rows(conn, built["sql"].encode(), built["params"])
        if function in LABEL_COLUMNS:
            self._type_labels(arguments["model"], found, LABEL_COLUMNS[function])
        return found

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

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        """psycopg's connection in the caller's transaction, or else in one of its own."""
        bind = self._bind
        if isinstance(bind, psycopg.Connection):
            with bind.transaction() if bind.autocommit else nullcontext():
                yield bind
            return
        import sqlalchemy

        with bind.begin() if isinstance(bind, sqlalchemy.Engine) else nullcontext(bind) as conn:
            conn.exec_driver_sql("SELECT 1")  # So that SQLAlchemy knows of the transaction.
            driver = conn.connection.driver_connection
            if not isinstance(driver, psycopg.Connection):
                raise TypeError("a DataFrame as a source needs the driver postgresql+psycopg")
            yield driver

    def _type_labels(self, model: object, found: list[Row], columns: list[str]) -> None:
        """Gives labels the type that they have in the output of predict."""
        cells = [(row, name) for row in found for name in columns if row[name] is not None]
        if not cells:
            return
        (label,) = self._rows(query("_bkm_label_type_of", model=model))
        texts = sorted({row[name] for row, name in cells})
        kind = label["_bkm_label_type_of"].replace("%", "%%")
        cast = f"SELECT given, given::{kind} AS typed FROM unnest(%(texts)s::text[]) AS given"
        casts = self._rows(Query(sql=cast, params={"texts": texts}))
        typed = {row["given"]: row["typed"] for row in casts}
        for row, name in cells:
            row[name] = typed[row[name]]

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


def _converted(function: str, arguments: dict[str, object]) -> dict[str, object]:
    routine = public_routines().get(function)
    types = {argument.name: argument.type for argument in routine.arguments} if routine else {}
    return {name: _as_type(given, types.get(name)) for name, given in arguments.items()}


def _as_type(given: Any, sql_type: str | None) -> object:
    """A row keeps its names, NaN in it is NULL, and events or labels of any type become text."""
    if sql_type == "anyelement":
        if frames.is_frame(given):
            if len(given) != 1:
                raise ValueError(f"expected one row, not {len(given)}: use predict for many")
            (given,) = given.to_dict("records")
        elif frames.is_labelled_series(given):
            given = given.to_dict()
        elif hasattr(given, "_asdict"):
            given = given._asdict()
        row = frames.without_nan(given)
        return Jsonb(row, partial(json.dumps, default=str)) if isinstance(row, list | dict) else row
    if sql_type == "text[]" and isinstance(given, Iterable) and not isinstance(given, str):
        return [_as_text(each) for each in given]
    return _as_text(given) if sql_type == "text" else given


def _as_text(given: object) -> object:
    """As SQL casts it."""
    plain = frames.without_nan(given)
    if isinstance(plain, bool):
        return str(plain).lower()
    return str(plain).removesuffix(".0") if isinstance(plain, int | float) else plain


class _SqlDefault:
    """Stands in a signature for a default that the server supplies."""

    def __init__(self, text: str) -> None:
        self._text = {"NULL": "None", "TRUE": "True", "FALSE": "False"}.get(text, text)

    def __repr__(self) -> str:
        return self._text


def _shape(routine: Routine) -> str:
    is_table = routine.returns.startswith(("TABLE", "SETOF spoor.", "SETOF record"))
    if routine.returns == "record" or declarations()[routine.name]["one_row"]:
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
