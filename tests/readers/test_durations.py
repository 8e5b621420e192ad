"""A request of 250 ms that starts at ten o'clock, as each server logs it."""

import pytest
from log_samples import TEN, hit, lines_of_json

REQUEST = '"GET /a HTTP/1.1"'
END = 1772532000.25
IIS = "#Fields: date time c-ip cs-uri-stem time-taken\n2026-03-03 10:00:00.250 10.0.0.1 /a "
BALANCED = f"lb 10.0.0.1:2817 10.0.0.2:80 0.001 0.240 0.009 200 200 34 12 {REQUEST}"
LOGS = {
    "nginx, $msec": (hit(0, tail=f" {END:.3f} 0.250"), None),
    "nginx, named": (hit(0, tail=f' urt="0.200" rt=0.250 msec={END:.3f}'), None),
    "nginx, format": (f"10.0.0.1 {END:.3f} {REQUEST} 0.250", '$remote_addr $msec "$request" $request_time'),
    "nginx, JSON": (lines_of_json({"msec": f"{END:.3f}", "remote_addr": "10.0.0.1", "request_uri": "/a", "status": 200, "request_time": "0.250"}), None),
    "Apache, %D": (f"10.0.0.1 [03/Mar/2026:10:00:00 +0000] {REQUEST} 0 250000", '%h %t "%r" %T %D'),
    "Apache, end": (f"10.0.0.1 1772532000250 {REQUEST} 250", '%h %{end:msec}t "%r" %{ms}T'),
    "Traefik, common": (hit(0, tail=' 7 "web@docker" "http://10.0.0.3:80" 250ms'), None),
    "Traefik, JSON": (lines_of_json({"ClientHost": "10.0.0.1", "StartUTC": "2026-03-03T10:00:00Z", "Duration": 250000000, "RequestPath": "/a", "DownstreamStatus": 200}), None),
    "HAProxy": (f"10.0.0.2:51000 [03/Mar/2026:10:00:00.000] web app/s1 0/0/1/12/250 200 12 - - ---- 1/1/0/0/0 0/0 {REQUEST}", None),
    "Caddy": (lines_of_json({"ts": END, "duration": 0.25, "status": 200, "request": {"remote_ip": "10.0.0.1", "uri": "/a"}}), None),
    "Caddy, text": (lines_of_json({"ts": END, "duration": "250ms", "status": 200, "request": {"remote_ip": "10.0.0.1", "uri": "/a"}}), None),
    "IIS": (IIS + "250", None),
    "CloudFront": (IIS + "0.250", None),
    "application load balancer": (f"h2 2026-03-03T10:00:00.250000Z {BALANCED}", None),
    "classic load balancer": (f"2026-03-03T10:00:00.000000Z {BALANCED}", None),
    "Cloudflare": (lines_of_json({"ClientIP": "10.0.0.1", "EdgeStartTimestamp": 1772532000000000000, "EdgeEndTimestamp": 1772532000250000000, "ClientRequestURI": "/a"}), None),
    "Google": (lines_of_json({"timestamp": "2026-03-03T10:00:00Z", "httpRequest": {"remoteIp": "10.0.0.1", "requestUrl": "/a", "latency": "0.250s"}}), None),
}  # fmt: skip


@pytest.mark.parametrize("server", LOGS)
def test_a_request_has_its_start_and_duration(read, server):
    text, log_format = LOGS[server]
    assert read(text, log_format=log_format).rows("started_at", "duration_ms") == [(TEN, 250)]


@pytest.mark.parametrize(
    "text",
    [
        hit(0),
        hit(0, tail=" 431 5120"),
        hit(0, tail=' "-" 2.75 urt=0.250'),
        "h2 2026-03-03T10:00:00Z " + BALANCED.replace("0.240 0.009", "-1 -1"),
    ],
)
def test_other_numbers_are_no_duration(read, text):
    assert read(text).rows("started_at", "duration_ms") == [(None, None)]
