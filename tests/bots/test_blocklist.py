import shutil
import subprocess
from datetime import timedelta
from ipaddress import ip_address

import pytest
from psycopg import errors
from site_logs import CHROME, GOOGLEBOT, READS, START, Site, blocked, suspects
from support import INPUTS, column

from pg_spoor.base.queries import call, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.access_log import blocklist, verification

LOGS = INPUTS / "access_reports"
FIVE_SCANNERS = {f"203.0.113.{n}" for n in range(1, 6)}
PROBES = ["/.env", "/.git/config", "/phpmyadmin/", "/wp-login.php"]


def leaks(db):
    return set(column(db, "SELECT unnest(leaked) FROM visitors"))


def test_sync_clients_and_a_cdns_edges_are_not_blocked(db):
    for case in (INPUTS / "sql/blocking.sql").read_text().split("-- case: ")[1:]:
        title, script = case.split("\n", 1)
        script, _, question = script.rstrip(";\n").rpartition(";")
        with db.transaction(force_rollback=True):
            db.execute(script)
            assert db.execute(question).fetchone() == (True,), title


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ranges", "expected"),
    [
        ("readers_of_env_page", [], {"198.51.100.1"}),
        ("legitimate_clients", [], FIVE_SCANNERS),
        ("rotating_agents", [], FIVE_SCANNERS),
        ("imessage_preview", [("face", LOGS / "meta_ranges.txt")], set()),
        ("ec2_scanner", [("proxy", LOGS / "aws_ranges.json")], {"198.51.100.77"}),
    ],
)
def test_only_the_scanners_are_blocked(db, name, ranges, expected):
    load(db, [LOGS / f"{name}.log.gz"], "log", Options())
    verification.make_ranges(db, "log", "ranges", {"ranges": ranges})
    call(db, "judge_visitors", source="log", output="visitors", ranges="ranges")
    assert (blocked(db), leaks(db)) == (expected, set())
    assert value(db, "SELECT count(proxy) FROM visitors") == 0
    groups = [
        (row["addresses"], row["agents"]) for row in call(db, "bot_groups", visitors="visitors")
    ]
    assert groups == ([(3, 600)] if name == "rotating_agents" else [])


def test_a_fallback_page_is_known_by_its_size_and_a_secret_of_another_size_is_a_leak(db):
    site = Site(0).visit("192.0.2.1", "/ 3000b", "/s.css 90b <", "/old 404 <")
    site.visit("198.51.100.1", "/.aws/credentials 3000b")
    site.visit("198.51.100.2", *(f"{path} {7000 + 9 * n}b" for n, path in enumerate(PROBES)))
    site.visit("198.51.100.3", "/.ssh/id_rsa 1679b", "/.env 7000b")
    site.visit("198.51.100.4", "/api/.env 412b").visit("192.0.2.2", "/adminer.php 5100b")
    site.visit("192.0.2.3", "/docs/.env 3000b", sent_by="https://www.google.com/")
    site.visit("192.0.2.4", "/blog/.npmrc 8000b", sent_by="https://news.example/")
    site.visit("192.0.2.5", "/blog/.npmrc 8000b").visit("192.0.2.6", "/wp-config.php 200b")
    site.judge(db)
    assert blocked(db) == {"198.51.100.1", "198.51.100.2", "198.51.100.3"}
    assert leaks(db) == {"/.ssh/id_rsa", "/api/.env"}


def test_a_login_is_a_guess_only_if_the_client_never_goes_on(db):
    tries = ["POST /login 401"] * 60
    site = Site().visit("198.51.100.1", *tries).visit("192.0.2.101", *tries, "/account")
    site.visit("198.51.100.2", "/author/ann/", *["POST /xmlrpc.php 403b"] * 60, "/")
    for n in range(12):
        site.visit("198.51.100.3", "POST /login 401", agent=f"{CHROME} Build/{n}")
    site.visit("192.0.2.102", *["POST /api/login"] * 150, agent="curl/8")
    site.visit("192.0.2.103", *(f"POST /xmlrpc.php {200 * 3 ** (n % 5)}b" for n in range(60)))
    site.visit("192.0.2.104", *["/login +86400s", "POST /login 302 <"] * 120)
    site.visit("192.0.2.105", *["POST /login 302 +60s"] * 120, agent="curl/8")
    site.visit("192.0.2.106", *["POST /api/login 502", "POST /login 308"] * 60, agent="curl/8")
    site.visit("198.51.100.4", *["POST /login 303"] * 60, agent="curl/8")
    site.judge(db)
    assert blocked(db) == {f"198.51.100.{n}" for n in range(1, 5)}


