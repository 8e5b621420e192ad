"""However rows arrive between an update job's runs, its model ends as one trained on them all."""

import random

import numpy as np
import pytest
from support import INPUTS, column

from pg_spoor.base.queries import call, rows, value

CASES = (INPUTS / "sql/update_jobs.sql").read_text().split("-- case: ")[1:]
ID_TYPES = {"integer": "n AS id,", "uuid": "md5(n::text)::uuid AS id,", "none": ""}
# Times are days, so most rows share theirs, and some rows are alike in every column.
ROWS = """
    SELECT {id} abs(hashint4(n)) % 7 AS actor, date '2026-01-01' + n / 40 AS ts,
           'e' || floor(sqrt(abs(hashint4(-n)) % 400)) AS event, n % 2 AS label, n % 2 * 9 + n % 5 AS x
    FROM unnest(ARRAY{numbers}::integer[]) AS n
"""
OPTIONS = {
    "ngrams": {"ngram_order": 4},
    "bkm": {"label": "label", "features": ["x"], "k": 1},
    "embeddings": {"session": "actor", "ts": "ts", "min_count": 4, "dimensions": 4, "epochs": 1},
}
CONTENTS = {
    "ngrams": "SELECT context, event, count FROM spoor.ngram_counts(%s) ORDER BY 1, 2",
    "bkm": """SELECT label, members, round(centre::numeric, 9), round(stddev::numeric, 9)
        FROM spoor.bkm_clusters WHERE model = %s ORDER BY 1""",
    "embeddings": """SELECT event, count FROM spoor._embeddings
        WHERE version_id = (SELECT id FROM spoor._current_version(%s, NULL)) ORDER BY 1""",
}
every_update = pytest.mark.parametrize(
    "kind", ["ngrams", "bkm", pytest.param("embeddings", marks=pytest.mark.python)]
)


def schedule(db, kind, **more):
    given = {"model": "m", "source": "e"} | more
    job = {"job": "j", "schedule": "@daily", "action": f"update_{kind}", "tolerance": 1}
    call(db, "create_job", **job, arguments=given, newest_by="ts")


def run(db):
    db.execute("CALL spoor.run_job('j')")
    last = rows(db, "SELECT * FROM spoor.job_runs ORDER BY run")[-1]
    assert last["status"] == "succeeded"
    return last["result"]


def assert_equals_one_training(db, kind, source="e", **more):
    call(db, f"train_{kind}", model="whole", source=source, **OPTIONS[kind] | more)
    found, expected = (db.execute(CONTENTS[kind], [name]).fetchall() for name in ("m", "whole"))
    assert found == expected != []


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("\n")[0])
def test_cases_that_once_went_wrong(db, case):
    *steps, check = case.partition("\n")[2].strip().rstrip(";").split(";\n")
    for step in steps:
        db.execute(step)
    assert value(db, check) is True


@pytest.mark.slow
@every_update
@pytest.mark.parametrize("ids", ID_TYPES)
def test_any_series_of_runs_equals_one_training(db, kind, ids):
    rng = random.Random(kind + ids)
    arrivals = sorted(range(240), key=lambda n: n + rng.expovariate(1 / 40))
    cuts = sorted(rng.sample(range(61, 239), 3))
    first, *later = (ROWS.format(id=ID_TYPES[ids], numbers=part.tolist())
                     for part in np.split(np.array(arrivals), [60, *cuts]))  # fmt: skip
    db.execute(f"CREATE TABLE e AS {first}")
    call(db, f"train_{kind}", model="m", source="e", **OPTIONS[kind])
    schedule(db, kind)
    for batch in later:
        db.execute(f"INSERT INTO e {batch}")
        result = run(db)
        assert not result["trained_anew"]
    assert_equals_one_training(db, kind)
    rare = (
        "SELECT coalesce(sum(n), 0) FROM (SELECT count(*) AS n FROM e GROUP BY event) c WHERE n < 4"
    )
    assert result["held_back"] == (value(db, rare) if kind == "embeddings" else 0)


@every_update
def test_rows_that_a_training_by_hand_missed_are_learnt_by_training_anew(db, connect, kind):
    db.execute(f"CREATE TABLE e AS {numbered(range(50, 100))}")
    slow = connect()
    slow.execute(f"BEGIN; INSERT INTO e {numbered(range(50))}")
    call(db, f"train_{kind}", model="m", source="e", **OPTIONS[kind])
    slow.execute("COMMIT")
    schedule(db, kind)
    assert run(db)["trained_anew"]
    db.execute(f"INSERT INTO e {numbered([100, 101])}")
    assert not run(db)["trained_anew"]
    assert_equals_one_training(db, kind)


def test_a_row_is_held_back_until_it_has_its_label(db):
    db.execute(f"CREATE TABLE e AS {ROWS.format(id='n AS id,', numbers=list(range(100)))}")
    db.execute("UPDATE e SET label = NULL WHERE id % 5 = 0")
    call(db, "train_bkm", model="m", source="e", **OPTIONS["bkm"])
    schedule(db, "bkm")
    assert run(db)["held_back"] == 20
    db.execute("UPDATE e SET label = id % 2")
    assert run(db)["held_back"] == 0
    assert_equals_one_training(db, "bkm")


