import pytest
from psycopg import errors
from site_logs import CHROME, GOOGLEBOT, READS, Site, blocked, suspects
from support import column, user_tables

from pg_spoor.base.queries import call, rows, value

ADMIN = ["/wp-login.php", "/wp-admin/l.css <", "/wp-admin/l.js <", "POST /wp-login.php 302 <"]


def test_each_kind_of_evidence_names_its_visitor_and_says_what_it_did(db):
    cases = {
        "may hold secrets: /.env": ["/.env 404"],
        "may hold secrets: /%2Egit/config": ["/%2Egit/config 403"],
        "database console": ["/phpMyAdmin-2.6/index.php 404"],
        "WordPress": ["/wp-login.php 404"],
        "files through /get": ["/get?token=s3cret&f=..%2F..%2F..%2Fetc%2Fpasswd"],
        "SQL injection at /item": ["/item?id=1+UNION+ALL+SELECT+1"],
        "3 different scripts": ["/a.php 404", "/b.asp 404", "/c.cgi 404"],
        "posts 5 times to a login": ["/login", *["POST /login <"] * 5],
        "nothing but errors, in 3 requests": ["/a 404", "/b 403", "/c 404"],
        "fetches 25 different URLs": [f"/p/{n}" for n in range(25)],
    }
    site = Site().visit("old", "/", agent=CHROME.replace("133", "41"))
    site.visit("liar", "/.env 404", agent=GOOGLEBOT).visit("honest", "/.env 404", agent="curl/8")
    site.visit("crawler", "/robots.txt", "/wp-login.php 404", "/old.php 404", agent=GOOGLEBOT)
    site.visit("typo", "/abuot 404").visit("bookmark", *["/favicon.ico"] * 4)
    for name, requests in cases.items():
        site.visit(name, *requests)
    found = site.judge(db)
    assert suspects(found) == {*cases, "old", "liar"}
    for name in cases:
        assert name in found[name]["reasons"][0]
    # Chrome 41 is from March 2015.
    assert "outdated for about 10 years" in found["old"]["reasons"][0]
    assert "s3cret" not in str(found)
    assert [found[ip]["verdict"] for ip in ("192.0.2.1", "honest", "crawler", "typo")] == [
        "person",
        "declared",
        "declared",
        "unclear",
    ]
    assert user_tables(db) == {"log", "visitors"}


def test_a_path_that_the_site_serves_is_no_probe(db):
    site = Site().visit("owner", *ADMIN, *["POST /wp-login.php <"] * 6, "/wp-admin/gone.php 404 <")
    site.visit(
        "dba", "/phpmyadmin 301", "/phpmyadmin/", "/phpmyadmin/t.css <", "/phpmyadmin/t.js <"
    )
    site.visit("cached dba", "/phpmyadmin/", "POST /phpmyadmin/index.php 302 <")
    site.visit("cached owner", "/wp-admin/ 302", *ADMIN[::3], "/wp-admin/edit.php <")
    site.visit("reader", *READS, "/blog/secure-wp-config-in-5-steps <", "/?s=/etc/passwd <")
    site.visit("coder", *READS, "/repo/blob/.env.example <").visit(
        "direct", "/repo/blob/.env.example"
    )
    site.visit("download", "/data.zip").visit("lured", *READS, "/.git/logo.png 404 <")
    site.visit("scanner", "/wp-content/plugins/x/readme.txt 404").visit("leak", "/.env 200")
    site.visit("headless scanner", *READS, "/favicon.ico", "/.git/HEAD 404")
    assert suspects(site.judge(db)) == {"scanner", "leak", "headless scanner"}


@pytest.mark.parametrize("status", [200, 302])
def test_a_site_that_answers_everything_still_has_probes(db, status):
    probes = ["/.env", "/.git/config", "/phpmyadmin/", "/wp-login.php", "/backup.zip"]
    site = Site().visit("curious", *READS, f"/wp-admin {status}")
    for path in probes:
        site.visit(path, f"{path} {status}")
    assert suspects(site.judge(db)) == set(probes)


