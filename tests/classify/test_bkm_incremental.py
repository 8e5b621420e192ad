"""Iterations by hand, few scans, merged statistics and updates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from psycopg import errors
from sklearn.naive_bayes import GaussianNB

from pg_spoor.base.queries import call, value
from spoor_kernels.classify import kmeans

FIXED = {"transform": "none", "variance_floor": 0.01, "shrinkage": 0.1}


def iterate(db, *sources):
    steps = " UNION ALL ".join(f"SELECT * FROM spoor.bkm_e_step('m', '{s}')" for s in sources)
    db.execute(f"DROP TABLE IF EXISTS s; CREATE TABLE s AS {steps}")
    return call(db, "bkm_m_step", model="m", statistics="s")[0]


def test_an_iteration_by_hand_on_merged_parts_is_an_iteration_of_training(db, bkm, xor):
    bkm.load(*xor())
    db.execute("CREATE VIEW a AS SELECT * FROM t WHERE x1 < 3")
    db.execute("CREATE VIEW b AS SELECT * FROM t WHERE x1 >= 3")
    bkm.train(k=4, max_iterations=2, **FIXED)
    expected = bkm.clusters()
    bkm.train(k=4, max_iterations=1, **FIXED)
    assert not np.allclose(bkm.clusters(), expected)
    assert iterate(db, "a", "b")["iterations"] == 2
    assert_allclose(bkm.clusters(), expected)


def test_an_empty_cluster_is_reseeded(db, bkm):
    x = np.array([0, 1, 2, 3, 100, 101, 50, 60.0])[:, None]
    bkm.load(x, [0] * 6 + [1] * 2)
    bkm.train(k=2, **FIXED)
    db.execute("DELETE FROM t WHERE x1 >= 100")
    assert not iterate(db, "t")["converged"]
    iterate(db, "t")
    assert sorted(bkm.clusters()[:, 2]) == pytest.approx([0.5, 2.5, 50, 60])


def test_the_kernel_reseeds_an_empty_cluster():
    points = {"z": np.arange(4.0)[:, None], "class": np.zeros(4, np.int64), "w": np.ones(4)}
    start = kmeans.Clusters.seeded(np.zeros(2, np.int64), np.array([[1.0], [100]]))
    fit = kmeans.settle([points], start, 10, 0, lambda: None)
    assert fit.clusters.means.tolist() == [[0.5], [2.5]]


def test_the_m_step_refuses_what_are_not_statistics(db, bkm, xor):
    bkm.load(*xor())
    bkm.train(k=1)
    db.execute("CREATE TABLE s AS SELECT * FROM spoor.bkm_e_step('m', 't')")
    db.execute("UPDATE s SET sums = '{1}'")
    with pytest.raises(errors.InvalidParameterValue, match="does not hold statistics"):
        db.execute("SELECT spoor.bkm_m_step('m', 's')")


@pytest.mark.slow
def test_scans_bound_the_rows_read(db, bkm, xor):
    x, y = xor(60_000)
    bkm.load(x[np.argsort(y), :2], np.sort(y))
    db.execute("SET max_parallel_workers_per_gather = 0")
    read = "SELECT pg_stat_get_xact_tuples_returned('t'::regclass)"
    for arguments, scans in (({"k": 1}, 1), *(({"k": 2, "scans": n} | FIXED, n) for n in (0, 1))):
        with db.transaction():
            before = value(db, read)
            summary = bkm.train(**arguments)
            assert scans <= (value(db, read) - before) / 60_000 < scans + 0.4
        assert (summary["rows"] == 60_000) == (scans == 1)
        assert arguments["k"] == 1 or bkm.accuracy() > 0.99


@pytest.mark.slow
def test_two_scans_of_a_view_sorted_by_class_see_every_class(db, bkm, xor):
    bkm.load(*xor(36_000))
    db.execute("CREATE VIEW v AS SELECT * FROM t ORDER BY y")
    assert bkm.train("v", features=["x1", "x2"], k=2, scans=2, **FIXED)["rows"] == 36_000
    assert bkm.accuracy() > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["id, x1, x2, y", "x1 > 4 AS x1, x2 > 400 AS x2, y"])
def test_two_scans_give_one_model_whatever_the_order_of_the_rows(db, bkm, xor, columns):
    bkm.load(*xor(40_000))
    found = []
    for order in ("id", "y, x2"):
        db.execute(f"DROP TABLE IF EXISTS u; CREATE TABLE u AS SELECT {columns} FROM t ORDER BY {order}")  # fmt: skip
        assert bkm.train("u", features=["x1", "x2"], k=4, scans=2, **FIXED)["rows"] == 40_000
        found.append(bkm.clusters())
    assert_allclose(*found, atol=1e-9)
    assert bkm.accuracy("u") > 0.99


@pytest.mark.slow
def test_one_scan_finds_a_few_labels_among_many_rows(db, bkm, xor):
    bkm.load(*xor(40))
    db.execute("INSERT INTO t (id) SELECT generate_series(40, 200000); ANALYZE t")
    assert bkm.train(k=2, scans=1, **FIXED)["rows"] == 40
    assert len(bkm.clusters()) == 2 * 2 * 3


def test_parallel_workers_merge_to_the_serial_result(db, bkm, xor):
    bkm.load(*xor(3000))
    bkm.train(k=1)
    expected = bkm.clusters()
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0")
    db.execute("SET min_parallel_table_scan_size = 0")
    bkm.train(k=1)
    assert_allclose(bkm.clusters(), expected)
    for query in (
        "spoor._bkm_sums_query((spoor._bkm_assigned(spoor._bkm_points('t', b), b, '{}')).assigned, b, false)",
        "spoor._bkm_prediction_query(b, 't', 'id')",
    ):
        text = value(db, f"SELECT {query} FROM spoor._bkm_current('m') AS b")
        assert "Parallel Seq Scan" in str(db.execute(f"EXPLAIN {text}").fetchall())


def test_an_update_equals_training_on_all_rows_without_the_old_ones(db, bkm, xor):
    x, y = xor()
    y[-20:] = 2
    bkm.load(x[:120], y[:120])
    bkm.load(x[120:], y[120:], table="later")
    bkm.train(k=1, classic=True)
    db.execute("DROP TABLE t")
    summary = call(db, "update_bkm", model="m", source="later")[0]
    assert (summary["version"], summary["rows"], summary["classes"]) == (2, 200, 3)
    assert_allclose(bkm.probabilities("later"), GaussianNB().fit(x, y).predict_proba(x[120:]))


def test_an_update_moves_only_the_nearest_cluster_and_no_rows_move_none(db, bkm):
    bkm.load(np.array([[0], [2], [100], [102], [50.0]]), [0, 0, 0, 0, 1])
    bkm.train(k=2, **FIXED)
    for change in ("UPDATE t SET x1 = 7 WHERE id = 0; DELETE FROM t WHERE id > 0", "TRUNCATE t"):
        db.execute(change)
        db.execute("SELECT spoor.update_bkm('m', 't')")
        assert sorted(bkm.clusters()[:, 2]) == pytest.approx([3, 50, 101])
