"""Drift is found where it was planted, and not in fresh samples of the same data."""

import pytest
from kinds import KINDS
from psycopg import errors

from pg_spoor.base.queries import call, rows, value

TABLE = """
    SELECT n AS id, n % 2 AS y, n % 2 + u[1] + u[2] AS plain, exp(8 * u[3]) AS skewed, 293 + u[4] AS kelvin,
           CASE WHEN u[5] < 0.1 THEN round(90 * u[1]) ELSE 0 END AS sparse, nullif(floor(5 * u[6]), 0) AS gappy,
           (ARRAY['red', 'green', 'blue', 'blue'])[1 + floor(4 * u[7])] AS colour,
           'town ' || floor(400 ^ u[8]) AS town, timestamp '2026-01-01' + (n * 24 + n % 2) * interval '1 hour' AS at
    FROM generate_series({first}, {first} + {rows} - 1) AS n,
         LATERAL (SELECT ARRAY(SELECT abs(hashint4(n * 8 + j)) / 2 ^ 31 FROM generate_series(1, 8) AS j)) AS drawn (u)
"""
# Visits of five steps. Most follow one of a few routes, and some go to pages that are seldom seen twice.
VISITS = """
    SELECT n AS id, n / 5 AS actor, n AS ts,
           CASE WHEN abs(hashint4(-n)) % 20 = 0 THEN 'item ' || abs(hashint4(n)) % 3000
                ELSE 'route ' || abs(hashint4(n / 5)) % 6 || ' step ' || n % 5 END AS event
    FROM generate_series({first}, {first} + {rows} - 1) AS n
"""
QUICK = {"k": 1, "transform": "none", "covariance": "diagonal", "shrinkage": 0.3}


def create(db, name, query, first, size):
    db.execute(f"DROP TABLE IF EXISTS {name}")
    db.execute(f"CREATE TABLE {name} AS {query.format(first=first, rows=size)}")


def drifted(db, source="fresh"):
    return {row["feature"] for row in call(db, "drift", model="m", source=source) if row["drifted"]}


def false_alarms(db, query):
    alarms = 0
    for sample in range(20):
        create(db, "fresh", query, 100_000 + 5000 * sample, [10, 40, 300, 2000][sample % 4])
        alarms += bool(drifted(db))
    return alarms


@pytest.mark.slow
@pytest.mark.parametrize("trained", [150, 3000])
def test_a_classifier_is_quiet_on_fresh_samples_and_names_what_changed(db, trained):
    create(db, "t", TABLE, 0, trained)
    call(db, "train_bkm", model="m", source="t", label="y", **QUICK)
    assert false_alarms(db, TABLE) <= 1
    for name, change in [
        ("plain", "plain * 60"),
        ("skewed", "skewed / 1000"),
        ("kelvin", "kelvin - 273"),
        ("colour", "replace(colour, 'red', 'Red')"),
        ("gappy", "coalesce(gappy, 0)"),
        ("sparse", "NULL"),
        ("colour", "NULL"),
        ("at", "NULL"),
    ]:
        create(db, "fresh", TABLE, 50_000, 200)
        db.execute(f"UPDATE fresh SET {name} = {change}; ALTER TABLE fresh DROP y")
        assert drifted(db) == {name}, change


def test_a_profile_holds_no_value_of_a_row(db):
    create(db, "t", TABLE, 0, 40)
    call(db, "train_bkm", model="m", source="t", label="y", **QUICK)
    shared = """
        SELECT count(*) FILTER (WHERE cell #>> '{}' IN (SELECT unnest(ARRAY[plain::text, skewed::text, colour]) FROM t)),
               count(*) > 100
        FROM spoor._model_versions, jsonb_path_query(parameters, 'strict $.profile.**') AS cell
    """
    assert db.execute(shared).fetchone() == (0, True)


def test_ngrams_are_quiet_on_fresh_samples_and_notice_new_names_and_orders(db):
    create(db, "t", VISITS, 0, 3000)
    call(db, "train_ngrams", model="m", source="t")
    assert false_alarms(db, VISITS) <= 1
    db.execute("UPDATE fresh SET ts = abs(hashint4(id))")
    assert drifted(db) == {"surprisal"}
    db.execute("UPDATE fresh SET event = replace(event, 'step 1', 'Step 1')")
    assert drifted(db) == {"surprisal", "unknown events"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["hidden", "entropy", pytest.param("embeddings", marks=pytest.mark.python)]
)
def test_other_models_of_events_notice_unknown_events(db, name):
    kind = next(kind for kind in KINDS if kind.name == name)
    kind.create(db, rows=600)
    kind.train(db)
    kind.create(db, "fresh", rows=900)
    db.execute("DELETE FROM fresh WHERE id < 600")
    assert drifted(db) == set()
    db.execute("UPDATE fresh SET event = upper(event)")
    assert "unknown events" in drifted(db)


def test_a_model_without_a_profile_says_so_and_its_job_still_succeeds(db):
    create(db, "t", VISITS, 0, 100)
    call(db, "train_sessions", model="m", source="t", timeout="10 s")
    with pytest.raises(errors.FeatureNotSupported, match="keeps no profile"):
        drifted(db, "t")
    given = {"model": "m", "source": "t", "output": "s"}
    call(db, "create_job", job="j", schedule="@daily", action="sessionize", arguments=given)
    db.execute("CALL spoor.run_job('j')")
    assert value(db, "SELECT status FROM spoor.job_runs") == "succeeded"


@pytest.mark.slow
def test_a_scoring_job_writes_its_output_and_reports_drift(db, spoor):
    create(db, "t", TABLE, 0, 300)
    call(db, "train_bkm", model="m", source="t", label="y", k=1)
    given = {"model": "m", "source": "t", "output": "p"}
    call(db, "create_job", job="j", schedule="@daily", action="predict", arguments=given)
    db.execute("CALL spoor.run_job('j')")
    assert rows(db, "TABLE spoor.job_alerts") == []
    db.execute("UPDATE t SET plain = plain * 60; DELETE FROM t WHERE id >= 100")
    db.execute("CALL spoor.run_job('j')")
    (alert,) = rows(db, "TABLE spoor.job_alerts")
    assert (alert["problem"], alert["detail"].split()[-1]) == ("drifted", "plain")
    assert value(db, "SELECT count(*) FROM p") == 100
    assert "'j' (drifted)" in spoor("doctor", status=1).stdout


def test_an_empty_source_and_columns_that_a_job_names_do_not_fail_it(db):
    create(db, "t", TABLE, 0, 100)
    call(db, "train_bkm", model="m", source="t", label="y", k=1)
    create(db, "visits", VISITS, 0, 100)
    call(db, "train_sessions", model="s", source="visits", method="entropy")
    db.execute("TRUNCATE t; ALTER TABLE visits RENAME event TO step")
    for action, given in {
        "predict": {"model": "m", "source": "t", "output": "p"},
        "sessionize": {"model": "s", "source": "visits", "output": "found", "event": "step"},
    }.items():
        call(db, "create_job", job=action, schedule="@daily", action=action, arguments=given)
        db.execute("CALL spoor.run_job(%s)", [action])
    db.execute("TRUNCATE visits")
    db.execute("CALL spoor.run_job('sessionize')")
    assert [run["status"] for run in rows(db, "TABLE spoor.job_runs")] == ["succeeded"] * 3
