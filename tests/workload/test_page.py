import json
import random
import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import sync_playwright
from support import read_csv
from workload_support import START

from pg_spoor.advice import can_explain, with_values
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.query_log.statements import shorten
from pg_spoor.report.query_log.waterfall import waterfall

HOSTILE = '"<img src=x onerror=alert(1)>"'
SECRETS = ["hunter2", "o''brien", "ann@example.com", "192.0.2.7", "t0ken", "31337"]
MOST_LINES_OF_A_NUMBER = """Math.max(...[...document.querySelectorAll(".rows td.n")].map((cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
}))"""


@pytest.fixture
def log(tmp_path):
    """Twenty requests with a loop, twenty others that are all unlike, and an error."""
    lines = []

    def say(second, text):
        lines.append(f"{START + timedelta(seconds=second):%F %T.%f}"[:-3] + f" UTC [7] {text}")

    for n in range(20):
        tags = "/*route='%2Fposts',user='ann%40example.com'*/"
        say(9 * n, f"LOG:  duration: 2.0 ms  statement: SELECT * FROM posts LIMIT 31337 {tags}")
        for k in range(1, 7):
            query = "SELECT /* Post::author 192.0.2.7 */ * FROM authors WHERE name = $1 AND n = $2"
            say(9 * n + k / 200, f"LOG:  duration: 1.0 ms  execute <unnamed>: {query}")
            say(9 * n + k / 200, f"DETAIL:  parameters: $1 = 'o''brien', $2 = '{k}'")
        table = f"t{n}" if n else HOSTILE
        say(9 * n + 4, f"LOG:  duration: 0.5 ms  statement: UPDATE {table} SET p = 'hunter2'")
    say(200, 'ERROR:  duplicate key value violates unique constraint "keys_pkey"')
    say(200, "STATEMENT:  INSERT INTO keys VALUES ('t0ken')")
    (tmp_path / "app.log").write_text("\n".join(lines) + "\n")
    return tmp_path / "app.log"


def report(db, log, **choices):
    out = log.parent / "out"
    said = analyze(db, [log], out, Options(), {"timeout": "1 second"}, choices)
    return out, str(said) + "".join(file.read_text() for file in out.iterdir())


def test_values_appear_only_when_asked_for(db, log):
    out, everything = report(db, log)
    assert [each for each in [*SECRETS, "brien", "example.com"] if each in everything] == []
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["kinds"][0]["name"], summary["kinds"][0]["total_ms"]) == ("/posts", 160)
    (finding,) = summary["findings"]
    assert [finding[key] for key in ("finding", "calls", "caller")] == ["loop", 120, "Post::author"]
    first = read_csv(out / "sessions.csv")[0]
    assert [first[key] for key in ("events", "kind", "kind_name")] == ["7", "1", "/posts"]

    out, everything = report(db, log, with_values=True)
    assert "EXPLAIN INSERT INTO keys VALUES (&#39;t0ken&#39;)" in everything
    (finding,) = json.loads((out / "summary.json").read_text())["findings"]
    db.execute("CREATE TABLE authors AS SELECT 'o''brien' AS name, 1 AS n")
    assert db.execute(finding["example"]).fetchall() == [("o'brien", 1)]


@pytest.mark.parametrize("last_column", ["ts", "untimed"])
def test_a_table_of_statements_has_columns_of_its_own(db, tmp_path, last_column):
    rows = [f"{n},SELECT * FROM a WHERE id = {k},x,y,z,{k}" for n in range(3) for k in range(6)]
    header = f"actor,event,session,kind,parameters,{last_column}"
    (tmp_path / "q.csv").write_text("\n".join([header, *rows]))
    options = Options(template="postgresql")
    analyze(db, [tmp_path / "q.csv"], tmp_path / "out", options, {}, {"with_values": True})
    assert "select * from a where id = ?" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(db, log):
    out, _ = report(db, log, with_values=True)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto((out / "report.html").as_uri())
        assert "Loop (N+1): 120 ms" in page.inner_text("#fixes")
        assert 'unique constraint "keys_pkey"\n\ninsert into keys' in page.inner_text("#errors")
        page.click("#fixes a[href='#kind-1']")
        assert "6 \N{MULTIPLICATION SIGN} select * from authors" in page.inner_text("#kind-1")

        visible = page.locator("#statements tbody tr:visible")
        assert visible.count() == 15
        page.click("#statements > button")
        assert visible.count() == 23
        page.fill("#statements input", "posts")
        assert visible.count() == 1
        page.fill("#statements input", "onerror")
        assert (visible.count(), page.locator("img").count()) == (1, 0)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(MOST_LINES_OF_A_NUMBER) == 1

        page.goto("about:blank")
        page.goto((out / "report.html").as_uri() + "#kind-20")
        assert page.is_visible("#kind-20 .waterfall")
        assert errors == []


