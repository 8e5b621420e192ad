import pytest
from log_samples import ACCESS_LOGS, AGENT, TEN, hit

from pg_spoor.base.errors import InputError


@pytest.mark.parametrize("name", ACCESS_LOGS)
def test_every_format_gives_the_same_request(read, name):
    log = read(ACCESS_LOGS[name])
    assert (log.format, log.rejected) == (name, [])
    assert log.rows("ts", "actor", "method", "path") == [
        (TEN, f"203.0.113.9 {AGENT}", "GET", "/a?q=1")
    ]
    assert [(int(status), int(size)) for status, size in log.rows("status", "bytes")] == [(200, 12)]


@pytest.mark.parametrize(
    ("start", "tail", "host", "ip"),
    [
        ("shop.example:443 203.0.113.9 - -", "", "shop.example", "203.0.113.9"),
        ("shop.example 2001:db8::1 - ann", " 0.003 TLSv1.3", "shop.example", "2001:db8::1"),
        ("203.0.113.9 - Ann [the] Admin", "", None, "203.0.113.9"),
        ("203.0.113.9 ident -", "", None, "203.0.113.9"),
        ("203.0.113.9, 10.0.0.2 - -", "", None, "203.0.113.9"),
        ("10.0.0.2 - -", ' "192.168.1.5, 203.0.113.9, 10.0.0.3"', None, "203.0.113.9"),
        ("10.0.0.2 - -", ' "-" "10.0.0.7:8080"', None, "10.0.0.2"),
    ],
)
def test_the_host_and_the_real_client_are_found(read, start, tail, host, ip):
    assert read(hit(0, start=start, tail=tail)).rows("host", "ip", "user_agent") == [
        (host, ip, AGENT)
    ]


def test_a_public_peer_names_another_client_only_where_nearly_all_do(read):
    claim = hit(0, start="198.51.100.1 - -", tail=' "203.0.113.9"')
    direct = hit(1, start="198.51.100.2 - -", tail=' "-"')
    assert read(claim + direct).column("ip")[0] == "198.51.100.1"
    assert read(claim + direct, client="forwarded").column("ip")[0] == "203.0.113.9"
    assert read(claim * 20 + direct).column("ip")[0] == "203.0.113.9"
    assert read(claim * 20, client="peer").column("ip")[0] == "198.51.100.1"


def test_the_common_format_has_the_address_as_its_actor(read):
    log = read('10.0.0.1 - - [03/Mar/2026:04:30:00 -0530] "GET / HTTP/1.0" 304 -\n')
    assert log.rows("ts", "actor", "bytes") == [(TEN, "10.0.0.1", None)]


@pytest.mark.parametrize("time", ["30/Feb/2026:10:00:00 +0000", "03/Mar/2026:10:61:00 +0000", "03/Mar/2026:10:00:00 +9900"])  # fmt: skip
def test_an_impossible_time_rejects_its_line(read, time):
    log = read(hit(0) + hit(0).replace("03/Mar/2026:10:00:00 +0000", time))
    assert (len(log.events), [each.line for each in log.rejected]) == (1, [2])


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        (r'%t %D %{X-Forwarded-For}i %h \"%r\" %>s \"%{User-Agent}i\"', f'[03/Mar/2026:10:00:00 +0000] 7 203.0.113.9, 10.0.0.3 10.0.0.2 "GET /a?q=1 HTTP/1.1" 200 "{AGENT}"'),
        ("%{%Y-%m-%d %H:%M:%S}t|%a|%m|%U%q|%s|%{User-agent}i", f"2026-03-03 10:00:00|203.0.113.9|GET|/a?q=1|200|{AGENT}"),
        ('$time_iso8601 $remote_addr:$remote_port $request_method ${uri}?$args $status "$http_user_agent"', f'2026-03-03T10:00:00+00:00 203.0.113.9:5 GET /a?q=1 200 "{AGENT}"'),
    ],
)  # fmt: skip
def test_a_servers_own_format_string_is_followed(read, log_format, line):
    log = read(f"{line}\nnonsense\n", log_format=log_format)
    assert log.rows("ts", "ip", "path", "status", "user_agent") == [
        (TEN, "203.0.113.9", "/a?q=1", 200, AGENT)
    ]
    assert [each.line for each in log.rejected] == [2]


def test_a_format_string_without_a_time_is_refused(read):
    with pytest.raises(InputError, match="must hold the time"):
        read(hit(0), log_format='%h "%r"')


def test_w3c_fields_may_change_within_a_file(read):
    log = read(
        ACCESS_LOGS["w3c"]
        + "#Fields: date time x-edge-location c-ip cs-uri-stem cs(User-Agent)\n"
        + "2026-03-03\t10:00:00\tFRA2\t10.0.0.1\t/b\tan%2520agent+1\n"
    )
    assert log.rows("path", "user_agent") == [("/a?q=1", AGENT), ("/b", "an agent+1")]


def test_another_protocols_command_is_no_path(read):
    log = read(hit(0).replace("GET /a HTTP/1.1", "AUTH secret"))
    assert log.rows("method", "path") == [(None, "-")]


BALANCED = (
    "10.0.0.5:51230 [03/Mar/2026:10:00:00.000] fe~ be/s1 0/0/1/6/7 200 12 - - ---- 3/3/1/1/0 0/0"
)


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        ('log-format "%ci:%cp [%tr] %ft %b/%s %TR/%Tw/%Tc/%Tr/%Ta %ST %B %CC %CS %tsc %ac/%fc/%bc/%sc/%rc %sq/%bq %hr %hs %{+Q}r"', f'{BALANCED} {{203.0.113.9|{AGENT}}} "GET /a?q=1 HTTP/1.1"'),
        (r"%{+Q}o\ %{-Q}ci\ [%trg]\ %r\ %ST\ %Ta\ %[req.fhdr(User-Agent)]", f'203.0.113.9 [03/Mar/2026:10:00:00 +0000] "GET /a?q=1 HTTP/1.1" 200 7 "{AGENT}"'),
        ("%Ts|%ci|%HM|%HU|%ST|%Ta|%hr", f"1772532000|203.0.113.9|GET|/a?q=1|200|7|{{{AGENT}}}"),
    ],
)  # fmt: skip
def test_haproxys_own_format_string_is_followed(read, log_format, line):
    log = read(f"Mar  3 10:00:00 lb haproxy[7]: {line}\n", log_format=log_format)
    assert log.rows("ts", "ip", "path", "status", "user_agent", "duration_ms") == [
        (TEN, "203.0.113.9", "/a?q=1", 200, AGENT, 7)
    ]


def test_a_captured_header_is_known_by_its_place_and_not_by_what_a_client_sends(read):
    captures = ["shop.example|192.0.2.1|curl/8", "shop.example||203.0.113.9", "shop.example|192.0.2.3|curl/8"]  # fmt: skip
    log = read("".join(f'{BALANCED} {{{each}}} "GET / HTTP/1.1"\n' for each in captures))
    assert log.column("ip") == ["192.0.2.1", "10.0.0.5", "192.0.2.3"]
    own = (BALANCED.replace("10.0.0.5", f"192.0.2.{n}") for n in range(9))
    log = read("".join(f'{each} {{203.0.113.80}} "GET / HTTP/1.1"\n' for each in own))
    assert log.rows("ip", "host") == [(f"192.0.2.{n}", "203.0.113.80") for n in range(9)]