def test_people_are_not_suspects_for_what_the_log_lacks(db):
    no_assets, no_referrers = Site(0), Site(0)
    for n in range(30):
        pages = [f"/blog/{n}-{k}" for k in range(25)]
        no_assets.visit(
            f"192.0.2.{n}", "/login", *["POST /login <"] * 5, *(f"{p} <" for p in pages)
        )
        no_assets.visit(f"2001:db8:{n}::1", pages[0])
        no_referrers.visit(f"192.0.2.{n}", "/s.css", "/a.js", *pages)
        no_referrers.visit(f"198.51.100.{n}", *pages)
    for site in (no_assets, no_referrers):
        found = site.visit("guesser", *["POST /login"] * 5).judge(db)
        assert suspects(found) == {"guesser"}
        assert found["192.0.2.1"]["verdict"] == "person"


def test_many_light_addresses_form_groups_by_agent_network_and_section(db):
    site = Site()
    for n in range(30):
        site.visit(f"2001:db8:{n + 1}::1", f"/photos/{n}.jpg", agent=f"{CHROME} One")
        site.visit(f"203.0.113.{n}", f"/prices/{n}", agent=f"{CHROME} Changing/{n}")
        site.visit(f"2001:db8:{n + 1}::2", "POST /xmlrpc.php", agent=f"{CHROME} Changing/{n}")
        site.visit(f"2001:db8:{n + 1}::3", "/")
        site.visit(f"2001:db8:{n + 1}::4", f"/photos/{n}.jpg <")
    found = site.judge(db)
    assert {
        g["group_name"]: g["addresses"] for g in call(db, "bot_groups", visitors="visitors")
    } == {
        f"/photos/* as {CHROME} One": 30,
        "/prices/* from 203.0.113.0/24": 30,
        "/xmlrpc.php": 30,
    }
    assert len(suspects(found)) == 90
    assert blocked(db) == set()


def test_a_scraper_that_people_outnumber_shows_by_where_it_arrives(db):
    site = Site(people=100)
    for n in range(20):
        site.visit(f"2001:db8:{n + 1}::1", f"/t/{n % 4}", *READS[1:])
        site.visit(f"2001:db8:{n + 1}::2", f"/t/{n % 4}")
    scraper = [f"2001:db8:{n + 1}::3" for n in range(40)]
    for n, ip in enumerate(scraper):
        site.visit(ip, f"/t/{n + 4}")
    assert suspects(site.judge(db)) == set(scraper)
    # Where readers arrive all over the site, so do those with a warm cache.
    for n in range(100):
        site.visit(f"2001:db8:{n + 1}::4", f"/t/{n + 100}", *READS[1:])
    assert suspects(site.judge(db)) == set()


def test_a_browser_that_another_sites_page_sent_is_not_blocked(db):
    probes, lure = ["/.env 404", "/.git/config 404"], "https://evil.example/"
    site = Site().visit("198.51.100.1", *probes, sent_by=lure)
    site.visit("198.51.100.2", probes[0], sent_by=f"{lure}funny/cats.html")
    site.visit("198.51.100.3", *["POST /login 401"] * 60, sent_by=lure)
    scanners = ["https://www.site.example/", "https://www.google.co.uk/", "evil.example", None]
    for n, referrer in enumerate([*scanners, "http://203.0.113.200/.env"]):
        site.visit(f"203.0.113.{n}", *probes, sent_by=referrer)
    site.visit("203.0.113.5", *probes, sent_by=lure, agent="curl/8")
    site.visit("203.0.113.6", *probes, sent_by=lure, agent=CHROME.replace("133", "41"))
    site.visit("203.0.113.7", *probes, sent_by=lure).visit("203.0.113.7", probes[0])
    site.visit("203.0.113.8", *["POST /login 401"] * 60, sent_by="https://alias.example/login")
    found = site.judge(db)
    assert [found[f"198.51.100.{n}"]["action"] for n in (1, 2, 3)] == ["lured"] * 3
    assert blocked(db) == {f"203.0.113.{n}" for n in range(9)}


