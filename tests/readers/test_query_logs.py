import os
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from log_samples import QUERY_LOGS, STATEMENT, TEN, TIMED, at, csvlog, logged, trace

from pg_spoor.base.errors import InputError

ESCAPES = {
    "%m": "2026-03-03 10:00:00.000 UTC",
    "%t": "2026-03-03 10:00:00 UTC",
    "%s": "2026-03-03 09:00:00 UTC",
    "%n": "1772532000.000",
    "%r": "10.0.0.1(5{pid})",
    "%c": "69a6b120.{pid:x}",
    "%p": "{pid}",
    "%7p": "{pid:7}",
    "%l": "{count}",
    "%h": "10.0.0.1",
    "%u": "app",
    "%d": "shop2",
    "%a": "JDBC Driver",
    "%v": "3/77",
    "%x": "0",
    "%e": "00000",
    "%q": "",
}
PREFIXES = [
    "%m [%p] ",
    "%m [%p] %q%u@%d ",
    "%t:%r:%u@%d:[%p]:",
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
    "%t [%p-%l] %q%u@%d ",
    "%t-%c-",
    "%m %u %d %e %p %v ",
    "[%x] [%l] [%p] %n ",
    "%s %m %h pid=%p ",
    "< %m %7p >",
    "%m,%u,%d,%p,%h,%c,%l,%a,%e ",
]


@pytest.mark.parametrize("name", QUERY_LOGS)
def test_every_format_gives_the_same_statement(read, name):
    log = read(QUERY_LOGS[name])
    assert (log.format, log.rejected, log.cautions) == (name, [], "")
    duration = None if name == "mysql-general" else 1.5
    assert log.rows("ts", "actor", "raw", "duration_ms") == [(TEN, "41", STATEMENT, duration)]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("setting", PREFIXES)
def test_any_prefix_is_read_whether_or_not_it_is_given(read, setting, given):
    prefix = setting
    for escape, text in ESCAPES.items():
        prefix = prefix.replace(escape, text)
    lines = [
        prefix.format(pid=pid, count=count) + "LOG:  statement: SELECT 'ERROR:  [7]'\n"
        for pid, count in [(4100, 1), (4100, 2), (987, 1), (4100, 3)]
    ]
    log = read("".join(lines), log_line_prefix=setting if given else None)
    assert log.rows("ts", "actor") == [(TEN, pid) for pid in ("4100", "4100", "987", "4100")]
    assert set(log.column("raw")) == {"SELECT 'ERROR:  [7]'"}


def test_a_prefix_without_a_process_says_what_to_add(read):
    log = read("2026-03-03 10:00:00 UTC LOG:  statement: SELECT 1\n")
    assert log.column("actor") == ["all"]
    assert "%p" in log.cautions


@pytest.mark.parametrize(
    ("zone", "given", "hours"),
    [
        ("CET", None, 1),
        ("CEST", None, 2),
        ("PST", None, -8),
        ("WIB", None, 7),
        ("-03", None, -3),
        ("+0545", None, 5.75),
        ("IST", "Asia/Kolkata", 5.5),
        ("CST", "Asia/Shanghai", 8),
        ("CST", "America/Chicago", -6),
    ],
)
def test_a_zone_abbreviation_gives_its_offset(read, zone, given, hours):
    log = read(QUERY_LOGS["stderr"].replace("UTC", zone), timezone=given and ZoneInfo(given))
    assert log.column("ts") == [TEN - timedelta(hours=hours)]


@pytest.mark.parametrize("zone", ["IST", "CST"])
def test_an_ambiguous_zone_names_the_option(read, zone):
    with pytest.raises(InputError, match=f"{zone} can mean .* --timezone"):
        read(QUERY_LOGS["stderr"].replace("UTC", zone))


@pytest.mark.parametrize("columns", [22, 23, 24, 26])
def test_csvlog_of_every_version_has_its_failed_statements(read, columns):
    lines = csvlog(0, TIMED, columns=columns) + csvlog(
        1, "no", "ERROR", "SELECT 1/0", columns=columns
    )
    assert read(lines).rows("raw", "duration_ms") == [(STATEMENT, 1.5), ("SELECT 1/0", None)]


