import json
import re
import shutil
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import sync_playwright
from support import INPUTS, create_table, read_csv, user_tables

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import call
from pg_spoor.demos import app_events
from pg_spoor.demos.demo import events_demo
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.events import flow
from pg_spoor.report.events.labels import Labels

HOSTILE = '"><img/src=x/onerror=alert(1)> and a long tail'
SHOP_FUNNEL = ["Product Viewed", "Add to Cart", "Checkout Started", "Purchase"]
BY_TIMEOUT = {"timeout": "30 minutes"}


@pytest.fixture
def tracks(db):
    """Ann buys on Monday and is back a day later; Bob only looks; Cy's purchase is too late."""
    rows = [
        ("ann", "2025-01-06 10:00", "view"),
        ("ann", "2025-01-06 10:00", "buy"),
        ("ann", "2025-01-07 10:00", "/reset?token=hunter2"),
        ("=bob", "2025-01-06 11:00", "view"),
        ("=bob", "2025-01-06 11:01", HOSTILE),
        ("cy", "2025-01-06 23:30", "view"),
        ("cy", "2025-01-08 09:00", "buy"),
        (None, "2025-01-08 09:00", "view"),
    ]
    columns = '"userId" text, created_at timestamp, event_name text, secret text'
    create_table(db, '"My Tracks"', columns, [(*row, "") for row in rows])
    return '"My Tracks"'


@pytest.mark.slow
def test_a_table_without_ids_gives_a_funnel_and_no_secrets(db, spoor, tracks, tmp_path):
    arguments = ["--table", tracks, "--out", tmp_path, "--timeout", "30 min"]
    said = spoor("analyze", *arguments, "--funnel", "view, buy", "--within", "1 day").stdout
    assert "ts from created_at, actor from userId, event from event_name" in said
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["events"], summary["sessions"], summary["unusable"]) == (8, 5, 1)
    assert [step["reached"] for step in summary["funnel"]] == [3, 1]
    assert [row["actor"] for row in read_csv(tmp_path / "dropouts.csv")] == ["cy", "'=bob"]
    assert all(row["kind"] for row in read_csv(tmp_path / "sessions.csv"))
    assert not [file for file in tmp_path.iterdir() if "hunter2" in file.read_text()]
    assert user_tables(db) == {"My Tracks"}
    assert "for files" in spoor("analyze", *arguments, "--year", "2020", status=2).stderr

    db.execute(f"ALTER TABLE {tracks} ADD id integer DEFAULT 1")  # No key, so it is not used.
    plus_two = Options(timezone=timezone(timedelta(hours=2)))
    analyze(db, tracks, tmp_path, plus_two, BY_TIMEOUT)
    assert read_csv(tmp_path / "sessions.csv")[0]["started"] == "2025-01-06T08:00:00+00:00"
    assert not (tmp_path / "dropouts.csv").exists()

    # Random ids, here ones that put Ann's purchase before her view, do not turn her path round.
    random_id = """md5(concat(event_name, "userId"))::uuid"""
    db.execute(f"ALTER TABLE {tracks} ALTER id DROP DEFAULT, ALTER id TYPE uuid USING {random_id}")
    by_id = f"""SELECT event_name FROM {tracks} WHERE "userId" = 'ann' ORDER BY id"""
    names = [name for (name,) in db.execute(by_id)]
    assert names.index("buy") < names.index("view")
    analyze(db, tracks, tmp_path, Options(), BY_TIMEOUT)
    assert "<code>view</code> → <code>buy</code>" in (tmp_path / "report.html").read_text()


def test_bad_input_names_its_cause_and_leaves_no_folder(db, tracks, tmp_path):
    db.execute(f"CREATE TABLE empty (LIKE {tracks}); CREATE TABLE odd (a int, ts int, event text)")
    for table, choices, message in [
        ("missing", {}, "no table or view missing"),
        ("empty", {}, "is empty"),
        ("odd", {}, "no column actor; .* --actor"),
        (tracks, {"funnel": ["view", "biy"]}, "no event 'biy'. The closest are 'buy'"),
        (tracks, {"funnel": ["view"], "within": "soon"}, "soon"),
        (tracks, {"within": "1 day"}, "needs --funnel"),
        (tracks, {"by": "secret"}, "needs --funnel"),
        (tracks, {"labels": []}, "--label is for an access log"),
    ]:
        with pytest.raises(InputError, match=message):
            analyze(db, table, tmp_path / "out", Options(), BY_TIMEOUT, choices)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.superuser
def test_it_is_enough_to_read_the_needed_columns(db, tracks, tmp_path):
    db.execute(f"""
        SELECT spoor.grant_usage('plain_owner');
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        GRANT SELECT ("userId", created_at, event_name) ON {tracks} TO plain_owner;
        SET ROLE plain_owner
    """)
    analysis = analyze(db, tracks, tmp_path, Options(), {}, {"funnel": ["view", "buy"]})
    assert [step["reached"] for step in analysis.summary["funnel"]] == [3, 2]


