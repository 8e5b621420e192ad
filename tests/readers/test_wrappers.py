"""Wrappers, and the choice of a format."""

import json

import pytest
from log_samples import QUERY_LOGS, SAMPLES, STATEMENT, TEN, csvlog, hit, lines_of_json, logged
from wrapped_samples import WRAPPERS, google, prefixed

from pg_spoor.base.errors import InputError


def contents(log):
    return [{**event, "line": None} for event in log.events], log.rejected


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_any_wrapper_works_with_any_format(read, wrapper):
    for name, sample in SAMPLES.items():
        text = sample * (1 if "xml" in name else 3)
        wrapped = read(WRAPPERS[wrapper](text.splitlines()), year=2026)
        assert contents(wrapped) == contents(read(text)), name
        assert wrapped.events


def test_a_wrapper_works_with_a_format_that_is_named(read):
    text = WRAPPERS["docker"](["10.0.0.1 2026-03-03T10:00:00+00:00 /a"])
    log = read(text, log_format="$remote_addr $time_iso8601 $uri")
    assert log.rows("ts", "ip", "path") == [(TEN, "10.0.0.1", "/a")]
    assert read(WRAPPERS["cri"]([hit(0).strip()]), format="combined").column("path") == ["/a"]
    table = WRAPPERS["docker"](['{"who": "ann", "did": "view"}'])
    assert read(table, columns={"actor": "who", "event": "did"}).column("raw") == ["view"]


def test_lines_are_numbered_as_in_the_file(read):
    entries = google([hit(0) + hit(1), "cut short", hit(2)])
    log = read(lines_of_json(*entries))
    assert (log.column("line"), [each.line for each in log.rejected]) == ([1, 1, 3], [2])


def test_two_containers_stay_apart_and_other_programs_are_left_out(read):
    first, second = QUERY_LOGS["stderr"].splitlines()
    lines = [f"db-1 | {first}", f"db-2 | {first}", "web-1 | \tat Main", f"db-1 | {second}", f"db-2 | {second}"]  # fmt: skip
    log = read("\n".join(lines))
    assert log.rows("actor", "raw") == [("41", STATEMENT), ("41.2", STATEMENT)]
    assert "other programs" in log.cautions


def test_a_host_may_keep_the_prefix_in_fields_and_drop_the_tab(read):
    fields = {"processId": 41, "errorLevel": "LOG", "message": f"statement: {STATEMENT}"}
    azure = lines_of_json({"time": TEN.isoformat(), "properties": fields})
    bare = json.dumps(google([f"[41] LOG:  statement: {STATEMENT}"]))
    for log in map(read, (azure, bare)):
        assert log.rows("ts", "actor", "raw") == [(TEN, "41", STATEMENT)]


def test_a_title_or_a_composes_own_lines_change_nothing(read):
    lines = QUERY_LOGS["stderr"].splitlines() * 2
    texts = [
        "Exported today\n\n" + WRAPPERS["cloudwatch csv"](lines),
        "```json\n" + WRAPPERS["google array"](lines) + "\n```\n",
        WRAPPERS["compose"](lines) + "app-1 exited with code 0\n",
    ]
    for log in map(read, texts):
        assert (log.column("raw"), log.rejected) == ([STATEMENT] * 2, [])


def test_a_table_is_not_taken_for_a_wrapper(read):
    assert read("ann | event | ts\n".replace("ann", "user") + "ann | view | 1772532000\n" * 3).column("actor") == ["ann"] * 3  # fmt: skip
    assert read("time,event,message\n1772532000,view,hello\n").column("raw") == ["view"]
    rows = [{"time": 1772532000, "action": "view", "message": "hello"}] * 3
    for text in (lines_of_json(*rows), json.dumps(rows), json.dumps(rows, indent=1)):
        assert read(text).column("raw") == ["view"] * 3


def test_a_line_within_a_statement_does_not_choose_the_format(read):
    for name, sample in SAMPLES.items():
        quoted = f"SELECT '\n{sample}'"
        logs = {
            "stderr": logged(0, 41, "statement: " + quoted.replace("\n", "\n\t")),
            "csvlog": csvlog(0, f"statement: {quoted}"),
        }
        if not name.startswith("mysql"):
            logs["mysql-general"] = f"2026-03-03T10:00:00.000000Z\t   41 Query\t{quoted}\n"
        for expected, text in logs.items():
            log = read(text)
            assert (log.format, log.column("raw")) == (expected, [quoted]), name
        assert read(hit(0) * 30 + sample).format == "combined", name


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("2026-03-03 10:00:00,123 INFO worker, secret started", "CSV with a header"),
        ("10.0.0.1|2026-03-03|GET|/secret|200", "--log-format"),
        ("2026-03-03 10:00:00 UTC [41] PROTOKOLL:  Anweisung: secret", "lc_messages"),
        ("DEBUG (0.4ms) SELECT secret, b FROM t", "database server's own log"),
        ("<log><secret/></log>", "Profiler"),
    ],
)
def test_an_unknown_log_is_called_so_with_advice_that_fits(read, line, advice):
    for text in (f"{line}\n" * 30, prefixed("app-1 | ")([line] * 30)):
        with pytest.raises(InputError, match=f"format is unknown.*{advice}") as raised:
            read(text)
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<a>" * 100_000, "nests"),
        ("<a>\n" * 100_000, "nests"),
        ("<!--" + "x\n" * 100_000, "longer"),
    ],
    ids=["one line", "many lines", "comment"],
)
def test_xml_that_no_trace_has_is_refused(read, body, reason):
    with pytest.raises(InputError, match=reason):
        read(f"<TraceData>{body}")


@pytest.mark.parametrize("name", ["mysql-slow", "mysql-general"])
def test_mysql_containers_whose_lines_are_mixed_keep_their_connections_apart(read, name):
    lines = (QUERY_LOGS[name] * 2).splitlines()
    alone = read("\n".join(lines))
    mixed = read("".join(f"db-{n}  | {line}\n" for line in lines for n in (1, 2)))
    assert sorted(mixed.column("raw")) == sorted(alone.column("raw") * 2)
    assert len(set(mixed.column("actor"))) == 2 * len(set(alone.column("actor")))
    assert not mixed.rejected