def test_a_statement_counts_once_however_it_is_logged(read):
    messages = [
        ("LOG", "duration: 0.100 ms"),
        ("LOG", "duration: 0.200 ms"),
        ("LOG", "execute S_1/C_2: SELECT $1"),
        ("LOG", "duration: 9.000 ms  plan:\n\tQuery Text: SELECT $1"),
        ("LOG", "duration: 0.400 ms"),
        ("LOG", "duration: 5.000 ms  execute fetch from S_1/C_2: SELECT $1"),
        ("LOG", "temporary file: size 1"),
        ("STATEMENT", "SELECT big"),
        ("LOG", "00000: duration: 2.000 ms  statement: SELECT big"),
        ("ERROR", "division by zero"),
        ("STATEMENT", "SELECT 1/0"),
        ("LOG", "statement: SELECT 2/0"),
        ("ERROR", "division by zero"),
        ("STATEMENT", "SELECT 2/0"),
    ]
    log = read("".join(logged(0, 41, text, severity) for severity, text in messages))
    expected = [("SELECT $1", 5.7), ("SELECT big", 2), ("SELECT 1/0", None), ("SELECT 2/0", None)]
    assert log.rows("raw", "duration_ms") == expected


def test_a_new_session_id_is_a_new_actor(read):
    lines = csvlog(0, TIMED) + csvlog(1, TIMED) + csvlog(2, TIMED, session="69a6b999.29")
    assert read(lines).column("actor") == ["41", "41", "41.2"]


def test_a_statement_that_lists_columns_is_no_header(read):
    assert read(logged(0, 41, "statement: SELECT a,\n\tactor,ts,event")).format == "stderr"


def test_syslog_joins_pieces_across_other_processes(read):
    long = "SELECT '" + "word " * 172 + "end"
    pieces = [
        (41, "3-1", f"db=a LOG:  execute <unnamed>: {long}"),
        (42, "9-1", "db=b LOG:  statement: SELECT 2 -- note"),
        (41, "3-2", " more, and a long word before DETAIL:  this'"),
        (42, "9-2", "        FROM t"),
        (41, "3-3", "db=a DETAIL:  parameters: $1 = 'x'"),
        (43, "5-2", "#011an orphan"),
    ]
    text = "".join(f"Mar  3 10:00:00 db pg[{pid}]: [{mark}] {text}\n" for pid, mark, text in pieces)
    log = read(text, year=2026)
    assert log.rows("ts", "actor", "raw") == [
        (TEN, "41", f"{long} more, and a long word before DETAIL:  this'"),
        (TEN, "42", "SELECT 2 -- note\n        FROM t"),
    ]
    assert [each.line for each in log.rejected] == [6]


def test_syslog_takes_its_year_from_the_file_and_passes_new_year(read, monkeypatch):
    saved = os.stat_result((*[0] * 8, int(TEN.timestamp()), 0))
    days = ("Dec 31", "Jan  1")
    text = "".join(
        f"{day} 10:00:00 db postgres[41]: [1] LOG:  statement: SELECT 1\n" for day in days
    )
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.stat", lambda _: saved)
        log = read(text)
    assert [f"{ts:%F}" for ts in log.column("ts")] == ["2025-12-31", "2026-01-01"]
    assert "--year" in log.cautions


def test_an_old_mysql_log_carries_its_time_forward(read):
    log = read(
        "260303 10:00:00\t    5 Connect\tapp@localhost on shop\n"
        "\t\t    5 Prepare\tSELECT ?\n"
        "\t\t    5 Execute\tSELECT 1\n"
        "\t\t    5 Quit\t\n"
        "/usr/sbin/mysqld, Version: 5.5.62 (x). started with:\n"
        "260303 10:00:02\t    5 Connect\tapp@localhost on shop\n"
        "\t\t    5 Query\tSELECT 2\n"
    )
    assert log.rows("ts", "actor", "raw") == [(TEN, "5", "SELECT 1"), (at(2), "5.2", "SELECT 2")]