def test_programs_at_work_are_told_from_scanners_that_repeat_themselves_or_change_agents(db):
    site, polled = Site(), ["/actuator/health 404", "/actuator/info 404"] * 10
    site.visit("192.0.2.101", *polled, agent="curl/8").visit("198.51.100.1", *polled)
    site.visit("192.0.2.102", "PROPFIND /dav/files/ann/.DS_Store 404", agent="WebDAVFS/3.0")
    site.visit("192.0.2.103", "PUT /dav/ann/site/wp-config.php 507", agent="curl/8")
    site.visit("192.0.2.104", "/share/x7/download/.env 300b", agent="curl/8")
    site.visit("198.51.100.2", "/administrator/ 404")
    site.visit("198.51.100.2", "/wp-admin/ 404", agent=f"{CHROME} Edg/133")
    site.visit("198.51.100.3", "/", agent="<?php system('wget x'); ?>")
    site.visit("198.51.100.4", "HEAD /phpmyadmin/ 404").visit("192.0.2.105", "/phpmyadmin/ 404")
    site.judge(db)
    assert (blocked(db), leaks(db)) == ({f"198.51.100.{n}" for n in range(1, 5)}, set())


def test_volume_or_a_few_dead_links_never_block_unless_the_owner_says_so(db):
    pages = [f"/p/{n}" for n in range(250)]
    site = Site().visit("198.51.100.1", *pages).visit("198.51.100.2", *pages, "/phpmyadmin/ 404")
    site.visit("198.51.100.3", *pages, "/.env 404").visit("198.51.100.4", "/?q=union+select")
    assert len(suspects(site.judge(db))) == 4
    assert blocked(db) == {"198.51.100.3"}
    call(db, "set_bot_rule", name="large bulk", weight=8)
    site.judge(db)
    assert blocked(db) == {"198.51.100.1", "198.51.100.2", "198.51.100.3"}


def test_old_phones_and_prefetches_are_no_suspects_and_a_fetcher_of_ads_txt_is_one(db):
    phone = "Mozilla/5.0 (Linux; Android 5.1) AppleWebKit/537.36 Chrome/55.0 Mobile Safari/537.36"
    site = Site().visit("198.51.100.1", "/about", agent=phone)
    site.visit("198.51.100.2", "/", "/favicon.ico <", "/ads.txt 404")
    proxy = "Chrome Privacy Preserving Prefetch Proxy"
    site.visit("203.0.113.1", *["/.well-known/traffic-advice 404"] * 3, agent=proxy)
    for n in range(60):
        site.visit("203.0.113.1", "/about", agent=f"{CHROME} {n}", sent_by="https://google.com/")
    assert suspects(site.judge(db)) == {"198.51.100.2"}


def update(db, day, **options):
    as_of = START + timedelta(days=day)
    (change,) = call(db, "update_blocklist", source="log", output="list", as_of=as_of, **options)
    assert change["listed"] == value(db, "SELECT count(*) FROM list")
    return [[ip_address(each).packed[-1] for each in change[key]] for key in ("added", "removed")]


@pytest.mark.slow
def test_entries_are_added_renewed_and_removed_night_after_night(db):
    day = "+86400s"
    site = Site()
    for n in range(1, 6):
        site.visit(f"198.51.100.{n}", "/.env 404")
    site.visit("198.51.100.6", f"/.env 404 {day}").visit("198.51.100.2", f"/.env 404 {day}")
    site.visit("198.51.100.3", *READS, agent=f"{CHROME} Next tenant").load(db)
    assert update(db, 0.5) == [[1, 2, 3, 4, 5], []]
    assert update(db, 0.5) == [[], []]
    call(db, "allow_address", network="198.51.100.4/31", note="our auditors")
    assert update(db, 1.5) == [[6], [4, 5]]
    db.execute("DELETE FROM log WHERE ts < %s", [START + timedelta(days=1)])
    assert update(db, 2.5) == [[], [3]]
    assert update(db, 7.5) == [[], [1]]
    assert update(db, 8.5) == [[], [6]]
    assert value(db, "SELECT added FROM list") == START + timedelta(days=0.5)
    assert update(db, 9.5) == [[], [2]]
    assert update(db, 9.5, recent="30 days") == [[2, 6], []]


def test_the_allow_list_holds_for_every_list_and_bad_arguments_are_refused(db):
    site = Site().visit("198.51.100.1", "/.env 404", agent=GOOGLEBOT)
    site.judge(db)
    call(db, "allow_address", network="198.51.100.1")
    assert blocked(db) == set()
    assert site.judge(db)["198.51.100.1"]["action"] == "allowed"
    call(db, "drop_allowed_address", network="198.51.100.1")
    assert update(db, 1) == [[1], []]
    with pytest.raises(errors.UndefinedObject, match="not on your allow list"):
        call(db, "drop_allowed_address", network="198.51.100.1")
    with pytest.raises(errors.InvalidParameterValue, match="positive interval"):
        update(db, 1, recent="-1 day")
    with pytest.raises(errors.DuplicateTable, match="is no block list"):
        call(db, "update_blocklist", source="log", output="visitors")


