import pytest
from kinds import NGRAMS, kinds_in_turn
from psycopg import errors
from support import column, user_tables

from pg_spoor.base.queries import call, rows, value


def versions(db):
    return column(db, "SELECT version FROM spoor.model_versions ORDER BY 1")


def test_old_versions_are_pruned_and_a_restored_one_counts_as_recent(db):
    for size in range(1, 8):
        NGRAMS.create(db, f"s{size}", rows=10 * size)
        NGRAMS.train(db, source=f"s{size}")
    assert versions(db) == [3, 4, 5, 6, 7]
    call(db, "restore_model", model="m", version=3)
    assert value(db, "SELECT summary -> 'events' FROM spoor.models") == 30
    call(db, "keep_versions", model="m", versions=2)
    assert versions(db) == [3, 7]
    NGRAMS.train(db, source="s1")
    assert versions(db) == [3, 8]
    assert value(db, "SELECT count(DISTINCT version_id) FROM spoor._ngrams") == 2
    with pytest.raises(errors.UndefinedObject, match="no version 7"):
        call(db, "restore_model", model="m", version=7)


def test_a_version_that_may_still_be_in_use_is_not_pruned(db, connect):
    NGRAMS.create(db, rows=10)
    NGRAMS.train(db)
    call(db, "keep_versions", model="m", versions=2)
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE spoor.models")
    for _ in range(3):
        NGRAMS.train(db)
    assert versions(db) == [1, 2, 3, 4]
    reader.execute("COMMIT")
    NGRAMS.train(db)
    assert versions(db) == [4, 5]


@pytest.mark.slow
def test_a_job_keeps_a_model_as_good_and_rejects_a_clearly_worse_one(db):
    for kind in kinds_in_turn(db):
        kind.create(db, rows=2000)
        kind.train(db)
        kind.schedule(db)
        db.execute("CALL spoor.run_job('m')")
        good = kind.apply(db)
        db.execute(f"""
            INSERT INTO source SELECT * FROM ({kind.query.format(rows=3000)}) AS more WHERE id >= 2000;
            UPDATE source SET {kind.spoil} WHERE id < 2700
        """)
        db.execute("CALL spoor.run_job('m')")

        kept, rejected = rows(db, "SELECT * FROM spoor.job_runs ORDER BY run")
        assert (kept["status"], kept["rows"]) == ("succeeded", 2000)
        assert kept["quality"] == pytest.approx(kept["previous_quality"])
        assert (rejected["status"], rejected["rows"]) == ("rejected", 3000)
        assert rejected["quality"] < rejected["previous_quality"]
        assert versions(db) == [1, 2]
        kind.create(db, "again", rows=2000)
        assert kind.apply(db, source="again") == good
        assert user_tables(db) == {"source", "again", "result"}
