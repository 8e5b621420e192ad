import sys

import numpy as np
import pytest
from click.testing import CliRunner
from support import column, read_csv, user_tables

from pg_spoor.cli import spoor as cli
from pg_spoor.experiments import _order_entry, bkm_incremental, tpcc
from pg_spoor.experiments._entropy_readings import READINGS, THRESHOLDS, session_f
from pg_spoor.experiments._labelled_trace import LabelledTrace, generated_trace
from pg_spoor.experiments._miners import Mined, _compare_ranks
from pg_spoor.experiments._results import Results


def run(db, command, *arguments):
    """In this process, so that a test can make the experiment smaller."""
    done = CliRunner().invoke(command, [*map(str, arguments), "--db", db.info.dsn], catch_exceptions=False)  # fmt: skip
    assert done.exit_code == 0, done.output
    assert user_tables(db) == set() and column(db, "SELECT name FROM spoor.models") == []
    return done.output


def test_without_the_extra_an_experiment_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("pg_spoor.experiments.")]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("matplotlib", "matplotlib.axes", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, name, None)
    refused = CliRunner().invoke(cli, ["experiment", "baskets", "sales.csv", "--out", "here"])
    assert refused.exit_code == 1
    assert "needs matplotlib; run pip install 'pg-spoor[experiments]'" in refused.output
    assert "tpcc" in CliRunner().invoke(cli, ["experiment", "--help"]).output


def test_readings_cut_where_a_calculation_by_hand_does():
    # At event 3 the mean of (1, 1, 1) goes to 2. At 5, that of (5, 1) goes to 3.7, that of all
    # five from 1.8 to 2.3, that of the last five to 2.6, and that of the unigram's (1, 1) to 2.3.
    bits = np.array([[1.0] * 6, [1, 1, 1, 5, 1, 5]])
    at = np.searchsorted(THRESHOLDS, 0.3)  # 0.316
    cuts = [np.flatnonzero(cut(bits)[:, at]).tolist() for cut in READINGS.values()]
    assert cuts == [[0, 3], [0, 3, 5], [0, 3], [0, 3, 5]]
    true_starts = np.array([1, 0, 0, 1, 0, 0], bool)
    found = np.array([[1, 0, 0, 1, 0, 0], [1, 0, 0, 1, 0, 1], [1, 0, 1, 0, 0, 0]], bool).T
    assert session_f(found, true_starts) == pytest.approx([1, 2 / 5, 0])


@pytest.mark.python
def test_the_first_reading_is_that_of_sessionize(db):
    with db.transaction(force_rollback=True):
        trace = LabelledTrace(db, generated_trace(200, 0))
        new_actor, starts, _ = np.array(db.execute(tpcc.STREAM).fetchall(), float).T
        by_actor = np.split(tpcc._surprisals(trace)[:3], np.flatnonzero(new_actor)[1:], axis=1)
        cut, at = next(iter(READINGS.values())), np.searchsorted(THRESHOLDS, 0.3)
        f = session_f(np.vstack([cut(bits) for bits in by_actor]), starts > 0)[at]
        assert f > 0.05
        assert f == pytest.approx(trace.f(threshold=THRESHOLDS[at], ngram_order=3), abs=1e-6)


@pytest.mark.slow
@pytest.mark.embedded
def test_the_workload_is_recorded_scored_and_leaves_nothing(db, tmp_path, monkeypatch):
    traces = list(tpcc._traces(100, 0))
    monkeypatch.setattr(tpcc, "_traces", lambda *_: [traces[1], traces[3]])
    printed = run(db, tpcc.command, "--sessions", 100, "--speed", 2000, "--out", tmp_path)
    assert "**Held:** some reading beats the best timeout on the trace 'generated, fixed" in printed
    assert "with BEGIN' (F 0.0" in printed  # BEGIN always follows, so it surprises no reading.
    inside, first = (read_csv(tmp_path / f"keying-{name}.csv") for name in ("inside", "first"))
    assert [row["event"] for row in inside] == [row["event"] for row in first]
    ends = {row["session"]: row["event"] for row in inside}
    assert len(ends) == 100 and set(ends.values()) <= {"COMMIT", "ROLLBACK"}
    assert len({row["actor"] for row in inside}) == _order_entry.TERMINALS


@pytest.mark.slow
@pytest.mark.embedded
def test_incremental_mining_is_measured_for_each_share(db, tmp_path, monkeypatch):
    monkeypatch.setattr(bkm_incremental, "SHARES", (0.002, 0.1))
    printed = run(db, bkm_incremental.command, "--rows", 20_000, "--out", tmp_path)
    rows = [line.split("|")[2:-1] for line in printed.splitlines() if "% " in line[:10]]
    accuracy = np.array([[float(cell.split()[0]) for cell in row] for row in rows])
    assert accuracy.shape == (2, 5)
    assert (accuracy[-1] > accuracy[0] + 3).all()  # 40 rows cannot place 16 clusters.
    assert "a second worker" in printed


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [
        ([[2, 3], [5, 6], [8, 9]], "Held"),
        ([[5, 6], [2, 3], [8, 9]], "Did not hold"),
        ([[2, 9], [1, 9], [8, 9]], "Too close to call"),
    ],
)
def test_miners_rank_alike_only_if_no_pair_swaps(tmp_path, capsys, seconds, verdict):
    given = Mined(0.1, 9, {"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    made = Mined(0.1, 9, dict(zip("abc", seconds, strict=True)))
    _compare_ranks(Results("baskets", tmp_path), "twin", given, made)
    assert f"**{verdict}:**" in capsys.readouterr().out
