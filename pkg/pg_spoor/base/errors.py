"""The errors that the driver shows to a user without a traceback."""

import psycopg


def described(error: Exception) -> str:
    """The message and, for a server's error, its detail and hint, a line each."""
    if not isinstance(error, psycopg.Error):
        return str(error)
    parts = [error.diag.message_primary or str(error).strip(), error.diag.message_detail]
    return "\n".join(filter(None, [*parts, error.diag.message_hint]))


class SpoorError(Exception):
    """Something that the user can put right; the message says what."""


class ServerError(SpoorError):
    """The embedded server could not be set up, started or stopped."""


class InstallError(SpoorError):
    """The schema is missing, or cannot be installed or removed."""


class InputError(SpoorError):
    """A file cannot be read as a log."""
