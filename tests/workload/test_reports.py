"""Whole reports on logs that once got a wrong one."""

import html
import re
from collections import Counter

import pytest
from generated import QueryLog
from workload_support import INPUTS

from pg_spoor.base.errors import InputError
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.query_log import facts, trust
from pg_spoor.report.query_log.endpoints import Endpoint, Use, issuers


@pytest.fixture
def report(db, tmp_path):
    def report(log, **choices):
        log = INPUTS / f"query_reports/{log}.log.gz" if isinstance(log, str) else log
        said = analyze(db, [log], tmp_path / "out", Options(), {}, choices)
        page = (tmp_path / "out/report.html").read_text()
        return said, page[page.index("<body>") : page.index("<script>")]

    return report


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slow_only", "statement_sample"])
def test_a_log_that_lacks_statements_says_so_first_and_ranks_them(report, name):
    said, page = report(name)
    assert said.lines[0].startswith("Warning: Statements are missing")
    assert page.index("Statements are missing") < page.index('class="figures"')
    summary = said.summary
    assert (summary["complete"], summary["expected_f"], summary["kinds"]) == (False, None, [])
    assert {row["finding"] for row in summary["findings"]} == {"slow statement"}
    assert summary["findings"][0]["total_ms"] == pytest.approx(summary["statements"][0]["total_ms"])
    assert sum(row["calls"] for row in summary["statements"]) == summary["events"]
    assert not any(claim in page for claim in ("N+1", "Duplicate", "Idle", "exactly right"))


@pytest.mark.slow
def test_a_scan_leads_and_one_stall_is_no_finding(report):
    (finding,) = report("one_stall")[0].summary["findings"]
    assert finding["template"] == "select * from comments where post = ?"
    assert (finding["priority"], finding["share"]) == (1, pytest.approx(4 / 4.07))


@pytest.mark.slow
def test_logins_at_the_same_time_are_no_loop(report):
    findings = report("simultaneous_logins")[0].summary["findings"]
    lookup = [row for row in findings if 'upper ("auth_user"."email"' in row["template"]]
    assert [(row["finding"], row["priority"]) for row in lookup] == [("slow statement", 1)]


@pytest.mark.slow
def test_an_application_that_prepares_is_not_told_to(report):
    said, page = report("already_prepared")
    assert said.summary["complete"] and "prepared statements" not in page
    assert "planning" not in {row["finding"] for row in said.summary["findings"]}


@pytest.mark.parametrize("held_for", ["request", "transaction"])
@pytest.mark.slow
@pytest.mark.python
def test_doubt_comes_first_with_the_remedies_that_apply(report, tmp_path, monkeypatch, held_for):
    monkeypatch.setattr(trust, "DOUBTFUL_F", 1.1)
    log = QueryLog(requests=60, held_for=held_for, at_once=6, planted="loop")
    said, page = report(log.write(tmp_path / "log"))
    doubt = said.summary["doubt"]
    assert page.index('id="doubt"') < page.index('class="figures"')
    assert ("PgBouncer" in doubt) == (held_for == "transaction")
    assert "--requests" in doubt and "milliseconds" not in doubt
    assert 'id="kinds"' not in page and "<dt>sessions" not in page
    assert ("(uncertain)" in page) == (not said.summary["findings"][0]["certain"])
    assert said.summary["endpoints"] == []


def test_every_statement_is_on_the_page_and_in_the_summary(report, tmp_path, monkeypatch):
    monkeypatch.setitem(facts.SHOWN, "statements", 3)
    log = QueryLog(requests=20, tagged=True)
    said, page = report(log.write(tmp_path / "log"))
    templates = [row["template"] for row in said.summary["statements"]]
    assert len(templates) > 20
    assert all(f'data-filter="{template}"' in page for template in templates)


