import psycopg
import pytest
from kinds import KINDS, NGRAMS
from support import column, user_tables

from pg_spoor.base.queries import call, rows
from pg_spoor.local import jobs

RUNS = "SELECT job, status, rows, result -> 'version' AS version, error FROM spoor.job_runs ORDER BY run"


def create(db, job, action, arguments, **options):
    given = {"job": job, "schedule": "@yearly", "action": action, "arguments": arguments}
    return call(db, "create_job", **given, **options, local=True)[0]


def test_local_jobs_run_only_with_the_flag_and_learn_each_row_once(db, workspace):
    NGRAMS.create(db, "everything", rows=600)
    db.execute("CREATE TABLE source AS SELECT * FROM everything WHERE id < 400")
    NGRAMS.train(db)
    given = {"model": "m", "source": "source"}
    assert create(db, "a", "update_ngrams", given)["runner"] == "spoor jobs run --local"
    create(db, "b", "surprisals", given | {"model": "lost", "output": "never"})
    create(db, "c", "surprisals", given | {"output": "odd"})
    db.execute("INSERT INTO source SELECT * FROM everything WHERE id >= 400")
    db.execute("UPDATE spoor._jobs SET next_run = now()")

    db.execute("CALL spoor.run_due_jobs()")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="spoor jobs run --local"):
        db.execute("CALL spoor.run_job('a')")
    assert rows(db, RUNS) == []

    jobs.run_due_jobs(db, workspace)
    jobs.run_due_jobs(db, workspace)
    jobs.run_job(db, workspace, "a")
    jobs.run_job(db, workspace, "c")
    done = db.execute(RUNS).fetchall()
    assert [run[:4] for run in done] == [
        ("a", "succeeded", 200, 2),
        ("b", "failed", None, None),
        ("c", "succeeded", 600, None),
        ("a", "succeeded", 0, None),
        ("c", "succeeded", 600, None),
    ]
    assert "no model 'lost'" in done[1][4]
    assert user_tables(db) == {"everything", "source", "odd"}
    assert column(db, "SELECT count(*) FROM odd") == [600]


@pytest.mark.slow
def test_a_worse_model_is_not_written_back(db, workspace):
    bkm = next(kind for kind in KINDS if kind.name == "bkm")
    bkm.create(db, rows=400)
    bkm.create(db, "trusted", rows=200)
    create(db, "j", "train_bkm", bkm.arguments(), holdout="trusted")
    jobs.run_job(db, workspace, "j")
    db.execute(f"UPDATE source SET {bkm.spoil}")
    jobs.run_job(db, workspace, "j")
    assert [run["status"] for run in rows(db, RUNS)] == ["succeeded", "rejected"]
    assert column(db, "SELECT version FROM spoor.model_versions") == [1]


def test_a_server_without_python_takes_a_kernels_job_only_as_a_local_one(db):
    db.execute("""CREATE OR REPLACE FUNCTION spoor._has_python() RETURNS boolean LANGUAGE sql AS 'SELECT FALSE'""")  # fmt: skip
    NGRAMS.create(db, rows=100)
    given = {"model": "m", "source": "source"}
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="local => true"):
        call(db, "create_job", job="j", schedule="@daily", action="train_embeddings", arguments=given)  # fmt: skip
    create(db, "j", "train_embeddings", given)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="sessionize with replace"):
        create(db, "k", "update_sessions", given | {"output": "found"})
    assert column(db, "SELECT name FROM spoor.jobs") == ["j"]
