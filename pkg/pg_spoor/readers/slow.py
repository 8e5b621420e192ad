"""Tells a log that holds only slow statements."""

from collections.abc import Iterator

from pg_spoor.readers.records import Caution


class SlowCheck:
    """A full log has some quick statements; the longer the log, the surer that is."""

    def __init__(self, setting: str) -> None:
        self._setting = setting
        self._count = 0
        self._fastest_ms = float("inf")

    def see(self, duration_ms: float) -> None:
        self._count += 1
        if duration_ms < self._fastest_ms:
            self._fastest_ms = duration_ms

    def cautions(self) -> Iterator[Caution]:
        if self._count and self._fastest_ms >= (1 if self._count >= 50 else 10):
            yield Caution(
                f"it seems to hold only slow statements (the fastest took {self._fastest_ms:,.0f}"
                f" ms), but sessions need them all; set {self._setting} = 0"
            )
