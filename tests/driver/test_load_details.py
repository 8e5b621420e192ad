"""What a query log says beside the statement: values, tags, planning, failure and the client."""

import pytest
from log_samples import csvlog, lines_of_json, logged, trace

from pg_spoor.loader import load
from pg_spoor.readers.records import Options

CLIENT = "db_user, database, application"


@pytest.fixture
def loaded(db, tmp_path):
    def run(text, columns, **options):
        (tmp_path / "log").write_text(text)
        db.execute("DROP TABLE IF EXISTS t")
        load(db, [tmp_path / "log"], "t", Options(**options))
        return db.execute(f"SELECT {columns} FROM t ORDER BY id").fetchall()

    return run


def test_values_planning_fetches_and_failures_go_to_their_statements(loaded):
    messages = [
        ("duration: 1.0 ms  parse S_1: SELECT $1, $2",),
        ("duration: 2.0 ms  parse S_2: SELECT 1/$1",),
        ("duration: 0.5 ms  bind S_1/C_1: SELECT $1, $2",),
        ("duration: 4.0 ms  execute S_1/C_1: SELECT $1, $2",),
        ("parameters: $1 = 'it''s, $2 = ''x''', $2 = NULL", "DETAIL"),
        ("duration: 8.0 ms  statement: SELECT 2 /*route='%2Fa'*/",),
        ("duration: 16.0 ms  execute fetch from S_1/C_1: SELECT $1, $2",),
        ("execute fetch from S_1/C_1: SELECT $1, $2",),
        ("duration: 32.0 ms",),
        ("duration: 0.25 ms  bind S_2: SELECT 1/$1",),
        ("Parameters: $1 = '0'", "DETAIL"),
        ("division by zero", "ERROR"),
        ("SELECT 1/$1", "STATEMENT"),
    ]
    log = "".join(logged(0, 41, *each) for each in messages)
    assert loaded(log, "duration_ms, plan_ms, parameters, failed, tags") == [
        (53.5, 1.5, ["it's, $2 = 'x'", None], False, None),
        (8, None, None, False, {"route": "/a"}),
        (None, 2.25, ["0"], True, None),
    ]


def test_the_client_is_found_in_prefixes_fields_and_connection_messages(loaded):
    time, statement = "2026-03-03 10:00:00 UTC", "LOG:  statement: SELECT 1\n"
    login = "LOG:  connection authorized: user=ann database=shop application_name=my app SSL enabled (x)\n"
    record = {"timestamp": time, "pid": 41, "error_severity": "LOG", "message": "statement: x"}
    row = csvlog(0, "statement: x").rstrip().split(",")
    row[1:3], row[22] = ["ann", "shop"], "my app"
    for log in (
        f"{time} [41]: user=ann,db=shop,app=my app,client=::1 {statement}",
        f"{time} [41] {login}{time} [41] {statement}",
        f"Mar  3 10:00:00 db postgres[41]: [1] ann@shop app=my app {statement}",
        ",".join(row) + "\n",
        lines_of_json(record | {"user": "ann", "dbname": "shop", "application_name": "my app"}),
        trace(
            (
                "SQL:BatchCompleted",
                {
                    "TextData": "x",
                    "LoginName": "ann",
                    "DatabaseName": "shop",
                    "ApplicationName": "my app",
                },
            )
        ),
    ):
        assert loaded(log, CLIENT) == [("ann", "shop", "my app")], log
    given = loaded(
        f"{time} 41 ann shop my app {statement}", CLIENT, log_line_prefix="%t %p %u %d %a "
    )
    assert given == [("ann", "shop", "my app")]
    for log in (
        f"{time}:10.0.0.1(5432):ann@shop:[41]:{statement}",
        "260303 10:00:00\t    5 Connect\tann@localhost on shop using TCP/IP\n\t\t    5 Query\tx\n",
        "# User@Host: ann[ann] @ h []  Id: 8\n# Query_time: 0.1\nuse shop;\nSET timestamp=1;\nx;\n",
    ):
        assert loaded(log, CLIENT) == [("ann", "shop", None)], log


def test_a_loaded_statement_has_the_template_and_tags_that_sql_gives(loaded):
    shapes = [
        "SELECT {0} /*id='{0}'*/",
        "/* id:{0} */ SELECT t{0}.a /* b:c */;",
        "SELECT '/*id={0}*/', {0}",
        "SELECT 'a{0}', \"b '{0}' c\" /* 'd */ , e{0} /* f' */",
        "SELECT '/* ', {0}, ' */'",
        "SELECT 1 /* a /* id={0} */ b */",
        "SELECT 1 /*id={0}/*/ 2",
        "SELECT 1 -- /*id={0}*/",
        "SELECT /*+ a{0} */ 1 /*stand=in*/, '/*id={0}*/'",
        "SELECT '\\t\tx' /* cut {0}",
    ]
    log = "".join(logged(0, 41, "statement: " + s.format(n)) for s in shapes for n in (1, 22))
    same = "event = spoor.sql_template(raw), tags IS NOT DISTINCT FROM spoor.sql_tags(raw)"
    assert loaded(log, same) == [(True, True)] * 2 * len(shapes)


def test_an_older_table_gains_the_columns(db, tmp_path):
    db.execute(
        "CREATE TABLE t (id bigint, ts timestamptz, actor text, event text, raw text,"
        " duration_ms float8)"
    )
    (tmp_path / "log").write_text(logged(0, 41, "statement: SELECT 1 /* a:b */"))
    load(db, [tmp_path / "log"], "t", Options())
    assert db.execute("SELECT tags, failed FROM t").fetchall() == [({"a": "b"}, False)]


def test_tags_come_from_comments_and_never_from_strings(db):
    cases = {
        "SELECT 1": None,
        r"SELECT 1 /*a='x%20%C3%A9',b%2Ec='it\'s,d=1'*/": {"a": "x é", "b.c": "it's,d=1"},
        "SELECT 1 /*a='%FF%00%ED%A0%80%'*/": {"a": "%FF%00%ED%A0%80%"},
        "/*app:Shop,line:/a.rb:3:in `b, c',job:A::B*/ SELECT 1": {
            "app": "Shop",
            "line": "/a.rb:3:in `b, c'",
            "job": "A::B",
        },
        "SELECT /* Page::load  */ 1 /* request_id=7 */": {
            "comment": "Page::load",
            "request_id": "7",
        },
        "-- list users\nSELECT 1 - 2 / 3": {"comment": "list users"},
        "SELECT '/*a=1*/', \"/*a=1*/\", $$/*a=1*/$$, $q$ $$ --a $q$": None,
        r"SELECT E'\' /*a=1*/', '\', $1, a$b$ /*b=2*/": {"b": "2"},
        "SELECT /*+ SeqScan(t) */ /**/ 'cut /*a=1*/": None,
        "SELECT 1 /*a='cut": None,
    }
    assert {s: db.execute("SELECT spoor.sql_tags(%s)", [s]).fetchone()[0] for s in cases} == cases
    in_mysql = r"SELECT '\' /*a=1*/', `--`, 1--1 /*b=2*/"
    assert db.execute("SELECT spoor.sql_tags(%s, 'mysql')", [in_mysql]).fetchone() == ({"b": "2"},)
