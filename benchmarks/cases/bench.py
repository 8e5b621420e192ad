"""A case, and the bench that builds what it needs and runs it."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pg_spoor.base.queries import Connection

HOLE = re.compile(r"\$\{(\w+)\}")
# SQL, or a command line after "$ ", or a function. In text, ${name} is a value or an input's name.
Work = str | Callable[["Bench"], object]


class UnavailableError(Exception):
    """A peer or a data set that this machine lacks."""


@dataclass(frozen=True)
class Case:
    """Work may make the table `result`. `before` runs untimed ahead of each run."""

    work: str
    peer: str = "scan"
    target: float | None = None
    note: str = ""
    before: str = ""
    # Shapes besides the first, if not all of them.
    shapes: Sequence[str] | None = None
    # Public functions that a command calls, and that have no use without it.
    covers: Sequence[str] = ()

    @property
    def subjects(self) -> list[str]:
        if self.work.startswith("$ spoor"):
            return [re.match(r"\$ (spoor [a-z]+)", self.work)[1], *self.covers]
        return list(dict.fromkeys(re.findall(r"\bspoor\.([a-z]\w*)\(", self.work)))

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.subjects[0], self.note]))


@dataclass(frozen=True)
class Suite:
    """Each shape is the work that makes the input `source`. Other inputs are made on first use."""

    shapes: Mapping[str, Work]
    cases: Sequence[Case]
    inputs: Mapping[str, Work] = field(default_factory=dict)
    peers: Mapping[str, Work] = field(default_factory=dict)


@dataclass
class Bench:
    conn: Connection
    conninfo: str
    folder: Path
    size: int
    inputs: Mapping[str, Work]
    made: set[str] = field(default_factory=set)

    def prepare(self, work: Work) -> None:
        """Make the inputs that `work` names."""
        for name in HOLE.findall(work) if isinstance(work, str) else ():
            if name in self.inputs and name not in self.made:
                self.run(self.inputs[name])
                self.made.add(name)
                if self.conn.execute(IS_TABLE, [name]).fetchone():
                    self.conn.execute(f"VACUUM ANALYZE {name}")

    def run(self, work: Work) -> None:
        if callable(work):
            work(self)
            return
        self.prepare(work)
        values = {"size": str(self.size), "folder": str(self.folder), "db": self.conninfo}

        def filled(text: str) -> str:
            return HOLE.sub(lambda hole: values.get(hole[1], hole[1]), text)

        if not work.startswith("$ "):
            self.conn.execute(filled(work).encode(), prepare=False)
            return
        program, *arguments = map(filled, shlex.split(work[2:]))
        start = [sys.executable, "-m", "pg_spoor"] if program == "spoor" else [program]
        try:
            subprocess.run([*start, *arguments], check=True, capture_output=True, cwd=self.folder)
        except FileNotFoundError as error:
            raise UnavailableError(f"{program} is not installed") from error


IS_TABLE = "SELECT 1 FROM pg_class WHERE oid = to_regclass(%s) AND relkind = 'r'"


def select(call: str, *details: object, **options: object) -> Case:
    """A case that computes all the rows of a call, and leaves them on the server."""
    return Case(f"SELECT count(found) FROM spoor.{call} AS found", *details, **options)


def in_each_engine(call: str, peer: str, note: str = "", **targets: float) -> list[Case]:
    return [
        select(
            f"{call[:-1]}, engine => '{engine}')",
            peer,
            targets.get(engine),
            f"{note} in {engine}".strip(),
        )
        for engine in ("python", "sql")
    ]


def filling(call: str, *details: object, **options: object) -> Case:
    return Case(f"CREATE TABLE result AS SELECT * FROM spoor.{call}", *details, **options)
