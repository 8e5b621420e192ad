"""Exports of analytics products, as files and as tables of the same rows.

In each, ann looks at a page as a visitor, signs up, and buys on a second device. Another visitor
only looks.
"""

import csv
import gzip
import json
import zipfile

import pytest
from log_samples import at, lines_of_json
from psycopg import sql
from support import column

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report import inputs

# The time, user, device and event, which is None for a page view.
ROWS = [(at(0), None, "d1", None), (at(1), "ann", "d1", "sign_up"), (at(2), "ann", "d2", "buy"), (at(3), None, "d3", None)]  # fmt: skip
PRODUCTS = {
    "GA4": lambda ts, user, device, event: {"event_date": f"{ts:%Y%m%d}", "event_timestamp": int(ts.timestamp() * 1e6), "event_name": event or "page_view", "user_id": user, "user_pseudo_id": device},
    "Amplitude": lambda ts, user, device, event: {"amplitude_id": 7, "device_id": device, "event_time": f"{ts:%F %T.%f}", "event_type": event or "page_view", "server_upload_time": "2026-04-01 00:00:00", "session_id": 1, "user_id": user},
    "Mixpanel": lambda ts, user, device, event: {"event": event or "page_view", "properties": {"time": int(ts.timestamp()), "distinct_id": user or f"$device:{device}", "$device_id": device}},
    "Mixpanel, original": lambda ts, user, device, event: {"event": event or "page_view", "properties": {"time": int(ts.timestamp()), "distinct_id": user or device, "$anon_id": device if event == "sign_up" else None}},
    "Segment": lambda ts, user, device, event: {"anonymousId": device, "userId": user, "timestamp": ts.isoformat(), "type": "track" if event else "page", "event": event, "name": None if event else "page_view"},
    "PostHog": lambda ts, user, device, event: {"uuid": "x", "event": event or "page_view", "distinct_id": user or device, "timestamp": ts.isoformat(), "created_at": "2026-04-01", "properties": {"$anon_distinct_id": device} if event == "sign_up" else {"$browser": "Firefox"}},
    "Snowplow": lambda ts, user, device, event: {"collector_tstamp": "2026-04-01 00:00:00", "event": {None: "page_view", "buy": "struct"}.get(event, "unstruct"), "user_id": user, "domain_userid": device, "se_action": event if event == "buy" else None, "derived_tstamp": f"{ts:%F %T}", "event_name": {None: "page_view", "buy": "event"}.get(event, event)},
    "Umami": lambda ts, user, device, event: {"website_id": "w", "session_id": device, "visit_id": "v", "url_path": "page_view", "event_type": 2 if event else 1, "event_name": event, "distinct_id": user, "created_at": f"{ts:%F %T}"},
}  # fmt: skip
EXPECTED = [(at(0), "ann", "page_view"), (at(1), "ann", "sign_up"), (at(2), "ann", "buy"), (at(3), "d3", "page_view")]  # fmt: skip
TIMES = ("event_time", "timestamp", "created_at", "collector_tstamp", "derived_tstamp")


def cell(given):
    return json.dumps(given) if isinstance(given, dict) else given


def events(db, table="t"):
    return db.execute(f"SELECT ts, actor, event FROM {table} ORDER BY ts, id").fetchall()


def analyzed(db, table, extra=None, **options):
    with db.transaction(force_rollback=True):
        inputs.from_table(db, table, Options(**options), extra)
        return events(db, inputs.EVENTS)


