import gzip
import os
import subprocess
import sys

import pytest
from log_samples import QUERY_LOGS, SAMPLES, TEN, at, hit, lines_of_json
from support import INPUTS, column, shared, user_tables

from pg_spoor.loader import load
from pg_spoor.readers.records import Options


@pytest.mark.slow
def test_an_odd_access_log_gives_its_events_and_names_the_cut_off_line(db, spoor):
    result = spoor("load", INPUTS / "odd_access.log", "--table", "hits")
    assert "odd_access.log:13: rejected" in result.stdout
    times = [at(second) for second in range(11)]
    assert column(db, "SELECT ts FROM hits ORDER BY id") == times
    assert column(db, "SELECT user_agent FROM hits WHERE id = 8") == ['an "odd" agent']


@pytest.mark.slow
def test_an_odd_postgres_log_gives_one_event_a_statement(db, spoor):
    assert "rejected 0" in spoor("load", INPUTS / "odd_postgres.log", "--table", "q").stdout
    rows = db.execute("SELECT ts, actor, duration_ms, raw FROM q ORDER BY id").fetchall()
    assert [(actor, ms) for _, actor, ms, _ in rows] == [
        ("41", 1.5),
        ("42", 0.5),
        ("41", None),
        ("41.2", None),
    ]
    assert rows[0][0] == at(0.1)
    assert len(rows[0][3].splitlines()) == 4


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("stem", "endings", "timed"),
    [
        ("workloads/pgbench_mix.", ["log.gz", "csvlog.gz", "jsonlog.gz"], 10_078),
        ("dblogs/pg_same_run_", ["stderr.log", "csvlog.csv", "jsonlog.json.gz"], 504),
    ],
)
def test_the_three_formats_of_one_run_give_the_same_events(db, stem, endings, timed):
    tables = []
    for number, ending in enumerate(endings):
        load(db, [shared(stem + ending)], f"t{number}", Options())
        # The server may write two connections' messages in another order to each file.
        query = f"SELECT ts, actor, event, raw, duration_ms FROM t{number} ORDER BY actor, id"
        tables.append(db.execute(query).fetchall())
    assert column(db, "SELECT count(duration_ms) FROM t0") == [timed]
    assert tables[0] == tables[1] == tables[2]


@pytest.mark.public_data
def test_every_shared_log_loads(db):
    paths = [*shared("dblogs").iterdir(), *shared("weblogs").rglob("*.log*")]
    loaded = {path.name: load(db, [path], f"t{n}", Options()) for n, path in enumerate(paths)}
    # One line of the first lacks its end, and one of the second is no HTTP request.
    rejected = {"elastic_semicomplete_2015.log.gz": 1, "aws_elb.log": 1}
    assert {name: each.rejected for name, each in loaded.items() if each.rejected} == rejected
    assert loaded["pg_syslog.log.gz"].events == 59_871
    assert loaded["pg_stderr_rds.log.gz"].events == 114_594
    assert loaded["wordpress_blog_2016.log.gz"].events == 206_860


def test_every_format_is_stored_with_its_templates(db, tmp_path):
    for name, text in SAMPLES.items():
        (tmp_path / name).write_text(text)
        load(db, [tmp_path / name], f'"{name}"', Options())
        expected = "select ? from t" if name in QUERY_LOGS else "view" if "view" in text else "/a"
        assert column(db, f'SELECT event FROM "{name}" WHERE id = 1') == [expected]


def test_statements_that_differ_in_numbers_get_the_templates_that_sql_gives(db, tmp_path):
    shapes = ['"col {0}"', "t{0}.a", "a${0}", "€{0}", "{0}, '{0}'", "1e+{0}"]
    rows = [{"event": "SELECT " + shape.format(n)} for shape in shapes for n in (1, 22, 333)]
    (tmp_path / "q").write_text(lines_of_json(*rows))
    load(db, [tmp_path / "q"], "q", Options(template="postgresql"))
    assert column(db, "SELECT event = spoor.sql_template(raw) FROM q") == [True] * len(rows)


