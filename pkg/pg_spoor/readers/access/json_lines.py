"""Reads the JSON access logs of Caddy, Traefik and nginx."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.encoded import JsonObject, json_object, json_text
from pg_spoor.readers.records import Format, Options, Rejected

# For each field, the keys that may hold it, best first. Dots lead into nested objects.
CADDY_KEYS = {
    "time": "ts",
    "peer": "request.client_ip request.remote_ip request.remote_addr",
    "forwarded": "request.headers.x-forwarded-for",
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
    "peer": "clienthost clientaddr",
    "forwarded": "request_x-forwarded-for",
    "host": "requesthost",
    "method": "requestmethod",
    "path": "requestpath",
    "status": "downstreamstatus originstatus",
    "bytes": "downstreamcontentsize",
    "referrer": "request_referer",
    "agent": "request_user-agent",
}
# nginx has no fixed keys: these are its variables' names, and names that are often given to them.
NGINX_KEYS = {
    "time": "msec time_iso8601 time_local @timestamp timestamp time date ts datetime",
    "peer": "remote_addr remote_ip client_ip clientip client ip remote_address remote",
    "forwarded": "http_x_forwarded_for x_forwarded_for x-forwarded-for forwarded_for xff",
    "host": "host http_host server_name vhost",
    "request": "request",
    "method": "request_method method",
    "path": "request_uri uri path url",
    "query": "args query_string request_query",
    "status": "status status_code response_status response",
    "bytes": "body_bytes_sent bytes_sent bytes size length",
    "referrer": "http_referer http_referrer referer referrer",
    "agent": "http_user_agent user_agent useragent agent ua",
}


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
            if value := next(filter(None, map(flat.get, names)), None):
                values = value if isinstance(value, list) else [value]
                fields[field] = ", ".join(map(json_text, values))
        if " " in fields.get("request", ""):  # $uri is rewritten, and the request line is not.
            fields.pop("path", None)
        elif "request" in fields:
            fields.setdefault("path", fields["request"])
        return fields

    return find


def _json_format(name: str, keys: Mapping[str, str]) -> Format:
    find = _finder(keys)

    def recognises(head: list[str]) -> bool:
        records = filter(None, map(json_object, head))
        return any(
            {"peer", "status"} <= fields.keys() and fields.keys() & {"path", "request"}
            for fields in map(find, (each for each in records if "event" not in each))
        )

    def parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
        for number, line in enumerate(lines, start=1):
            if (record := json_object(line)) is None:
                if line.strip():
                    yield Rejected(number, "not a JSON object")
            elif "status" in (fields := find(record)):
                yield number, line, fields
            elif "level" not in record:  # The server's own messages share the stream.
                yield Rejected(number, "not a request, since it has no status")

    return access_format(name, recognises, parse)


CADDY = _json_format("caddy", CADDY_KEYS)
TRAEFIK = _json_format("traefik", TRAEFIK_KEYS)
NGINX = _json_format("nginx-json", NGINX_KEYS)
