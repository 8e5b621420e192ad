"""Full covariance, categories, calibration, measures and explanations."""

import gzip
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from psycopg import errors
from scipy.special import logit
from scipy.stats import multivariate_normal, norm
from sklearn import metrics
from support import column, user_tables

from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer

INPUTS = Path(__file__).parents[1] / "inputs"
CASES = [
    case
    for name in ("classifier", "models")
    for case in (INPUTS / f"sql/{name}.sql").read_text().split("-- case: ")[1:]
]
FIXED = {"transform": "none", "variance_floor": 0.01, "shrinkage": 0.1}
# The class shows in a category, in a contrast of two correlated numbers, and nowhere else.
MIXED = """
    CREATE TYPE plan AS ENUM ('free', 'paid', 'gone');
    CREATE TABLE t AS
    SELECT n AS id, y, common AS a, common + y * 0.1 + abs(hashint4(-n)) % 100 / 500.0 AS b,
           CASE WHEN n % 11 > 0 THEN (ARRAY['it''s {x}', '%s "', ''])[1 + abs(hashint4(n + 1)) % (2 + y)] END AS word,
           (CASE WHEN n % 5 = 0 THEN 'paid' ELSE 'free' END)::plan AS plan, n % 7 = 0 AS flag,
           md5(n::text) AS token, 'same'::char(6) AS site, now() AS seen
    FROM generate_series(1, 240) AS n, LATERAL (SELECT n % 2 AS y, abs(hashint4(n)) % 100 / 10.0 AS common) AS drawn
"""


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("\n")[0])
def test_cases_that_once_went_wrong(db, case):
    *steps, check = case.partition("\n")[2].strip().rstrip(";").split(";\n")
    for step in steps:
        db.execute(step)
    assert value(db, check) is True


def test_a_full_covariance_is_the_regularised_normal_of_scipy(db, bkm, engine):
    rng, y = np.random.default_rng(0), np.arange(90) % 2
    x = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 3)) * (1 + y[:, None] * [1, 0, 2]) + 50
    bkm.load(x[:60], y[:60])
    bkm.load(x[60:], y[60:], table="later")
    assert bkm.train(k=1, covariance="full", engine=engine, **FIXED)["covariance"] == "full"
    db.execute("SELECT spoor.update_bkm('m', 'later'); UPDATE later SET x2 = NULL WHERE id = 0")
    kept = value(db, "SELECT (summary -> 'correlation')::float8 FROM spoor.models")
    own = np.array([np.cov(x[y == c].T, bias=True) for c in (0, 1)])
    pull = 0.1 + 0.9 * 3 / (45 + 3)
    drawn = (1 - pull) * own + pull * own.mean(axis=0) + 0.01 * np.diag(x.var(axis=0))
    drawn *= kept + (1 - kept) * np.eye(3)
    odds = np.array([multivariate_normal(x[y == c].mean(0), drawn[c]).pdf(x[60:]) for c in (0, 1)])
    for c in (0, 1):
        odds[c, 0] = norm.pdf(x[60], x[y == c].mean(0), np.diag(drawn[c]) ** 0.5)[[0, 2]].prod()
    assert_allclose(bkm.probabilities("later"), (odds / odds.sum(axis=0)).T, atol=1e-7)


@pytest.mark.slow
def test_wide_tables_stay_diagonal_and_many_products_fit_one_scan(db, bkm):
    y = np.arange(40) % 2
    bkm.load(np.random.default_rng(0).normal(size=(40, 65)) + y[:, None], y)
    given = {"k": 1, "transform": "none", "shrinkage": 0.5}
    assert bkm.train(**given)["covariance"] == "diagonal"
    with pytest.raises(errors.ProgramLimitExceeded, match="65 numeric features"):
        bkm.train(covariance="full", **given)
    db.execute("ALTER TABLE t DROP x1")
    bkm.train(covariance="full", **given | FIXED)
    db.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    assert call(db, "update_bkm", model="m", source="t")[0]["rows"] == 80


