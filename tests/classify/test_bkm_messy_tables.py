"""Missing values, times, JSON objects, row numbers and labels that are no classes."""

import pytest
from numpy.testing import assert_allclose
from psycopg import errors
from support import column

from pg_spoor.base.queries import call, value

QUICK = {"k": 2, "transform": "none", "covariance": "diagonal", "shrinkage": 0.3}
NOISE = "abs(hashint4(-n)) % 100 AS z"
FEATURES = "SELECT DISTINCT feature FROM spoor.bkm_clusters"


def times(db, label, kind="timestamptz"):
    db.execute(f"""
        SET timezone = 'UTC';
        CREATE TABLE t AS SELECT n AS id, at::{kind}, {NOISE}, {label} AS y FROM generate_series(1, 600) AS n,
        LATERAL (SELECT timestamp '2021-01-01' + abs(hashint4(n)) % 35000 * interval '1 hour') AS times (at);
        SET timezone = 'Asia/Tokyo'
    """)


def assert_every_form_agrees(db, bkm):
    db.execute("DELETE FROM t WHERE id > 8")
    expected = bkm.probabilities()[:, 1]
    exported = value(db, "SELECT spoor.export_bkm('m', 'probability', 'true')")
    for query in (
        "SELECT probability FROM t, spoor.class_probabilities('m', t, 'true')",
        f"SELECT {exported} FROM t",
    ):
        assert_allclose(column(db, query + " ORDER BY id"), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "label", "kind"),
    [
        ("trend", "at > '2023-01-01'", "date"),
        ("hour", "extract(hour FROM at) IN (2, 3, 9, 17, 23)", "timestamptz"),
        ("weekday", "extract(isodow FROM at) IN (2, 6)", "timestamp::text"),
        ("month", "extract(month FROM at) IN (1, 7, 12)", "timestamp"),
    ],
)
def test_the_part_of_a_time_that_decides_is_found(db, bkm, part, label, kind):
    times(db, label, kind)
    assert bkm.train(**QUICK)["left_out"] == {}
    assert f"at ({part})" in column(db, FEATURES)
    assert bkm.accuracy() > 0.95
    db.execute("UPDATE t SET at = NULL WHERE id = 1; UPDATE t SET at = 'infinity' WHERE id = 2")
    assert_every_form_agrees(db, bkm)


def test_a_trend_is_not_carried_beyond_the_times_of_training(db, bkm):
    times(db, "at > '2024-06-01'")
    bkm.train(**QUICK)
    assert value(db, """SELECT spoor.predict_row('m', '["2090-01-01", 50]'::jsonb)""") == "true"


def test_times_and_gaps_that_say_nothing_give_no_feature(db, bkm):
    times(db, "hashint4(n + 999) > 0")
    db.execute("UPDATE t SET z = NULL WHERE id % 3 = 0")
    assert list(bkm.train(**QUICK)["left_out"]) == ["at"]
    assert column(db, FEATURES) == ["z"]


@pytest.mark.slow
@pytest.mark.parametrize("filled", ["n % 7 / 2.0", "n % 3 = 0", "'yes'::text", "md5(n::text)"])
def test_that_a_value_of_any_type_is_missing_is_evidence(db, bkm, filled):
    db.execute(f"""
        CREATE TABLE t AS SELECT n AS id, n % 2 = 0 AS y, CASE WHEN n % 2 = 0 THEN {filled} END AS x, {NOISE}
        FROM generate_series(1, 200) AS n
    """)
    bkm.train(**QUICK)
    assert "x (missing)" in column(db, FEATURES)
    assert call(db, "cross_validate", model="m", source="t", folds=2)[0]["auc"] > 0.99
    assert_every_form_agrees(db, bkm)


def test_the_numbers_in_a_json_object_are_features_by_their_keys(db, bkm):
    db.execute("""
        CREATE TABLE t AS SELECT n AS id, n % 2 = 0 AS y, '["no object"]'::jsonb AS tags,
            jsonb_build_object('it''s', n % 2 * 9 + n % 3, 'view', nullif(n % 5, 0), 'name', 'a') AS counts
        FROM generate_series(1, 100) AS n
    """)
    assert list(bkm.train(**QUICK)["left_out"]) == ["tags"]
    assert sorted(column(db, FEATURES)) == ["counts.it's", "counts.view"]
    assert bkm.accuracy() == 1
    assert_every_form_agrees(db, bkm)


@pytest.mark.slow
@pytest.mark.parametrize("options", [QUICK, {"k": 1}])
def test_row_numbers_are_left_out_whatever_their_name_and_gaps(db, bkm, options):
    db.execute(f"""
        CREATE TABLE t AS SELECT n AS a, 9000 - 3 * n - n % 2 AS b, n % 300 AS index, n * n AS price, n / 3 AS day,
                                 {NOISE}, n > 300 AS y FROM generate_series(1, 400) AS n
    """)
    assert set(bkm.train(**options)["left_out"]) == {"a", "b", "index"}
    assert bkm.train(features=["a"], **options)["left_out"] == {}


@pytest.mark.parametrize("k", [1, None])
def test_a_measurement_is_no_label(db, bkm, k):
    for label in ("n % 25 / 4.0", "abs(hashint4(n)) % 177", "60 / (1 + n % 1000 / 99.0) + n / 990 * n % 50"):  # fmt: skip
        db.execute(f"""DROP TABLE IF EXISTS t;
            CREATE TABLE t AS SELECT {label} AS y, {NOISE} FROM generate_series(1, 1000) AS n""")
        with pytest.raises(errors.DataException, match=r"column y .* looks like a measurement"):
            bkm.train(k=k)
    db.execute("ALTER TABLE t ALTER y TYPE text USING round(y)")
    assert bkm.train(k=1)["classes"] > 30
