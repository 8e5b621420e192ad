"""Awkward data gives the right result, or an error that names the column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from psycopg import errors
from sklearn.naive_bayes import GaussianNB
from support import user_tables

from pg_spoor.base.queries import call, value


@pytest.mark.slow
def test_constant_and_empty_columns_change_nothing(db, bkm, xor, engine):
    x, y = xor()
    bkm.load(x[:, :2], y, zero=np.zeros(200), tenth=np.full(200, 0.1), empty=np.full(200, np.nan))
    db.execute("CREATE VIEW other AS SELECT id, x1, x2, 5 AS zero, 1e9 AS tenth, 3 AS empty FROM t")
    for k in (1, 2):
        bkm.train(k=k, features=["x1", "x2"], engine=engine)
        expected = bkm.probabilities()
        bkm.train(k=k, engine=engine)
        assert_allclose(bkm.probabilities("other"), expected, atol=1e-9)


def test_with_nothing_to_go_on_the_prior_decides(bkm, engine):
    bkm.load(np.ones((4, 1)), [0, 0, 0, 1])
    for k in (1, None):
        bkm.train(k=k, engine=engine)
        assert_allclose(bkm.probabilities(), [[0.75, 0.25]] * 4)


@pytest.mark.slow
def test_a_class_may_be_smaller_than_k_or_lack_a_feature(db, bkm, xor, engine):
    bkm.load(*xor())
    db.execute("INSERT INTO t VALUES (-1, 30, NULL, 0, 2), (-2, -30, 0, 0, 3), (-3, -31, 0, 0, 3)")
    db.execute("INSERT INTO t VALUES (-4, 0, 0, 0, NULL), (-5, 'NaN', 1e300, 0, NULL)")
    summary = bkm.train(k=4, engine=engine)
    assert (summary["rows"], summary["skipped"]) == (203, 2)
    assert [label for label, _, _ in bkm.predict()[:5]] == [None, 0, 3, 3, 2]
    assert bkm.train(k=1)["skipped"] == 2


@pytest.mark.slow
def test_large_means_do_not_cancel_a_tiny_spread(bkm, xor, engine):
    x, y = xor()
    x = 1e9 + x / [1e3, 1e5, 10]
    bkm.load(x, y)
    bkm.train(k=1, engine=engine)
    peer = GaussianNB().fit(x - 1e9, y)
    assert_allclose(bkm.probabilities(), peer.predict_proba(x - 1e9), atol=1e-6)
    bkm.train(k=4, engine=engine)
    assert bkm.accuracy() > 0.97


def test_values_next_to_zero_and_far_outliers_raise_no_range_error(db, bkm, engine):
    x = np.array([0, 1e-200, 5e-324, -1e-170, 5, 6, 7, 9] * 3)
    bkm.load(np.c_[x, x * (x < 1)], x > 1, label_type="boolean")
    db.execute("CREATE VIEW far AS SELECT 1 AS id, 1e40 AS x1, 0 AS x2")
    for arguments in ({"k": 1}, {"k": 2}, {"k": 2, "transform": "log"}):
        bkm.train(engine=engine, **arguments)
        db.execute("SELECT spoor.update_bkm('m', 't')")
        assert bkm.accuracy() == 1
        assert bkm.probabilities("far").sum() == pytest.approx(1)


def test_values_that_are_not_finite_name_their_column(db, bkm, xor, engine):
    bkm.load(*xor(40))
    bkm.train(k=2)
    for bad in ("NaN", "Infinity", "-Infinity", "1e300"):
        db.execute("UPDATE t SET x2 = %s::text::float8 WHERE id = 7", [bad])
        for k in (1, 2):
            with pytest.raises(errors.NumericValueOutOfRange, match="column x2 of"):
                bkm.train(k=k, engine=engine)
        with pytest.raises(errors.NumericValueOutOfRange, match="column x2 of"):
            db.execute("SELECT spoor.update_bkm('m', 't')")
        summary = call(db, "predict", model="m", source="t", output="p", replace=True)
        assert summary == [{"rows": 40, "unusable": 1}]
        assert value(db, "SELECT id FROM p WHERE label IS NULL") == 7
        assert value(db, "SELECT spoor.predict_row('m', t) FROM t WHERE id = 7") is None
    assert user_tables(db) == {"t", "p"}


def test_ragged_arrays_name_their_column(db, bkm, xor, engine):
    bkm.load(*xor(40))
    db.execute("CREATE TABLE a AS SELECT id, y, ARRAY[x1, x2]::real[] AS vec FROM t")
    db.execute("UPDATE a SET vec = NULL WHERE id = 3")
    assert bkm.train("a", k=2, engine=engine)["rows"] == 40
    for ragged in ("{1}", "{1,2,3}", "{}", "{{1},{2}}"):
        db.execute("UPDATE a SET vec = %s::text::real[] WHERE id = 7", [ragged])
        for k in (1, 2):
            with pytest.raises(errors.ArraySubscriptError, match="column vec of"):
                bkm.train("a", k=k, engine=engine)
        assert [n for n, row in enumerate(bkm.predict("a")) if row[0] is None] == [7]


def test_unusable_tables_and_arguments_are_refused(db, bkm, xor, engine):
    bkm.load(*xor(40))
    db.execute("""
        CREATE VIEW one AS SELECT * FROM t WHERE y = 1; CREATE VIEW nothing AS SELECT * FROM t LIMIT 0;
        CREATE VIEW words AS SELECT y, 'a' AS word, point(1, 2) AS day FROM t;
        CREATE VIEW many AS SELECT n AS y, n % 9 AS x FROM generate_series(1, 3000) n
    """)
    for source, arguments, error, message in (
        ("one", {}, errors.DataException, "column y .* only one class"),
        ("nothing", {}, errors.DataException, "column y .* no labelled row"),
        ("words", {}, errors.InvalidParameterValue, "no feature"),
        ("words", {"features": ["day"]}, errors.DatatypeMismatch, "column day"),
        ("many", {}, errors.ProgramLimitExceeded, "column y has more than 2000 classes"),
        ("t", {"features": ["x1", "y"]}, errors.InvalidParameterValue, "column y"),
        ("t", {"features": [["x1"]]}, errors.InvalidParameterValue, "list of column names"),
        ("t", {"features": ["x9"]}, errors.UndefinedColumn, "x9"),
        ("t", {"weights": "x3"}, errors.NumericValueOutOfRange, "column x3 .* weight"),
        ("t", {"distance": "far"}, errors.InvalidParameterValue, "far"),
        ("t", {"shrinkage": float("nan")}, errors.InvalidParameterValue, "shrinkage"),
    ):
        for k in (1, 2):
            with pytest.raises(error, match=message):
                bkm.train(source, k=k, engine=engine, **arguments)


@pytest.mark.slow
def test_an_id_that_repeats_does_not_spoil_the_sample(db, bkm, engine):
    db.execute("""
        CREATE TABLE t AS SELECT 7 AS id, n % 2 AS a, n / 2 % 2 AS b, (n + n / 2) % 2 AS y
        FROM generate_series(1, 80000) n
    """)
    fixed = {"k": 2, "transform": "none", "variance_floor": 0.01, "shrinkage": 0.1}
    for scans in (None, 2):
        bkm.train(engine=engine, scans=scans, **fixed)
        assert bkm.accuracy() == 1
    assert user_tables(db) == {"t"}


def test_errors_name_the_source_and_not_a_copy_of_its_rows(db, bkm, xor):
    bkm.load(*xor(40))
    bkm.train(k=1)
    for change, message in {"x2 = 'NaN'": "x2 of public.t holds", "y = NULL": "public.t has no lab"}.items():  # fmt: skip
        db.execute(f"UPDATE t SET {change}")
        for query in ("cross_validate('m', 't')", "train_bkm('m', 't', 'y', scans => 1)"):
            with pytest.raises(errors.DataError, match=message):
                db.execute(f"SELECT spoor.{query}")


def test_a_fold_may_hold_all_the_rows_of_a_class(db, bkm):
    bkm.load(np.array([[0], [1], [2], [3], [4], [100.0]]), [0, 0, 0, 0, 0, 1])
    bkm.train(k=1)
    found = call(db, "cross_validate", model="m", source="t", folds=3)
    assert [row["correct"] for row in found] == [5, 5, 0]


def test_boolean_features_are_exported_and_words_are_refused_by_name(db):
    db.execute("CREATE TABLE t AS SELECT n % 2 = 1 AS odd, n % 2 AS y FROM generate_series(1, 9) n")
    call(db, "train_bkm", model="m", source="t", label="y", features=["odd"], k=1)
    expression = value(db, "SELECT spoor.export_bkm('m')")
    assert value(db, f"SELECT bool_and({expression} = y) FROM t")
    assert value(db, """SELECT spoor.predict_row('m', '{"odd": "1.0"}'::jsonb)""") == "1"
    with pytest.raises(errors.DatatypeMismatch, match='column odd of the row holds "yes"'):
        db.execute("""SELECT spoor.predict_row('m', '{"odd": "yes"}'::jsonb)""")


def test_a_column_missing_at_prediction_is_named(db, bkm, xor):
    bkm.load(*xor(40))
    bkm.train(k=1)
    db.execute("ALTER TABLE t DROP x2")
    for query in ("spoor.predict('m', 't', 'p')", "spoor.predict_row('m', t) FROM t"):
        with pytest.raises(errors.UndefinedColumn, match="no column x2"):
            db.execute(f"SELECT {query}")


def test_a_damaged_model_is_refused(db, bkm, xor):
    bkm.load(*xor(40))
    bkm.train(k=1)
    for path, damage in (
        ("{clusters,0,means}", "[1]"),
        ("{clusters,0,spreads,0}", "-1"),
        ("{clusters,0,means,0}", '"one"'),
        ("{clusters,0,means,0}", "1e300"),
        ("{clusters,0,variances,0}", "-1"),
        ("{axes,1,scale}", "0"),
        ("{clusters}", "[]"),
        ("{features}", "7"),
    ):
        with db.transaction(force_rollback=True):
            query = "UPDATE spoor._model_versions SET parameters = jsonb_set(parameters, %s, %s)"
            db.execute(query, [path, damage])
            with pytest.raises(errors.DataCorrupted, match="damaged"):
                bkm.predict()


def test_a_timeout_stops_training_and_leaves_nothing(db, bkm, xor, engine):
    bkm.load(*xor(20_000))
    db.execute("SET statement_timeout = '300ms'")
    with pytest.raises(errors.QueryCanceled):
        bkm.train(k=256, tolerance=0, max_iterations=1000, engine=engine)
    db.execute("RESET statement_timeout")
    assert user_tables(db) == {"t"}
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0
