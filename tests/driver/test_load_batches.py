"""A load gives the same rows, and the same errors, wherever its batches end."""

import random

import psycopg
import pytest
from log_samples import at

from pg_spoor.loader import load
from pg_spoor.readers.records import Options


@pytest.fixture(params=[1, 25_000, 6_000_000])
def batch_sizes(request, monkeypatch):
    monkeypatch.setattr("pg_spoor.readers.source.BATCH_CHARACTERS", request.param)


def line(n, request="GET /a HTTP/1.1", agent="A", day="03/Mar/2026"):
    return f'192.0.2.{n % 7} - - [{day}:{at(n):%H:%M:%S} +0000] "{request}" 200 {n} "-" "{agent}"'


def test_odd_lines_among_usual_ones_keep_their_places(db, tmp_path, batch_sizes):
    chance, lines, rows, rejected = random.Random(0), [], [], []
    for n in range(600):
        text, row = chance.choice(
            [
                *[(line(n, f"GET /item/{n}?q=1 HTTP/1.1"), ("/item/{id}", "GET", "A"))] * 8,
                (line(n, agent=r"say \"hi\""), ("/a", "GET", 'say "hi"')),
                (line(n, agent="a\tb"), ("/a", "GET", "a\tb")),
                (line(n, "-", agent="-"), ("-", None, None)),
                (line(n, day="31/Feb/2026"), None),
                (line(n)[:30], None),
                ("", None),
            ]
        )
        lines.append(text)
        rows += [(len(rows) + 1, at(n), n, text, *row)] if row else []
        rejected += [n + 1] if text and not row else []
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    (file,) = load(db, [tmp_path / "log"], "t", Options()).files
    stored = db.execute("SELECT id, ts, bytes, raw, event, method, user_agent FROM t ORDER BY id")
    assert stored.fetchall() == rows
    assert file.rejected == len(rejected)
    assert [each.line for each in file.rejections] == rejected[: len(file.rejections)]


@pytest.mark.slow
@pytest.mark.parametrize("refused", [1, 300, 599])
def test_a_row_that_the_table_refuses_gives_that_error_and_no_rows(
    db, tmp_path, batch_sizes, refused
):
    (tmp_path / "first").write_text(line(0, day="02/Mar/2026") + "\n")
    load(db, [tmp_path / "first"], "t", Options())
    db.execute(f"ALTER TABLE t ADD CHECK (bytes <> {refused})")
    (tmp_path / "log").write_text("".join(line(n, f"GET /{n} HTTP/1.1") + "\n" for n in range(600)))
    with pytest.raises(psycopg.errors.CheckViolation):
        load(db, [tmp_path / "log"], "t", Options())
    assert db.execute("SELECT count(*) FROM t").fetchone() == (1,)
