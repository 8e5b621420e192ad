"""Request ids in statements' comments."""

import psycopg
import pytest
from pooled_support import create_pooled, load_workload
from support import INPUTS
from trace_support import session_f, sessionize

from pg_spoor.base.queries import call, value

ALL_CASES = (INPUTS / "sql/tags.sql").read_text().split("-- case: ")[1:]
CASES = [case for case in ALL_CASES if "session_kinds" not in case and "sessionize" in case]


def test_tags_are_the_sessions_with_no_option(db):
    create_pooled(db, tagged=lambda template: True)
    (said,) = call(db, "sessionize", source="events", output="found")
    assert (said["method"], said["engine"], said["expected_f"]) == ("tag", "sql", 1)
    assert (said["sessions"], session_f(db)) == (300, 1)
    db.execute("""
        UPDATE events SET tags = jsonb_build_object(
            'traceparent', format('00-%s-%s-01', md5(session::text), left(md5(id::text), 16)))
    """)
    sessionize(db)
    assert session_f(db) == 1


@pytest.mark.slow
def test_the_model_places_untagged_statements(db, engine):
    create_pooled(db, requests=100, per_second=10, tagged=lambda t: t not in ("begin", "commit"))
    assert None not in sessionize(db, engine=engine)
    assert session_f(db) == 1


@pytest.mark.python
def test_a_model_of_a_tagged_day_works_on_an_untagged_one(db):
    create_pooled(db, "monday", tagged=lambda template: True)
    create_pooled(db, seed=1)
    assert call(db, "train_sessions", model="m", source="monday")[0]["method"] == "tag"
    assert (
        call(db, "sessionize", source="events", output="found", model="m")[0]["method"] == "linked"
    )
    assert session_f(db) > 0.95


@pytest.mark.slow
def test_without_python_tags_teach_hidden_boundaries(db):
    create_pooled(db, "monday", requests=80, tagged=lambda template: True)
    create_pooled(db, seed=1, requests=80)
    for table in ("monday", "events"):
        db.execute(f"UPDATE {table} SET actor = session % 3, ts = ts + session")
    call(db, "train_sessions", model="m", source="monday", engine="sql")
    sessionize(db, model="m", engine="sql")
    assert session_f(db) == 1


def test_asking_for_tags_where_there_are_none_is_an_error(db):
    create_pooled(db, requests=5)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has a request id"):
        sessionize(db, method="tag")


@pytest.mark.public_data
def test_a_recorded_log_with_sqlcommenter(db):
    load_workload(db, "redmine_pgbouncer_tagged")
    sessionize(db, "log")
    assert session_f(db) >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("\n")[0])
def test_ids_that_many_requests_share_are_not_trusted(db, case):
    *steps, check = case.partition("\n")[2].strip().removesuffix(";").split(";\n")
    db.execute(";".join(steps))
    assert value(db, check)


def test_a_long_job_keeps_its_id_though_it_loops(db):
    create_pooled(db, tagged=lambda template: True)
    db.execute("""
        INSERT INTO events
        SELECT 10000 + n, 'worker', 1000 + n, event, event, 0.1, '{"job_id": "nightly"}', -1
        FROM generate_series(0, 99) AS n, format('select * from %s', CASE n WHEN 0 THEN 'jobs' ELSE 'mail' END) AS event
    """)
    sessionize(db)
    assert session_f(db) == 1
