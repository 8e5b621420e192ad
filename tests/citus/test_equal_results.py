"""Each function gives on a table that is split by actor what it gives on a plain one."""

import psycopg
import pytest
from spread_support import (
    SESSIONS,
    assert_same_model,
    assert_same_output,
    create_events,
    create_points,
    nearly,
    on_both,
    table,
)

from pg_spoor.base.queries import call, value


@pytest.fixture
def events(layout):
    create_events(layout.db)
    layout.spread("events", "spread")
    return layout.db


@pytest.fixture
def points(layout):
    create_points(layout.db)
    layout.spread("points", "spread")
    return layout.db


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "hidden", "engine": "python"},
        {"method": "timeout", "engine": "sql"},
        {"method": "entropy", "engine": "sql", "labels": "session", "ngram_order": 2},
    ],
    ids=lambda options: options["method"],
)
def test_sessions(events, options):
    on_both(events, "events", "train_sessions", model="{}", **options)
    assert_same_model(events, "events")
    (summary,) = on_both(
        events, "events", "sessionize", output="{}_out", model="{}", engine=options["engine"]
    )
    assert summary["unusable"] == 4 and summary["sessions"] > 8
    assert_same_output(events, "events", SESSIONS)


def test_sessions_with_uuid_ids_and_no_model(layout, engine):
    create_events(layout.db, id_type="uuid")
    layout.spread("events", "spread")
    on_both(layout.db, "events", "sessionize", output="{}_out", method="entropy", engine=engine)
    assert_same_output(layout.db, "events", SESSIONS)


@pytest.mark.parametrize("actor", [None, "session"])
def test_sessions_of_an_actor_that_the_table_is_not_split_by(events, actor):
    on_both(events, "events", "sessionize", output="{}_out", actor=actor, method="entropy")
    assert_same_output(events, "events", SESSIONS)


def test_reports_on_sessions(events):
    on_both(events, "events", "train_sessions", model="{}", method="timeout")
    on_both(events, "events", "update_sessions", output="{}_out", model="{}")
    assert_same_output(events, "events", SESSIONS)
    assert on_both(events, "events", "evaluate_sessions", sessions="{}_out")[0]["events"] == 588
    assert on_both(events, "events", "session_kinds", sessions="{}_out")


def test_ngrams(events, engine):
    on_both(events, "events", "train_ngrams", model="{}", labels="session", engine=engine)
    on_both(events, "events", "update_ngrams", model="{}", engine=engine)
    counts = [call(events, "ngram_counts", model=model) for model in ("events", "spread")]
    assert counts[1] == nearly(counts[0])
    on_both(events, "events", "cross_entropy", model="{}", engine=engine)
    on_both(events, "events", "surprisals", model="{}", output="{}_out", engine=engine)
    assert_same_output(events, "events", "id, surprisal, entropy")


@pytest.mark.slow
@pytest.mark.parametrize("id_type", ["bigint", "uuid"])
def test_the_training_sample_of_a_large_table(layout, id_type):
    db = layout.db
    create_events(db, sessions=4000, id_type=id_type)
    layout.spread("events", "spread")
    query = "SELECT sample::text FROM spoor._sample_events(spoor._find_events(%s), NULL, 4096, 0)"
    with db.transaction():
        plain, spread = (table(db, value(db, query, [name])) for name in ("events", "spread"))
    assert 2000 < len(plain) < 8000
    assert spread == plain


def test_an_id_that_two_actors_share_is_refused(layout):
    create_events(layout.db)
    layout.db.execute(
        "UPDATE events SET id = -7 WHERE id IN (SELECT min(id) FROM events WHERE id > 0 AND actor IN ('a0', 'a1') GROUP BY actor)"
    )
    layout.spread("events", "spread")
    with pytest.raises(psycopg.errors.UniqueViolation, match="id = -7"):
        call(layout.db, "sessionize", source="spread", output="found", method="timeout")


@pytest.mark.slow
@pytest.mark.parametrize("k", [1, 2])
def test_bkm(points, k):
    on_both(points, "points", "train_bkm", model="{}", label="kind", k=k, engine="sql")
    on_both(points, "points", "predict", model="{}", output="{}_out", probabilities=True)
    assert_same_output(points, "points", "id, label, probability, probabilities")
    assert on_both(points, "points", "accuracy", model="{}")[0]["rows"] == 390
    on_both(points, "points", "update_bkm", model="{}")
    on_both(points, "points", "predict", model="{}", output="{}_out", replace=True)
    assert_same_output(points, "points", "id, label, probability")


def test_cross_validation(points):
    call(points, "train_bkm", model="points", source="points", label="kind", k=1)
    assert on_both(points, "points", "cross_validate", model="points", folds=2)[0]["rows"] == 390


@pytest.mark.slow
def test_bkm_on_more_rows_than_its_sample_and_without_ids(layout):
    create_points(layout.db, 20_000)
    layout.db.execute("ALTER TABLE points DROP id")
    layout.spread("points", "spread")
    given = {"k": 2, "variance_floor": 0.01, "shrinkage": 0, "transform": "none"}
    on_both(layout.db, "points", "train_bkm", model="{}", label="kind", engine="sql", **given)
    assert_same_model(layout.db, "points")


@pytest.mark.slow
def test_every_form_of_the_e_step(points):
    call(points, "train_bkm", model="points", source="points", label="kind", k=2, engine="sql")
    for distance in ("horizontal", "temporary", "nested", "hybrid", "vertical", "udf"):
        for nearest in ("case", "aggregate"):
            form = {"distance": distance, "nearest": nearest}
            assert len(on_both(points, "points", "bkm_e_step", model="points", **form)) == 5


def test_a_value_out_of_range_is_named(points):
    points.execute("UPDATE spread SET x = 'Infinity' WHERE id = 5")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match=r"column x .* holds Infinity"):
        call(points, "train_bkm", model="spread", source="spread", label="kind", k=1)


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["bigint", "uuid", None])
def test_ngrams_within_sessions_whatever_the_ids(layout, ids):
    db = layout.db
    create_events(db, sessions=40, id_type=ids)
    if ids is None:
        db.execute("ALTER TABLE events DROP id")
    layout.spread("events", "spread")
    on_both(db, "events", "sessionize", output="{}_out", timeout="60 ms")
    assert on_both(db, "events", "train_ngrams", model="{}", sessions="{}_out")[0]["unusable"] > 0
    on_both(db, "events", "cross_entropy", model="{}", sessions="{}_out")
