from dataclasses import replace

import pytest
from generated import QueryLog
from generated.query_logs import LOOPED_TABLE, SLOW_TABLE
from support import column

from pg_spoor.base.queries import call
from pg_spoor.readers.records import Options
from pg_spoor.report.query_log.comparison import compare

pytestmark = pytest.mark.python
POOLS = ["process", "request", "transaction"]


@pytest.fixture
def sessionized(db, run, saved):
    """Loads logs into the table `name`, and gives the events of each request that is found."""

    def sessionized(name, *logs):
        run("load", *map(saved, logs), "--table", name)
        call(db, "sessionize", source=name, output=f"{name}_requests")
        query = f"SELECT array_agg(id ORDER BY id) FROM {name}_requests GROUP BY session"
        return set(map(tuple, column(db, query)))

    return sessionized


def true_requests(log):
    requests = {}
    for number, (statement, _) in enumerate(log.logged, start=1):
        requests.setdefault(statement.request, []).append(number)
    return set(map(tuple, requests.values()))


def session_f(found, expected):
    return 2 * len(found & expected) / (len(found) + len(expected))


def figures(summary):
    findings = [(each["finding"], each["template"], each["calls"]) for each in summary["findings"]]
    return summary["events"], summary["sessions"], findings


@pytest.mark.parametrize(("seed", "held_for"), list(enumerate(POOLS)))
def test_nothing_from_nothing(db, analyze, sessionized, seed, held_for):
    sessionized("log", QueryLog(seed=seed, held_for=held_for))
    assert call(db, "findings", source="log", sessions="log_requests") == []
    assert analyze("--table", "log")["findings"] == []


@pytest.mark.parametrize(
    ("planted", "table"),
    [("loop", LOOPED_TABLE), ("slow statement", SLOW_TABLE)],
)
def test_planted_is_first(db, analyze, sessionized, planted, table):
    sessionized("log", QueryLog(seed=3, planted=planted))
    in_sql = call(db, "findings", source="log", sessions="log_requests")
    for findings in (in_sql, analyze("--table", "log")["findings"]):
        assert [(each["finding"], table in each["template"]) for each in findings] == [
            (planted, True)
        ]


@pytest.mark.slow
def test_one_answer(db, analyze, run, saved):
    log = QueryLog(seed=4, planted="loop")
    file = saved(log)
    run("load", file, "--table", "log")
    db.execute("CREATE TABLE own AS SELECT * FROM log ORDER BY md5(id::text)")
    expected = figures(analyze(file))
    assert figures(analyze("--table", "log")) == expected
    assert figures(analyze("--table", "own")) == expected
    assert figures(analyze(saved(replace(log, newest_first=True)))) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("held_for", "least_f"),
    [("process", 1), ("request", 0.95), ("transaction", 0.88)],
)
def test_any_pace(sessionized, held_for, least_f):
    log = QueryLog(seed=5, held_for=held_for)
    usual = sessionized("usual", log)
    assert session_f(usual, true_requests(log)) >= least_f
    for name, pace in [("fast", 0.1), ("slow", 10)]:
        assert session_f(sessionized(name, replace(log, pace=pace)), usual) >= least_f, name


@pytest.mark.slow
def test_bystanders(db, sessionized):
    def requests_of_shop(name, *logs):
        sessionized(name, *logs)
        query = f"""SELECT array_agg(raw ORDER BY id) FROM {name} JOIN {name}_requests USING (id)
                    WHERE database = 'shop' GROUP BY session"""
        return set(map(tuple, column(db, query)))

    log = QueryLog(seed=6, planted="loop")
    other = QueryLog(seed=7, held_for="transaction", at_once=8, database="crm", first_pid=50_000)
    assert session_f(requests_of_shop("beside", log, other), requests_of_shop("alone", log)) > 0.97
    findings = call(db, "findings", source="beside", sessions="beside_requests")
    assert [LOOPED_TABLE in each["template"] for each in findings] == [True]


@pytest.mark.parametrize("missing", [{"sampled": 0.3}, {"slower_than_ms": 2}], ids=str)
def test_missing_rows(db, analyze, run, saved, missing):
    run("load", saved(QueryLog(seed=8, requests=1000, planted="loop", **missing)), "--table", "log")
    summary = analyze("--table", "log")
    assert (summary["complete"], summary["expected_f"], summary["endpoints"]) == (False, None, [])
    call(db, "sessionize", source="log", output="found", timeout="1 s")
    in_sql = call(db, "findings", source="log", sessions="found")
    assert {each["finding"] for each in summary["findings"] + in_sql} <= {"slow statement"}


@pytest.mark.slow
def test_two_logs_of_one_application_differ_only_in_what_is_planted(db, saved):
    before, after, looping = (
        saved(QueryLog(seed=seed, requests=150, planted=planted))
        for seed, planted in [(10, "the route alone"), (11, "the route alone"), (12, "loop")]
    )
    assert compare(db, before, after, Options()).growth == 0
    assert "grew a loop" in str(compare(db, before, looping, Options()))


def test_a_whole_log_is_called_complete(analyze, saved):
    assert analyze(saved(QueryLog(seed=8)))["complete"] is True


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [{"columns": 400, "requests": 60}, {"routes": 2000}, {"at_once": 0.01, "requests": 1000}],
    ids=["long statements", "many statements", "one connection"],
)
def test_any_width(db, analyze, sessionized, shape):
    log = QueryLog(seed=9, planted="loop", **shape)
    sessionized("log", log)
    tables = {"source": "log", "sessions": "log_requests"}
    assert sum(each["calls"] for each in call(db, "statements", **tables)) == len(log.logged)
    assert call(db, "session_kinds", **tables)
    assert LOOPED_TABLE in call(db, "findings", **tables)[0]["template"]
    assert analyze("--table", "log")["events"] == len(log.logged)
