import pytest
from kinds import KINDS
from psycopg import errors
from trace_support import spell

from pg_spoor.base.queries import call


def recommended(db, events, **more):
    found = call(db, "recommend", model="m", events=events, **more)
    return {row["event"]: row["score"] for row in found}


def test_scores_are_the_chances_of_one_step_and_of_two(db):
    spell(db, "ab", "ab", "bc", "da", "xxx")
    call(db, "train_ngrams", model="m", source="events")
    # From a: b twice forward and d once back, of 2.5 + 2. From b: c once forward and a twice back, of 2 + 2.
    expected = {"b": 2 / 4.5 / 2, "c": 2 / 4.5 / 4 / 2, "d": 0.5 / 4.5 / 2, "x": 1e-6 * 3 / 11}
    assert recommended(db, ["a"]) == pytest.approx(expected, rel=1e-4)
    assert list(recommended(db, ["a"], n=1)) == ["b"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "ngrams",
        *(pytest.param(name, marks=pytest.mark.python) for name in ("baskets", "embeddings")),
    ],
)
def test_each_kind_finds_the_rest_of_a_task_and_falls_back_on_the_commonest(db, name):
    kind = next(kind for kind in KINDS if kind.name == name)
    kind.create(db, rows=600)
    if name == "ngrams":
        db.execute("UPDATE source SET actor = session")
    kind.train(db)
    found = recommended(db, ["task 2 step 1", "unknown", None, "task 2 step 2"], n=3)
    assert set(found) == {"task 2 step 0", "task 2 step 3", "task 2 step 4"}
    tasks = "SELECT abs(hashint4(n) % 6) FROM generate_series(0, 119) n GROUP BY 1 ORDER BY count(*) DESC"
    (commonest,) = db.execute(tasks).fetchone()
    for events in (["unknown"], [], None):
        assert {event[:6] for event in recommended(db, events, n=5)} == {f"task {commonest}"}


def test_a_model_that_cannot_recommend_is_named(db):
    spell(db, "ab")
    call(db, "train_sessions", model="m", source="events", timeout="1 s")
    with pytest.raises(errors.WrongObjectType, match="train_ngrams"):
        recommended(db, ["a"])
