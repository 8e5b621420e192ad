"""The invariants of every report, checked through the command and through SQL.

| Invariant            | Meaning                                                                   |
| Nothing from nothing | Data with nothing planted gets no finding, influence, change or block.    |
| Planted is first     | One planted cause is found, and leads.                                    |
| One answer           | A file, its table, a user's own table and the file newest first agree.    |
| Any pace             | A clock ten times faster or slower gives the same requests.               |
| Bystanders           | An unrelated visitor, application or outlier changes no other verdict.    |
| Missing rows         | A sampled log is called so, and nothing that needs every row is claimed.  |
| Any width            | Long values, many distinct values and one huge actor work.                |
"""

import itertools
import json

import pytest
from click.testing import CliRunner

from pg_spoor import cli


@pytest.fixture
def run(db):
    """Runs the command in this process, which spares each call the start of Python."""

    def run(*arguments):
        arguments = [*map(str, arguments), "--db", db.info.dsn]
        result = CliRunner().invoke(cli.spoor, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes a generated input to a new file."""
    numbers = itertools.count()
    return lambda generated: generated.write(tmp_path / f"input-{next(numbers)}")


@pytest.fixture
def analyze(run, tmp_path):
    """The summary.json of `spoor analyze`, with the report's folder under "folder"."""
    numbers = itertools.count()

    def analyze(*arguments):
        folder = tmp_path / f"report-{next(numbers)}"
        run("analyze", *arguments, "--out", folder)
        return json.loads((folder / "summary.json").read_text()) | {"folder": folder}

    return analyze