@pytest.mark.slow
@pytest.mark.parametrize("product", PRODUCTS)
def test_an_export_and_a_table_of_its_rows_need_no_option(db, tmp_path, product):
    records = [PRODUCTS[product](*row) for row in ROWS]
    (tmp_path / "j").write_text(lines_of_json(*records))
    with (tmp_path / "c").open("w") as file:
        csv.writer(file).writerows([records[0], *(map(cell, each.values()) for each in records)])
    for name in "jc":
        assert "Took " in str(load(db, [tmp_path / name], name, Options()))
        assert load(db, [tmp_path / name], name, Options(again=True)).events == 0
        assert events(db, name) == analyzed(db, name) == EXPECTED
    types = {"properties": "jsonb", "event_timestamp": "bigint"} | dict.fromkeys(TIMES, "timestamp")
    db.execute("SET TimeZone = UTC; CREATE TABLE t ()")
    for name in records[0]:
        db.execute(f'ALTER TABLE t ADD "{name}" {types.get(name, "text")}')
    for record in records:
        values = sql.SQL(", ").join(map(cell, record.values()))
        db.execute(sql.SQL("INSERT INTO t VALUES ({})").format(values))
    assert analyzed(db, "t") == EXPECTED
    if "properties" not in records[0]:
        assert db.execute("SELECT * FROM spoor.tie_visitors('t', 'tied')").fetchone() == (4, 2)
        assert sorted(db.execute("SELECT actor, event FROM tied")) == sorted(
            e[1:] for e in EXPECTED
        )


def test_a_placeholder_for_the_user_gives_way_to_the_visitor(db, tmp_path):
    rows = [f"{ts},{user or 'undefined'},{device},{event or 'page_view'}\n" for ts, user, device, event in ROWS]  # fmt: skip
    (tmp_path / "e").write_text("ts,user_id,device_id,event\n" + "".join(rows))
    load(db, [tmp_path / "e"], "loaded", Options())
    db.execute("CREATE TABLE t AS SELECT ts, user_id, device_id, event FROM loaded")
    assert events(db, "loaded") == analyzed(db, "t") == EXPECTED


@pytest.mark.slow
@pytest.mark.parametrize("product", ["GA4", "Mixpanel", "Segment", "PostHog"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 1, 3, 0)])
def test_a_key_that_a_whole_file_lacks_is_only_blank(db, tmp_path, product, order):
    records = [PRODUCTS[product](*row) for row in ROWS]
    records = [{key: value for key, value in each.items() if value} for each in records]
    for some in [*([records[number]] for number in order), records]:
        (tmp_path / "e").write_text(lines_of_json(*some))
        load(db, [tmp_path / "e"], "t", Options())
    assert load(db, [tmp_path / "e"], "t", Options(again=True)).events == 0
    assert events(db) == EXPECTED


def test_a_lone_column_of_ids_is_taken_as_it_is(db, tmp_path):
    """As 0.2.1 took it, whose tables would otherwise get these rows again."""
    (tmp_path / "e").write_text(f"ts,distinct_id,event\n{at(0)},$device:x,a\n")
    load(db, [tmp_path / "e"], "loaded", Options())
    db.execute("CREATE TABLE t AS SELECT ts, distinct_id, event FROM loaded")
    assert events(db, "loaded") == analyzed(db, "t") == [(at(0), "$device:x", "a")]


def test_a_load_names_the_better_column_that_the_table_does_not_use(db, tmp_path):
    (tmp_path / "e").write_text(f"ts,user_id,device_id,event\n{at(0)},,d,a\n")
    load(db, [tmp_path / "e"], "t", Options(columns={"actor": "user_id"}))
    (tmp_path / "e").write_text(f"ts,user_id,device_id,event\n{at(1)},,d,a\n")
    assert "their actor from device_id" in str(load(db, [tmp_path / "e"], "t", Options()))


def test_a_zip_archive_is_read_as_its_files(db, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "e.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._7", b"\0\5")
        archive.writestr("event_data.csv", f"website_id,event_name,data_key,created_at\nw,buy,plan,{at(2)}\n")  # fmt: skip
        for hour in 3, 0, 1, 2:
            text = json.dumps(PRODUCTS["Amplitude"](*ROWS[hour]))
            archive.writestr(f"7/7_2026-03-03_{hour}#0.json.gz", gzip.compress(text.encode()))
    assert [load(db, [path], "t", Options()).events for _ in range(2)] == [4, 0]
    assert events(db) == EXPECTED
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        load(db, [path], "t", Options())


