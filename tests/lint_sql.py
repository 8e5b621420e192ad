"""The checks of SQL that sqlfluff cannot make, since it does not read the bodies of functions."""

import re
import subprocess
import sys
from pathlib import Path

from pg_spoor.installation import sources

LONGEST_LINE = 120
PINNED = "SET search_path = pg_catalog, pg_temp"
UNPINNED_PRIVATE_FUNCTION = re.compile(
    r"^(CREATE OR REPLACE FUNCTION spoor\._(?:(?!search_path|^AS ).)*?)^AS ", re.M | re.S
)


def long_lines():
    paths = [*sources.function_files(python=True), *sources.SQL.glob("install/*.sql")]
    return [
        f"{path.resolve()}:{number}: longer than {LONGEST_LINE} columns"
        for path in paths
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1)
        if len(line) > LONGEST_LINE
    ]


def names_that_a_search_path_could_change():
    """A public function must pin its search_path, or qualify every name and operator.

    A private one may do neither, so as to be inlined: it then runs under its caller's pinned path.
    tests/core checks that every PL/pgSQL function is pinned.
    """
    script = "\n".join(map(sources.script, sources.function_files(python=True)))
    script = UNPINNED_PRIVATE_FUNCTION.sub(rf"\1{PINNED} AS ", script)
    options = ["--no-plpgsql", "--ignore-lang", "plpython3u", "--ignore", "PS005"]
    checked = subprocess.run(
        [Path(sys.executable).with_name("pgspot"), *options],
        input=f"{PINNED}; CREATE SCHEMA spoor;\n{script}",
        capture_output=True,
        text=True,
    )
    return [checked.stdout + checked.stderr] if checked.returncode else []


if __name__ == "__main__":
    sys.exit("\n".join(long_lines() + names_that_a_search_path_could_change()) or None)
