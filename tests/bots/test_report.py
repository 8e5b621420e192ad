import json
import re
import shutil
import subprocess
from ipaddress import ip_address

import pytest
from dnslib import AAAA, PTR, QTYPE, RCODE, RR, A
from dnslib.server import DNSLogger, DNSServer
from playwright.sync_api import sync_playwright
from site_logs import GOOGLEBOT, READS, Site
from support import INPUTS, ROOT, read_csv

from pg_spoor.base.errors import InputError
from pg_spoor.demos import shop_log
from pg_spoor.readers.records import Options
from pg_spoor.report.access_log import blocklist, verification
from pg_spoor.report.analysis import analyze

DOCS = ROOT / "docs/bots.md"


@pytest.fixture
def report(db, tmp_path):
    def make(log, **choices):
        log = log.write(tmp_path / "access.log") if isinstance(log, Site) else log
        said = str(analyze(db, [log], tmp_path / "out", Options(), {}, choices))
        return said, json.loads((tmp_path / "out/summary.json").read_text())

    return make


def suspect_ips(tmp_path):
    return {row["ip"] for row in read_csv(tmp_path / "out/suspects.csv")}


@pytest.mark.slow
def test_the_hostile_site_gives_its_known_result_with_or_without_a_model(report, tmp_path):
    _, summary = report(INPUTS / "hostile_site.log")
    hostile = {f"198.51.100.{n}" for n in (*range(1, 9), *range(21, 25), 50, 60)}
    group = {f"203.0.113.{n}" for n in range(1, 101)}
    assert suspect_ips(tmp_path) == hostile | group
    assert set((tmp_path / "out/block.txt").read_text().splitlines()) == hostile - {
        "198.51.100.60"  # It takes much, but only what the site serves.
    }
    assert [each["addresses"] for each in summary["groups"]] == [100]
    # 8 scanners of 5 requests, 4 guessers of 60, the scraper's 300, one probe and the group.
    assert summary["traffic"]["requests"]["suspect"] == 40 + 240 + 300 + 1 + 100
    assert summary["traffic"]["bytes"]["suspect"] == 500 * 681
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("203.0.113.") == 1
    listed = page[page.index('id="blocked"') : page.index('id="suspects"')]
    assert set(re.findall(r"<td>(198[.\d]+)</td>", listed)) == hostile - {"198.51.100.60"}
    assert "60 × <code>/wp-login.php</code>" in page  # noqa: RUF001
    assert "wp-login" not in page[page.index('id="journeys"') : page.index('id="map"')]
    assert "same few" not in next(
        row["reasons"]
        for row in read_csv(tmp_path / "out/suspects.csv")
        if row["requests"] == "300"
    )


@pytest.mark.slow
def test_a_small_log_without_user_agents_gets_the_evidence_and_no_score(report, tmp_path):
    log = tmp_path / "common.log"
    visits = {f"192.0.2.{n}": ["/", "/a.css", "/a.png", "/a", "/a", "/b"] for n in range(3)}
    log.write_text(
        "".join(
            f'{ip} - - [01/Mar/2025:10:00:0{k} +0000] "GET {path} HTTP/1.1" 200 5\n'
            for ip, paths in (visits | {"198.51.100.1": ["/.env"]}).items()
            for k, path in enumerate(paths)
        )
    )
    _, summary = report(log)
    assert (summary["suspects"], summary["blocked"], summary["bot_model"]) == (1, 1, None)
    assert summary["skipped"].keys() == {"map", "bot model"}
    page = (tmp_path / "out/report.html").read_text()
    assert "<code>/</code> → <code>/a</code> → <code>/b</code></td>" in page
    assert "false-alarm" not in page


@pytest.mark.slow
def test_labels_take_ranges_and_warn_when_they_match_nothing(report, tmp_path):
    site = Site()
    for ip in ("198.51.100.1", "198.51.100.130", "203.0.113.5", "2001:db8::7", "203.0.113.99"):
        site.visit(ip, "/.env 404")
    labels = [
        ("audit", "198.51.100.0/24"),
        ("Person", "203.0.113.1-203.0.113.9"),
        ("audit", "2001:DB8::/32"),
        ("partner", "AcmeSync"),
        ("partner", "133.0.0.0"),
    ]
    said, summary = report(site, labels=labels)
    assert suspect_ips(tmp_path) == {"203.0.113.99"}
    assert (summary["visits_by_kind"]["audit"], summary["blocked"]) == (3, 1)
    assert "Person" not in summary["visits_by_kind"]
    assert said.count("matches no") == 2
    assert "Warning: --label partner=AcmeSync matches no" in said
    with pytest.raises(InputError, match="is no range"):
        report(site, labels=[("audit", "198.51.100.0/33")])


