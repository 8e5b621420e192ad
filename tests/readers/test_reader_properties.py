"""Seeded fuzzing of every reader. SPOOR_FUZZ_ROUNDS makes a run longer."""

import os
import random

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from log_samples import QUERY_LOGS, SAMPLES, csvlog, lines_of_json, logged

from pg_spoor.base.errors import InputError
from pg_spoor.readers.access import combined
from pg_spoor.readers.formats import FORMATS
from pg_spoor.readers.source import Source

ROUNDS = int(os.environ.get("SPOOR_FUZZ_ROUNDS", "120"))
SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"',;:.-+/\\[]{}<>#%&09\xff"),
    *(b"9" * 5000, b"0000", b"\\u0000", b"\\ud800", b"null", b"[]", b"1e999", b"LOG:  ", b"%00"),
    *(text.encode() for text in "²٣\u2028"),
]


def damaged(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        other = chance.randrange(len(data) + 1)
        insert = chance.choice([b"", data[other : other + 20], *chance.sample(SPLINTERS, 4)])
        data = data[:start] + insert + data[start + chance.choice([0, 1, 1, 2, 4, 30]) :]
    return data


def test_a_line_split_at_its_quotes_has_the_fields_that_the_pattern_finds():
    chance, whole = random.Random(1), SAMPLES["combined"].encode().splitlines()
    lines = [damaged(chance.choice(whole), chance).decode(errors="replace") for _ in range(3000)]
    found, expected = combined._fields(lines), combined._extracted(pa.array(lines))
    assert 0 < expected["time"].null_count < 2500
    for name, column in expected.items():
        assert found[name].to_pylist() == column.to_pylist()


def test_every_format_has_a_sample():
    assert SAMPLES.keys() == FORMATS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_log_gives_storable_events_or_reasons_that_quote_nothing(read, name):
    chance, with_events = random.Random(name), 0
    for _ in range(ROUNDS):
        data = damaged(SAMPLES[name].encode() * (1 if "xml" in name else 2), chance)
        try:
            log = read(data, format=chance.choice([name, name, None]))
        except InputError:
            continue
        with_events += bool(log.events)
        assert log.column("id") == list(range(1, len(log.events) + 1)), data
        for event in log.events:
            assert b"\0" not in "".join(map(str, event.values())).encode(), data
            assert event["ts"] is None or abs(event["ts"].utcoffset().total_seconds()) < 16 * 3600
            assert (
                int(event.get("status") or 0) < 1 << 31 and int(event.get("bytes") or 0) < 1 << 63
            )
        assert "secret" not in log.cautions + str(log.rejected)
    assert with_events > ROUNDS / 20


TEXTS = st.lists(
    st.sampled_from(
        [*"a \t\n\"',\\é\u2028", "LOG:  ", "duration: 1 ms", logged(0, 7, "statement: x")]
    ),
    max_size=8,
).map(lambda pieces: "S" + "".join(pieces))


@pytest.mark.slow
@settings(max_examples=ROUNDS, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(statements=st.lists(TEXTS, min_size=1, max_size=3))
def test_any_statement_comes_back_from_each_of_postgres_formats(read, statements):
    texts = [f"statement: {each}" for each in statements]
    record = {"timestamp": "2026-03-03 10:00:00 UTC", "pid": 41, "error_severity": "LOG"}
    indented = [text.replace("\n", "\n\t") for text in texts]
    logs = [
        "".join(logged(0, 41, text) for text in indented),
        "".join(csvlog(0, text) for text in texts),
        lines_of_json(*(record | {"message": text} for text in texts)),
        "".join(
            f"Mar  3 10:00:00 db postgres[41]: [1-{number}] {piece}\n"
            for text in indented
            for number, piece in enumerate(f"LOG:  {text}".split("\n"), start=1)
        ),
    ]
    for log in map(read, logs):
        assert log.rows("actor", "raw") == [("41", each) for each in statements]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_line_past_the_limit_is_refused(read, name):
    with pytest.raises(InputError, match="limit of 1 MB; --record-limit"):
        read(SAMPLES[name] + "x" * (1 << 20) + "x\n", record_limit=1)


@pytest.mark.parametrize("name", [name for name in QUERY_LOGS if name not in ("jsonlog", "cloudnativepg")])  # fmt: skip
def test_a_statement_of_many_lines_is_held_to_the_limit(read, name):
    before, _, after = QUERY_LOGS[name].partition("FROM t")
    line = "x" * 10_000 + "\n" + before.rpartition("\n")[2]
    assert len(read(before + line * 100 + "x" + after, record_limit=1).events[0]["raw"]) > 10**6
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(before + line * 110 + after, record_limit=1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, line_end):
    lines = ["a", "", "é€", "", "", "last"] * 3
    (tmp_path / "log").write_bytes(line_end.join(lines).encode())
    for size in range(4, 20):
        monkeypatch.setattr("pg_spoor.readers.source.BLOCK_BYTES", size)
        assert list(Source(tmp_path / "log").lines()) == lines
