"""Turns the settings on, in such a way that the server turns them off again by itself.

One connection sends the whole script in a single message: set, reload, wait, restore, reload. The
server answers only at the end, so it does not notice if the client has gone, and runs all of it.
The wait is for a lock that a second connection holds. So it ends as soon as that one lets go or
is lost, and otherwise after the time that was asked for.

The file must keep the new settings throughout: an idle backend reads it only at its next statement.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg import pq

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, value
from pg_spoor.capture.checks import NOTE, Change, saved_settings, with_note
from pg_spoor.capture.manual import RELOAD
from pg_spoor.server.connections import open_connection

# Advisory locks, under the key "spoo". The first marks a capture, and the second its client.
KEY, CAPTURING, ALIVE = 0x73706F6F, 1, 2
# Advisory locks belong to a database, but the settings to the whole server.
CAPTURES = f"""
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = {KEY}
AND objid = {CAPTURING} AND objsubid = 2 AND pid <> pg_backend_pid()
"""
IS_WAITING = f"SELECT count(*) > 0 FROM pg_locks WHERE classid = {KEY} AND NOT granted AND pid = %s"
# Nothing may end these sessions early, send them a message, or put their statements in the log.
QUIET = """
SELECT set_config(name, wanted, FALSE) FROM pg_settings JOIN (VALUES
    ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
    ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
    ('client_connection_check_interval', '0'), ('client_min_messages', 'error'),
    ('log_statement', 'none'), ('log_duration', 'off'), ('log_lock_waits', 'off'),
    ('log_min_duration_statement', '-1'), ('log_min_duration_sample', '-1')
) AS quiet (name, wanted) USING (name)
"""
WAIT = f"""DO $$ BEGIN PERFORM pg_advisory_lock({KEY}, {ALIVE});
EXCEPTION WHEN lock_not_available OR query_canceled THEN NULL; END $$"""
# Before PostgreSQL 17, ALTER SYSTEM takes only a setting that the session knows.
KNOW_NOTE = f"SET {NOTE} = ''"
GRACE_SECONDS, RETRY_SECONDS = 5, 60


def claim(conn: Connection) -> None:
    """Makes this the server's only capture. Do that before reading the settings to restore."""
    conn.execute("SELECT pg_advisory_lock_shared(%s, %s)", [KEY, CAPTURING])
    if value(conn, CAPTURES):
        raise SpoorError("nothing was changed, since another capture is running on this server")


@contextmanager
def switched_on(
    conn: Connection, conninfo: str, changes: Sequence[Change], seconds: float
) -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether the server is still waiting to restore the settings."""
    conn.execute(QUIET)
    if not changes:
        yield lambda: True
        return
    with open_connection(conninfo) as guard:
        if not value(guard, CAPTURES):
            raise SpoorError("nothing was changed, since --db leads to more than one server")
        guard.execute(QUIET)
        guard.execute("SELECT pg_advisory_lock_shared(%s, %s)", [KEY, CAPTURING])
        guard.execute(f"SET lock_timeout = {int(1000 * (seconds + GRACE_SECONDS))}")
        guard.execute(KNOW_NOTE)
        conn.execute("SELECT pg_advisory_lock(%s, %s)", [KEY, ALIVE])
        pid = guard.info.backend_pid

        def is_waiting() -> bool:
            return bool(value(conn, IS_WAITING, [pid]))

        try:
            _send(guard, _script(changes))
            while not is_waiting():
                if _has_answer(guard):
                    raise SpoorError("the server did not take the settings")
                time.sleep(0.01)
            time.sleep(0.1)  # For the reload's signal to reach every backend.
            yield is_waiting
        finally:
            with suppress(psycopg.OperationalError):
                conn.execute("SELECT pg_advisory_unlock(%s, %s)", [KEY, ALIVE])
            failure = _failure(guard)
            guard.close()
            if failure:
                say(f"The server's script stopped: {failure}.")
                _restore(conninfo, changes)


def undoing(changes: Sequence[Change]) -> str:
    return " ".join(_undo(changes))


def _undo(changes: Sequence[Change]) -> list[str]:
    return [*(each.undo for each in reversed(with_note(changes))), RELOAD]


def _script(changes: Sequence[Change]) -> list[str]:
    """ALTER SYSTEM commits at once. The other statements need a COMMIT before it can follow."""
    waiting = ["BEGIN", RELOAD, WAIT, "COMMIT"]
    return [*(each.do for each in with_note(changes)), *waiting, *_undo(changes)]


def _send(guard: Connection, script: Sequence[str]) -> None:
    """psycopg's own pipeline would send each statement by itself."""
    guard.pgconn.enter_pipeline_mode()
    for statement in script:
        guard.pgconn.send_query_params(statement.encode(), None)
    guard.pgconn.pipeline_sync()
    while guard.pgconn.flush():
        time.sleep(0.01)


def _has_answer(guard: Connection) -> bool:
    guard.pgconn.consume_input()
    return not guard.pgconn.is_busy()


def _failure(guard: Connection) -> str | None:
    """Waits for the end of the script, and says what kept the server from it."""
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    try:
        while time.monotonic() < deadline:
            if not _has_answer(guard):
                time.sleep(0.01)
            elif (result := guard.pgconn.get_result()) is None:
                continue
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return None
            elif result.status == pq.ExecStatus.FATAL_ERROR:
                return (result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"?").decode()
    except psycopg.OperationalError:
        return "the connection was lost"
    return "no answer"


def _restore(conninfo: str, changes: Sequence[Change]) -> None:
    """The server may be restarting, so this keeps trying for a while."""
    deadline = time.monotonic() + RETRY_SECONDS
    while True:
        try:
            with open_connection(conninfo) as conn:
                saved = saved_settings(conn)
                pending = [each for each in changes if saved.get(each.name) != each.saved]
                for statement in [KNOW_NOTE, *_undo(pending)]:
                    conn.execute(statement.encode())
            return
        except psycopg.Error as error:
            if not isinstance(error, psycopg.OperationalError) or time.monotonic() > deadline:
                raise SpoorError(
                    f"the settings may not have been restored: {error}\nTo be sure, run these one"
                    f" by one: {undoing(changes)}"
                ) from None
        time.sleep(0.5)