@pytest.mark.slow
def test_a_loaded_log_gets_the_report_of_its_kind(db, tmp_path):
    for name, kind in [("odd_access", "access log"), ("odd_postgres", "query log")]:
        log = INPUTS / f"{name}.log"
        load(db, [log], name, Options())
        for source, out in [(name, "table"), ([log], "file")]:
            assert (
                analyze(db, source, tmp_path / out, Options(), BY_TIMEOUT).summary["kind"] == kind
            )
        assert read_csv(tmp_path / "table/sessions.csv") == read_csv(tmp_path / "file/sessions.csv")


def test_durations_without_times_are_summed(db, tmp_path):
    log = tmp_path / "timeless.log"
    statements = ["BEGIN", "SELECT 1 FROM t", "COMMIT"] * 20
    log.write_text("".join(f"[7] LOG:  duration: 2.500 ms  statement: {s}\n" for s in statements))
    analyze(db, [log], tmp_path, Options(), {})
    assert sum(float(row["duration_ms"]) for row in read_csv(tmp_path / "sessions.csv")) == 150


def test_the_flow_keeps_every_session():
    paths = [{"path": ["home", f"page {n}"], "sessions": 10 - n} for n in range(8)]
    drawn = flow.lay_out([*paths, {"path": ["home"], "sessions": 48}])
    second = [(stop.label, stop.sessions) for stop in drawn.stops if stop.left == 26]
    assert second == [*((f"page {n}", 10 - n) for n in range(6)), ("(others)", 7), ("(end)", 48)]
    assert sum(band.sessions for band in drawn.bands) == 100 + 52
    assert max(stop.top + stop.height for stop in drawn.stops) <= 100


def test_labels_keep_what_differs_and_never_collide():
    names = [
        f"Workspace Settings > {area} > Clicked the button {verb} Invoice"
        for area in ("Team", "Billing")
        for verb in ("Save", "Share")
    ]
    assert [Labels(names)(name) for name in names[:2]] == ["… Team … Save …", "… Team … Share …"]
    alike = ["x" * 5000 + letter + "x" * 5000 for letter in "ab"]
    label = Labels(alike)
    assert label("buy") == "buy"
    assert label(alike[0]) != label(alike[1]) and len(label(alike[1])) < 50


@pytest.mark.slow
def test_the_demo_finds_what_was_planted(db, tmp_path):
    events_demo(db, tmp_path)
    found = json.loads((tmp_path / "summary.json").read_text())["influences"]
    claims = {(row["events"][0], row["raises"]) for row in found}
    assert claims == {(app_events.HELPS, True), (app_events.HINDERS, False)}


@pytest.mark.slow
def test_the_shops_report_equals_known_counts_and_the_public_functions(db, tmp_path):
    zone = Options(timezone=ZoneInfo("America/Los_Angeles"))
    shop = [INPUTS / "event_reports/shop.csv.gz"]
    load(db, shop, "shop", zone)
    summary = analyze(db, shop, tmp_path, zone, BY_TIMEOUT, {"funnel": SHOP_FUNNEL}).summary
    assert [step["reached"] for step in summary["funnel"]] == [2280, 1393, 580, 316]
    cohorts = summary["retention"]["cohorts"]
    assert [each["actors"] for each in cohorts] == [358, 346, 331, 383, 375, 387, 392, 383, 10]
    assert [len(each["shares"]) for each in cohorts] == [7, 6, 5, 4, 3, 2, 1, 0, 0]
    page = (tmp_path / "report.html").read_text()
    assert "2025-03-03 08:01:18 to 2025-04-28 09:46:40 America/Los_Angeles" in page
    assert "Checkout Started" in page.split('class="worst"')[1].split("</li>")[0]

    for function, key in [("funnel", "funnel"), ("funnel_influences", "influences")]:
        public = call(db, function, source="shop", steps=SHOP_FUNNEL, ties="step")
        for ours, theirs in zip(summary[key], public, strict=True):
            assert all(ours[name] == theirs[name] for name in ours.keys() - {"median_seconds"})
    call(db, "sessionize", source="shop", output="visits", **BY_TIMEOUT)
    segments = call(db, "session_segments", source="shop", sessions="visits", steps=SHOP_FUNNEL)
    names = [row["kind_name"] for row in read_csv(tmp_path / "sessions.csv")]
    assert names == [row["name"] for row in segments]
    assert "Stops at Add to Cart" in names
    paths = call(db, "paths", source="shop", sessions="visits", max_size=4, fold_repeats=True)
    listed = re.findall(r'<tr><td class="n">(\d+)</td>', page.split("Commonest beginnings")[1])
    assert list(map(int, listed)) == [row["sessions"] for row in paths[:10]]


