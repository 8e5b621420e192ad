import base64
import json
import random
import re

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pglast import parser
from support import INPUTS, column, read_csv, shared

from pg_spoor.base.queries import value

LITERALS = {"ICONST", "FCONST", "SCONST", "BCONST", "XCONST", "USCONST", "PARAM"}
COMMENTS = {"C_COMMENT", "SQL_COMMENT"}


def template(db, statement):
    return value(db, "SELECT spoor.sql_template(%s)", [statement])


def scan(statement):
    return [(t.name, statement[t.start : t.end + 1]) for t in parser.scan(statement)]


def test_pairs_match_exactly_when_they_should(db):
    for case in map(json.loads, (INPUTS / "templates.jsonl").read_text().splitlines()):
        query = f"SELECT spoor.{case['function']}(%s)"
        a, b = (value(db, query, [case[side]]) for side in "ab")
        assert (a == b) == case["same"], (a, b)
        assert "secret" not in a + b


def test_statements_get_the_expected_templates(db):
    expected = {
        "SELECT a.b,-1 FROM \"T\" WHERE x=-2 AND y-3>0;": 'select a.b, ? from "T" where x = ? and y - ? > ?',
        "select 1 /* a /* b */ secret */ , 2": "select ?, ?",
        "select $a$ $b$ secret $b$ $a$, a$b$c, $$'$$ from t": "select ?, a$b$c, ? from t",
        "select '$$', \"$$\", 0x1F, 1_000, .5, B'01', U&'secret'": 'select ?, "$$", ?, ?, ?, ?, ?',
        "update t set a = TRUE, b = NULL where c is not true": "update t set a = ?, b = ? where c is not true",
        "select * from t where (a, b) in ((1, 2), (3, 4))": "select * from t where (a, b) in ((?, ?))",
        "select 1 where a in ('x'::uuid, 'y'::uuid)": "select ? where a in (?::uuid)",
        "select a in (date '2026-01-01', date '2026-01-02')": "select a in (date ?)",
        "select a in ('x'::varchar(9), 'y'::varchar(9))": "select a in (?::varchar (?))",
        'RELEASE SAVEPOINT "s1_x2"': "release savepoint ?",
        'FETCH FORWARD 100 FROM "curs_12"': "fetch forward ? from ?",
        "select 'cut short secret": "select ?",
        "select $x$ cut short secret": "select ?",
        "select 1 /* cut short secret": "select ?",
        "select prénom from élèves where a=--secret\n1": "select prénom from élèves where a = ?",
        "": "",
    }  # fmt: skip
    assert {statement: template(db, statement) for statement in expected} == expected


DIALECT_CASES = {
    "mysql": {
        r"""SELECT `a``'b`, "se\"cret", 'it\'s secret', _utf8mb4'secret' # it's secret""": "select `a``'b`, ?, ?, ?",
        "SELECT 1--2, 0xFF, x'ff', @v, @@port /* secret /* */ FROM t -- secret": "select ? - ?, ?, ?, @v, @@port from t",
        "INSERT INTO t VALUES (1,\"a\"),(-2,'b');": "insert into t values (?, ?)",
        r"SELECT a WHERE p = 'C:\' AND q = 'secret'": "select a where p = ?",
        'SELECT a, "cut short secret': "select a, ?",
    },
    "sqlserver": {
        r"SELECT [it's]] 1], N'C:\', 'secret', $12.50, €3, 0x1F FROM #t1": "select [it's]] 1], ?, ?, ?, ?, ? from #t1",
        "SELECT [/*] /* a /* b */ secret */, $$ -- secret": "select [/*], $ $",
        "exec sp_executesql N'SELECT a FROM t WHERE b=@p AND c=''secret''',N'@p int',@p=5": "select a from t where b = @p and c = ?",
        "declare @p1 int\nset @p1=-1\nexec sp_prepexec @p1 output,N'@P0 int',N'SELECT @P0',7": "select @p0",
        "exec dbo.Find @name=N'secret', @n=5": "exec dbo.find @name = ?, @n = ?",
    },
    "postgresql": {
        "SELECT a FROM t WHERE b = 'O'secret' AND c = 1": "select a from t where b = ?",
        "SELECT 1 /* a */* 2 /* b */* c": "select ? * ? * c",
    },
}  # fmt: skip


def test_each_dialect_has_its_own_quoting(db):
    query = "SELECT spoor.sql_template(%s, %s)"
    for dialect, expected in DIALECT_CASES.items():
        assert {each: value(db, query, [each, dialect]) for each in expected} == expected
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="unknown dialect 'oracle'"):
        value(db, query, ["SELECT 1", "oracle"])


def test_no_string_or_comment_survives_in_mysql_or_sqlserver(db):
    # How each begins and ends, and the marks within it that must be doubled or left out.
    hiding = {
        "mysql": [("'", "'", "'\\"), ('"', '"', '"\\'), ("# ", "\n", "\n"), ("/* ", " */", "*")],
        "sqlserver": [("N'", "'", "'"), ("--", "\n", "\n"), ("/* /* */ ", " */", "*")],
    }
    chance = random.Random(1)

    def hidden(start, end, special):
        text = "".join(chance.choices([*"'\"`[]#\\\n$", "--", "/*", "*/", "secret"], k=6))
        for mark in special:
            text = text.replace(mark, mark * 2 if mark in "'\"\\" else " ")
        return start + text + end

    for dialect, kinds in hiding.items():
        statements = [
            "select " + ", kept, ".join(hidden(*kind) for kind in chance.choices(kinds, k=4))
            for _ in range(500)
        ]
        found = column(
            db, "SELECT spoor.sql_template(unnest(%s::text[]), %s)", [statements, dialect]
        )
        assert {" ".join(re.findall(r"[^?, ]+", each)) for each in found} == {
            "select kept kept kept"
        }