def test_frequencies_are_smoothed_and_unknown_values_left_out(db, bkm):
    db.execute("""
        CREATE TABLE t (id, y, colour) AS
        VALUES (1, 0, 'red'), (2, 0, 'red'), (3, 0, 'red'), (4, 0, 'blue'), (5, 1, 'blue'), (6, 1, NULL);
        CREATE TABLE fresh (id, colour) AS VALUES (1, 'red'), (2, 'green'), (3, NULL)
    """)
    bkm.train(k=1)
    # Red is 4/7 of the table, so (3 + 8/7) / 6 of class 0 and (8/7) / 3 of class 1.
    odds = np.array([[4 * 29 / 42, 2 * 8 / 21], [4, 2], [4, 2]])
    assert_allclose(bkm.probabilities("fresh"), odds / odds.sum(axis=1, keepdims=True))
    found = value(db, "SELECT frequencies FROM spoor.bkm_clusters WHERE label = '1'")
    assert found == pytest.approx({"red": 8 / 21, "blue": 13 / 21})


def test_a_mixed_table_gives_one_answer_in_every_form(db, bkm):
    db.execute(MIXED)
    summary = bkm.train(k=2, transform="none", shrinkage=0.1)
    assert (summary["features"], summary["covariance"]) == (5, "full")
    assert summary["left_out"] == {
        "token": "it is nearly unique: 240 values in 240 rows",
        "site": "it has only one value",
        "seen": "no part of this time goes with the label",
    }
    db.execute("UPDATE t SET word = 'new' WHERE id = 1; UPDATE t SET a = NULL WHERE id = 2")
    db.execute("DELETE FROM t WHERE id > 12")
    expected = bkm.probabilities()[:, 0]
    call(db, "predict", model="m", source="t", output="p", replace=True, probability_of="0.0")
    exported = value(db, "SELECT spoor.export_bkm('m', 'probability', '0')")
    for query in (
        "SELECT probability FROM p",
        "SELECT probability FROM t, spoor.class_probabilities('m', t, '0')",
        f"SELECT {exported} FROM t",
    ):
        assert_allclose(column(db, query + " ORDER BY id"), expected)
    explained = (
        "SELECT sum(contribution) FROM t, spoor.explain_row('m', t, '0') GROUP BY id ORDER BY id"
    )
    assert_allclose(column(db, explained), logit(expected), atol=1e-6)
    with pytest.raises(errors.InvalidParameterValue, match="no class '7'"):
        call(db, "predict", model="m", source="t", output="q", probability_of="7")

    def statistics(**form):
        rows = call(db, "bkm_e_step", model="m", source="t", **form)
        return [row["products"] + row["tallies"] for row in rows]

    assert_allclose(statistics(distance="vertical"), statistics(), atol=1e-9)
    db.execute("CREATE TABLE s AS SELECT * FROM spoor.bkm_e_step('m', 't')")
    assert call(db, "bkm_m_step", model="m", statistics="s")[0]["rows"] == 12


def test_keys_that_follow_the_label_are_left_out_and_constants_are_named(db, bkm):
    db.execute("""
        CREATE TABLE t AS SELECT n AS number, n % 39 AS "orderId", n % 3 AS plan_id, n * n AS paid, n / 21 AS y,
                                 7 AS flat, NULL::real AS blank FROM generate_series(1, 40) AS n;
        ALTER TABLE t ADD PRIMARY KEY (number)
    """)
    assert bkm.train(k=1)["left_out"] == {
        "number": "it is the primary key",
        "orderId": "it is nearly unique: 39 values in 40 rows",
        "flat": "it has only one value",
        "blank": "it has no values",
    }
    assert bkm.train(k=1, features=["number", "orderId"])["left_out"] == {}
    assert bkm.train(k=1, classic=True)["features"] == 6


@pytest.mark.python
def test_engines_agree_on_categories_and_covariance(db, bkm):
    db.execute(MIXED)
    found = []
    for engine in ("sql", "python"):
        bkm.train(k=3, transform="none", variance_floor=0.001, engine=engine)
        trials = value(db, "SELECT summary -> 'validation' FROM spoor.models")
        found.append([trial["loss"] for trial in trials] + bkm.probabilities()[:, 0].tolist())
    assert_allclose(*found, atol=2e-6)


def test_the_classic_model_is_numeric_diagonal_and_uncalibrated(db, bkm):
    db.execute(MIXED)
    summary = bkm.train(k=1, shrinkage=0.1, classic=True)
    assert (summary["features"], summary["covariance"]) == (2, "diagonal")
    assert set(summary["left_out"]) == {"word", "plan", "flag", "token", "site", "seen"}
    assert value(db, "SELECT summary -> 'calibrated' FROM spoor.models") is False


