"""What training finds, against scikit-learn and between engines and forms."""

import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.naive_bayes import GaussianNB
from support import column, shared, user_tables

from pg_spoor.base.queries import call, value
from pg_spoor.experiments._classes import cross_validate, read_data_sets

FORMS = ["horizontal", "temporary", "nested", "hybrid", "vertical", "udf"]


def test_one_cluster_is_gaussian_naive_bayes(bkm, engine):
    x, y = load_wine(return_X_y=True)
    bkm.load(x, y)
    bkm.train(k=1, engine=engine)
    assert_allclose(bkm.probabilities(), GaussianNB().fit(x, y).predict_proba(x), atol=1e-9)


def test_weights_and_balanced_priors_match_scikit_learn(bkm, xor):
    x, y = xor()
    w = np.random.default_rng(1).integers(0, 5, len(y)) * (1 + 3 * y)
    bkm.load(x, y, w=w)
    for balanced, priors in ((False, None), (True, [0.5, 0.5])):
        assert (
            bkm.train(k=1, weights="w", balanced=balanced, classic=True)["skipped"]
            == (w == 0).sum()
        )
        peer = GaussianNB(priors=priors).fit(np.repeat(x, w, axis=0), np.repeat(y, w))
        assert_allclose(bkm.probabilities(), peer.predict_proba(x), atol=1e-9)


def test_clusters_are_a_fixed_point_of_k_means(bkm, xor, engine):
    x, y = xor()
    w = np.random.default_rng(1).uniform(0.5, 2, len(y))
    bkm.load(x, y, w=w)
    assert bkm.train(k=3, weights="w", tolerance=1e-20, engine=engine)["converged"]
    for label, found in enumerate(bkm.clusters().reshape(2, 3, 3, 4)):
        own, centres = y == label, found[..., 2] / x.std(0)
        peer = KMeans(3, init=centres).fit(x[own] / x.std(0), sample_weight=w[own])
        assert_allclose(centres, peer.cluster_centers_, atol=1e-9)
        assert_allclose(found[:, 0, 1], np.bincount(peer.labels_, w[own]) / w.sum())


def test_running_out_of_iterations_is_reported(bkm, xor, engine):
    bkm.load(*xor())
    summary = bkm.train(k=5, max_iterations=1, engine=engine)
    assert (summary["iterations"], summary["converged"]) == (1, False)


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 6])
def test_every_form_gives_the_same_statistics(db, bkm, xor, k):
    x, y = xor(missing=0.1)
    bkm.load(np.round(x / [4, 400, 0.01]), y)  # On a grid, so that distances tie.
    bkm.train(k=k, max_iterations=1, engine="sql")
    db.execute(
        "INSERT INTO t VALUES (-1, 1, 1, 1, 7), (-2, 1, 1, 1, NULL), (-3, NULL, NULL, NULL, 0)"
    )

    def statistics(**form):
        rows = call(db, "bkm_e_step", model="m", source="t", **form)
        keys = [(row["label"], row["cluster"], row["members"]) for row in rows]
        return keys, [row["counts"] + row["sums"] + row["squares"] for row in rows]

    keys, sums = statistics()
    assert sum(members for _, _, members in keys) == 203
    for distance in FORMS:
        for nearest in ("case", "aggregate"):
            found = statistics(distance=distance, nearest=nearest)
            assert found[0] == keys, (distance, nearest)
            assert_allclose(found[1], sums, atol=1e-9)
    assert user_tables(db) == {"t"}


@pytest.mark.slow
def test_training_with_another_form_gives_the_same_model(bkm, xor):
    bkm.load(*xor())
    bkm.train(k=3, engine="sql")
    expected = bkm.clusters()
    assert bkm.train(k=3, distance="vertical")["engine"] == "sql"
    assert_allclose(bkm.clusters(), expected)


def test_the_udf_gives_nearest_cluster_and_distance(db):
    query = "SELECT * FROM spoor.bkm_nearest('{1, NULL, 2}', '{{4, 0, 6}, {2, 9, 0}, {0, 0, 4}}')"
    assert db.execute(query).fetchone() == (2, 5)


