"""An update job passes on exactly the rows that its model has not learnt."""

import gzip
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors
from support import INPUTS, column, wait_until

from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer

# One row in ten has no actor and no label, so it cannot be learnt.
ROWS = """
    SELECT n AS id, nullif(n % 10, 0) AS actor, n AS ts, 's' || n % 7 AS event,
           n % 2 + nullif(n % 10, 0) * 0 AS label, n % 2 * 50 + n % 7 AS x
    FROM generate_series({}, {}) AS n
"""
OPTIONS = {"ngrams": {}, "bkm": {"label": "label", "features": ["x"], "k": 1}}
LEARNT = "SELECT coalesce(summary -> 'rows', summary -> 'events') FROM spoor.models WHERE name = %s"
updatable = pytest.mark.parametrize("kind", OPTIONS)


def add(db, first, last):
    db.execute(f"INSERT INTO e {ROWS.format(first, last)}")


def train(db, kind, source="e"):
    call(db, f"train_{kind}", model="m", source=source, **OPTIONS[kind])


def schedule(db, kind, source="e"):
    job = {"job": "j", "schedule": "@daily", "action": f"update_{kind}", "replace": True}
    call(db, "create_job", **job, arguments={"model": "m", "source": source}, tolerance=1)


def learnt_after_run(db):
    db.execute("CALL spoor.run_job('j')")
    return value(db, LEARNT, ["m"])


@pytest.mark.slow
@updatable
def test_no_row_is_learnt_twice_or_skipped_whatever_is_done_by_hand(db, kind):
    db.execute(f"CREATE TABLE e AS {ROWS.format(1, 200)}")
    train(db, kind)
    db.execute("DELETE FROM e WHERE id <= 50")
    add(db, 201, 250)
    schedule(db, kind)
    assert [learnt_after_run(db), learnt_after_run(db)] == [225, 225]

    add(db, 251, 300)
    db.execute("CREATE VIEW latest AS SELECT * FROM e WHERE id > 250")
    call(db, f"update_{kind}", model="m", source="latest")
    add(db, 301, 310)
    assert learnt_after_run(db) == 279

    call(db, "restore_model", model="m", version=2)
    assert learnt_after_run(db) == 279

    db.execute("CREATE VIEW early AS SELECT * FROM e WHERE id <= 150")
    train(db, kind, "early")
    db.execute("DELETE FROM e WHERE id <= 100")
    assert learnt_after_run(db) == 90 + 144

    db.execute("CREATE VIEW whole AS TABLE e")
    train(db, kind)
    schedule(db, kind, "whole")
    assert learnt_after_run(db) == 189


@updatable
def test_rows_that_arrive_during_a_training_stay_new(db, connect, kind):
    db.execute(f"CREATE TABLE e AS {ROWS.format(1, 200)}")
    # This holds the training up when it has read its rows and goes to store them.
    needed = "spoor._model_versions" if kind == "bkm" else "spoor._ngram_totals"
    db.execute(f"BEGIN; LOCK {needed}")
    with ThreadPoolExecutor() as pool:
        training = pool.submit(train, connect(), kind)
        waits = (
            f"SELECT count(*) FROM pg_locks WHERE relation = '{needed}'::regclass AND NOT granted"
        )
        try:
            wait_until(lambda: value(db, waits) or training.done())
            add(db, 201, 250)
        finally:
            db.execute("COMMIT")
        training.result()
    schedule(db, kind)
    assert [value(db, LEARNT, ["m"]), learnt_after_run(db)] == [180, 225]


@pytest.mark.slow
@pytest.mark.superuser
def test_a_job_of_the_first_release_goes_on_where_it_was(bare_db, server):
    db = bare_db
    dump = gzip.decompress((INPUTS / "formats/0.1.0.sql.gz").read_bytes())
    where = server.conninfo(db.info.dbname)
    psql = [server.programs / "psql", "-1", "-v", "ON_ERROR_STOP=1", "-f", "-", where]
    subprocess.run(psql, input=dump, check=True, capture_output=True)
    db.execute("""
        INSERT INTO ngrams SELECT id + 600, actor, ts + 9999, event, session FROM ngrams WHERE id < 20;
        DELETE FROM ngrams WHERE id < 100
    """)
    installer.install(db, sql_only=True)
    job = {"job": "j", "schedule": "@daily", "action": "update_ngrams"}
    call(db, "create_job", **job, arguments={"model": "ngrams", "source": "ngrams"})
    db.execute("CALL spoor.run_job('j')")
    assert value(db, LEARNT, ["ngrams"]) == 620
    db.execute("CALL spoor.run_job('ngrams')")
    assert value(db, LEARNT, ["ngrams"]) == 520


def test_every_trainer_is_an_action_and_one_that_cannot_run_is_refused_at_once(db):
    trainers = """SELECT proname::text FROM pg_proc
        WHERE pronamespace = 'spoor'::regnamespace AND proname ~ '^(train|update)_'"""
    for action in column(db, trainers):
        assert call(db, "_action_parameters", action=action)
    installer.install(db, sql_only=True)
    db.execute(f"CREATE TABLE e AS {ROWS.format(1, 10)}")
    for action, more in [
        ("train_embeddings", {}),
        ("update_embeddings", {}),
        ("train_bots", {}),
        ("train_baskets", {}),
        ("train_ngrams", {"engine": "python"}),
        ("train_sessions", {"method": "linked"}),
    ]:
        job = {"job": "j", "schedule": "@daily", "action": action}
        with pytest.raises(errors.FeatureNotSupported, match="PL/Python"):
            call(db, "create_job", **job, arguments={"model": "m", "source": "e"} | more)


@pytest.mark.parametrize("kind", ["ngrams", pytest.param("embeddings", marks=pytest.mark.python)])
def test_an_update_waits_for_the_sessions_of_the_newest_rows(db, kind):
    db.execute(f"CREATE TABLE e AS {ROWS.format(1, 400)}; UPDATE e SET actor = 1")
    db.execute("CREATE TABLE s AS SELECT id, id / 7 AS session FROM e WHERE id <= 200")
    given = {"model": "m", "source": "e", "sessions": "s"}
    call(db, f"train_{kind}", **given)
    call(
        db,
        "create_job",
        job="j",
        schedule="@daily",
        action=f"update_{kind}",
        arguments=given,
        tolerance=1,
    )
    for last in (200, 350, 400):
        db.execute(f"TRUNCATE s; INSERT INTO s SELECT id, id / 7 FROM e WHERE id <= {last}")
        db.execute("CALL spoor.run_job('j')")
    assert column(db, "SELECT rows FROM spoor.job_runs ORDER BY run") == [0, 150, 50]