def test_clusters_find_an_interplay_of_categories(db, bkm):
    db.execute("""
        CREATE TABLE t AS SELECT n AS id, 'v' || n % 3 AS one, 'v' || n / 3 % 3 AS other, n % 3 = n / 3 % 3 AS y
        FROM generate_series(1, 180) AS n
    """)
    bkm.train(k=6, **FIXED)
    assert bkm.accuracy() == 1


@pytest.mark.slow
def test_copies_of_one_feature_do_not_make_probabilities_too_sure(bkm):
    rng = np.random.default_rng(0)
    y = (rng.random(6000) < 0.1).astype(int)
    x = rng.normal(size=6000) + 1.5 * y
    bkm.load(np.tile(x[:, None], 6), y)
    truth = 1 / (1 + 9 * np.exp(1.125 - 1.5 * x))
    bkm.train(k=1)
    assert np.abs(bkm.probabilities()[:, 1] - truth).mean() > 0.1
    bkm.train(k=1, shrinkage=1, transform="none", covariance="diagonal")
    assert np.abs(bkm.probabilities()[:, 1] - truth).mean() < 0.03


def test_measures_match_scikit_learn(db, bkm):
    y = np.arange(150) % 6 // 2 * (np.arange(150) % 5 > 0)
    bkm.load(np.random.default_rng(0).normal(size=(150, 2)) + y[:, None], y)
    bkm.train(k=1)
    p = bkm.probabilities()
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, p.argmax(axis=1))
    auc = metrics.roc_auc_score(y, p, multi_class="ovr", average=None)
    found = call(db, "accuracy", model="m", source="t")
    for name, each in {"precision": precision, "recall": recall, "auc": auc}.items():
        assert_allclose([row[name] for row in found], [each.mean(), *each], atol=3e-4)
    assert found[0]["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    db.execute("INSERT INTO t VALUES (-1, 0, 0, 9), (-2, 'NaN', 0, 0), (-3, 0, 0, NULL)")
    overall, *_, unknown = call(db, "accuracy", model="m", source="t")
    assert (overall["rows"], overall["correct"]) == (152, found[0]["correct"])
    assert (unknown["label"], unknown["rows"], unknown["recall"]) == ("9", 1, 0)


def test_folds_of_groups_are_stratified(db, bkm):
    groups = np.arange(40) // 2
    y = (groups < 2).astype(int)
    bkm.load(9 * y[:, None] + np.arange(40)[:, None] % 2.0, y, g=groups)
    for seed in range(3):
        bkm.train(k=1, groups="g", seed=seed)
        assert call(db, "cross_validate", model="m", source="t", folds=2)[0]["accuracy"] == 1


def test_explanations_name_the_features_that_decide(db, bkm, xor):
    x, y = xor()
    bkm.load(x, y)
    bkm.train(k=2, **FIXED)
    found = call(db, "feature_importance", model="m", source="t")
    assert found[2]["feature"] == "x3"
    assert found[2]["share"] < 0.01 < 0.4 < found[1]["share"]
    assert user_tables(db) == {"t"}

    bkm.train(k=1, classic=True)
    query = "SELECT feature, contribution FROM t, spoor.explain_row('m', t, '1') WHERE id = 0"
    parts = dict(db.execute(query).fetchall())
    deviations = [np.sqrt(x[y == c].var(0) + 1e-9 * x.var(0).max()) for c in (0, 1)]
    logs = [norm.logpdf(x[0], x[y == c].mean(0), deviations[c]) for c in (0, 1)]
    assert_allclose(
        [parts[name] for name in ("x1", "x2", "x3", None)], [*logs[1] - logs[0], logit(y.mean())]
    )


def test_categories_work_with_weights_and_scans_and_damage_is_refused(db, bkm):
    db.execute(MIXED + "; ALTER TABLE t ADD light float8 DEFAULT 1e-6")
    given = {"k": 1, "covariance": "full", **FIXED}
    bkm.train(**given)
    expected = bkm.probabilities()
    bkm.train(weights="light", scans=1, **given)
    assert_allclose(bkm.probabilities(), expected, atol=1e-7)
    for path, damage in (
        ("{categories,0,feature}", "99"),
        ("{categories,1,after}", "0"),
        ("{correlated,0}", "0"),
        ("{clusters,0,interactions}", "[1]"),
        ("{clusters,0,log_frequencies,0}", "null"),
        ("{calibration}", '[{"label": "0", "slope": 1e9, "shift": 0}]'),
    ):
        with db.transaction(force_rollback=True):
            query = "UPDATE spoor._model_versions SET parameters = jsonb_set(parameters, %s, %s)"
            db.execute(query, [path, damage])
            with pytest.raises(errors.DataCorrupted, match="damaged"):
                bkm.predict()


@pytest.mark.slow
@pytest.mark.superuser
def test_a_released_model_predicts_as_before_and_views_of_its_measures_survive(bare_db, server):
    db = bare_db
    dump = gzip.decompress((INPUTS / "formats/0.1.0.sql.gz").read_bytes())
    psql = [
        server.programs / "psql",
        "-1",
        "-v",
        "ON_ERROR_STOP=1",
        server.conninfo(db.info.dbname),
    ]
    subprocess.run([*psql, "-f", "-"], input=dump, check=True, capture_output=True)
    source = value(db, "SELECT source FROM spoor.models WHERE name = 'bkm'")
    db.execute(f"""
        CREATE VIEW measured AS SELECT * FROM spoor.accuracy('bkm', '{source}');
        CREATE VIEW centres AS SELECT * FROM spoor.bkm_clusters;
        CREATE VIEW surest AS SELECT max(probability) FROM {source} AS s, spoor.class_probabilities('bkm', s) WHERE s.id < 9 GROUP BY s.id ORDER BY s.id
    """)
    measured, likeliest = db.execute("TABLE measured").fetchall(), column(db, "TABLE surest")
    installer.install(db, sql_only=True)
    assert db.execute("TABLE measured").fetchall() == measured
    assert_allclose(column(db, "TABLE surest"), likeliest, rtol=1e-12)
    call(db, "predict", model="bkm", source=source, output="p")
    change = "SELECT max(abs(p.probability - o.probability)) FROM p JOIN bkm_out o USING (id)"
    assert value(db, change) < 1e-12
    assert call(db, "update_bkm", model="bkm", source=source)[0]["covariance"] == "diagonal"


def test_categories_are_tallied_over_more_rows_than_the_sample(db, bkm, engine):
    db.execute("""
        CREATE TABLE t AS SELECT n AS id, n % 2 AS y, 'v' || n % 4 AS word, n % 7 AS a, n % 5 AS b
        FROM generate_series(1, 17000) AS n
    """)
    bkm.train(k=2, covariance="full", max_iterations=2, engine=engine, **FIXED)
    tallied = """
        SELECT sum(tally::float8) FROM spoor._model_versions,
               jsonb_path_query(parameters, '$.clusters[*].tallies[*]') AS tally
    """
    assert value(db, tallied) == 17000
    assert value(db, "SELECT spoor.predict_row('m', t) FROM t WHERE id = 3") == "1"


@pytest.mark.slow
@pytest.mark.python
@pytest.mark.parametrize(
    ("id_type", "given"),
    [("integer", FIXED | {"covariance": "full"}), ("text", {"transform": "log", "shrinkage": 0.5})],
)
def test_batches_score_a_large_model_as_its_exported_sql_does(db, bkm, id_type, given):
    db.execute(MIXED + "; UPDATE t SET y = id % 48, a = a + id % 48; ALTER TABLE t ADD flat float8")
    bkm.train(k=5, engine="python", **given)
    assert value(db, "SELECT spoor._bkm_is_worth_batches('t', spoor._bkm_current('m'), true)")
    db.execute(f"""
        DELETE FROM t WHERE id > 12; UPDATE t SET word = 'new' WHERE id = 1;
        UPDATE t SET a = NULL WHERE id = 2; UPDATE t SET b = 'Infinity' WHERE id = 3;
        UPDATE t SET flat = 'NaN' WHERE id = 4; UPDATE t SET a = 1e40 WHERE id = 5;
        UPDATE t SET id = NULL WHERE id = 6; ALTER TABLE t ALTER id TYPE {id_type}; SET jit = off
    """)
    label = value(db, "SELECT spoor.export_bkm('m')")
    chance = value(db, "SELECT spoor.export_bkm('m', 'probability', '7')")
    expected = db.execute(f"SELECT id, {label}, {chance} FROM t ORDER BY id").fetchall()
    for every_class in (False, True):
        asked = {"output": "p", "replace": True, "probabilities": every_class}
        summary = call(db, "predict", model="m", source="t", probability_of="7", **asked)
        assert summary == [{"rows": 12, "unusable": 1}]
        found = db.execute("SELECT id, label, probability FROM p ORDER BY id").fetchall()
        assert_allclose(np.array(found, float), np.array(expected, float), rtol=1e-6)
