import csv
import re

import pytest
from trace_support import trace

from pg_spoor.base.queries import value


@pytest.mark.slow
@pytest.mark.embedded
def test_the_experiment_judges_each_finding_on_a_labelled_file(db, spoor, tmp_path):
    with (tmp_path / "trace.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["actor", "ts", "event", "visit"])
        writer.writerows(
            (actor, 1.7e9 + ts, *rest) for _, actor, ts, *rest in trace(1, sessions=60)
        )
    spoor("experiment", "sessions", tmp_path / "trace.csv", "--truth", "visit", "--out", tmp_path)
    results = (tmp_path / "results.md").read_text()
    assert "**Held:** domain knowledge helps (true training sessions)" in results
    tables = re.findall(
        r"## (?:F at|Thresholds|Training size|Rules).*\n\n.*\n.*\n((?:.+\n)+)", results
    )
    scores = [
        float(cell)
        for table in tables
        for row in table.splitlines()
        for cell in row.split("|")[2:-1]
    ]
    assert f"beats the best timeout (here: F {max(scores):.3f}" in results
    assert "**Too close to call:** Mix-1" in results  # 30 sessions cannot rank six rules.
    assert len(list(tmp_path.glob("*.png"))) == 7
    assert value(db, "SELECT count(*) FROM spoor.models") == 0
