"""Errors that reach the SQL caller with their own SQLSTATE."""


class KernelError(Exception):
    sqlstate = "22023"  # invalid_parameter_value

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class BadData(KernelError):
    sqlstate = "22000"  # data_exception


class LimitExceeded(KernelError):
    sqlstate = "54000"  # program_limit_exceeded


class DamagedModel(KernelError):
    sqlstate = "XX001"  # data_corrupted

    def __init__(self, fault: str) -> None:
        super().__init__(f"the stored model is damaged: {fault}", "Train it again.")