@pytest.mark.slow
def test_standard_input_loads_by_the_users_path_rules(db, spoor):
    lines = hit(0, "/blog/first-post/?a=1") + hit(1, "/blog/2026/x")
    spoor("load", "-", "--table", "hits", "--path-rule", "/blog/{slug}", input=lines)
    assert column(db, "SELECT event FROM hits ORDER BY id") == ["/blog/{slug}", "/blog/{id}/x"]


def test_a_load_that_is_terminated_leaves_no_copy_of_its_input(db, tmp_path):
    command = [sys.executable, "-m", "pg_spoor", "load", "-", "--table", "t", "--db", db.info.dsn]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(hit(0).encode() * 10_000)  # More than a pipe holds.
        assert list(tmp_path.iterdir())
        process.terminate()
    assert (list(tmp_path.iterdir()), user_tables(db)) == ([], set())


@pytest.mark.slow
def test_analyze_is_not_confused_by_a_tables_other_columns(spoor, tmp_path):
    (tmp_path / "e.csv").write_text("actor,ts,event,session,confidence,gap\nann,1,a,x,y,z\n")
    assert "Found 1 session" in spoor("analyze", tmp_path / "e.csv", "--out", tmp_path).stdout


@pytest.mark.slow
def test_a_load_of_only_slow_statements_names_the_setting(spoor):
    (log,) = INPUTS.glob("query_reports/slow_only*")
    assert "log_min_duration_statement = 0" in spoor("load", log, "--table", "t").stdout


@pytest.mark.slow
def test_analyze_passes_on_that_a_log_holds_only_slow_statements(spoor, tmp_path):
    (tmp_path / "slow.log").write_text(QUERY_LOGS["stderr"].replace("1.5", "250."))
    said = spoor("analyze", tmp_path / "slow.log", "--out", tmp_path).stdout
    for text in (
        said,
        *((tmp_path / name).read_text() for name in ("report.html", "summary.json")),
    ):
        assert "set log_min_duration_statement = 0" in text


@pytest.mark.slow
def test_a_compressed_csv_loads_with_its_columns_named(db, spoor, tmp_path):
    path = tmp_path / "clicks.csv.gz"
    path.write_bytes(gzip.compress(b"who,at,page\nann,2026-03-03 10:00,/a\nann,never,/b\n"))
    result = spoor("load", path, "--table", "c", "--actor", "who", "--ts", "at", "--event", "page")
    assert ":3: rejected" in result.stdout
    assert db.execute("SELECT id, ts, actor, event FROM c").fetchall() == [(1, TEN, "ann", "/a")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "empty"),
        ("just some words\n", "formats"),
        ("2026-03-03 10:00:00 UTC [7] LOG:  checkpoint starting\n", "log_min_duration_statement"),
    ],
)
def test_a_file_without_events_is_an_error_that_says_why(db, spoor, tmp_path, content, why):
    (tmp_path / "x.log").write_text(content)
    assert why in spoor("load", tmp_path / "x.log", "--table", "t", status=1).stderr
    assert user_tables(db) == set()


@pytest.mark.slow
def test_the_command_works_in_an_ascii_locale(spoor, monkeypatch):
    for name, setting in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, setting)
    assert "Read 11" in spoor("load", INPUTS / "odd_access.log", "--table", "hits").stdout


@pytest.mark.parametrize(
    ("event", "sessions"), [("view", 6), ("SELECT 1 FROM t", 1), ("exec dbo.find @a = 1", 1)]
)
def test_only_a_loaded_table_of_statements_has_its_durations_used_unasked(
    db, tmp_path, event, sessions
):
    rows = [f"ann,2026-03-03 10:0{minute}:00,{event},50000" for minute in range(6)]
    (tmp_path / "e.csv").write_text("\n".join(["actor,ts,event,duration_ms", *rows]))
    load(db, [tmp_path / "e.csv"], "t", Options())
    # The events are 60 s apart and last 50 s.
    found = db.execute("SELECT sessions FROM spoor.sessionize('t', 'found', timeout => '30 s')")
    assert found.fetchone() == (sessions,)