def test_snowplows_own_files_have_no_header_and_no_quoting(db, tmp_path):
    places = {"collector_tstamp": 3, "event": 5, "user_id": 12, "domain_userid": 15, "se_action": 54, "derived_tstamp": 124, "event_name": 126}  # fmt: skip
    lines = []
    for row in ROWS:
        fields = {places[name]: text or "" for name, text in PRODUCTS["Snowplow"](*row).items()}
        lines.append("\t".join((fields | {30: '"Open'}).get(place, "") for place in range(131)))
    (tmp_path / "e").write_text("\n".join([*lines, lines[0][:40]]))
    assert load(db, [tmp_path / "e"], "t", Options()).rejected == 1
    assert events(db) == EXPECTED
    assert column(db, "SELECT DISTINCT page_title FROM t") == ['"Open']


def test_a_later_sign_up_claims_earlier_events_but_not_those_of_a_shared_device(db, tmp_path):
    def put(*rows):
        lines = [f"{at(second)},{user},{device},a\n" for second, user, device in rows]
        (tmp_path / "e").write_text("ts,user_id,device_id,event\n" + "".join(lines))
        load(db, [tmp_path / "e"], "t", Options())

    put((0, "", 7), (1, "", 8), (2, "", "tablet"), (3, 8, "x"))
    put((4, 1, 7), (5, 1, "tablet"), (6, 2, "tablet"))
    actors = ["1", "visitor 8", "tablet", "8", "1", "1", "2"]
    assert column(db, "SELECT actor FROM t ORDER BY ts") == actors
    put((7, 2, 7))
    assert column(db, "SELECT actor FROM t ORDER BY ts") == ["visitor 7", *actors[1:], "2"]


def test_functions_take_the_first_column_that_is_nearly_full(db):
    db.execute("""
        CREATE TABLE t AS
        SELECT n AS ts, CASE WHEN n > 1 THEN n END AS user_id, n AS device_id, 'a' AS event
        FROM generate_series(1, 20) AS n
    """)
    assert value(db, "SELECT actor FROM spoor.event_columns('t')") == "user_id"
    db.execute("UPDATE t SET user_id = NULL WHERE ts > 10")
    assert value(db, "SELECT actor FROM spoor.event_columns('t')") == "device_id"


def test_newest_first_and_blanks_give_one_answer_from_a_file_and_a_table(db, tmp_path):
    rows = [(at(n // 2), " ann\xa0", f"step\xa0{'abcdefgh'[n]} ") for n in range(8)][::-1]
    (tmp_path / "e").write_text("ts,actor,event\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    load(db, [tmp_path / "e"], "loaded", Options())
    db.execute("CREATE TABLE t (ts timestamptz, actor text, event text)")
    db.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", rows)
    expected = [(at(n // 2), "ann", f"step {'abcdefgh'[n]}") for n in range(8)]
    assert events(db, "loaded") == analyzed(db, "loaded") == analyzed(db, "t") == expected


def test_a_further_column_comes_along_from_a_file_or_a_table(db, tmp_path):
    record = {"user": "ann", "ts": 1772532000, "event": "a", "context": {"OS": "iOS"}}
    (tmp_path / "e").write_text(lines_of_json(record))
    db.execute("CREATE TABLE t AS SELECT 'ann' AS actor, now() AS ts, 'a' AS event, 'iOS' AS os")
    for read in (
        lambda: inputs.from_files(db, [tmp_path / "e"], Options(), {"breakdown": "context.os"}),
        lambda: inputs.from_table(db, "t", Options(), {"breakdown": "os"}),
    ):
        with db.transaction(force_rollback=True):
            read()
            assert column(db, f"SELECT breakdown FROM {inputs.EVENTS}") == ["iOS"]
