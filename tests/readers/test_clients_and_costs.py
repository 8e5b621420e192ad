"""The right client, time and cost."""

import json

import pytest
from log_samples import AGENT, TEN, at, hit, logged

CLIENTS = [f"93.184.216.{n}" for n in range(10, 22)]


@pytest.mark.parametrize(
    ("start", "tail", "host", "forwarded"),
    [
        ("{ip} - -", "", None, False),
        ("{ip} shop.example -", "", "shop.example", False),
        ("shop.example {ip} x{n} ann lee", "", "shop.example", False),
        ("198.51.100.7:443 {ip} - -", "", "198.51.100.7", False),
        ("{ip}:5432{n} - ann.lee", "", None, False),
        ("0.00{n} {ip} - -", "", None, False),
        ("{ip} - -", " 198.51.100.7 0.003", None, False),
        ("{ip} - -", ' "198.51.100.{n}:8080"', None, False),
        ("{ip} - -", ' "{ip}"', None, False),
        ("198.51.100.7 {ip} - -", "", None, True),
        ("{ip} 198.51.100.7 - -", "", None, True),
        ("10.0.0.{n} ({ip}) - -", "", None, True),
        ("10.0.0.2 - {ip}", "", None, True),
        ('10.0.0.2 "{ip}, 10.0.0.9" - -', "", None, True),
        ("shop.example {ip}, 10.0.0.9 - -", "", "shop.example", True),
        ("172.70.1.{n} - -", ' rt=0.1 ua="10.0.0.7:80" xff="{ip}"', None, True),
        ("10.0.0.2 - -", " 10.0.0.8 {ip}:51234", None, True),
        ("10.0.0.2 - -", ' "for={ip};proto=https"', None, True),
    ],
)
def test_the_client_is_found_by_what_the_fields_hold(read, start, tail, host, forwarded):
    text = "".join(
        hit(0, start=start.format(ip=ip, n=n), tail=tail.format(ip=ip, n=n))
        for n, ip in enumerate(CLIENTS)
    )
    assert read(text).rows("ip", "host", "forwarded") == [(ip, host, forwarded) for ip in CLIENTS]


def test_a_forged_header_is_marked_or_ignored(read):
    forged = hit(0, start="198.51.100.1 - 203.0.113.9", tail=' "203.0.113.9"')
    assert read(forged + hit(0) * 5).rows("ip", "forwarded")[0] == ("198.51.100.1", False)
    request = {"remote_ip": "10.0.0.2", "client_ip": "203.0.113.9", "uri": "/"}
    caddy = json.dumps({"ts": 1772532000, "status": 200, "request": request})
    assert read(caddy).rows("ip", "forwarded") == [("203.0.113.9", True)]
    line = "203.0.113.9 [03/Mar/2026:10:00:00 +0000] /"
    assert read(line, log_format="%{True-Client-IP}i %t %U").column("forwarded") == [True]


def test_a_header_that_the_first_lines_lack_still_counts(read):
    alone = read(hit(0, start="- - -") * 1100 + hit(1, start="203.0.113.9 - -"))
    assert alone.rows("ip", "forwarded")[-1] == ("203.0.113.9", True)
    checks = hit(0, start="- 10.0.0.2 - -") * 1100
    assert read(checks + hit(1, start="203.0.113.9 10.0.0.2 - -")).column("ip")[-1] == "203.0.113.9"


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        ("%a %{%d/%b/%Y}t %{%T}t %{%z}t %m %U%q %H %{User-Agent}i %D", "{ip} 03/Mar/2026 11:00:00 +0100 GET /a?q=1 HTTP/1.1 {agent} 7"),
        ("%{sec}t.%{usec_frac}t %v:%p %h %u %r 100%% %{User-Agent}i", "1772532000.000000 a.example:80 {ip} - GET /a?q=1 HTTP/1.1 100% {agent}"),
        ('LogFormat "%{end:%b %e %Y %r %Z}t %a \\"%r\\" \\"%{User-Agent}i\\"" mine', 'Mar  3 2026 11:00:00 AM CET {ip} "GET /a?q=1 HTTP/1.1" "{agent}"'),
        ("$msec $remote_addr $scheme://$host$uri$is_args$args $status$request_time $http_user_agent", "1772532000.000 {ip} https://a.example/a?q=1 2000.003 {agent}"),
        ("log_format mine '$remote_addr\\t$http_x_real_ip\\t'\n  '$time_local\\t$request\\t$http_user_agent';", "10.0.0.2\t{ip}\t03/Mar/2026:10:00:00 +0000\tGET /a?q=1 HTTP/1.1\t{agent}"),
        ('$remote_addr $remote_user [$time_local] $upstream_addr "$request" "$http_user_agent"', '{ip} Ann Lee [03/Mar/2026:10:00:00 +0000] 10.0.0.1:80, 10.0.0.2:80 "GET /a?q=1 HTTP/1.1" "{agent}"'),
    ],
)  # fmt: skip
def test_adjacent_values_and_split_times_are_read(read, log_format, line):
    log = read(line.format(ip="203.0.113.9", agent=AGENT), log_format=log_format)
    assert log.rows("ts", "ip", "path", "user_agent") == [(TEN, "203.0.113.9", "/a?q=1", AGENT)]


