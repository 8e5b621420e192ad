from dataclasses import replace

import pytest
from generated import AccessLog
from generated.access_logs import SCRAPER

from pg_spoor.base.queries import call


def blocked(summary):
    lines = (summary["folder"] / "block.txt").read_text().splitlines()
    return {line.split()[0] for line in lines if line and not line.startswith("#")}


@pytest.fixture
def judged(db, run, saved):
    """Loads a log into the table `name`, and gives each address's verdict and the block list."""

    def judged(name, log):
        run("load", saved(log), "--table", name)
        call(db, "judge_visitors", source=name, output=f"{name}_visitors")
        verdicts = dict(db.execute(f"SELECT ip::text, verdict FROM {name}_visitors").fetchall())
        listed = call(db, "bot_blocklist", visitors=f"{name}_visitors")
        return verdicts, {str(row["address"]) for row in listed}

    return judged


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_nothing_from_nothing(analyze, judged, seed):
    verdicts, listed = judged("log", AccessLog(seed=seed))
    assert "suspect" not in verdicts.values()
    summary = analyze("--table", "log")
    assert (listed, summary["blocked"], summary["suspects"]) == (set(), 0, 0)
    assert summary["leaks"] == []


@pytest.mark.slow
def test_planted_is_first(analyze, judged):
    log = AccessLog(seed=2, scanners=1)
    assert judged("log", log)[1] == blocked(analyze("--table", "log")) == log.scanner_addresses


@pytest.mark.slow
def test_one_answer(db, analyze, run, saved):
    def figures(summary):
        return summary["events"], summary["sessions"], summary["traffic"], blocked(summary)

    log = AccessLog(seed=3, scanners=4)
    file = saved(log)
    run("load", file, "--table", "log")
    db.execute("CREATE TABLE own AS SELECT * FROM log ORDER BY md5(id::text)")
    expected = figures(analyze(file))
    assert figures(analyze("--table", "log")) == expected
    assert figures(analyze("--table", "own")) == expected
    assert figures(analyze(saved(replace(log, newest_first=True)))) == expected


@pytest.mark.slow
@pytest.mark.parametrize("pace", [0.1, 10])
def test_any_pace(judged, pace):
    log = AccessLog(seed=4, scanners=4, pace=pace)
    assert judged("log", log)[1] == log.scanner_addresses


@pytest.mark.slow
def test_bystanders(judged):
    log = AccessLog(seed=5, scanners=3)
    alone, _ = judged("alone", log)
    crowded = replace(log, scanners=200, crawlers=60, heavy_reader_pages=2000)
    beside, listed = judged("beside", replace(crowded, scraper_agents=3000))
    assert [beside[each] for each in SCRAPER] == ["suspect"] * 3
    assert {address: beside[address] for address in alone} == alone
    assert listed == crowded.scanner_addresses


@pytest.mark.slow
@pytest.mark.parametrize("left_out", [(".css", ".js", ".jpg", ".ico"), ("/robots.txt",)])
def test_missing_rows(analyze, tmp_path, left_out):
    log = AccessLog(seed=6, scanners=2)
    kept = (line for line in log.lines() if not line.split()[6].endswith(left_out))
    (tmp_path / "filtered.log").write_text("".join(kept))
    summary = analyze(tmp_path / "filtered.log")
    assert (blocked(summary), summary["suspects"]) == (log.scanner_addresses, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [{"padding": 9000, "people": 30}, {"pages": 50_000}, {"heavy_reader_pages": 6000}],
    ids=["long paths and agents", "many paths", "one huge visitor"],
)
def test_any_width(db, analyze, judged, shape):
    log = AccessLog(seed=7, scanners=2, **shape)
    assert judged("log", log)[1] == log.scanner_addresses
    assert call(db, "bot_groups", visitors="log_visitors") == []
    summary = analyze("--table", "log")
    assert (summary["events"], blocked(summary)) == (len(log.requests), log.scanner_addresses)
