import json
import random
from collections import defaultdict

import psycopg
import pytest
from support import INPUTS, read_csv, shared, user_tables

from pg_spoor.demos import pooled_shop
from pg_spoor.demos.demo import pgbench_demo, pool_demo, shop_demo
from pg_spoor.installation.installer import install
from pg_spoor.report.scratch import scratch_transaction
from pg_spoor.report.spreadsheet import write_csv


@pytest.mark.public_data
@pytest.mark.python
def test_a_query_log_gives_its_requests_without_options(db, spoor, tmp_path):
    spoor("analyze", shared("workloads/wagtail_requests.log.gz"), "--out", tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["events"] == 35_388
    members = defaultdict(list)
    for number, row in enumerate(read_csv(shared("workloads/wagtail_requests.csv.gz")), start=1):
        members[row["session"]].append(number)
    true = {(ids[0], ids[-1]) for ids in members.values()}
    found = {(int(s["first_id"]), int(s["last_id"])) for s in read_csv(tmp_path / "sessions.csv")}
    assert 2 * len(true & found) / (len(true) + len(found)) >= 0.65
    page = (tmp_path / "report.html").read_text()
    assert "N+1" in page
    assert "www.example.com" not in page  # A literal in most sessions' first statement.
    assert user_tables(db) == set()


@pytest.mark.slow
def test_text_from_a_log_stays_text(spoor, tmp_path):
    log = tmp_path / "<b>.csv"
    log.write_text("actor,ts,event\n=1+1,1,<script>alert(1)</script>\n")
    spoor("analyze", log, "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert read_csv(tmp_path / "sessions.csv")[0]["actor"] == "'=1+1"


@pytest.mark.slow
def test_a_table_of_clicks_is_not_described_as_statements(spoor, tmp_path):
    rows = [f"ann,{86_400 * day + 30 * n},view" for day in range(9) for n in range(6)]
    (tmp_path / "e.csv").write_text("\n".join(["actor,ts,event", *rows, ",5,view"]))
    said = spoor("analyze", tmp_path / "e.csv", "--out", tmp_path).stdout
    assert "Left out 1 event without an actor" in said
    page = (tmp_path / "report.html").read_text()
    assert "N+1" not in page
    assert ">1 min</text>" in page and ">1 h</text>" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "kind"), [("view", "event table"), ("SELECT * FROM t WHERE a = 1", "query log")]
)
def test_a_loaded_table_with_durations_is_known_by_its_events(spoor, tmp_path, event, kind):
    rows = [f"ann,{86_400 * day + 30 * n},{event},5" for day in range(9) for n in range(6)]
    (tmp_path / "e.csv").write_text("\n".join(["actor,ts,event,duration_ms", *rows]))
    spoor("load", tmp_path / "e.csv", "--table", "timed")
    spoor("analyze", "--table", "timed", "--timeout", "1 hour", "--out", tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["kind"] == kind


@pytest.mark.slow
def test_events_that_all_lack_an_actor_are_an_error(spoor, tmp_path):
    (tmp_path / "e.csv").write_text("actor,ts,event\n,1,a\n")
    assert "--actor" in spoor("analyze", tmp_path / "e.csv", "--out", tmp_path, status=1).stderr


@pytest.mark.slow
def test_an_access_log_gives_visits_by_timeout(spoor, tmp_path):
    spoor("analyze", INPUTS / "odd_access.log", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("method", "events", "sessions", "rejected")] == [
        "timeout",
        11,
        11,
        1,
    ]


@pytest.mark.python
def test_the_shop_demo_names_the_disguised_crawlers(db, tmp_path):
    words = shop_demo(db, tmp_path).splitlines()[-1].split()
    caught, planted, shoppers = (int(word) for word in words if word.isdigit())
    assert caught >= 0.9 * planted == 18
    assert shoppers <= 5
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {"search engine", "AI crawler", "monitor"} < summary["visits_by_kind"].keys()
    assert len(read_csv(tmp_path / "sessions.csv")) == summary["sessions"]
    assert user_tables(db) == set()
    assert db.execute("TABLE spoor.models").fetchall() == []


@pytest.mark.slow
@pytest.mark.embedded
def test_the_demo_finds_the_scripts_that_pgbench_ran(server, tmp_path):
    with psycopg.connect(server.conninfo(), autocommit=True) as conn:
        install(conn, warm=False)
    lines = pgbench_demo(server, tmp_path).splitlines()
    assert float(lines[-2].split()[-1]) > 0.5
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
@pytest.mark.embedded
def test_the_demo_untangles_a_pool_that_no_timeout_can(server, db, tmp_path, monkeypatch):
    def serve_while_another_user_errs(*arguments, serve=pooled_shop.serve):
        with pytest.raises(psycopg.errors.UndefinedTable):
            db.execute("SELECT 'private'\nFROM /* a comment */ nowhere")
        serve(*arguments)

    monkeypatch.setattr(pooled_shop, "serve", serve_while_another_user_errs)
    with psycopg.connect(server.conninfo(), autocommit=True) as conn:
        install(conn, warm=False)
    lines = pool_demo(server, tmp_path, requests=800).splitlines()
    found, best_timeout = (float(line.split()[-1]) for line in lines[-2:])
    assert found > 0.7 and best_timeout < 0.1
    log = (tmp_path / "pooled.log").read_text()
    assert "/*" not in log and "private" not in log
    assert 'class="lanes"' in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("first_pid", [1, 101])  # Numbers from 1 pass for a count of lines.
def test_uncertain_sessions_are_called_so_with_the_remedy(spoor, tmp_path, first_pid):
    rng = random.Random(0)
    (tmp_path / "noise.log").write_text(
        "".join(
            f"2025-01-01 10:00:{n // 20:02} UTC [{rng.randrange(4) + first_pid}] LOG:"
            f"  statement: SELECT 1 FROM {rng.choice('abcdef')}\n"
            for n in range(600)
        )
    )
    said = spoor("analyze", tmp_path / "noise.log", "--out", tmp_path).stdout
    header = (tmp_path / "report.html").read_text().split("</header>")[0]
    for text in (said, header):
        assert "These sessions are uncertain" in text and "milliseconds" in text


def test_a_spreadsheet_gets_text_as_text_and_numbers_and_times_as_they_are(db, tmp_path):
    formulas = ["=1+1", "+1", "-1", "@a", " =1", "\t=1", "\r\n=1"]
    formulas += [blank + "=1" for blank in map(chr, range(0x10000)) if blank.isspace()]
    plain = ["a=1", 'a,"b"\nc', "é-1"]
    db.execute("SET timezone = 'UTC'")
    db.execute("CREATE TABLE cells AS SELECT unnest(%s::text[]) AS text", [formulas + plain])
    query = "SELECT text, -1.5 AS number, to_timestamp(60) AS time, NULL::text AS empty FROM cells"
    write_csv(db, query, tmp_path / "out.csv")
    saved = read_csv(tmp_path / "out.csv")
    found = [list(row.values()) for row in saved]
    assert list(saved[0]) == ["text", "number", "time", "empty"]
    texts = ["'" + each for each in formulas] + plain
    assert found == [[text, "-1.5", "1970-01-01T00:01:00+00:00", ""] for text in texts]


@pytest.mark.parametrize("has_used_temporary_tables", [False, True])
def test_an_analysis_borrows_memory_and_gives_it_back(db, has_used_temporary_tables):
    sizes = "SELECT pg_size_bytes(current_setting(name)) FROM unnest(ARRAY['work_mem', 'temp_buffers']) AS name"
    (shared_buffers,) = db.execute(
        "SELECT pg_size_bytes(current_setting('shared_buffers'))"
    ).fetchone()
    assert 8 << 20 <= shared_buffers <= 256 << 20
    with psycopg.connect(db.info.dsn, password=db.info.password, autocommit=True) as conn:
        conn.execute("SET work_mem = '1MB'; SET temp_buffers = '1MB'")
        if has_used_temporary_tables:
            conn.execute("CREATE TEMP TABLE used AS SELECT 1 AS n")
        with scratch_transaction(conn):
            buffers = 1 << 20 if has_used_temporary_tables else shared_buffers // 4
            assert conn.execute(sizes).fetchall() == [(shared_buffers // 4,), (buffers,)]
        assert conn.execute(sizes).fetchall() == [(1 << 20,)] * 2
