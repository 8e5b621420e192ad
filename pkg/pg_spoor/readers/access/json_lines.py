"""Reads the JSON access logs of Caddy, Traefik, Cloudflare, Google's load balancer and nginx."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.encoded import JsonObject, json_head, json_object, json_text
from pg_spoor.readers.records import Format, Options, Rejected

# For each field, the keys that may hold it, best first. Dots lead into nested objects.
CADDY_KEYS = {
    "time": "ts",
    "seconds": "duration",
    "peer": "request.remote_ip request.remote_addr",
    "client": "request.client_ip",
    "forwarded": "request.headers.cf-connecting-ip request.headers.x-forwarded-for "
    "request.headers.x-real-ip",
    "host": "request.host",
    "method": "request.method",
    "path": "request.uri",
    "status": "status",
    "bytes": "size",
    "referrer": "request.headers.referer",
    "agent": "request.headers.user-agent",
}
TRAEFIK_KEYS = {
    "time": "startutc startlocal time",
    "logs_start": "startutc startlocal",
    "nanoseconds": "duration",
    "peer": "clientaddr",
    "client": "clienthost",
    "forwarded": "request_cf-connecting-ip request_x-forwarded-for request_x-real-ip",
    "host": "requesthost",
    "method": "requestmethod",
    "path": "requestpath",
    "status": "downstreamstatus originstatus",
    "bytes": "downstreamcontentsize",
    "referrer": "request_referer",
    "agent": "request_user-agent",
}
CLOUDFLARE_KEYS = {
    "time": "edgestarttimestamp edgeendtimestamp",
    "logs_start": "edgestarttimestamp",
    "end_time": "edgeendtimestamp",
    "peer": "clientip",
    "origin": "clientrequestsource",
    "is_subrequest": "workersubrequest",
    "host": "clientrequesthost",
    "method": "clientrequestmethod",
    "path": "clientrequesturi clientrequestpath",
    "status": "edgeresponsestatus originresponsestatus",
    "bytes": "edgeresponsebodybytes edgeresponsebytes",
    "referrer": "clientrequestreferer",
    "agent": "clientrequestuseragent",
}
FROM_VISITORS = ("eyeball", "inBrowserChallenge", "orangeToOrange", "unknown")
GOOGLE_KEYS = {
    "time": "timestamp",
    "logs_start": "timestamp",
    "seconds": "httprequest.latency",
    "peer": "httprequest.remoteip",
    "method": "httprequest.requestmethod",
    "path": "httprequest.requesturl",
    "absolute": "httprequest.requesturl",
    "status": "httprequest.status",
    "bytes": "httprequest.responsesize",
    "referrer": "httprequest.referer",
    "agent": "httprequest.useragent",
}
# nginx has no fixed keys: these are its variables' names, and names that are often given to them.
NGINX_KEYS = {
    "time": "msec time_iso8601 time_local @timestamp timestamp time date ts datetime",
    "seconds": "request_time requesttime request_duration",
    "milliseconds": "duration_ms request_time_ms response_time_ms",
    "microseconds": "duration_us duration_usec",
    "peer": "realip_remote_addr",
    "client": "remote_addr remote_ip client_ip clientip client ip remote_address remote "
    "client.ip source.ip",
    "forwarded": "http_cf_connecting_ip cf_connecting_ip http_x_forwarded_for x_forwarded_for "
    "x-forwarded-for x_forward_for forwarded_for xff http_x_real_ip x_real_ip real_ip",
    "host": "host http_host server_name vhost",
    "request": "request",
    "method": "request_method method request.method http.request.method",
    "path": "request_uri uri path url request.uri request.path url.original url.path",
    "query": "args query_string request_query",
    "status": "status status_code response_status response response.status "
    "http.response.status_code",
    "bytes": "body_bytes_sent bytes_sent bytes size length",
    "referrer": "http_referer http_referrer referer referrer",
    "agent": "http_user_agent user_agent useragent agent ua user_agent.original",
}
# The time, level, logger and message of Caddy's console format, and then its other fields as JSON.
CONSOLE = re.compile(r"([\d/.: TZ+-]++)\t[^\t]++\t(?:([^\t]++)\t)?[^\t]++(?:\t(\{.*))?$")


def _flat(record: JsonObject, prefix: str = "") -> JsonObject:
    flat: JsonObject = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            flat |= _flat(value, f"{prefix}{key.lower()}.")
        else:
            flat[prefix + key.lower()] = value
    return flat


def _finder(keys: Mapping[str, str]) -> Callable[[JsonObject], Fields]:
    choices = {field: names.split() for field, names in keys.items()}

    def find(record: JsonObject) -> Fields:
        flat, fields = _flat(record), {}
        for field, names in choices.items():
            value = next((each for each in map(flat.get, names) if each or each == 0), None)
            if value is not None:
                values = value if isinstance(value, list) else [value]
                fields[field] = ", ".join(map(json_text, values))
        if " " in fields.get("request", ""):  # $uri is rewritten, and the request line is not.
            fields.pop("path", None)
        elif "request" in fields:
            fields.setdefault("path", fields["request"])
        return fields

    return find


def _record(line: str) -> JsonObject | None:
    if line[:1].isdigit() and (console := CONSOLE.match(line)):
        record = json_object(console[3] or "{}")
        return (
            record
            if record is None
            else {"ts": console[1], "logger": console[2], "level": ""} | record
        )
    return json_object(line)


def _is_own_message(record: JsonObject, fields: Fields) -> bool:
    """The server's own messages share the stream. Caddy's errors repeat the request.

    Cloudflare also logs the requests that its Workers and other services make.
    """
    if (
        fields.get("is_subrequest") == "true"
        or fields.get("origin", "eyeball") not in FROM_VISITORS
    ):
        return True
    is_error = json_text(record.get("logger")).startswith("http.log.error")
    has_level = "level" in record or "severity" in record
    return is_error or (has_level and not _is_request(fields))


def _is_request(fields: Fields) -> bool:
    return bool(fields.keys() & {"path", "request"})


def _json_format(name: str, keys: Mapping[str, str], needed: str = "status") -> Format:
    """A user's own events may have like keys, so a log must have the field `needed` too."""
    find = _finder(keys)

    def count(head: list[str]) -> int:
        console = (_record(line) for line in head if line[:1].isdigit() and "\t" in line)
        requests = messages = 0
        for record in (*json_head(head), *filter(None, console)):
            fields = {} if "event" in record else find(record)
            if _is_own_message(record, fields):
                messages += 1
            elif fields.keys() & {"peer", "client", "forwarded"} and needed in fields:
                requests += _is_request(fields)
        return requests and requests + messages

    def parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
        for number, line in enumerate(lines, start=1):
            if (record := _record(line)) is None:
                if line.strip():
                    yield Rejected(number, "not a JSON object")
            elif not _is_own_message(record, fields := find(record)):
                if needed in fields:
                    yield number, line, fields
                elif "level" not in record:
                    yield Rejected(number, f"not a request, since it has no {needed}")

    return access_format(name, count, parse)


CADDY = _json_format("caddy", CADDY_KEYS)
TRAEFIK = _json_format("traefik", TRAEFIK_KEYS)
CLOUDFLARE = _json_format("cloudflare", CLOUDFLARE_KEYS, needed="path")
GOOGLE = _json_format("google-lb", GOOGLE_KEYS, needed="path")
NGINX = _json_format("nginx-json", NGINX_KEYS)