def test_a_short_statement_keeps_its_own_table_and_closes_its_brackets():
    columns = ", ".join(f'"t"."column_{n}"' for n in range(30))
    nested = f'select {columns}, (select max (a) from other) from "own" where id = ?'
    assert shorten(nested, "own") == "select … from own where id = ?"

    chance = random.Random(0)

    def noise(depth=0):
        words = ["a = ?", "and", columns[:70] + '"', "select b from other", '"odd ) name"']
        parts = [
            f"({noise(depth + 1)})" if depth < 4 and chance.random() < 0.3 else chance.choice(words)
            for _ in range(chance.randrange(1, 7))
        ]
        return " ".join(parts)

    forms = [
        "select ({}) from own where {}",
        "with w as ({}) update own set a = ? where {}",
        "select a from (select ({}) from own) as x where {}",
        "insert into own (a) select ({}) from other where {}",
    ]
    for _ in range(1000):
        width = chance.randrange(40, 200)
        short = shorten(chance.choice(forms).format(noise(), noise()), "own", width)
        depths = [short[:n].count("(") - short[:n].count(")") for n in range(len(short) + 1)]
        assert (min(depths), depths[-1]) == (0, 0), short
        assert " own" in short and len(short) <= width + 30, short
    assert shorten("select " + "(" * 5000, None).count("(") < 200


def test_explain_is_put_only_where_it_keeps_the_whole_example_from_running():
    assert can_explain("(select * from a) union (select ?)") and can_explain("delete from a")
    assert not any(
        map(can_explain, ["select * from a; delete from b", "copy a to stdout", "commit"])
    )


@pytest.mark.parametrize(
    ("slow", "advice"),
    [("COMMIT", "waits for the disk"), ("SELECT 1", "no plan"), ("SELECT * FROM a", "EXPLAIN")],
)
def test_the_advice_for_a_slow_statement_fits_what_it_does(db, tmp_path, slow, advice):
    line = f"2026-01-01 00:00:01.000 UTC [7] LOG:  duration: 90.000 ms  statement: {slow}\n"
    (tmp_path / "slow.log").write_text(line)
    analyze(db, [tmp_path / "slow.log"], tmp_path / "out", Options(), {"timeout": "1 s"})
    fixes = (tmp_path / "out/report.html").read_text().split('id="fixes"')[1].split("<nav")[0]
    assert advice in fixes and ("EXPLAIN" in fixes) == (advice == "EXPLAIN")


def test_values_go_only_where_parameters_are():
    raw = "SELECT $1, $10, '$1', \"$1\", $$ $1 $$, a$1, $2, $11 /* $1 */"
    values = ["it's", None, *"3456789", "a\\b"]
    expected = "SELECT 'it''s',  E'a\\\\b', '$1', \"$1\", $$ $1 $$, a$1, NULL, $11 /* $1 */"
    assert with_values(raw, values) == expected


def test_a_waterfall_folds_loops_and_housekeeping():
    roles = {"set": "housekeeping", "begin": "begin", "a": "read", "b": "read", "c": "write"}
    events = ["set", "begin", "a", "b", "c", "b", "c", "b", "c", "a"]
    calls = [
        {"event": event, "ts": START + timedelta(milliseconds=11 * n), "duration_ms": 1}
        for n, event in enumerate(events)
    ]
    picture = waterfall(calls, {event: {"role": role} for event, role in roles.items()})
    assert ["".join(step.templates) for step in picture.steps] == [
        "setbegin",
        "a",
        "bbb",
        "ccc",
        "a",
    ]
    assert picture.elapsed_ms == pytest.approx(100, abs=0.01)
    assert picture.steps[2].bars[1] == pytest.approx((55 * 0.99, 0.99), abs=0.01)