def test_a_cdn_is_noticed_and_never_blocked(report):
    site = Site(0).visit("162.158.1.1", *READS).visit("162.158.1.2", "/.env 404")
    said, summary = report(site)
    assert "Cloudflare" in said and "set_real_ip_from" in said
    assert (summary["suspects"], summary["blocked"], summary["not_blocked"]) == (1, 0, {"proxy": 1})


@pytest.mark.slow
def test_files_of_ranges_verify_crawlers(report, tmp_path):
    published = {"creationTime": "2026-01-01", "prefixes": [{"ipv4Prefix": "198.51.100.0/28"}]}
    (ranges := tmp_path / "ranges").write_text(json.dumps(published))
    site = Site().visit("198.51.100.1", "/.env 404", agent=GOOGLEBOT)
    site.visit("198.51.100.99", "/", agent=GOOGLEBOT).visit("203.0.113.1", "/", agent="bingbot/2.0")
    said, _ = report(site, ranges=[("googlebot", ranges), ("gogle", ranges)])
    assert suspect_ips(tmp_path) == {"198.51.100.99"}
    assert "No crawler's name begins with 'gogle'" in said
    ranges.write_bytes(b"\xef\xbb\xbf# Ours\r\n192.0.2.7\r\n\r\n2001:db8::/32 # new\r\n")
    assert verification.read_networks(ranges) == ["192.0.2.7/32", "2001:db8::/32"]
    for text in ("<html>", "{}", "192.0.2.0/24\n192.0.2"):
        ranges.write_text(text)
        with pytest.raises(InputError, match="ranges"):
            verification.read_networks(ranges)


class Zone:
    """Reverse names, and the addresses of those names."""

    def __init__(self, names, addresses, failing):
        self.records = {
            f"{ip_address(ip).reverse_pointer}.": PTR(name) for ip, name in names.items()
        }
        self.records |= {name: (AAAA if ":" in ip else A)(ip) for name, ip in addresses.items()}
        self.failing, self.asked = f"{ip_address(failing).reverse_pointer}.", []

    def resolve(self, request, _):
        reply, name = request.reply(), str(request.q.qname)
        self.asked.append(name)
        if record := self.records.get(name):
            reply.add_answer(RR(name, getattr(QTYPE, type(record).__name__), rdata=record))
        else:
            reply.header.rcode = RCODE.SERVFAIL if name == self.failing else RCODE.NXDOMAIN
        return reply


@pytest.mark.slow
def test_reverse_dns_is_asked_only_on_request_and_must_be_confirmed(report, tmp_path):
    names = {
        "198.51.100.1": "a.googlebot.com.",
        "2001:db8::1": "b.googlebot.com.",
        "198.51.100.2": "a.googlebot.com.",
        "198.51.100.3": "c.notgooglebot.com.",
    }
    forward = {name: ip for ip, name in names.items() if ip != "198.51.100.2"}
    zone = Zone(names, forward, failing="198.51.100.5")
    site = Site()
    for ip in (*names, "198.51.100.4", "198.51.100.5"):
        site.visit(ip, "/", agent=GOOGLEBOT)
    server = DNSServer(zone, "127.0.0.1", 0, logger=DNSLogger(logf=lambda _: None))
    resolver = f"127.0.0.1:{server.server.server_address[1]}"
    server.start_thread()
    try:
        with pytest.raises(InputError, match="only with --verify-dns"):
            report(site, resolver=resolver)
        assert zone.asked == []
        said, _ = report(site, verify_dns=True, resolver=resolver)
    finally:
        server.stop()
        server.server.server_close()
    assert suspect_ips(tmp_path) == {"198.51.100.2", "198.51.100.3", "198.51.100.4"}
    assert "no answer about 1 claim" in said
    assert "verified at 2 of 3" in (tmp_path / "out/report.html").read_text()


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_nginx_takes_the_block_list(tmp_path):
    blocklist.write(tmp_path, ["198.51.100.1", "2001:db8::1"])
    assert (tmp_path / "block.nginx").read_text() == "deny 198.51.100.1;\ndeny 2001:db8::1;\n"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"pid pid; events {{}} http {{ access_log off; {''.join(f'{k}_temp_path {k};' for k in kinds)}"
        " server { listen unix:socket; include block.nginx; } }"
    )
    test = ["nginx", "-t", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]
    subprocess.run(test, check=True, cwd=tmp_path)