def test_a_row_is_held_back_until_it_has_its_session(db):
    db.execute(f"CREATE TABLE e AS {ROWS.format(id='n AS id,', numbers=list(range(100)))}")
    db.execute("CREATE TABLE s AS SELECT id, id / 9 AS session FROM e WHERE id % 4 > 0")
    call(db, "train_ngrams", model="m", source="e", sessions="s", **OPTIONS["ngrams"])
    schedule(db, "ngrams", sessions="s")
    assert run(db)["held_back"] == 25
    db.execute("INSERT INTO s SELECT id, id / 9 FROM e WHERE id % 4 = 0")
    assert run(db)["held_back"] == 0
    assert column(db, "SELECT rows FROM spoor.job_runs ORDER BY run") == [0, 25]
    assert_equals_one_training(db, "ngrams", sessions="s")


def test_a_training_job_leaves_nothing_for_the_update_job_to_guess(db):
    db.execute(f"CREATE TABLE e AS {ROWS.format(id='', numbers=list(range(60)))}")
    job = {"job": "nightly", "schedule": "@daily", "action": "train_bkm"}
    call(db, "create_job", **job, arguments={"model": "m", "source": "e"} | OPTIONS["bkm"])
    schedule(db, "bkm")
    db.execute("CALL spoor.run_job('nightly')")
    db.execute(f"INSERT INTO e {ROWS.format(id='', numbers=list(range(60, 70)))}")
    db.execute("DELETE FROM e WHERE ts = '2026-01-01'")
    assert run(db)["rows"] == 70


def numbered(numbers):
    return ROWS.format(id="n AS id,", numbers=list(numbers))


@pytest.mark.parametrize("first", ["job", "model"])
def test_rows_deleted_after_a_training_by_hand_hide_no_late_ones(db, first):
    db.execute(f"CREATE TABLE e AS {numbered([*range(80), *range(90, 100)])}")
    db.execute(f"CREATE TABLE everything AS {numbered(range(100))}")
    if first == "model":
        call(db, "train_bkm", model="m", source="e", **OPTIONS["bkm"])
    schedule(db, "bkm")
    call(db, "train_bkm", model="m", source="e", **OPTIONS["bkm"])
    db.execute(f"DELETE FROM e WHERE id < 20; INSERT INTO e {numbered(range(80, 90))}")
    assert run(db).items() >= {"unverified": 0, "trained_anew": False}.items()
    assert_equals_one_training(db, "bkm", "everything")


def test_a_job_says_when_it_cannot_rule_out_late_rows(db):
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute(f"CREATE TABLE e AS {numbered(range(100))}")
    call(db, "train_bkm", model="m", source="e", **OPTIONS["bkm"])
    db.execute("DELETE FROM e WHERE id < 20")
    schedule(db, "bkm")
    assert any("takes 80 rows of public.e as learnt" in warning for warning in warnings)
    db.execute("DELETE FROM spoor._learnt_rows")  # As after an upgrade.
    assert [run(db)["unverified"], run(db)["unverified"]] == [80, 0]

    db.execute("ALTER TABLE e RENAME TO moved")
    assert call(db, "train_bkm", model="m", source="moved", **OPTIONS["bkm"])[0]["rows"] == 80
    assert "job 'j' cannot update this version" in warnings[-1]


@pytest.mark.slow
@pytest.mark.parametrize("k", [1, 2])
def test_an_update_learns_the_new_values_of_categories(db, k):
    db.execute("""
        CREATE TABLE everything AS
        SELECT n AS id, n AS ts, n % 2 AS label, n % 2 * 9 + n % 5 AS x,
               'colour ' || n % (3 + n / 100 * 2) AS colour, 'size ' || n % (4 + n / 150) AS size
        FROM generate_series(0, 199) AS n;
        CREATE TABLE e AS SELECT * FROM everything WHERE id < 100;
        CREATE TABLE at_first AS TABLE e
    """)
    options = {"label": "label", "features": ["colour", "x", "size"], "k": k}
    call(db, "train_bkm", model="m", source="e", **options)
    schedule(db, "bkm")
    db.execute("INSERT INTO e SELECT * FROM everything WHERE id >= 100")
    run(db)
    call(db, "train_bkm", model="whole", source="e", **options)
    tallied = """
        SELECT c.label, level, round(sum(tallies[after + place])) FROM spoor._bkm_current(%s) AS bkm,
            unnest(bkm.clusters) AS c, unnest(bkm.categories), unnest(levels) WITH ORDINALITY AS l (level, place)
        GROUP BY 1, 2 ORDER BY 1, 2"""
    found, expected = (db.execute(tallied, [name]).fetchall() for name in ("m", "whole"))
    assert found == expected
    assert len(found) == 2 * (5 + 5)
    assert column(db, "SELECT distance FROM spoor.drift('m', 'at_first')") == [0, 0, 0]


def test_one_connection_runs_jobs_whose_rows_are_ordered_by_different_types(db):
    db.execute(f"CREATE TABLE e AS {numbered(range(100))}")
    for newest_by in ("id", "ts"):
        job = {"job": "j", "schedule": "@daily", "action": "train_ngrams", "replace": True}
        call(db, "create_job", **job, arguments={"model": "m", "source": "e"}, newest_by=newest_by)
        assert run(db)["events"] == 100