def test_the_block_list_spares_whoever_might_be_innocent(db):
    db.execute(
        """CREATE TABLE ranges AS SELECT * FROM (VALUES
           ('Googlebot', '198.51.100.64/26'), ('proxy', '203.0.113.0/24')) AS r (name, network)"""
    )
    probe = "/.env 404"
    site = Site().visit("198.51.100.1", probe).visit("2001:db8::1", probe, agent="curl/8")
    site.visit("::ffff:198.51.100.2", probe).visit("198.51.100.3", "/", agent=GOOGLEBOT)
    site.visit("198.51.100.4", "/wp-login.php 404")
    site.visit("198.51.100.70", probe, agent=GOOGLEBOT).visit("198.51.100.70", probe)
    site.visit("198.51.100.7", probe, *["/"] * 20, agent="bingbot/2.0")
    site.visit("172.70.1.2", "/", agent=GOOGLEBOT)
    spared = {
        **dict.fromkeys(["172.70.1.1", "10.0.0.5", "127.0.0.1", "203.0.113.9"], "proxy"),
        **dict.fromkeys(["host.example", "0.0.0.0/0", "1.2.3.4; allow all"], "not an address"),
        "192.0.2.1": "person",
    }
    for ip in spared:
        site.visit(ip, probe, agent="curl/8")
    site.visit("198.51.100.5", probe, forwarded=True).visit("198.51.100.6", probe, forwarded=None)
    found = site.judge(db, ranges="ranges")
    assert blocked(db) == {"198.51.100.1", "198.51.100.2", "2001:db8::1"}
    assert dict(db.execute("SELECT ip, action FROM visitors WHERE action <> 'block'")) == spared | {
        "198.51.100.5": "forwarded",
        "198.51.100.6": "forwarded",
        "198.51.100.70": "crawler",
    }
    assert "claims to be Googlebot, but" in found["198.51.100.3"]["reasons"][0]
    assert (found["172.70.1.2"]["verified"], found["172.70.1.2"]["proxy"]) == (None, "Cloudflare")


def test_an_address_that_changes_its_agent_is_blocked_and_an_office_is_not(db):
    site = Site().visit("198.51.100.2", *READS)
    for n in range(8):
        site.visit("198.51.100.1", "POST /xmlrpc.php", agent=f"{CHROME} Build/{n}")
        site.visit("198.51.100.2", "/about", agent=f"{CHROME} Build/{n}")
    site.visit("192.0.2.1", "/.env 404")
    assert suspects(site.judge(db)) == {"198.51.100.1", "192.0.2.1"}
    assert blocked(db) == {"198.51.100.1"}


def test_an_unknown_proxy_is_spared_and_a_scanner_that_bypasses_it_is_not(db):
    site = Site(0).visit("198.51.100.1", "/.env 404").visit("198.51.100.2", "/.env 404")
    for n in range(10):
        site.visit("198.51.100.1", *READS, agent=f"{CHROME} Build/{n}")
    assert site.judge(db)["198.51.100.1"]["action"] == "proxy"
    assert blocked(db) == {"198.51.100.2"}


def test_a_cdn_with_many_addresses_is_noticed_but_a_campus_is_not_one(db):
    cdn, campus = Site(0), Site(0)
    for n in range(40):
        cdn.visit(f"198.51.100.{n // 2}", "/about <", agent=f"{CHROME} Build/{n}")
        campus.visit(f"198.51.100.{n}", *READS)
    for site, action in ((cdn, "proxy"), (campus, "block")):
        found = site.visit("198.51.100.99", "/.env 404").judge(db)
        assert found["198.51.100.99"]["action"] == action
    assert (
        Site().visit("130.176.9.9", "/.env 404").judge(db)["130.176.9.9"]["proxy"] == "CloudFront"
    )