def test_a_mariadb_slow_log_has_its_thread_on_another_line(read):
    log = read(
        "# Time: 260303 11:00:00\n# User@Host: app[app] @ localhost []\n"
        "# Thread_id: 8  Schema: shop\n# Query_time: 0.0002  Lock_time: 0.0\n"
        "SET last_insert_id=1,timestamp=1772532000;\nSELECT 1;\n"
    )
    assert log.rows("ts", "actor", "raw", "duration_ms") == [(TEN, "8", "SELECT 1;", 0.2)]


def test_a_utf16_trace_counts_a_batch_once_and_a_login_as_a_new_actor(read):
    row = {"TextData": "SELECT 1 &lt; 2", "SPID": 54, "StartTime": TEN.isoformat()}
    names = ["SQL:BatchStarting", "SQL:StmtCompleted", "SQL:BatchCompleted", "Audit Login", "RPC:Starting"]  # fmt: skip
    log = read(trace(*((name, row) for name in names)).encode("utf-16"))
    assert log.rows("actor", "raw") == [("54", "SELECT 1 < 2"), ("54.2", "SELECT 1 < 2")]


def test_a_trace_may_not_define_entities(read):
    text = QUERY_LOGS["sqlserver-xml"].replace(
        "<TraceData>", '<!DOCTYPE a [<!ENTITY b "c">]><TraceData>'
    )
    with pytest.raises(InputError, match="DOCTYPE"):
        read(text)


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ("{app} [{pid}] ", ["worker [7]", "psql"]),
        ("{app} app shop {pid} 0 ", ["sidekiq 6 [12 of 25 busy]", "psql"]),
        ("{app} app shop {pid} ", ["pgAdmin 4", "pgAdmin 4"]),
    ],
)
def test_a_number_in_an_applications_name_is_no_process_id(read, setting, names):
    clients = [(names[0], 4100), (names[0], 4107), (names[1], 987)]
    log = "".join(
        f"2026-03-03 10:00:00 UTC {setting.format(app=app, pid=pid)}LOG:  statement: SELECT 1\n"
        for app, pid in clients
    )
    assert read(log).column("actor") == ["4100", "4107", "987"]


def messages(*texts):
    return "".join(logged(0, 41, *text.split("|")) for text in texts)


FAILED = ("division by zero|ERROR", "SELECT 1 / 0|STATEMENT")


@pytest.mark.parametrize(
    ("texts", "is_partial"),
    [
        (FAILED, True),
        (["statement: DELETE FROM t", *["duration: 0.1 ms"] * 6], True),
        (["statement: SELECT 1", "statement: SELECT 2", "duration: 250.0 ms", *FAILED], False),
        ([*["duration: 0.1 ms"] * 2, "execute a: SELECT 1", "duration: 0.1 ms"] * 3, False),
    ],
)
def test_any_setting_that_leaves_statements_out_is_noticed(read, texts, is_partial):
    assert ("log_min_duration_statement = 0" in read(messages(*texts)).cautions) == is_partial


def test_a_failed_statement_does_not_take_the_next_ones_duration(read):
    log = read(messages("statement: SELECT 1 / 0", FAILED[0], "duration: 0.1 ms"))
    assert log.column("duration_ms") == [None]


def test_a_containers_name_before_each_line_is_passed_over(read):
    log = read("".join(f"db-1  | {line}\n" for line in QUERY_LOGS["stderr"].splitlines()))
    assert (log.rows("actor", "raw"), log.rejected) == ([("41", STATEMENT)], [])


@pytest.mark.parametrize(
    "after", ["10.0.0.7(5432)", "45.1.2.3(5432)", "30.1.2.3", "[local]", "12:"]
)
@pytest.mark.parametrize("setting", [None, "%t:%r:%u@%d:[%p]:"])
def test_a_zone_leaves_the_field_after_its_colon_alone(read, after, setting):
    line = f"2026-03-03 07:00:00 -03:{after}:ann@shop:[41]:LOG:  statement: SELECT 1\n"
    assert read(line, log_line_prefix=setting).rows("ts", "actor") == [(TEN, "41")]