def test_a_file_and_a_table_give_one_funnel_by_a_column_and_their_own_sessions(db, tmp_path):
    """Ann's two devices overlap in time. Bob has her session's number, and padded values.

    The export lists Cy's purchase, which has no session, before his view of the same minute.
    """
    rows = [
        ("ann", "2025-01-06 10:00", "view", "1", "web"),
        ("ann", "2025-01-06 10:01", "help", "2", "ios"),
        ("ann", "2025-01-06 10:02", "view", "1\t", "web"),
        ("ann", "2025-01-06 10:02", "buy", "1", "web"),
        ("bob", "2025-01-06 10:03", "view ", "1", "ios\t"),
        ("cy", "2025-01-06 10:04", "buy", "", "ios"),
        ("cy", "2025-01-06 10:04", "view", "7", "ios"),
        ("", "2025-01-06 10:05", "view", "8", "web"),
    ]
    names = ["user_id", "created_at", "event", "visit", "platform"]
    file = tmp_path / "events.csv"
    file.write_text("\n".join(map(",".join, [names, *rows])))
    columns = " text, ".join(names) + " text"
    create_table(db, "texts", columns, rows)
    create_table(db, "typed", columns.replace("_at text", "_at timestamp"), rows[::-1])
    choices = {"funnel": ["view", "buy"], "by": "platform", "session": "visit"}
    for source in ([file], "texts", "typed"):
        analysis = analyze(db, source, tmp_path / "out", Options(), {}, choices)
        summary = analysis.summary
        assert (summary["unusable"], summary["without_session"]) == (1, 1)
        assert analysis.lines[-1] == "There is too little data to tell what helps buy."
        assert summary["funnel_by"] == [
            {"value": "ios", "reached": [2, 1]},
            {"value": "web", "reached": [1, 1]},
        ], source
        sizes = [row["events"] for row in read_csv(tmp_path / "out/sessions.csv")]
        assert sorted(sizes) == ["1", "1", "1", "3"]
    with pytest.raises(InputError, match="cannot go with"):
        analyze(db, "typed", tmp_path / "out", Options(), BY_TIMEOUT, choices)


@pytest.mark.slow
def test_cases_under_one_actor_get_a_warning_and_nothing_from_the_server(db, spoor, tmp_path):
    file = tmp_path / "cases.csv"
    file.write_text("actor,ts,event,case\nall,,open,1\nall,,close,1\nall,,open,2\n")
    options = ["--session", "case", "--funnel", "open,close", "--out", tmp_path / "out"]
    done = spoor("analyze", file, *options)
    assert "give --actor case" in done.stdout
    assert "skipping" not in done.stderr
    assert "A taller bar" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("ts", "sessions"), [("NULL::date", 7), ("current_date - n / 70", 21)])
def test_without_times_of_day_no_sessions_are_said_to_be_found(db, tmp_path, ts, sessions):
    db.execute(f"""
        CREATE TABLE t AS SELECT n AS id, n % 7 AS actor, {ts} AS ts, chr(97 + n % 5) AS event
        FROM generate_series(0, 209) AS n
    """)
    analysis = analyze(db, "t", tmp_path, Options(), {})
    assert analysis.summary["sessions"] == sessions
    assert "nothing shows where sessions end" in analysis.lines[0]
    assert "Found" not in str(analysis)
    assert "<dt>sessions</dt>" not in (tmp_path / "report.html").read_text()


def test_cohorts_are_on_the_users_calendar_without_strays_or_unfinished_periods(db, tmp_path):
    """Ten users come on Sunday night in UTC, which is Monday in India. Five are back twice."""
    times = ["2025-01-05 20:00Z"] * 10 + ["2025-01-07 01:00Z", "2025-01-08 01:00Z"] * 5
    actors = [*range(10), *sorted([*range(5)] * 2), 0, 1]
    rows = zip(actors, [*times, "1970-01-02Z", "2099-01-01Z"], ["view"] * 22, strict=True)
    create_table(db, "t", "actor int, ts timestamptz, event text", rows)
    india = Options(timezone=timezone(timedelta(hours=5, minutes=30)))
    grid = analyze(db, "t", tmp_path, india, BY_TIMEOUT).summary["retention"]
    (cohort,) = grid["cohorts"]
    assert (grid["period"], grid["strays"], str(cohort["start"])) == ("day", 2, "2025-01-06")
    assert (cohort["actors"], cohort["shares"], cohort["so_far"]) == (10, [0.5], 0.5)
    grid = analyze(db, "t", tmp_path, Options(), BY_TIMEOUT, {"period": "week"}).summary
    assert str(grid["retention"]["cohorts"][0]["start"]) == "2024-12-30"


@pytest.mark.slow
@pytest.mark.embedded
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_tables_sort_text_stays_text_and_the_page_fits_a_phone(db, tracks, tmp_path):
    analyze(
        db, tracks, tmp_path, Options(template="none"), BY_TIMEOUT, {"funnel": ["view", HOSTILE]}
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        seen = []
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        page.goto((tmp_path / "report.html").as_uri())
        assert HOSTILE not in page.inner_text("#funnel")
        page.click("#funnel button.name")
        assert HOSTILE in page.inner_text("#funnel")
        assert "too little data" in page.inner_text("#patterns")
        assert page.locator("img").count() == 0
        cells = page.locator(".cohorts tbody td").all_inner_texts()
        assert cells == ["3", "33%", "…"]
        page.click("#segments th:first-child button")
        kinds = page.locator("#segments td:first-child").all_inner_texts()
        assert kinds == sorted(kinds, reverse=True) != sorted(kinds)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.querySelector('.flow').scrollWidth") <= 360
        assert seen == []