@pytest.mark.slow
@pytest.mark.python
@pytest.mark.parametrize("is_doubtful", [False, True])
def test_a_request_log_names_the_endpoints(report, tmp_path, monkeypatch, is_doubtful):
    monkeypatch.setattr(trust, "DOUBTFUL_F", 1.1 * is_doubtful)
    log = QueryLog(requests=120, held_for="transaction", at_once=4, planted="slow statement")
    requests = log.write_requests(tmp_path / "access.log", clock_ahead=3)
    said, page = report(log.write(tmp_path / "log"), requests=[requests])
    planted = [each for each in log.statements if each.route == "/planted"]
    share = sum(each.seconds for each in planted) / sum(each.seconds for each in log.statements)
    first = said.summary["endpoints"][0]
    assert (first["endpoint"], first["share"]) == ("/planted", pytest.approx(share, abs=0.02))
    assert first["requests"] == len({each.request for each in planted})
    assert said.summary["findings"][0]["endpoints"] == ["/planted"]
    assert said.summary["kinds"][0]["name"] == "/planted"
    assert page.index("/planted") < page.index('id="fixes"') and "s</span> ahead" in page
    assert ("A typical session" in page) != is_doubtful
    assert "--requests" not in page


def test_route_tags_name_the_endpoints_of_doubtful_sessions(report, tmp_path, monkeypatch):
    monkeypatch.setattr(trust, "is_doubtful", lambda found: True)
    log = QueryLog(requests=30, tagged=True)
    said, page = report(log.write(tmp_path / "log"))
    calls = Counter(each.route for each in log.statements)
    assert {row["endpoint"]: row["calls"] for row in said.summary["endpoints"]} == calls
    assert "<h2>Endpoints" in page and "--requests" not in page


def test_explain_gives_a_finding_its_index(db, report, tmp_path):
    db.execute("""
        CREATE TABLE people AS SELECT n AS id, md5(n::text) AS email FROM generate_series(1, 20000) n;
        ALTER TABLE people ADD PRIMARY KEY (id);
        ANALYZE people
    """)
    lookups = ["upper(email) = 'SECRET'", "id = 7"] * 10
    (tmp_path / "log").write_text(
        "".join(
            f"2026-01-01 00:{n:02}:00.001 UTC [7] LOG:  duration: {0.4 if n % 2 else 0.9} ms"
            f"  statement: SELECT * FROM people WHERE {lookup}\n"
            for n, lookup in enumerate(lookups)
        )
    )
    said, page = report(tmp_path / "log", explain=db.info.dsn)
    (finding,) = [row for row in said.summary["findings"] if row["finding"] == "slow statement"]
    assert re.fullmatch(r"CREATE INDEX CONCURRENTLY .*people.*upper\(email\).*;", finding["index"])
    assert [row["index"] for row in said.summary["statements"]] == [finding["index"], None]
    assert finding["index"] in str(said) and finding["index"] in page
    assert finding["plan"]["step"] in html.unescape(page)
    assert "SECRET" not in page + str(said) + str(said.summary)

    with pytest.raises(InputError, match="for PostgreSQL's statements"):
        options = Options(template="mysql")
        analyze(db, [tmp_path / "log"], tmp_path / "other", options, {}, {"explain": db.info.dsn})


def test_requests_must_be_an_access_log(report):
    with pytest.raises(InputError, match="needs a web server's access log"):
        report("before", requests=[INPUTS / "query_reports/before.log.gz"])


def test_an_endpoint_is_not_named_for_the_few_calls_that_an_estimate_gave_it():
    def endpoint(number, requests, calls):
        return Endpoint(number, "", requests, calls, None, None, uses=[Use("poll", calls, None)])

    found = issuers([endpoint(1, None, 80), endpoint(2, 120, 6), endpoint(3, 5, 5)])
    assert found == {"poll": [1, 3]}


@pytest.mark.slow
@pytest.mark.python
def test_a_task_that_repeats_a_request_has_no_loop(db, tmp_path):
    log = QueryLog(requests=60, at_once=0.5, planted="loop").write(tmp_path / "log")
    said = analyze(db, [log], tmp_path / "out", Options(), {"level": 2})
    loops = [row for row in said.summary["findings"] if row["finding"] == "loop"]
    assert [(row["template"], row["calls"] / row["sessions"]) for row in loops] == [
        ("select * from looped_rows where id = ?", 15)
    ]
    assert "--requests" not in (said.summary["doubt"] or "")