@pytest.mark.slow
@pytest.mark.python
@pytest.mark.parametrize(
    "arguments",
    [{}, {"k": 5, "init": "random", "weights": "w", "balanced": True, "groups": "g", "seed": 3}],
)
def test_engines_validate_and_fit_alike(db, bkm, xor, arguments):
    x, y = xor(missing=0.1)
    x[:, 2] = np.round(np.exp(150 * x[:, 2]))
    x[:2, 0] = -900, 700
    bkm.load(x, y, w=1 + np.arange(200) % 3, g=np.arange(200) // 7)
    found = []
    for engine in ("sql", "python"):
        bkm.train(features=["x1", "x2", "x3"], engine=engine, **arguments)
        trials = value(db, "SELECT summary -> 'validation' FROM spoor.models")
        found.append(([trial["loss"] for trial in trials], bkm.clusters(), bkm.probabilities()))
    for in_sql, in_python in zip(*found, strict=True):
        assert_allclose(in_sql, in_python, atol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["*", "x1, x2, x3, y"])
def test_a_sampled_table_gives_one_model_whatever_its_order(db, bkm, xor, engine, columns):
    x, y = xor(24_000)
    bkm.load(np.round(x / [1, 100, 0.01]), y)
    db.execute(f"CREATE TABLE forward AS SELECT {columns} FROM t")
    db.execute(f"CREATE TABLE sorted AS SELECT {columns} FROM t ORDER BY y, x2")
    fixed = {"k": 3, "transform": "none", "variance_floor": 0.01, "shrinkage": 0.1}
    assert bkm.train("forward", engine="sql", **fixed)["rows"] == 24_000
    expected = bkm.clusters()
    bkm.train("sorted", engine=engine, **fixed)
    assert_allclose(bkm.clusters(), expected, atol=1e-9)


@pytest.mark.slow
def test_validation_finds_the_clusters_and_new_rows_are_classified(bkm, xor, engine):
    bkm.load(*xor())
    bkm.load(*xor(seed=1), table="fresh")
    assert bkm.train(engine=engine)["k"] > 1
    assert bkm.accuracy("fresh") > 0.97


@pytest.mark.slow
def test_validation_takes_logarithms_of_skewed_features(bkm, engine):
    y = np.arange(300) % 3
    bkm.load(np.exp(4 * y + np.random.default_rng(0).normal(size=(2, 300))).T, y)
    assert bkm.train(k=2, engine=engine)["transform"] == "log"
    assert bkm.accuracy() > 0.97


@pytest.mark.slow
def test_outliers_on_both_sides_do_not_hide_the_classes(bkm, engine):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(size=(400, 2)) + 4 * y[:, None]
    x[:8] = rng.normal(size=(8, 2)) * 1e4
    bkm.load(x, y)
    assert GaussianNB().fit(x, y).score(x, y) < 0.6
    assert bkm.train(k=2, engine=engine)["transform"] == "log"
    assert bkm.accuracy() > 0.95


@pytest.mark.slow
def test_tight_classes_beside_a_wide_one_are_told_apart_as_by_naive_bayes(bkm, engine):
    y = np.arange(300) % 3
    x = np.random.default_rng(0).normal(size=(300, 3)) * np.array([[0.01], [0.1], [1]])[y]
    bkm.load(x, y)
    bkm.train(engine=engine)
    assert bkm.accuracy() >= GaussianNB().fit(x, y).score(x, y) - 0.01


@pytest.mark.slow
def test_validation_does_not_reward_remembering_a_group(db, bkm, engine):
    rng = np.random.default_rng(0)
    groups = np.arange(320) // 8
    bkm.load(rng.normal(size=(40, 4))[groups], groups % 2, g=groups)
    losses = []
    for grouped in (None, "g"):
        bkm.train(features=["x1", "x2", "x3", "x4"], k=20, groups=grouped, engine=engine)
        trials = value(db, "SELECT summary -> 'validation' FROM spoor.models")
        losses.append(min(trial["loss"] for trial in trials))
    assert losses[0] < 0.05 < 0.25 < losses[1]


def test_an_array_gives_the_model_of_its_columns(db, bkm, xor, engine):
    bkm.load(*xor(missing=0.05))
    db.execute("CREATE VIEW v AS SELECT id, y, '[0:0]={0}'::float8[] || x1 || x2 || x3 AS x FROM t")
    bkm.train(k=1)
    expected = bkm.probabilities()
    bkm.train("v", k=1)
    assert_allclose(bkm.probabilities("v"), expected, atol=1e-9)
    assert bkm.train("v", features=["x"], k=4, engine=engine)["features"] == 4
    assert bkm.accuracy("v") > 0.9


@pytest.mark.slow
def test_three_hundred_features(bkm, engine):
    y = np.arange(60) % 2
    bkm.load(np.random.default_rng(0).normal(size=(60, 300)) + y[:, None], y)
    assert bkm.train(k=2, variance_floor=0.1, shrinkage=0.5, engine=engine)["features"] == 300
    assert bkm.accuracy() == 1


@pytest.mark.slow
def test_a_model_too_large_to_write_out_predicts_alike(db, bkm):
    y = np.arange(180) % 60
    x = np.random.default_rng(0).normal(size=(180, 260))
    bkm.load(x, y + 10)
    bkm.load(x[:3] + x[3:6], y[:3], table="fresh")
    bkm.train(k=1)
    assert "VALUES" in value(db, "SELECT spoor.export_bkm('m')")
    expected = GaussianNB().fit(x, y).predict_proba(x[:3] + x[3:6])
    assert_allclose(bkm.probabilities("fresh"), expected, atol=1e-9)


def test_a_part_of_another_model_has_no_name(db, bkm, xor):
    bkm.load(*xor())
    owner = value(db, "SELECT spoor._draft_version('bots', 't', '{}')")
    part = value(db, """SELECT spoor._bkm_draft('t', '{"label": "y", "k": 4}', %s)""", [owner])
    stored = f"SELECT parameters FROM spoor._model_versions WHERE id = {part}"
    query = value(
        db, f"SELECT spoor._bkm_prediction_query(spoor._bkm_parsed(({stored})), 't', 'id')"
    )
    assert value(db, f"SELECT avg((label = y)::int) FROM ({query}) p JOIN t USING (id)") > 0.97
    assert column(db, "SELECT name FROM spoor.models") == []


def test_chunks_beyond_the_memory_limit_come_back_from_disk():
    from spoor_kernels.classify.chunks import Chunks

    with tempfile.TemporaryFile() as overflow:
        chunks = Chunks(overflow, memory=100)
        for start in (0, 10, 20):
            chunks.append({"x": np.arange(start, start + 10)})
        assert overflow.tell() > 160
        assert [x for chunk in chunks for x in chunk["x"]] == list(range(30))


@pytest.mark.public_data
@pytest.mark.python
def test_accuracy_on_public_data(db):
    floors = {"pima": 76, "balance_scale": 90.5, "breast_cancer_wisconsin": 96.7, "banana": 89.7}
    floors |= {"spambase": 93.3}
    sets = {data.name: data for data in read_data_sets(shared("classify"))}
    for name, floor in floors.items():
        assert 100 * cross_validate(db, sets[name], "python")[0]["accuracy"] >= floor, name
