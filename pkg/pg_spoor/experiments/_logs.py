"""Loads an experiment's files, and checks that they are of the kind that it needs."""

from collections.abc import Sequence
from pathlib import Path

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

LOG = "pg_temp.experiment_log"


def load_log(conn: Connection, files: Sequence[Path]) -> list[str]:
    """Fill LOG, and return the names of its columns."""
    load(conn, files, LOG, Options())
    return [column.name for column in conn.execute(f"TABLE {LOG} LIMIT 0").description or ()]


def load_access_log(conn: Connection, files: Sequence[Path]) -> None:
    if not {"ip", "path", "status"} <= set(load_log(conn, files)):
        raise InputError(
            f"{files[0].name} is not a web server's access log;"
            " name one, or name no file to use a generated log"
        )