def test_people_who_log_in_often_or_forget_their_password_are_not_blocked(db):
    day = ["/wp-login.php", "POST /wp-login.php 302 <", "/wp-admin/ <", "/wp-admin/edit.php <"]
    site = Site().visit("198.51.100.1", *day * 12)
    site.visit("198.51.100.2", *["POST /api/login 401 <"] * 9)
    site.visit("198.51.100.3", *["POST /api/login 401"] * 9)
    site.visit("198.51.100.4", *["/api/me 401 <"] * 9)
    site.visit("198.51.100.5", *["POST /wp-login.php <"] * 40)
    found = site.judge(db)
    assert found["198.51.100.1"]["verdict"] == "person"
    assert found["198.51.100.4"]["verdict"] != "suspect"
    assert blocked(db) == {"198.51.100.5"}


def test_an_app_is_not_judged_for_lacking_what_browsers_send(db):
    app = "Shop/5.2 CFNetwork/1568.200.51 Darwin/24.1.0"
    site = Site().visit("198.51.100.1", *(f"/v1/items/{n}" for n in range(200)), agent=app)
    site.visit("198.51.100.2", *["POST /v1/login 401"] * 12, agent=app)
    for n in range(8):
        site.visit("198.51.100.3", *["/v1/feed 401"] * 3, agent=f"{app} Build/{n}")
    site.visit("198.51.100.4", *["POST /v1/login 401"] * 99, agent=app)
    site.visit("198.51.100.5", "/.env 404", agent=app)
    assert suspects(site.judge(db)) == {"198.51.100.4", "198.51.100.5"}
    assert blocked(db) == {"198.51.100.4", "198.51.100.5"}


def test_a_person_with_a_warm_cache_keeps_an_address_off_the_block_list(db):
    site = Site().visit("198.51.100.1", "/about 304").visit("198.51.100.2", "/about <")
    site.visit("198.51.100.3", "/v1/feed", agent="okhttp/4.12.0").visit("198.51.100.4", "/")
    for n in range(1, 5):
        site.visit(f"198.51.100.{n}", "/.env 404", agent="curl/8")
    site.visit("198.51.100.5", "/about <", "/search?q=union+select <").judge(db)
    assert blocked(db) == {"198.51.100.4"}


def test_an_owner_adds_changes_and_skips_rules_for_their_own_role_only(db):
    site = Site().visit("trapped", "/Trap/door").visit("scanner", "/.env 404")
    assert suspects(site.judge(db)) == {"scanner"}
    assert suspects(site.judge(db, skip_rules="{secret}")) == set()
    call(db, "set_bot_rule", name="trap", pattern="^/trap/", weight=10)
    call(db, "set_bot_rule", name="hidden file", weight=0)
    found = site.judge(db)
    assert suspects(found) == {"trapped"}
    assert found["trapped"]["reasons"] == ['meets the rule "trap": /Trap/door']
    call(db, "drop_bot_rule", name="hidden file")
    assert column(db, "SELECT name FROM spoor.bot_rules WHERE NOT built_in") == ["trap"]
    assert value(db, "SELECT weight FROM spoor.bot_rules WHERE name = 'hidden file'") == 10
    for function, arguments, error in [
        ("set_bot_rule", {"name": "x", "pattern": "("}, errors.InvalidRegularExpression),
        ("set_bot_rule", {"name": "x"}, errors.InvalidParameterValue),
        ("set_bot_rule", {"name": "x", "test": "guess"}, errors.InvalidParameterValue),
        ("drop_bot_rule", {"name": "bulk"}, errors.UndefinedObject),
    ]:
        with pytest.raises(error):
            call(db, function, **arguments)
    with pytest.raises(errors.InvalidParameterValue, match="unknown rule or test 'secrets'"):
        site.judge(db, skip_rules="{secrets}")
    if value(db, "SELECT current_setting('is_superuser')::boolean"):
        db.execute("GRANT USAGE ON SCHEMA spoor TO plain_owner; SET ROLE plain_owner")
        assert rows(db, "SELECT FROM spoor.bot_rules WHERE NOT built_in") == []
        call(db, "set_bot_rule", name="theirs", pattern=".")
        db.execute("RESET ROLE")
        assert column(db, "SELECT name FROM spoor.bot_rules WHERE NOT built_in") == ["trap"]
