"""What a load read, added and rejected."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pg_spoor.base.wording import counted
from pg_spoor.readers.records import Layout, Rejected

LISTED_REJECTIONS = 100


@dataclass
class LoadedFile:
    """`events` counts the new events, and `earlier` those that the table already had."""

    path: Path
    format: str
    events: int = 0
    earlier: int = 0
    rejected: int = 0
    rejections: list[Rejected] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def reject(self, rejected: Rejected) -> None:
        self.rejected += 1
        if self.rejected <= LISTED_REJECTIONS:
            self.rejections.append(rejected)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def notes(self) -> list[str]:
        notes = [f"{self.path}:{line}: rejected: {reason}" for line, reason in self.rejections]
        if unlisted := self.rejected - len(self.rejections):
            notes.append(f"{self.path}: rejected {counted(unlisted, 'more line')}")
        if self.earlier:
            notes.append(f"{self.path}: {counted(self.earlier, 'event')} already loaded")
        return notes + [f"{self.path}: warning: {warning}" for warning in self.warnings]


@dataclass(frozen=True)
class Retemplated:
    """The earlier rows whose event was made again, and those that keep an edited one."""

    changed: int = 0
    edited: int = 0
    saved_in: str | None = None

    def notes(self) -> Iterator[str]:
        if self.changed:
            yield (
                f"The templates have changed, and with them the event of "
                f"{counted(self.changed, 'earlier row')}; train this table's models again."
            )
        if self.saved_in:
            yield f"Their events so far are in the column {self.saved_in}, which you may drop."
        if self.edited:
            yield f"Left as it is: the event of {counted(self.edited, 'row')} that you edited."


@dataclass(frozen=True)
class Loaded:
    layout: Layout
    files: list[LoadedFile]
    retemplated: Retemplated = Retemplated()
    # Of an event table: the columns that gave the time, the actor and the event.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def events(self) -> int:
        return sum(file.events for file in self.files)

    @property
    def rejected(self) -> int:
        return sum(file.rejected for file in self.files)

    def __str__(self) -> str:
        event = "new event" if any(file.earlier for file in self.files) else "event"
        total = f"Read {counted(self.events, event)}; rejected {counted(self.rejected, 'line')}."
        notes = [note for file in self.files for note in file.notes()]
        if used := columns_in_words(self.columns):
            notes.append(f"Took {used}.")
        return "\n".join([*notes, *self.retemplated.notes(), total])


def columns_in_words(columns: Mapping[str, Sequence[str]]) -> str:
    """Those that do not go without saying, as in "actor from user_id or else device_id"."""
    return ", ".join(
        f"{part} from {' or else '.join(names)}"
        for part, names in columns.items()
        if list(names) not in ([], [part])
    )
