"""Predictions in all their forms, and measures of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from psycopg import errors
from scipy.stats import norm
from sklearn.metrics import confusion_matrix, recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from support import column, user_tables

from pg_spoor.base.queries import call, value


def test_probabilities_are_the_mixture_of_the_clusters_less_null_features(bkm, xor):
    x, y = xor(missing=0.2)
    bkm.load(x, y)
    assert bkm.train(k=2, transform="none", variance_floor=0.1, shrinkage=0)["rows"] == 200
    _, share, centre, stddev = bkm.clusters().reshape(4, 3, 4).transpose(2, 0, 1)
    densities = norm.pdf(x[:, None], centre, np.sqrt(stddev**2 + 0.1 * np.nanvar(x, axis=0)))
    odds = (share[:, 0] * np.nanprod(densities, axis=2)).reshape(-1, 2, 2).sum(axis=2)
    assert_allclose(bkm.probabilities(), odds / odds.sum(axis=1, keepdims=True), atol=1e-7)


def test_a_null_feature_is_left_out_of_the_means_and_its_row_kept(bkm, xor):
    x, y = xor(missing=0.3)
    bkm.load(x, y)
    bkm.train(k=1)
    own = x[y == 0]
    expected = [[len(own)] * 3, [len(own) / 200] * 3, np.nanmean(own, 0), np.nanstd(own, 0)]
    assert_allclose(bkm.clusters()[:3].T, expected)


@pytest.mark.slow
def test_one_row_and_the_exported_expression_agree_with_predict(db, bkm, xor):
    x, y = xor(60, missing=0.1)
    x[:, 2] = np.exp(200 * x[:, 2])
    bkm.load(x, y)
    assert bkm.train(k=2, transform="log")["transform"] == "log"
    labels, probabilities, _ = zip(*bkm.predict(), strict=True)
    for row in ("t", "to_jsonb(t)", "ARRAY[x1, x2, x3]"):
        query = f"SELECT spoor.predict_row('m', {row})::integer FROM t ORDER BY id"
        assert column(db, query) == list(labels)
    query = (
        "SELECT max(probability) FROM t, spoor.class_probabilities('m', t) GROUP BY id ORDER BY id"
    )
    assert_allclose(column(db, query), probabilities)

    exported = [
        value(db, "SELECT spoor.export_bkm('m', %s)", [r]) for r in ("label", "probability")
    ]
    db.execute("DROP SCHEMA spoor CASCADE")
    assert column(db, f"SELECT {exported[0]} FROM t ORDER BY id") == list(labels)
    assert_allclose(column(db, f"SELECT {exported[1]} FROM t ORDER BY id"), probabilities)


def test_a_trigger_labels_new_rows(db, bkm, xor):
    bkm.load(*xor())
    bkm.train(k=4)
    db.execute("""
        CREATE FUNCTION label() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.y := spoor.predict_row('m', NEW); RETURN NEW; END $$;
        CREATE TRIGGER label BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION label()
    """)
    assert column(db, "INSERT INTO t VALUES (0, 8, 0, 0), (0, 8, 800, 0) RETURNING y") == [1, 0]


def test_labels_come_back_in_their_own_type(db, bkm, engine):
    db.execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN tiny AS smallint")
    cases = {
        "text": ["it's 100%s \\ $1", ""],
        "character(3)": ["a", "bcd"],
        "boolean": ["t", "f"],
        "numeric(4,1)": ["-1.0", "1.5"],
        "real": ["0.1", "NaN"],
        "date": ["2020-01-02", "2020-02-01"],
        "uuid": ["0" * 32, "f" * 32],
        "integer[]": ["{1,2}", "{}"],
        "mood": ["sad", "glad"],
        "tiny": ["1", "2"],
    }
    typed = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'p'::regclass AND attname = 'label'"
    for label_type, labels in cases.items():
        db.execute("DROP TABLE IF EXISTS t; SET datestyle = 'SQL, DMY'")
        bkm.load(np.array([[0.0], [9], [1], [8]]), labels * 2, label_type=label_type)
        bkm.train(k=1, shrinkage=0.5, variance_floor=0, engine=engine)
        db.execute("SET datestyle = 'ISO, MDY'")
        bkm.predict()
        assert value(db, "SELECT count(*) FROM t JOIN p USING (id) WHERE label = y") == 4
        assert value(db, typed) == label_type.replace("tiny", "smallint")


def test_equal_numbers_are_one_class(bkm):
    bkm.load(np.arange(4.0)[:, None], ["1", "1.00", "2", "2.0"], label_type="numeric")
    assert bkm.train(k=1)["classes"] == 2
    assert bkm.accuracy() == 1


def test_columns_may_have_any_name(db, bkm, xor, engine):
    bkm.load(*xor(80))
    db.execute("""
        CREATE TABLE "Odd %s" AS
        SELECT id AS best, x1 AS label, x2 AS "z1 %s'", x3 > 0 AS w, y AS "Class", 1 AS key FROM t;
        SET search_path = ''
    """)
    where = {"model": "m", "source": 'public."Odd %s"'}
    features = ["label", "z1 %s'", "w"]
    call(
        db,
        "train_bkm",
        **where,
        label="Class",
        features=features,
        weights="key",
        k=4,
        engine=engine,
    )
    assert call(db, "predict", **where, output="public.p", id="best") == [
        {"rows": 80, "unusable": 0}
    ]
    assert call(db, "accuracy", **where)[0]["accuracy"] > 0.95


def test_confusion_and_cross_validation_match_scikit_learn(db, bkm, xor):
    x, y = xor()
    own = np.arange(200) // 70
    bkm.load(x, y, own=own)
    bkm.train(k=1, features=["x1", "x2", "x3"], classic=True)
    cells = call(db, "confusion_matrix", model="m", source="t")
    expected = confusion_matrix(y, GaussianNB().fit(x, y).predict(x))
    assert {(int(c["actual"]), int(c["predicted"])): c["rows"] for c in cells} == dict(
        np.ndenumerate(expected)
    )
    dealt = np.argsort(np.argsort(y, kind="stable")) % 5
    for arguments, folds in (({}, dealt), ({"fold": "own"}, own)):
        predicted = cross_val_predict(GaussianNB(), x, y, cv=PredefinedSplit(folds))
        found = call(db, "cross_validate", model="m", source="t", **arguments)
        assert [row["label"] for row in found] == [None, "0", "1"]
        assert_allclose(
            [row["accuracy"] for row in found],
            [np.mean(predicted == y), *recall_score(y, predicted, average=None)],
        )
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 1
    assert user_tables(db) == {"t"}


@pytest.mark.superuser
def test_an_ordinary_role_learns_only_from_rows_that_it_may_see(db, bkm, xor, engine):
    bkm.load(*xor())
    bkm.train(k=1)
    db.execute("""
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY half ON t USING (id < 100);
        GRANT SELECT ON t TO plain_owner; SELECT spoor.grant_usage('plain_owner'); SET ROLE plain_owner
    """)
    summary = call(db, "train_bkm", model="mine", source="t", label="y", k=2, engine=engine)[0]
    assert summary["rows"] == 100
    assert column(db, "SELECT DISTINCT model FROM spoor.bkm_clusters") == ["mine"]
    with pytest.raises(errors.UndefinedObject):
        db.execute("SELECT spoor.export_bkm('m')")


@pytest.mark.slow
def test_the_experiments_print_their_tables_and_leave_nothing(db, spoor, xor, tmp_path):
    x, y = xor(100)
    np.savetxt(tmp_path / "blobs.csv", np.c_[x, y], "%g", ",", header="a,b,c,class", comments="")
    printed = spoor("experiment", "bkm", tmp_path, "-k", 4, "--out", tmp_path).stdout
    cells = [line.split("|") for line in printed.splitlines() if line.startswith("| blobs")]
    scores = {row[2].strip(): float(row[3]) for row in cells}
    assert scores["NB"] < 70 < 90 < scores["BKM"]
    assert "DT" in scores
    assert "**Held:** BKM is more accurate than naive Bayes" in printed

    printed = spoor(
        "experiment", "bkm-scaling", "--rows", 100, "--no-spark", "--out", tmp_path
    ).stdout
    assert printed.count("Seconds for an iteration") == 3
    assert (tmp_path / "iteration.png").exists()
    assert (user_tables(db), column(db, "SELECT name FROM spoor.models")) == (set(), [])