def test_a_statement_counts_once_whichever_extensions_log_it(read):
    text = "SELECT a,\n\tb FROM t"
    ways = {
        "log_statement": [f"statement: {text}"],
        "audit": [
            f'AUDIT: SESSION,{{n}},1,READ,SELECT,TABLE,public.t,"{text}",<not logged>',
            f'AUDIT: OBJECT,{{n}},1,READ,SELECT,TABLE,public.u,"{text}",<not logged>',
            "AUDIT: SESSION,{n},2,READ,SELECT,,,SELECT inner_one,<not logged>",
        ],
        "explain": [f"duration: 2.000 ms  plan:\n\tQuery Text: {text}\n\tSeq Scan on t  (cost=0..1)"],
        "duration": [f"duration: 3.000 ms  statement: {text}"],
    }  # fmt: skip
    for chosen in range(1, 16):
        names = [name for place, name in enumerate(ways) if chosen >> place & 1]
        texts = [each for name in names for each in ways[name]]
        if {"log_statement", "duration"} <= {*names}:
            texts[-1] = "duration: 3.000 ms"
        log = read("".join(logged(n, 41, each.format(n=n)) for n in (1, 2) for each in texts))
        duration = 3 if "duration" in names else 2 if "explain" in names else None
        assert log.rows("raw", "duration_ms") == [("SELECT a,\nb FROM t", duration)] * 2, names


def test_a_plan_in_json_counts_and_one_within_a_function_does_not(read):
    log = read(
        logged(0, 41, "duration: 1.0 ms  plan:\n\tQuery Text: SELECT 1\n\tResult  (cost=0..1)")
        + logged(0, 41, 'SQL function "f" statement 1', "CONTEXT")
        + logged(0, 41, 'duration: 2.0 ms  plan:\n\t{\n\t  "Query Text": "SELECT f()"\n\t}')
    )
    assert log.rows("raw", "duration_ms") == [("SELECT f()", 2)]


def test_cloudnativepg_has_pgaudits_fields_apart(read):
    audit = {"audit_type": "SESSION", "statement_id": "1", "substatement_id": "1", "statement": 'SELECT "a", $1', "parameter": "7"}  # fmt: skip
    record = {"log_time": str(TEN), "process_id": "41", "error_severity": "LOG", "audit": audit}
    log = read(json.dumps({"logging_pod": "db-1", "record": record}))
    assert log.rows("raw", "parameters") == [('SELECT "a", $1', ["7"])]


def test_a_trace_may_have_its_numbers_as_a_spreadsheet_shows_them(read):
    log = read('EventClass,TextData,SPID,StartTime,Duration\n1.2E+01,SELECT 1,54.0,2026-03-03 10:00:00,"1,500"\n')  # fmt: skip
    assert log.rows("actor", "duration_ms") == [("54", 1.5)]


def test_only_an_error_of_syntax_or_names_marks_a_statement_malformed(read):
    errors = ['syntax error at or near "x"', 'column "x" does not exist', "division by zero"]
    text = "".join(logged(0, 41, each, "ERROR") + logged(0, 41, "SELECT x", "STATEMENT") for each in errors)  # fmt: skip
    assert read(text).column("malformed") == [True, True, False]


def test_a_bare_word_is_doubted_if_the_server_failed_before_it_looked_it_up(read):
    statements = ["SELECT 1 FROM t WHERE a = ann", 'SELECT 1 FROM t WHERE a = "t"."b" AND c = true']
    for error in 'relation "t" does not exist', "current transaction is aborted, commands ignored":
        text = "".join(logged(0, 41, error, "ERROR") + logged(0, 41, each, "STATEMENT") for each in statements)  # fmt: skip
        assert read(text).column("malformed") == [True, False]


def test_mysqls_general_log_table_has_its_commands_and_escapes(read):
    rows = [("Connect", "app@h on shop"), ("Query", "SELECT\\n1"), ("Quit", ""), ("Query", "0x444F2032")]  # fmt: skip
    text = "event_time\tuser_host\tthread_id\tcommand_type\targument\n" + "".join(
        f"{at(n):%F %T}\tapp[app] @ h []\t7\t{kind}\t{argument}\n"
        for n, (kind, argument) in enumerate(rows)
    )
    assert read(text).rows("ts", "actor", "raw", "db_user") == [
        (at(1), "7", "SELECT\n1", "app"),
        (at(3), "7.2", "DO 2", "app"),
    ]


@pytest.mark.parametrize("edge", ["151.101.2.3", "162.158.0.9", "130.176.1.1", "2a04:4e42::5"])
def test_a_visitor_behind_a_known_proxy_keeps_their_own_address(read, edge):
    direct = hit(1, start="198.51.100.2 - -", tail=' "-"')
    log = read(hit(0, start=f"{edge} - -", tail=f' "203.0.113.9, {edge}"') + direct)
    assert log.column("ip") == ["203.0.113.9", "198.51.100.2"]
