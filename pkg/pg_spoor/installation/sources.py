"""The SQL files and kernel modules that an install is made of, and the order in which they run."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypedDict

SQL = Path(__file__).parent.parent / "sql"
KERNELS = Path(__file__).parent.parent / "plpython"
# The folders of functions, in the order of their install. Each calls only those before it.
LAYERS = (
    "core",
    "citus",
    "templates",
    "loads",
    "stream",
    "requests",
    "ngrams",
    "classify",
    "embeddings",
    "baskets",
    "sessions",
    "journeys",
    "twins",
    "workload",
    "bots",
    "jobs",
    "transfer",
)
PYTHON_SUFFIX = ".py.sql"
VERSION = metadata.version("pg-spoor")

# Conditions on what the first steps found; see sql/install/.
SQL_PART = "current_setting('spoor.sql_part')::boolean"
PYTHON_PART = "current_setting('spoor.python_part')::boolean"
DROPS_PYTHON = "current_setting('spoor.drops_python')::boolean"
NOT_APPLIED = "NOT (current_setting('spoor.installed')::jsonb -> 'migrations') ? '{}'"

# These name a function without its arguments, so they wait until its outdated forms are dropped.
COMMENT = re.compile(r"^COMMENT ON (?:FUNCTION|PROCEDURE) spoor\.\w+ IS\s+'(?:[^']|'')*';", re.M)
# '@DATA bots/proxies.csv@' stands for the text of that file under sql/.
DATA_FILE = re.compile(r"'@DATA ([\w./-]+)@'")


class Release(TypedDict):
    """What a database records about its installation."""

    version: str
    migrations: list[str]
    fingerprint: str
    extension: bool


@dataclass(frozen=True)
class Step:
    sql: str
    condition: str = "true"


def steps(*, python: bool, extension: bool = False) -> list[Step]:
    """An install or upgrade, which the driver runs and the bundles spell out."""
    functions = [
        Step(script(path), PYTHON_PART if path.name.endswith(PYTHON_SUFFIX) else SQL_PART)
        for path in function_files(python)
    ]
    return [
        Step(f"SET LOCAL spoor.release = '{json.dumps(release(extension=extension))}'"),
        Step(f"SET LOCAL spoor.wants_python = {python}"),
        Step(script(SQL / "install/begin.sql")),
        # An extension requires PL/Python in its control file, and cannot create it.
        *([Step(script(SQL / "install/python.sql"))] if python and not extension else []),
        Step(script(SQL / "install/plan.sql")),
        Step(script(SQL / "install/lock.sql"), SQL_PART),
        *(Step(script(path), NOT_APPLIED.format(path.stem)) for path in migrations()),
        Step(script(SQL / "install/make_room.sql"), SQL_PART),
        *(Step(COMMENT.sub("", step.sql), step.condition) for step in functions),
        Step(script(SQL / "install/finish.sql"), SQL_PART),
        Step(script(SQL / "install/settings.sql"), SQL_PART),
        Step(script(SQL / "install/drop_python.sql"), DROPS_PYTHON),
        *(
            Step("\n".join(comments), step.condition)
            for step in functions
            if (comments := COMMENT.findall(step.sql))
        ),
        Step(script(SQL / "install/end.sql")),
    ]


def release(*, extension: bool = False) -> Release:
    names = [path.stem for path in migrations()]
    return Release(
        version=VERSION, migrations=names, fingerprint=fingerprint(), extension=extension
    )


def migrations() -> list[Path]:
    return sorted((SQL / "migrations").glob("*.sql"))


def function_files(python: bool) -> list[Path]:
    """By layer; a folder's own files come before its subfolders'. `.py.sql` needs PL/Python."""
    files = [
        path
        for path in SQL.glob("*/**/*.sql")
        if path.parent not in (SQL / "install", SQL / "migrations")
        and (python or not path.name.endswith(PYTHON_SUFFIX))
    ]
    return sorted(files, key=lambda path: (layer(path), len(path.parts), path))


def layer(path: Path) -> int:
    """A file's place in LAYERS. A folder that is not listed is an error, so none is skipped."""
    return LAYERS.index(path.relative_to(SQL).parts[0])


def script(path: Path) -> str:
    """A file's SQL, with the kernels' source, data files and the checksum where it asks."""
    text = DATA_FILE.sub(_data_literal, path.read_text(encoding="utf-8"))
    if "@CHECKSUM@" in text:
        text = text.replace("@CHECKSUM@", script(SQL / "install/checksum.sql"))
    if "@KERNEL_" not in text:
        return text
    digest = hashlib.sha256(_kernel_modules().encode()).hexdigest()[:20]
    return text.replace("@KERNEL_DIGEST@", digest).replace('"@KERNEL_MODULES@"', _kernel_modules())


def fingerprint() -> str:
    """Changes whenever anything that is installed changes."""
    scripts = map(script, migrations() + function_files(python=True))
    return hashlib.sha256("".join(scripts).encode()).hexdigest()


def _data_literal(match: re.Match[str]) -> str:
    """A string literal, free of dollar signs so that it cannot end a function body."""
    text = (SQL / match[1]).read_text(encoding="utf-8")
    return "E'" + text.replace("\\", "\\\\").replace("'", "''").replace("$", "\\x24") + "'"


@cache
def _kernel_modules() -> str:
    """A Python dict literal, free of dollar signs so that it cannot end a function body."""
    modules = {
        path.relative_to(KERNELS).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(KERNELS.glob("spoor_kernels/**/*.py"))
    }
    return json.dumps(modules).replace("$", "\\x24")
