import random

import pytest
from generated import QueryLog
from workload_support import INPUTS, make_log, read

from pg_spoor.base.queries import call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options


def cause(db, log=None):
    with db.transaction(force_rollback=True):
        if log:
            load(db, [log], "log", Options())
        (row,) = call(db, "completeness", source="log")
    assert row["complete"] == (row["cause"] is None) == (row["reason"] is None)
    return row["cause"]


def test_recordings_of_real_servers(db):
    expected = {
        "slow_only": "threshold",
        "statement_sample": "sampling",
        "simultaneous_logins": None,
        "one_stall": None,
    }
    assert {
        name: cause(db, INPUTS / f"query_reports/{name}.log.gz") for name in expected
    } == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({"pace": 100}, None),
        ({"held_for": "transaction", "at_once": 30, "routes": 1}, None),
        ({"slower_than_ms": 1}, "threshold"),
        ({"sampled": 0.9}, "sampling"),
        ({"sampled": 0.5, "routes": 1}, "sampling"),
    ],
    ids=["slow server", "busy, no transactions", "threshold", "sample", "sample, no transactions"],
)
def test_generated_logs(db, tmp_path, knobs, expected):
    assert cause(db, QueryLog(**knobs).write(tmp_path / "log")) == expected


def test_the_other_settings_that_leave_statements_out(db):
    def cause_of(*statements):
        make_log(db, [statements] * 30)
        return cause(db)

    write = {"raw": "DELETE FROM a WHERE id = 1", "ms": None}
    bound = {"raw": "SELECT * FROM a WHERE id = $1", "parameters": ["1"], "ms": 0.1}
    assert cause_of(write | {"failed": True}) == "errors"
    assert cause_of(write) == "writes"
    assert cause_of(bound, bound | {"plan_ms": 0.05}) == "sampling"
    assert cause_of(bound | {"plan_ms": 0.05}) is None
    # log_statement = all, with a threshold for the durations.
    slow = [{"raw": read("b"), "ms": 200 + n} for n in range(20)]
    assert cause_of({"raw": read("a"), "ms": None}, *slow) is None
    assert cause_of(write, *slow) == "threshold"


@pytest.mark.parametrize("seed", range(5))
def test_a_long_loop_does_not_make_unrelated_statements_look_like_pairs(db, seed):
    routes = [[read("a")], [read("b")], [read("c"), *[read("d")] * 15]]
    requests = random.Random(seed).choices(routes, k=300)
    make_log(db, [[{"raw": raw, "ms": 0.1} for request in requests for raw in request]])
    assert cause(db) is None
