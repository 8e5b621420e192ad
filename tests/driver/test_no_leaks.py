"""Secrets are planted in every format, their quoting is damaged, and every output is searched."""

import csv
import io
import json
import os
import random
import re
from html import escape

import pytest
from log_samples import ACCESS_LOGS, QUERY_LOGS, STATEMENT, at
from support import column

from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze

SEED = int(os.environ.get("SPOOR_FUZZ_SEED", "1"))
# Each secret is or holds one of these, and none looks like a token unless it is meant to.
SECRET = re.compile(r"(?i)hush|4111111111|k3j4h5g6|aB3xY9kL")
VALUES = ["hush", "hush now", "be hush, now", "hush@example.org", "%hush%", "4111111111", "hush_1"]
STATEMENTS = [
    "SELECT a FROM t WHERE b = {} AND c LIKE {} ORDER BY a",
    "INSERT INTO t (a, b, c) VALUES ({}, {}, {})",
    "UPDATE t SET a = {}, b = lower({}) WHERE c IN ({}, {}) /*user='hush',route='%2Fu%2Fhush%40example.org%3Fk%3Dhush'*/",
    "DELETE /* hush */ FROM t WHERE a BETWEEN {} AND {}",
    "ALTER USER app PASSWORD {}",
    "SET app.key = {}",
    "CALL sign_in({}, {})",
]
PATHS = [
    "/reset?token=hush",
    "/u/hush@example.org/edit",
    "/u/(hush%40example.org)",
    "/s/aB3xY9kLm2Qz",
    "/invite/k3j4h5g6f7d8s9a0q1w2",
    "/in/password=hush",
    "/cart;sid=hush",
    "/a%3Fkey%3Dhush",
    "/card/4111111111",
    "/go/http://ann:hush@host/",
]


def statement(chance):
    """Valid, cut short, or with one or two quotes that are lost, doubled, escaped or astray."""
    text = chance.choice(STATEMENTS).format(*(f"'{each}'" for each in chance.choices(VALUES, k=4)))
    if chance.random() < 0.15:
        return text[: chance.randrange(20, 60)]
    for _ in range(chance.choice([0, 1, 1, 2])):
        quotes = [match.start() for match in re.finditer("'", text.partition(" /*")[0])]
        if not quotes or (len(quotes) % 2 and chance.random() < 0.5):
            break
        if len(quotes) % 2:  # A second fault makes the quotes pair up again.
            place = chance.choice([match.start() for match in SECRET.finditer(text)]) + 1
            text = f"{text[: place - 1]}O'{text[place - 1 :]}"
        else:
            place = chance.choice(quotes)
            text = (
                text[:place] + chance.choice(["", "''", "\\'", '"', "\u2019"]) + text[place + 1 :]
            )
    return text


def quoted_for(name, text):
    if name in ("csvlog", "mysql-table", "sqlserver-table"):
        return text.replace('"', '""')
    if name in ("jsonlog", "cloudnativepg"):
        return json.dumps(text)[1:-1]
    return escape(text, quote=False) if name == "sqlserver-xml" else text


def repeated(name, record):
    """The format's sample, with each of a run of texts in turn as its statement or path."""
    sample = (QUERY_LOGS | ACCESS_LOGS)[name]
    if name == "sqlserver-xml":
        start, event, end = re.split(r"(?s)(<Event .*</Event>)", sample)
        return start + "".join(record(event, n) for n in range(40)) + end
    return "".join(record(sample, n) for n in range(40))


def query_log(name, chance):
    def record(sample, number):
        text = quoted_for(name, statement(chance))
        sample = sample.replace(STATEMENT.partition("\n")[0], text)
        if name == "stderr":
            sample += "2026-03-03 10:00:00.000 UTC [41] LOG:  execute s: SELECT $1\n"
            sample += "2026-03-03 10:00:00.000 UTC [41] DETAIL:  parameters: $1 = 'hush'\n"
            sample += '2026-03-03 10:00:00.000 UTC [41] ERROR:  column "hush" does not exist\n'
            sample += (
                "2026-03-03 10:00:00.000 UTC [41] STATEMENT:  SELECT a FROM t WHERE b = hush\n"
            )
            sample += "hush is no line of a log\n"
        return sample.replace("10:00:00", f"{at(number * 7):%T}")

    return repeated(name, record)


def access_log(name, chance):
    def record(sample, number):
        path = chance.choice(PATHS)
        sample = sample.replace("/a?q=1", path).replace("/a q=1", f"{path} key=hush")
        sample = sample.replace(' 12 "-"', ' 12 "https://mail.example/hush@example.org?k=hush"')
        return sample.replace("203.0.113.9", f"203.0.113.{number % 5}")

    return repeated(name, record) + "hush is no line of a log\n"


def event_table(name, chance):
    def event():
        return chance.choice([statement(chance), f"GET {chance.choice(PATHS)}", *["view"] * 4])

    rows = [{"actor": n % 7, "ts": str(at(n * 60)), "event": event()} for n in range(400)]
    if name == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


KINDS = {
    "query logs": (query_log, QUERY_LOGS),
    "access logs": (access_log, ACCESS_LOGS),
    "event tables": (event_table, ["csv", "jsonl"]),
}


def leaks(texts):
    return [text[max(m.start() - 80, 0) : m.end() + 30] for text in texts if (m := SECRET.search(text))]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_no_secret_reaches_a_template_message_report_or_model(db, tmp_path, capsys, kind):
    write, names = KINDS[kind]
    chance, files = random.Random(SEED), [tmp_path / name for name in names]
    for file in files:
        file.write_text(write(file.name, chance))
        assert SECRET.search(file.read_text())

    messages = [str(load(db, files, "t", Options()))]
    assert len(leaks(column(db, "SELECT raw FROM t"))) > 25 * len(files)
    assert leaks(column(db, "SELECT DISTINCT event FROM t")) == []

    db.execute("SELECT spoor.train_ngrams('grams', 't')")
    db.execute("SELECT spoor.train_sessions('cuts', 't')")
    query = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'spoor'::regnamespace"  # fmt: skip
    for table in column(db, query):
        assert leaks(column(db, f"SELECT stored::text FROM {table} AS stored")) == [], table

    messages.append(str(analyze(db, files, tmp_path / "out", Options(), {"method": "auto"})))
    outputs = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert {"report.html", "sessions.csv", "summary.json"} <= {file.name for file in outputs}
    for file in outputs:
        assert leaks(file.read_text().splitlines()) == [], file.name
    assert leaks([*messages, *capsys.readouterr()]) == []


def test_no_secret_survives_damaged_quoting_in_any_dialect(db):
    chance = random.Random(SEED)
    statements = [statement(chance) for _ in range(600)]
    calls = [f"sql_template(t, '{each}')" for each in ("postgresql", "mysql", "sqlserver")]
    for call in (*calls, "event_template(t)"):
        query = f"SELECT t, spoor.{call} FROM unnest(%s::text[]) AS t"
        assert [row for row in db.execute(query, [statements]) if SECRET.search(row[1])][:5] == []