def test_the_first_path_rule_that_fits_is_the_template(db):
    rules = ["/blog/feed", "/blog/{slug}", "/u/{name}.json", "/files/*"]
    expected = {
        "/blog/feed/": "/blog/feed",
        "https://shop.example/blog/a-post?b=/c": "/blog/{slug}",
        "/blog/a/7": "/blog/a/{id}",
        "/u/ann.json": "/u/{name}.json",
        "/u/annxjson": "/u/annxjson",
        "/files/a/b": "/files/*",
    }
    query = "SELECT spoor.path_template(%s, %s::text[])"
    assert {path: value(db, query, [path, rules]) for path in expected} == expected
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="not a path rule"):
        value(db, query, ["/a", ["/a/{open"]])


def test_long_lists_shrink_to_one_item(db):
    assert (
        template(db, "INSERT INTO t VALUES " + "(-1, NULL), " * 9000 + "(2, 3)")
        == "insert into t values (?, ?)"
    )
    assert template(db, "SELECT a IN (" + "-1, " * 9000 + "2)") == "select a in (?)"


def test_paths_get_the_expected_templates(db):
    expected = {
        "/2016/02/post-17.html?a=1": "/{id}/{id}/post-{id}.html",
        "/cart;jsessionid=secret": "/cart",
        "https://user:secret@shop.example": "/",
        "/users/ann@example.org/edit": "/users/{email}/edit",
        "/reset/Zm9vYmFyMTIzNDU2Nzg5MGFi": "/reset/{id}",
        "/reset/Xk3_9fJ-2LmQp_8RtY-vW4zA1bC/edit": "/reset/{id}/edit",
        "/v/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJzZWNyZXQifQ.secret-sig": "/v/{id}",
        "/file_5d41402abc4b2a76b9719d911017c592.js": "/file_{id}.js",
        "/a%3Ftoken%3Dsecret": "/a",
        "/a&token=secret": "/a",
        "/u/ann@163.com/ann%2540example.org": "/u/{email}/{email}",
        "/wiki/AT&T/Who%3F": "/wiki/AT&T/Who%3F",
        "/js/surveyJs.min.js": "/js/surveyJs.min.js",
        "/rpc/getHTTPResponseByURLPath": "/rpc/getHTTPResponseByURLPath",
        "/How-To-Use-Python3-With-HTML5-On-iOS": "/How-To-Use-Python3-With-HTML5-On-iOS",
        "/mp3/h264/logo@2x.png": "/mp3/h264/logo@2x.png",
    }
    assert {p: value(db, "SELECT spoor.path_template(%s)", [p]) for p in expected} == expected


def test_random_tokens_in_base_64_are_ids(db):
    chance = random.Random(1)
    paths = ["/" + base64.urlsafe_b64encode(chance.randbytes(24)).decode() for _ in range(500)]
    found = column(db, "SELECT spoor.path_template(unnest(%s::text[]))", [paths])
    assert found.count("/{id}") >= 495


def test_literals_come_in_order_without_quotes(db):
    statement = "select 'it''s', \"1\", t1.a /* 2 */ from t1 where b = 3.5"
    assert value(db, "SELECT spoor.sql_literals(%s)", [statement]) == ["it's", "3.5"]
    assert value(db, "SELECT spoor.sql_literals('select f(1, $1,22, 3)')") == ["1", "22", "3"]


PIECES = ["'", "''", "\\", '"', "$$", "$a$", "/*", "*/", "--", "\n", " ", "secret", "E", "1", "-"]


@pytest.mark.slow
@settings(max_examples=1500, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=9))
def test_a_word_survives_only_when_postgres_reads_it_as_a_name(db, pieces):
    statement = "select " + "".join(pieces)
    try:
        tokens = scan(statement)
    except parser.ParseError:
        return
    names = "".join(text for kind, text in tokens if kind not in LITERALS | COMMENTS)
    assert template(db, statement).count("secret") <= names.count("secret")


@pytest.mark.public_data
@pytest.mark.parametrize("workload", ["wagtail_requests", "trac_requests", "pgbench_mix"])
def test_recorded_statements_keep_their_names_and_lose_their_literals(db, workload):
    statements = sorted({row["event"] for row in read_csv(shared(f"workloads/{workload}.csv.gz"))})
    templates = column(db, "SELECT spoor.sql_template(unnest(%b::text[]))", [statements])
    assert len(set(templates)) < len(statements) / 10
    scanned = {each: scan(each) for each in set(templates)}
    for statement, found in zip(statements, templates, strict=True):
        assert not {kind for kind, _ in scanned[found]} & (LITERALS | COMMENTS)
        if not re.match("SAVEPOINT|RELEASE|ROLLBACK TO|DECLARE|FETCH|CLOSE", statement):
            names = [
                {text.lower() for kind, text in tokens if kind == "IDENT"}
                for tokens in (scan(statement), scanned[found])
            ]
            assert names[0] == names[1]
