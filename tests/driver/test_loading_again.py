"""Exports, several servers, deleted rows, and what a table remembers of how it was read."""

import gzip
import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from log_samples import at, hit, lines_of_json, logged
from support import column

from pg_spoor.base.errors import InputError
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.readers.source import Source

OLDER_TEMPLATES = """UPDATE spoor._loads SET templates = templates || '{"version": 1}';"""


@pytest.fixture
def put(db, tmp_path):
    """Loads each text as a file, and returns the number of new events."""

    def run(*texts, table="t", **options):
        paths = [tmp_path / f"log.{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        run.loaded = load(db, paths, table, Options(**options))
        return run.loaded.events

    return run


def hits(start, stop, path="/a"):
    return "".join(hit(second, path) for second in range(start, stop))


def export(rows, header="user,ts,event"):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def test_an_export_adds_the_rows_that_are_new_wherever_they_stand(db, put):
    rows = [(f"u{user:04}", at(day * 86_400), "view") for day in range(6) for user in range(3000)]
    assert [put(export(sorted(rows[:count]))) for count in (15_000, 18_000)] == [15_000, 3000]
    assert column(db, "SELECT ARRAY[count(*), max(id)] FROM t") == [[18_000, 18_000]]
    rows = [("ann", at(second), "view") for second in range(1100)]
    on_time = [row for place, row in enumerate(rows[:1000]) if place not in (300, 500, 700)]
    assert [put(export(each), table="u") for each in (on_time, rows)] == [997, 103]


def test_shuffled_exports_with_identical_rows_end_as_the_last_one(db, put):
    chance, rows = random.Random(1), []
    for _ in range(6):
        rows += [(chance.choice("ab"), at(chance.randrange(5)), "view") for _ in range(9)]
        assert put(export(chance.sample(rows, len(rows))), export(rows[::2])) == 9
    assert sorted(db.execute("SELECT actor, ts, event FROM t")) == sorted(rows)


def test_an_exports_other_columns_tell_rows_apart_but_a_new_column_does_not(put):
    rows = [("ann", at(second), "buy", "fern") for second in range(30)]
    assert put(export(rows, "user,ts,event,item")) == 30
    wider = [(*row, 1) for row in [*rows, ("ann", at(0), "buy", "moss")]]
    assert put(export(wider, "user,ts,event,item,count")) == 1
    later = [("ann", at(second), "buy", "fern") for second in range(30, 99)]
    grown = export(rows + later, "user,ts,event,item")
    with pytest.raises(InputError, match=r"differ in other columns.*--source"):
        put(grown.replace("fern", "palm"))
    assert [put(grown.replace("fern", "palm", 3)) for _ in range(2)] == [69, 0]
    assert "took 3 rows for earlier ones" in str(put.loaded)


def test_a_half_written_row_of_an_export_is_completed(db, put):
    text = export([("ann", at(second), "view") for second in range(4)])
    for cut in range(len(text) // 2, len(text) + 1, 3):
        put(text[:cut])
    put(text)
    assert column(db, "SELECT event FROM t") == ["view"] * 4


@pytest.mark.parametrize("text", [hits(0, 9), export(("a", at(n), "b") for n in range(9))])
def test_rows_that_were_changed_or_deleted_stay_away_unless_asked_for(db, put, text):
    put(text)
    db.execute("UPDATE t SET ts = ts + interval '1 hour'")
    db.execute("VACUUM FULL t")
    assert put(text) == 0
    db.execute("UPDATE t SET ts = ts - interval '1 hour'; DELETE FROM t WHERE id < 4")
    assert (put(text), put(text, again=True), put(text, again=True)) == (0, 3, 0)
    db.execute("DELETE FROM t")
    assert (put(text), put(text, again=True), put(text)) == (0, 9, 0)
    assert column(db, "SELECT min(id) FROM t") == [13]


def test_rejected_lines_are_added_by_a_load_that_can_read_them(put):
    rows = [("ann", at(second), "a") for second in range(5)]
    text = export([*rows, *(("bob", f"2026_03_03 {hour}h", "a") for hour in range(20)), *rows])
    assert (put(text), put(text, time_format="%Y_%m_%d %Hh"), put(text)) == (10, 20, 0)
    lines = [logged(second, 41, "statement: SELECT 1") for second in range(3)]
    text = lines[0] + lines[1].replace("UTC", "XYZ") + lines[2]
    zones = (None, None, UTC, None)
    assert [put(text, table="q", timezone=zone) for zone in zones] == [2, 0, 1, 0]


def test_a_long_log_is_resumed_with_the_right_lines_and_ids(db, put):
    text = hits(0, 1500) + "junk\n" + hits(1500, 3000)
    assert put(text[:-30]) == 2999
    assert put(gzip.compress((text + "junk\n" + hits(3000, 3100)).encode())) == 101
    (file,) = put.loaded.files
    assert (file.earlier, [each.line for each in file.rejections]) == (2999, [3002])
    assert put(text + "junk\n" + hits(3000, 3105)) == 5
    assert column(db, "SELECT id FROM t ORDER BY ts") == list(range(1, 3106))
    assert column(db, "SELECT events FROM spoor.loads('t')") == [3105]


def test_two_servers_that_begin_with_the_same_health_checks_are_both_kept(put):
    checks = hits(0, 150, "/up")
    first, second = checks + hits(150, 153), checks + hits(150, 153, "/b")
    assert (put(first), put(second), put(first, second)) == (153, 153, 0)
    assert [put(checks, source=name) for name in ("c", "d", "c")] == [150, 150, 0]


def test_two_servers_connections_stay_apart(db, put):
    def log(name, *seconds):
        return "".join(logged(second, 41, f"statement: SELECT {name}") for second in seconds)

    put(log("a", 0, 4, 8), log("b", 1, 5, 9))
    put(log("a", 0, 4, 8, 12), log("b", 1, 5, 9, 13))
    put(log("c", 20), source="db3")
    actors = db.execute("SELECT raw, actor, count(*) FROM t GROUP BY 1, 2 ORDER BY 1").fetchall()
    assert actors == [("SELECT a", "41", 4), ("SELECT b", "2/41", 4), ("SELECT c", "db3/41", 1)]
    put(log("a", 0, 600) + log("b", 1, 601), table="joined")
    assert "name the files one by one" in str(put.loaded)


def test_a_filtered_or_edited_copy_adds_only_what_the_table_lacks(put):
    lines = [
        hit(n, "/" + "abcdefghij"[n % 10] + "klmnop"[n % 6] + "x" * (n % 7)) for n in range(90)
    ]
    whole, some = "".join(lines), "".join(lines[1:-1:2])
    edited = "".join([*lines[:50], hit(50, "/redacted"), *lines[51:]])
    for table, (first, second, lacking) in enumerate(
        [(whole, some, 0), (some, whole, 46), (whole, edited, 1)]
    ):
        put(first, table=f"t{table}")
        assert [put(second, table=f"t{table}") for _ in range(2)] == [lacking, 0]


def cloud_entries(text):
    return [
        {"textPayload": line, "timestamp": f"2026-03-03T10:00:00.{place:03}Z"}
        for place, line in enumerate(text.splitlines())
    ]


def test_overlapping_exports_of_a_log_add_each_event_once(db, put):
    statements = "".join(logged(second, 41, "statement: SELECT 1") for second in range(40))
    forms = (lambda some: json.dumps(some, indent=2), lambda some: lines_of_json(*some[::-1]))
    for kind, text in ("a", hits(0, 40)), ("q", statements):
        for number, form in enumerate(forms):
            entries, table = cloud_entries(text), f"{kind}{number}"
            windows = entries[10:20], entries[15:30], entries[29:35], entries, entries
            assert [put(form(each), table=table) for each in windows] == [10, 10, 5, 15, 0]
            assert column(db, f"SELECT count(DISTINCT actor) FROM {table}") == [1]


def test_two_containers_exports_keep_the_health_checks_that_they_share(put):
    def exported(pod):
        entries = cloud_entries(hits(0, 30, "/up") + hit(10, f"/{pod}"))
        return json.dumps([each | {"resource": {"labels": {"pod_name": pod}}} for each in entries])

    assert [put(exported(pod)) for pod in "aba"] == [31, 31, 0]
    assert put(exported("a"), again=True) == 0


def test_the_same_events_in_other_lines_are_added_once(put):
    lines = hits(0, 60).splitlines(keepends=True)
    put("".join(lines[:40]))
    wrapped = "".join(f"2026-03-03T10:00:00.1Z {line}" for line in lines)
    shuffled = "".join(random.Random(1).sample(lines[20:], 40))
    assert [put(copy) for copy in ("".join(lines[3:40:6]), shuffled, wrapped)] == [0, 20, 0]


def test_edited_events_outlast_new_rules_and_new_templates(db, put):
    text = "".join(hit(second, f"/blog/{name}") for second, name in enumerate("abc"))
    put(text)
    db.execute("UPDATE t SET event = CASE id WHEN 1 THEN 'article' ELSE 'blog' END WHERE id < 3")
    put(text, path_rules=["/blog/{slug}"])
    assert column(db, "SELECT event FROM t ORDER BY id") == ["article", "blog", "/blog/{slug}"]
    assert "2 rows that you edited" in str(put.loaded)
    db.execute(OLDER_TEMPLATES + "UPDATE t SET event = '/{id}/c' WHERE id = 3")
    put(text)
    rows = db.execute("SELECT event, previous_event FROM t ORDER BY id").fetchall()
    assert rows == [("article", None), ("blog", None), ("/blog/{slug}", "/{id}/c")]
    assert "previous_event" in str(put.loaded)


@pytest.mark.slow
@pytest.mark.parametrize("late", ["203.0.113.9, 198.51.100.1", "-"])
def test_a_late_line_shows_that_the_peers_place_holds_a_header(db, put, late):
    text = hits(0, 1100)
    put(text)
    assert column(db, "SELECT DISTINCT forwarded FROM t") == [False]
    text += hit(1100, start=f"{late} - -")
    for grown in text, text + hits(1101, 1400), text + hits(1101, 1500):
        put(grown)
        assert column(db, "SELECT DISTINCT forwarded FROM t") == [True]


def test_a_log_is_followed_through_copytruncate(put):
    old = hits(0, 5)
    assert put(old) == 5
    assert put(old + hits(5, 7), "\0" * 600_000 + hits(7, 9)) == 4
    assert (put(old + hits(5, 7) + "\0" * 900 + hits(7, 10)), put.loaded.rejected) == (1, 0)


def test_later_loads_follow_the_columns_and_the_order_of_dates(db, put):
    first = {"user_id": 7, "ts": 1772532000, "event": "a"}
    put(lines_of_json(first))
    put(lines_of_json(first, first | {"user": "ann"}))
    assert column(db, "SELECT actor FROM t") == ["7", "7"]
    with pytest.raises(InputError, match="from user_id"):
        put(lines_of_json(first | {"user": "ann"}), columns={"actor": "user"})
    text = export([("ann", "03.12.2026", "a")])
    put(text, table="u")
    with pytest.raises(InputError, match="mdy, which conflicts"):
        put(text + "ann,03.13.2026,a\n", table="u")
    with pytest.raises(InputError, match="--timezone Asia/Tokyo, which conflicts"):
        put(text, table="u", timezone=ZoneInfo("Asia/Tokyo"))
    put(export([("ann", "03/14/2026", "a")]), table="v", timezone=ZoneInfo("Asia/Tokyo"))
    put(export([("ann", "04/02/2026 09:00", "a")]), table="v")
    assert column(db, "SELECT max(ts) FROM v") == [datetime(2026, 4, 2, tzinfo=UTC)]


def test_a_table_has_one_template_for_each_event(db, put):
    put(export([("ann", at(0), "/orders/17")]))
    put(export([("ann", at(1), "/orders/17"), ("ann", at(2), "/orders/17?tab=2")]))
    assert column(db, "SELECT DISTINCT event FROM t") == ["/orders/{id}"]
    put(hit(0, "/blog/one"), table="u")
    put(hit(1, "/blog/two"), table="u", path_rules=["/blog/{slug}"])
    assert "1 earlier row;" in str(put.loaded)
    put(hit(2, "/blog/three"), table="u")
    assert column(db, "SELECT DISTINCT event FROM u") == ["/blog/{slug}"]


def test_events_whose_text_was_overwritten_are_not_made_again(db, put):
    log = "".join(logged(0, 41, f"statement: SELECT {name}") for name in "abcde")
    put(log)
    db.execute(
        OLDER_TEMPLATES
        + "UPDATE t SET raw = CASE id WHEN 1 THEN '' WHEN 2 THEN md5(raw) ELSE 'SELECT 0' END"
    )
    put(log)
    assert column(db, "SELECT event FROM t ORDER BY id") == [f"select {name}" for name in "abcde"]


def test_an_event_table_is_judged_value_by_value(db, put):
    events = [*["Select size"] * 11, "SELECT a FROM t WHERE b = 'x7'", "GET /reset?token=x7"]
    put(lines_of_json(*({"event": event} for event in events)))
    expected = {"Select size", "select a from t where b = ?", "GET /reset"}
    assert set(column(db, "SELECT event FROM t")) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_local_times_run_through_the_repeated_hour(db, put, step):
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2026, 10, 24, 22, 30, tzinfo=UTC)
    instants = [start + timedelta(minutes=10 * n) for n in range(30)][::step]
    put(export(("ann", f"{each.astimezone(zone):%F %T}", "a") for each in instants), timezone=zone)
    assert column(db, "SELECT ts FROM t ORDER BY id") == instants


@pytest.mark.slow
def test_an_archive_of_junk_is_refused_early(put, monkeypatch, tmp_path):
    monkeypatch.setattr("pg_spoor.readers.source.MOST_JUNK_BYTES", 1 << 20)
    monkeypatch.setattr("pg_spoor.loader.scanning.MOST_REJECTED_LINES", 2000)
    for junk in (b"\0", b"\n"):
        with pytest.raises(InputError, match="as junk does"):
            put(gzip.compress(junk * (8 << 20)))
    few_lines = "".join(f"{n:02} {'x' * 96}\n" for n in range(40))
    (tmp_path / "junk.gz").write_bytes(gzip.compress(few_lines.encode() * 2000))
    with pytest.raises(InputError, match="as junk does"):
        list(Source(tmp_path / "junk.gz").blocks())
    with pytest.raises(InputError, match="nearly all of its first"):
        put(hits(0, 1000) + "junk\n" * 200_000)
