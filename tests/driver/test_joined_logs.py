"""Rotated logs that are joined into one stream, and loaded again in another way."""

import io
import os
import random
from types import SimpleNamespace

import pytest
from log_samples import TIMED, at, hit, logged
from support import column

from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.readers.source import STANDARD_INPUT

SEEDS = int(os.environ.get("SPOOR_FUZZ_ROUNDS", "120")) // 60


@pytest.fixture
def put(db, tmp_path, monkeypatch):
    """Loads the texts as files or, with `cat`, through standard input. Returns the new events."""

    def run(*texts, cat=False):
        paths = [tmp_path / f"log.{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        stream = io.BufferedReader(io.BytesIO("".join(texts).encode()))
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=stream))
        return load(db, [STANDARD_INPUT] if cat else paths, "t", Options()).events

    return run


def hits(start, stop, path="/a"):
    return "".join(hit(second, path) for second in range(start, stop))


KINDS = {
    "access": ("", lambda n: hit(n, f"/{n}")),
    "postgres": (
        logged(0, 1, "checkpoint starting: time"),
        lambda n: logged(n, 41 + n % 3, f"statement: SELECT\n\t{n}"),
    ),
    "table": ("actor,ts,event\n", lambda n: f"ann,{at(n)},e{n}\n"),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_every_event_is_loaded_once_however_rotated_logs_are_joined(db, put, kind, seed):
    chance, (header, line) = random.Random(seed), KINDS[kind]
    files, written, second = [], 0, 0
    for _ in range(12):
        for step in chance.choice([["rotate"], ["grow", "rotate"], ["grow"]]):
            if step == "rotate" or not files:
                files = [*files[-2:], header]
            copies = [chance.choice([1, 1, 1, 3]) for _ in range(chance.choice([2, 3, 120]))]
            files[-1] += "".join(line(second + n) * count for n, count in enumerate(copies))
            second, written = second + len(copies), written + sum(copies)
        put(*chance.sample(files, len(files)), cat=chance.random() < 0.7)
        assert column(db, "SELECT ARRAY[count(*), max(id)] FROM t") == [[written, written]]
        assert column(db, "SELECT count(DISTINCT ts) FROM t") == [second]


@pytest.mark.parametrize("cat", [False, True])
def test_a_line_on_both_sides_of_a_rotation_is_two_events(put, cat):
    old, new = hits(0, 3), hits(2, 5)
    assert (put(old, cat=cat), put(new, cat=cat), put(old, new, cat=True)) == (3, 3, 0)


@pytest.mark.parametrize("cat", [False, True])
def test_two_servers_that_share_a_monitors_requests_are_both_loaded(put, cat):
    def server(name):
        return "".join(hits(n, n + 3, "/up") + hit(n + 3, name) for n in range(0, 400, 4))

    assert (put(server("/a"), cat=cat), put(server("/b"), cat=cat)) == (400, 400)


def test_identical_lines_that_arrive_later_are_new(put):
    assert [put(hit(0) * count, cat=True) for count in (3, 5, 4)] == [3, 2, 0]


def test_the_tail_of_a_log_and_a_joined_copy_are_known(put):
    assert (put(hits(0, 9)), put(hits(6, 12), cat=True), put(hits(0, 15))) == (9, 3, 3)
    assert (put(hits(20, 25)), put(hits(0, 15) + hits(20, 27))) == (5, 2)


def test_tables_without_times_are_known_only_by_their_headers(put):
    first, second = "actor,event\nann,a\nann,b\nann,c\n", "actor,event\nann,b\nann,c\n"
    assert (put(first, cat=True), put(second, cat=True), put(first, second, cat=True)) == (3, 2, 0)
    assert put(second + "ann,d\n") == 1
    assert put(second + "ann,d\n", "actor,event\nann,a\nann,e\n", cat=True) == 2


def test_an_export_with_the_newest_rows_first_adds_those(put):
    def export(*seconds):
        return "actor,ts,event\n" + "".join(f"ann,{at(second)},a\n" for second in seconds)

    assert (put(export(3, 2, 1)), put(export(5, 4, 3, 2, 1)), put(export(6, 5, 4))) == (3, 2, 1)


def test_a_statement_gets_its_duration_and_keeps_its_actor_after_a_rotation(db, put):
    def run(second):
        return logged(second, 41, f"statement: SELECT {second}")

    connect = logged(1, 41, "connection authorized: user=app")
    put(run(0), connect + run(2), cat=True)
    put(connect + run(2) + logged(3, 41, "duration: 5.000 ms"), run(4), cat=True)
    rows = db.execute("SELECT actor, duration_ms FROM t ORDER BY id").fetchall()
    assert rows == [("41", None), ("41.2", 5), ("41.2", None)]


def test_a_line_that_was_half_written_in_one_load_and_whole_in_another_is_known(put):
    assert put(hits(0, 9), hits(9, 11) + hit(11)[:30], cat=True) == 11
    assert (put(hits(9, 13)), put(hits(0, 9), hits(9, 14), cat=True)) == (2, 1)


def test_a_statement_before_a_seam_gets_its_duration_and_keeps_it(db, put):
    old = logged(0, 40, TIMED.replace("\n", " "))
    new = logged(1, 41, "statement: SELECT 1") + logged(2, 42, "statement: SELECT 2")
    ended = new + logged(3, 42, "duration: 5.000 ms")
    assert [put(each, old, cat=True) for each in (new, ended, new)] == [3, 0, 0]
    assert column(db, "SELECT duration_ms FROM t ORDER BY ts") == [1.5, None, 5]


def test_the_history_does_not_grow_with_each_load_of_a_growing_stream(db, put):
    for stop in range(12, 16):
        put(hits(10, stop), hits(0, 10), cat=True)
    assert column(db, "SELECT events FROM spoor.loads('t')") == [15]


@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
def test_overlapping_tails_of_a_log_that_is_out_of_order_add_each_line_once(db, put, seed):
    """Apache writes a request's start when it ends, and `tail -n` cuts a log anywhere."""
    chance = random.Random(seed)
    pages = ["/" + "".join(chance.choices("abcdef", k=3)) for _ in range(900)]
    lines = [
        hit(30 + n // 5 - chance.choice([0, 0, 0, 1, 9]), page) for n, page in enumerate(pages)
    ]
    for stop in range(200, 901, 100):
        put("".join(lines[stop - 200 : stop]), cat=True)
        assert column(db, "SELECT count(*) FROM t") == [stop]
