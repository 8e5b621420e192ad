"""The errors that the driver shows to a user without a traceback."""


class SpoorError(Exception):
    """Something that the user can put right; the message says what."""


class ServerError(SpoorError):
    """The embedded server could not be set up, started or stopped."""


class InstallError(SpoorError):
    """The schema is missing, or cannot be installed or removed."""


class InputError(SpoorError):
    """A file cannot be read as a log."""