def test_a_job_keeps_the_list_and_records_what_changed(db):
    Site().visit("198.51.100.1", "/.env 404").load(db)
    db.execute("UPDATE log SET ts = ts + (now() - '1 hour'::interval - %s)", [START])
    for action, output in (("update_blocklist", "list"), ("judge_visitors", "visitors")):
        arguments = {"source": "log", "output": output}
        call(db, "create_job", job=output, schedule="@daily", action=action, arguments=arguments)
        for _ in range(2):
            db.execute("CALL spoor.run_job(%s)", [output])
    added = column(
        db, "SELECT result -> 'added' FROM spoor.job_runs WHERE job = 'list' ORDER BY run"
    )
    assert (added, blocked(db)) == ([["198.51.100.1"], []], {"198.51.100.1"})


@pytest.mark.slow
def test_the_command_writes_the_list_and_says_what_changed(spoor, tmp_path):
    site = Site().visit("198.51.100.1", "/.env 404").visit("2001:db8::1", "/.git/config 404")
    spoor("load", site.write(tmp_path / "access.log"), "--table", "log")
    command = ("blocklist", "--table", "log", "--out", tmp_path, "--as-of", "2026-01-02")
    assert "+ 198.51.100.1 'asks for a hidden file" in spoor(*command).stdout
    assert (tmp_path / "block.txt").read_text() == "198.51.100.1\n2001:db8::1\n"
    assert spoor(*command, "--allow", "2001:db8::/32").stdout.startswith("- 2001:db8::1\n")
    assert (tmp_path / "block.nginx").read_text() == "deny 198.51.100.1;\n"


@pytest.mark.skipif(not shutil.which("ipset"), reason="needs ipset")
@pytest.mark.slow
def test_ipset_swaps_lists_of_any_size(tmp_path):
    """In a network namespace of its own, so that the machine's firewall is untouched."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
    if subprocess.run([*isolated, "ipset create a hash:ip"], capture_output=True).returncode:
        pytest.skip("ipset cannot run in a namespace here")
    sizes = (2, 70_000, 1)
    for size in sizes:
        (tmp_path / str(size)).mkdir()
        addresses = [str(ip_address("198.18.0.0") + n) for n in range(size)]
        blocklist.write(tmp_path / str(size), [*addresses, "2001:db8::1"])
    script = "".join(f"ipset restore < {n}/block.ipset; ipset save | grep -c ^add;" for n in sizes)
    counts = subprocess.check_output([*isolated, script + "ipset list -n"], cwd=tmp_path, text=True)
    assert counts.split() == ["3", "70001", "2", "spoor", "spoor6"]


def test_dead_bookmarks_mirrors_previews_and_locked_out_customers_are_not_blocked(db):
    site = Site().visit("192.0.2.101", *["/cgi-bin/guestbook.cgi 404"] * 3)
    site.visit("192.0.2.102", "/docs/phpmyadmin/ 404")
    site.visit("192.0.2.103", "/", "/search?q=%3Cscript%3E 400 <")
    site.visit("192.0.2.104", *["/actuator/health 404"] * 30, agent="curl/8")
    site.visit("192.0.2.105", "/dav/a", "/dav/.DS_Store 404", "/dav/b", agent="WebDAVFS/3.0.0")
    site.visit("192.0.2.106", "/docs/.htaccess 404", agent="Slackbot-LinkExpanding 1.0")
    site.visit("192.0.2.107", *["/api/items"] * 20, *["POST /api/login 401"] * 30, agent="curl/8")
    site.visit("192.0.2.108", *(f"/symbols/{c}.dll 404" for c in "abcdefghijk"), agent="curl/8")
    site.visit("198.51.100.1", "/phpmyadmin/ 404", "/pma/ 404")
    site.visit("198.51.100.2", "/phpmyadmin/ 404", agent="curl/8")
    site.visit("198.51.100.3", "/?q=%3Cscript%3E 400").visit("198.51.100.4", "/dav/.env 404")
    site.visit("198.51.100.5", "/dav/a", "/.env 404", "/dav/b")
    site.visit("198.51.100.6", *(f"{path} 404" for path in PROBES), agent="Slackbot 1.0")
    site.visit("198.51.100.7", "/api/items", *["POST /api/login 401"] * 30, agent="curl/8")
    site.judge(db)
    assert blocked(db) == {f"198.51.100.{n}" for n in range(1, 8)}