@pytest.mark.python
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_map_works_offline_and_hostile_text_stays_text(spoor, tmp_path):
    hostile = "'></script><img/src=x/onerror=document.title='owned'>"
    log = tmp_path / "shop.log"
    shop_log.write(log, shoppers=200)
    text = log.read_text().replace("/basket", f"/{hostile}")
    log.write_text(text.replace("Gecko", f"Gecko {hostile}"))
    spoor("analyze", log, "--out", tmp_path, "--label", "<b>ours=UptimeRobot")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        seen = []
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        page.on("request", lambda request: seen.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert hostile in page.inner_text("#suspects")
        assert "false-alarm rate" in page.inner_text("#suspects")
        assert "<b>ours" in page.inner_text("#bots")
        assert "GPTBot" in page.inner_text("#bots table >> nth=0")
        assert page.locator(".map text:visible").count() >= 10

        page.click(".time-bars svg >> nth=0")
        assert re.search(r"people \d", page.inner_text(".time-bars p >> nth=0"))
        hidden = page.locator(".clusters code:not(:visible)").count()
        page.click(".clusters summary >> nth=0")
        assert page.locator(".clusters code:not(:visible)").count() < hidden
        assert page.locator(".clusters code").count() == page.locator(".map circle").count()

        page.fill("#map-search", "ONERROR")
        assert page.inner_text("#map-found").startswith("1 of ")
        assert page.inner_text("#map-matches").startswith("/'></script><img/src=")
        page.hover("circle:not(.dim)", force=True)
        assert page.inner_text("#map-label").startswith("/'></script><img/src=")
        assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 360, "height": 700})
        page.mouse.move(0, 0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.querySelector('#bots .scrolls').scrollWidth") <= 360
        assert seen == [page.url]


@pytest.mark.slow
def test_a_forms_post_is_a_step_of_a_journey_and_a_scripts_post_is_not(report, tmp_path):
    site = Site(people=0)
    for n in range(5):
        site.visit(f"192.0.2.{n}", *READS[:4], "POST /poll <", "POST /order 303 <", "/thanks <")
    report(site)
    page = (tmp_path / "out/report.html").read_text()
    assert "<code>/</code> → <code>/order</code> → <code>/thanks</code>" in page


@pytest.mark.slow
def test_a_leak_comes_first_and_a_forwarded_log_says_why_its_list_is_empty(db, tmp_path):
    site = Site().visit("198.51.100.1", "/.git/config 404", "/.env 200 412b", forwarded=True)
    site.visit("198.51.100.2", "/", agent="PerplexityBot/1.0").load(db)
    db.execute("ALTER TABLE log ADD raw text, ADD host text, ALTER id TYPE bigint")
    db.execute("ALTER TABLE log ALTER bytes TYPE bigint")
    said, summary = report_of_table(db, tmp_path)
    assert summary["leaks"] == [{"path": "/.env", "addresses": 1}]
    assert said.index("Leak: scanners were given '/.env'") < said.index("Requests:")
    assert "X-Forwarded-For" in said
    page = (tmp_path / "out/report.html").read_text()
    assert page.index('id="leaks"') < page.index('class="figures"')
    assert "1 left off the list: read from a header" in page
    (documented,) = re.findall(r"```text\n(User-agent.*?)Disallow", DOCS.read_text(), re.S)
    assert f"{documented}User-agent: PerplexityBot\nDisallow: /" in page


def report_of_table(db, tmp_path):
    analysis = analyze(db, "log", tmp_path / "out", Options(), {})
    return str(analysis), analysis.summary


def test_ranges_are_read_as_their_publishers_write_them(tmp_path):
    aws = INPUTS / "access_reports/aws_ranges.json"
    assert verification.read_networks(aws, is_proxy=True) == ["203.0.113.0/24"]
    (file := tmp_path / "ranges").write_text(
        '172.224.226.0/27,GB,GB-EN,London,\n2a02:26f7:b3c0:4000::/64,AE,,"Dubai, City",\n'
    )
    assert verification.read_networks(file) == ["172.224.226.0/27", "2a02:26f7:b3c0:4000::/64"]
    file.write_text('{"prefixes": [{"ipv4Prefix": "34.1.208.0/20", "service": "Google Cloud"}]}')
    with pytest.raises(InputError, match="no address range of a proxy"):
        verification.read_networks(file, is_proxy=True)
