"""Each wrapper, as a function from a log's lines to the text of a file."""

import csv
import io
import json

from log_samples import at, lines_of_json


def stamp(number):
    return f"{at(number):%Y-%m-%dT%H:%M:%S}.000000000Z"


def prefixed(prefix):
    return lambda lines: "".join(
        prefix.format(stamp=stamp(n)) + line + "\n" for n, line in enumerate(lines)
    )


def halves(line):
    return line[: len(line) // 2], line[len(line) // 2 :]


def docker(lines):
    pieces = [piece for line in lines for piece in halves(line + "\n")]
    return lines_of_json(*({"log": each, "stream": "stdout", "time": stamp(0)} for each in pieces))


def cri(lines):
    return "".join(
        f"{stamp(0)} stdout {tag} {piece}\n"
        for line in lines
        for tag, piece in zip("PF", halves(line), strict=True)
    )


def google(lines):
    return [
        {"insertId": str(n), "textPayload": line, "timestamp": stamp(n), "logName": "logs/a"}
        for n, line in enumerate(lines)
    ]


def cloudwatch(lines):
    return [{"timestamp": 1772532000000 + n, "message": line} for n, line in enumerate(lines)]


def azure(lines):
    return [{"time": stamp(n), "properties": {"message": line}} for n, line in enumerate(lines)]


def cloudwatch_csv(lines):
    writer = csv.DictWriter(text := io.StringIO(), ["timestamp", "message"])
    writer.writeheader()
    writer.writerows(cloudwatch(lines))
    return text.getvalue()


WRAPPERS = {
    "docker": docker,
    "cri": cri,
    "compose": lambda lines: (
        "Attaching to app-1, mail-1\nmail-1  | ready\n" + prefixed("app-1   | ")(lines)
    ),
    "compose in colour, with times": prefixed("\x1b[36mapp-1  | \x1b[0m{stamp} "),
    "docker logs -t": prefixed("{stamp} "),
    "kubectl": prefixed("[pod/app-0/main] "),
    "syslog": prefixed("Mar  3 10:00:00 host app[41]: "),
    "syslog without a process": prefixed("{stamp} host app: "),
    "rfc 5424": prefixed("<134>1 {stamp} host app 41 - - "),
    "aws logs tail": prefixed("2026-03-03T10:00:00.000000+00:00 app.0 "),
    "cloudwatch": lambda lines: lines_of_json(*cloudwatch(lines)),
    "cloudwatch csv": cloudwatch_csv,
    "aws logs get-log-events": lambda lines: json.dumps({"events": cloudwatch(lines)}, indent=4),
    "google": lambda lines: lines_of_json(*google(lines)),
    "google array": lambda lines: json.dumps(google(lines), indent=2),
    "google array on a line": lambda lines: json.dumps(google(lines)),
    "google, newest first": lambda lines: json.dumps(google(lines)[::-1], indent=2),
    "azure": lambda lines: lines_of_json(*azure(lines)),
    "azure records": lambda lines: lines_of_json({"records": azure(lines)}),
    "journal": lambda lines: lines_of_json(
        *({"MESSAGE": each, "__REALTIME_TIMESTAMP": "1772532000000000"} for each in lines)
    ),
    "fluent bit": lambda lines: lines_of_json(
        *({"log": each, "time": stamp(0), "kubernetes": {"pod_name": "a"}} for each in lines)
    ),
    "google payloads": lambda lines: lines_of_json(
        *({"jsonPayload": {"message": each}, "timestamp": stamp(0)} for each in lines)
    ),
    "log analytics": lambda lines: cloudwatch_csv(lines).replace(
        "timestamp,message", "TimeGenerated [UTC],Message", 1
    ),
    "docker in cloudwatch": lambda lines: lines_of_json(*cloudwatch(docker(lines).splitlines())),
}
