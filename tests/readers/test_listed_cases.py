"""Small logs that were once misread, each with a condition that holds of its table."""

import json

import click
import pytest
from support import INPUTS

from pg_spoor.base.queries import value
from pg_spoor.commands.load import input_options
from pg_spoor.loader import load


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["logs", "exports"])
def test_each_listed_log_is_read_as_it_should_be(db, folder):
    @click.command()
    @input_options
    def run(files, options):
        load(db, files, "t", options)

    failures = {}
    for case in map(json.loads, (INPUTS / folder / "cases.jsonl").read_text().splitlines()):
        try:
            run([str(INPUTS / folder / case["file"]), *case["options"]], standalone_mode=False)
            if value(db, f"SELECT {case['holds']}") is not True:
                failures[case["file"]] = db.execute("SELECT * FROM t ORDER BY id").fetchall()
        except Exception as error:
            failures[case["file"]] = error
        db.execute("DROP TABLE IF EXISTS t")
    assert not failures, "\n".join(f"{name}: {found}" for name, found in failures.items())
