import json
import shutil
from datetime import timedelta, timezone

import pytest
from playwright.sync_api import sync_playwright
from support import INPUTS, create_table, read_csv, user_tables

from pg_spoor.base.errors import InputError
from pg_spoor.demos import app_events
from pg_spoor.demos.demo import events_demo
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.events import flow

HOSTILE = "<img/src=x/onerror=alert(1)>"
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


def test_a_table_without_ids_gives_a_funnel_and_no_secrets(db, spoor, tracks, tmp_path):
    arguments = ["--table", tracks, "--out", tmp_path, "--timeout", "30 min"]
    said = spoor("analyze", *arguments, "--funnel", "view, buy", "--within", "1 day").stdout
    assert "with created_at as ts, userId as actor, event_name as event" in said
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


def test_bad_input_names_its_cause_and_leaves_no_folder(db, tracks, tmp_path):
    db.execute(f"CREATE TABLE empty (LIKE {tracks}); CREATE TABLE odd (a int, ts int, event text)")
    for table, choices, message in [
        ("missing", {}, "no table or view missing"),
        ("empty", {}, "is empty"),
        ("odd", {}, "no column actor; .* --actor"),
        (tracks, {"funnel": ["view", "biy"]}, "no event 'biy'. The closest are 'buy'"),
        (tracks, {"funnel": ["view"], "within": "soon"}, "soon"),
        (tracks, {"within": "1 day"}, "needs --funnel"),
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


@pytest.mark.python
def test_the_demo_finds_what_was_planted(db, tmp_path):
    events_demo(db, tmp_path)
    page = (tmp_path / "report.html").read_text().split('id="patterns"')[1].split("</section>")[0]
    sides = [step.split("Lowers the chance") for step in page.split("<h3>")[1:]]
    raising, lowering = map("".join, zip(*sides, strict=True))
    assert app_events.HELPS in raising and app_events.HELPS not in lowering
    assert app_events.HINDERS in lowering and app_events.HINDERS not in raising


@pytest.mark.python
def test_a_failure_late_in_the_funnel_lowers_the_chance_of_its_end(db, tmp_path):
    """Those who are declined buy more often than all others (20% to 16%), but less than payers."""
    trails = {"view": 2000, "view pay buy": 400, "view pay": 100}
    trails |= {"view pay declined": 160, "view pay declined buy": 40}
    sessions = [trail.split() for trail, count in trails.items() for _ in range(count)]
    rows = [(n, ts, event) for n, own in enumerate(sessions) for ts, event in enumerate(own)]
    create_table(db, "t", "actor integer, ts integer, event text", rows)
    analyze(db, "t", tmp_path, Options(), BY_TIMEOUT, {"funnel": ["view", "pa*", "buy"]})
    page = (tmp_path / "report.html").read_text().split('id="patterns"')[1].split("</section>")[0]
    raising, lowering = page.split("the 700 sessions with")[1].split("Lowers the chance")
    assert "declined" not in raising
    assert all(text in lowering for text in ("declined", "20.0%", "80.0%"))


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
        assert HOSTILE in page.inner_text("#funnel") and HOSTILE in page.inner_text("#flow")
        assert page.locator("img").count() == 0
        cells = page.locator(".cohorts tbody td").all_inner_texts()
        assert cells == ["3", "33%", "33%"]
        page.click("#segments th:first-child button")
        kinds = page.locator("#segments td:first-child").all_inner_texts()
        assert kinds == sorted(kinds, reverse=True) != sorted(kinds)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert seen == []
