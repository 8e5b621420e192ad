"""Small logs in every format, and a way to read one without a database."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from pg_spoor.loader import load
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.formats import choose, source_of
from pg_spoor.readers.records import Batch, Caution, Options, Rejected

TEN = datetime(2026, 3, 3, 10, tzinfo=UTC)
AGENT = "Mozilla/5.0 (X11; +http://a.example)"


def at(seconds):
    return TEN + timedelta(seconds=seconds)


def read_log(path, content, **settings):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    options = Options(**settings)
    source = source_of(path, options)
    found, reader = choose(source, options)
    records = list(reader.read(source.lines(), Connections()))
    events = [
        {"id": number, "line": line, **row}
        for each in records
        if isinstance(each, Batch)
        for number, line, row in zip(each.numbers, each.lines, each.rows.to_pylist(), strict=True)
    ]
    events.sort(key=lambda event: event["id"])
    return SimpleNamespace(
        format=found.name,
        layout=reader.layout,
        events=events,
        rows=lambda *wanted: [tuple(event[name] for name in wanted) for event in events],
        column=lambda name: [event[name] for event in events],
        rejected=[each for each in records if isinstance(each, Rejected)],
        cautions=" ".join(each.text for each in records if isinstance(each, Caution)),
    )


def hit(second, path="/a", start="10.0.0.1 - -", tail=""):
    return f'{start} [{at(second):%d/%b/%Y:%H:%M:%S} +0000] "GET {path} HTTP/1.1" 200 12 "-" "{AGENT}"{tail}\n'


def logged(second, pid, text, severity="LOG"):
    return f"{at(second):%Y-%m-%d %H:%M:%S}.000 UTC [{pid}] {severity}:  {text}\n"


def csvlog(second, text, severity="LOG", query="", session="69a6b120.29", count=2, columns=26):
    quoted = ['"' + each.replace('"', '""') + '"' for each in (text, query)]
    fields = f'{at(second):%Y-%m-%d %H:%M:%S}.000 UTC|"app"|"shop"|41|"[local]"|{session}|{count}|"idle"|2026-03-03 10:00:00 UTC|3/1|0|{severity}|00000'.split("|")  # fmt: skip
    return ",".join([*fields, quoted[0], *[""] * 5, quoted[1], *[""] * 6][:columns]) + "\n"


def lines_of_json(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def trace(*events):
    body = "".join(
        f'<Event name="{name}">\n'
        + "".join(f'<Column name="{key}">{text}</Column>\n' for key, text in columns.items())
        + "</Event>\n"
        for name, columns in events
    )
    return f'<?xml version="1.0" encoding="utf-16"?>\n<TraceData>\n<Events>\n{body}</Events>\n</TraceData>\n'


# One request, at ten o'clock, from 203.0.113.9 for /a?q=1.
ACCESS_LOGS = {
    "combined": hit(0, "/a?q=1", "203.0.113.9 - -"),
    "w3c": "#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status sc-bytes\n"
    f"2026-03-03 10:00:00 GET /a q=1 203.0.113.9 {AGENT.replace(' ', '+')} 200 12\n",
    "aws-elb": "h2 2026-03-03T10:00:00.000000Z app/lb/1 203.0.113.9:2817 - -1 -1 -1 200 - 34 12 "
    f'"GET https://shop.example:443/a?q=1 HTTP/2.0" "{AGENT}" - -\n',
    "caddy": lines_of_json(
        {"level": "info", "ts": 1772531000.5, "msg": "serving"},
        {"level": "info", "ts": 1772532000.0, "status": 200, "size": 12, "request": {"remote_ip": "203.0.113.9", "method": "GET", "uri": "/a?q=1", "headers": {"User-Agent": [AGENT]}}},
    ),
    "traefik": lines_of_json(
        {"ClientHost": "203.0.113.9", "StartUTC": "2026-03-03T10:00:00.000000001Z", "RequestMethod": "GET", "RequestPath": "/a?q=1", "DownstreamStatus": 200, "DownstreamContentSize": 12, "request_User-Agent": AGENT}
    ),
    "cloudflare": lines_of_json(
        {"ClientIP": "203.0.113.9", "EdgeStartTimestamp": 1772532000000000000, "ClientRequestMethod": "GET", "ClientRequestURI": "/a?q=1", "EdgeResponseStatus": 200, "EdgeResponseBytes": 12, "ClientRequestUserAgent": AGENT}
    ),
    "google-lb": lines_of_json(
        {"timestamp": "2026-03-03T10:00:00Z", "jsonPayload": {"statusDetails": "sent"}, "httpRequest": {"remoteIp": "203.0.113.9", "requestMethod": "GET", "requestUrl": "https://shop.example/a?q=1", "status": 200, "responseSize": "12", "userAgent": AGENT}}
    ),
    "haproxy": f'10.0.0.2:51000 [03/Mar/2026:10:00:00.000] web~ app/s1 0/0/1/12/13 200 12 - - ---- 1/1/0/0/0 0/0 {{203.0.113.9|{AGENT}}} "GET /a?q=1 HTTP/1.1"\n',
    "nginx-json": lines_of_json(
        {"time_local": "03/Mar/2026:11:00:00 +0100", "remote_addr": "10.0.0.2", "http_x_forwarded_for": "203.0.113.9", "request": "GET /a?q=1 HTTP/1.1", "status": "200", "body_bytes_sent": "12", "http_user_agent": AGENT}
    ),
}  # fmt: skip

# One statement of two lines, at ten o'clock, from connection 41.
STATEMENT = "SELECT 'secret'\nFROM t"
TIMED = f"duration: 1.500 ms  statement: {STATEMENT}"
QUERY_LOGS = {
    "stderr": logged(0, 41, TIMED.replace("\n", "\n\t")),
    "csvlog": csvlog(0, TIMED),
    "jsonlog": lines_of_json({"timestamp": "2026-03-03 10:00:00.000 UTC", "pid": 41, "error_severity": "LOG", "message": TIMED}),
    "cloudnativepg": lines_of_json(
        {"level": "info", "msg": "starting"},
        {"logging_pod": "db-1", "record": {"log_time": "2026-03-03 10:00:00.000 UTC", "process_id": "41", "error_severity": "LOG", "message": TIMED}},
    ),
    "syslog": "2026-03-03T11:00:00+01:00 db postgres[41]: [7-1] LOG:  duration: 1.500 ms  statement: SELECT 'secret'\n"
    "2026-03-03T11:00:00+01:00 db cron[9]: a line of another program\n"
    "2026-03-03T11:00:00+01:00 db postgres[41]: [7-2] #011FROM t\n",
    "heroku": "2026-03-03T10:00:00+00:00 app[postgres.41]: [GREEN] [7-1]  sql_error_code = 00000 LOG:  duration: 1.500 ms  statement: SELECT 'secret'\n"
    "2026-03-03T10:00:00+00:00 app[postgres.41]: [GREEN] [7-2] \tFROM t\n",
    "mysql-general": f"Time  Id Command  Argument\n2026-03-03T10:00:00.000000Z\t   41 Query\t{STATEMENT}\n",
    "mysql-slow": "# Time: 2026-03-03T10:00:00.000000Z\n# User@Host: app[app] @ localhost []  Id:    41\n"
    f"# Query_time: 0.001500  Lock_time: 0.0\nuse shop;\nSET timestamp=1772532000;\n{STATEMENT}\n",
    "mysql-table": f'start_time,query_time,sql_text,thread_id\n2026-03-03 10:00:00,00:00:00.001500,"{STATEMENT}",41\n',
    "sqlserver-xml": trace(("SQL:BatchCompleted", {"TextData": STATEMENT, "SPID": 41, "Duration": 1500, "EndTime": "2026-03-03T02:00:00-08:00"})),
    "sqlserver-table": f'StartTime,EndTime,SPID,Query\n2026-03-03 09:59:59.9985,2026-03-03 10:00:00,41,"{STATEMENT}"\n',
}  # fmt: skip

EVENT_TABLES = {
    "csv": "actor,ts,event,duration_ms\nann,2026-03-03 10:00:00,view,1.5\nbob,14/03/2026 3:00 pm,buy,\n",
    "jsonl": lines_of_json({"actor": "ann", "ts": 1772532000, "event": "view", "more": {"a": 1}}),
}
SAMPLES = ACCESS_LOGS | QUERY_LOGS | EVENT_TABLES


def load_hits(db, count):
    """Loads a log that has grown to `count` lines, and returns the number of new events."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "access.log"
        log.write_text("".join(map(hit, range(count))))
        return load(db, [log], "hits", Options()).events
