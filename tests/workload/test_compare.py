import json
import random
import time
from datetime import timedelta

import psycopg
import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from sqlalchemy import orm
from support import shared, user_tables
from workload_support import INPUTS, START, loop, make_log, read
from xopen import xopen

from pg_spoor import cli
from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import call
from pg_spoor.readers.records import Options
from pg_spoor.report.query_log.comparison import compare


class Base(orm.DeclarativeBase):
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)


class User(Base):
    __tablename__ = "users"


class Author(Base):
    __tablename__ = "authors"


class Post(Base):
    __tablename__ = "posts"
    views: orm.Mapped[int] = orm.mapped_column(default=0)
    author_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("authors.id"))
    author: orm.Mapped[Author] = orm.relationship()


def serve(engine, seed, loading):
    """A blog's three endpoints. `loading` is how its front page gets the authors."""
    chance = random.Random(seed)
    for _ in range(75):
        time.sleep(0.01 + chance.expovariate(100))
        with orm.Session(engine) as session, session.begin():
            session.get(User, 1)
            match chance.randrange(3):
                case 0:
                    front = sa.select(Post).options(loading(Post.author)).order_by(Post.id)
                    assert all(post.author for post in session.scalars(front.limit(8)).all())
                case 1:
                    session.get(Post, chance.randrange(1, 21)).views += 1
                case 2:
                    session.scalar(sa.select(sa.func.count()).select_from(Author))


@pytest.fixture
def spoor(db):
    """Runs the command in this process, which spares each call the start of Python."""

    def spoor(*arguments, status=0):
        result = CliRunner().invoke(cli.spoor, [*map(str, arguments), "--db", db.info.dsn])
        assert result.exit_code == status, result.output
        return result

    return spoor


@pytest.mark.slow
@pytest.mark.superuser
def test_an_n_plus_one_put_into_a_real_application_and_taken_out(db, server, spoor, tmp_path):
    def record(name, seed, loading):
        conn = psycopg.connect(db.info.dsn, options="-c log_min_duration_statement=0")
        mark, start = f"[{conn.info.backend_pid}]", server.log.stat().st_size
        engine = sa.create_engine("postgresql+psycopg://", creator=lambda: conn)
        serve(engine, seed, loading)
        engine.dispose()
        lines, is_ours = [], False
        for line in server.log.read_bytes()[start:].decode(errors="replace").splitlines(True):
            is_ours = is_ours if line.startswith("\t") else mark in line
            lines += [line] * is_ours
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(db.info.dsn))
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.add_all([User(), *(Post(author=Author()) for _ in range(20))])
    engine.dispose()
    good, bad = record("good.log", 1, orm.joinedload), record("bad.log", 2, orm.lazyload)

    said = spoor("compare", good, bad, "--out", tmp_path / "out", "--fail-over", 20, status=1)
    assert "grew a loop" in said.stdout and "which is over 20%" in said.stderr
    assert "from authors where" in (tmp_path / "out/report.html").read_text()
    changes = json.loads((tmp_path / "out/summary.json").read_text())["changes"]
    # The machine's load may differ between the recordings, so times are left out of this.
    (change,) = [each for each in changes if set(each["changes"]) - {"slower", "faster"}]
    assert change["events_after"] - change["events_before"] == pytest.approx(8, abs=1.5)

    mended = str(compare(db, bad, good, Options()))
    assert "lost a loop" in mended and "grew a loop" not in mended
    assert user_tables(db) == {"users", "authors", "posts"}


@pytest.mark.public_data
@pytest.mark.python
def test_two_halves_of_a_log_differ_in_nothing(db, tmp_path):
    with xopen(shared("workloads/redmine.log.gz"), "rt") as file:
        text = file.read()
    middle = text.rindex("\n", 0, text.index(" parse ", len(text) // 2)) + 1
    (tmp_path / "a.log").write_text(text[:middle])
    (tmp_path / "b.log").write_text(text[middle:])
    comparison = compare(db, tmp_path / "a.log", tmp_path / "b.log", Options())
    assert comparison.growth == 0
    assert "nothing changed" in str(comparison)


def test_each_change_is_told_from_noise(db):
    chance = random.Random(0)

    def traffic(is_after):
        def timed(table, ms):
            return {"raw": read(table), "ms": ms * chance.uniform(0.8, 1.2)}

        steps = [read(f"step_{n}") for n in range(10)]
        joined = "SELECT * FROM posts JOIN authors USING (author_id)"
        return [
            [timed("slower", 20 if is_after else 10)],
            [timed("faster", 10 if is_after else 20)],
            [timed("drifting", 12 if is_after else 10)],
            [timed("noisy", chance.lognormvariate(0, 2))],
            steps + steps[:is_after],
            [read("posts"), *loop("authors", 5)] if is_after else [{"raw": joined, "ms": 6}],
        ]

    before = [each for _ in range(20) for each in traffic(False)]
    after = [each for _ in range(30) for each in traffic(True)]
    make_log(db, [*before, [{"raw": read("rare"), "at": 5000}], *after])
    since = START + timedelta(seconds=4000)
    found = call(db, "compare_kinds", source="log", sessions="log", since=since)
    assert [(row["changes"], row["growth"]) for row in found] == [
        (["grew a loop", "more statements"], 5),
        (["slower"], pytest.approx(1, abs=0.15)),
        (["more statements"], pytest.approx(0.1)),
        (["faster"], None),
        *[([], None)] * 3,
    ]
    assert not [row["name"] for row in found if row["name"].endswith(")")]
    assert (found[0]["sessions_before"], found[0]["sessions_after"]) == (20, 30)
    assert found[0]["loop_template"] == "select * from authors where id = ?"
    strict = call(db, "compare_kinds", source="log", sessions="log", since=since, min_slowdown=0.1)
    slower = [row["growth"] for row in strict if row["changes"] == ["slower"]]
    assert slower == pytest.approx([1, 0.2], abs=0.15)


@pytest.mark.slow
def test_an_endpoint_that_gains_forty_statements_is_matched(db):
    before, after = (INPUTS / f"query_reports/{name}.log.gz" for name in ("before", "after"))
    comparison = compare(db, before, after, Options())
    assert "more statements (3.0 to 43.0 statements" in str(comparison)
    assert comparison.growth > 13 and "Not checked" not in str(comparison)


def test_a_leap_in_a_rare_endpoint_counts_and_the_rest_is_called_unchecked(db):
    def traffic(is_after):
        return [
            *[[read("home")]] * 12,
            *[[read("export"), *loop("lines", 200 if is_after else 0)]] * 2,
            *[[read("rare")] * (1 + is_after)] * 3,
            *[[read("new" if is_after else "gone")]] * 3,
        ]

    make_log(db, [*traffic(False), [{"raw": read("home"), "at": 5000}], *traffic(True)])
    since = START + timedelta(seconds=4000)
    found = call(db, "compare_kinds", source="log", sessions="log", since=since)
    assert found[0]["changes"] == ["slower", "grew a loop", "more statements"]
    assert {row["name"]: row["unchecked"] for row in found[1:]} == {
        "reads home": None,
        "reads rare": "too few sessions",
        "reads new": "only after",
        "reads gone": "only before",
    }


def test_a_log_that_lacks_statements_is_not_compared(db):
    log = INPUTS / "query_reports/slow_only.log.gz"
    with pytest.raises(InputError, match=r"statements are missing .* only slow ones"):
        compare(db, log, log, Options())


def test_what_cannot_be_compared_is_refused(spoor, tmp_path):
    clicks = tmp_path / "clicks.csv"
    clicks.write_text("actor,ts,event\nann,1,view\n")
    assert "two logs" in spoor("compare", clicks, status=2).stderr
    assert "not a query log" in str(spoor("compare", clicks, clicks, status=1).exception)


def test_a_guard_that_could_check_nothing_fails(spoor, tmp_path):
    log = tmp_path / "short.log"
    log.write_text("2026-01-01 00:00:01.000 UTC [7] LOG:  duration: 1.0 ms  statement: TABLE a\n")
    said = spoor("compare", log, log, "--fail-over", 20, status=1)
    assert "too few sessions" in said.stderr and "only from 50% more" in said.stdout


@pytest.mark.parametrize(("commit_ms", "write_ms", "changes"), [(9, 1, []), (1, 9, ["slower"])])
def test_a_slower_disk_is_no_slower_kind(db, commit_ms, write_ms, changes):
    def sessions(start, commit_ms, write_ms):
        write = {"raw": "UPDATE a SET b = 1", "ms": write_ms}
        commit = {"raw": "COMMIT", "ms": commit_ms}
        return [[{"raw": "BEGIN", "at": start + n}, write, commit] for n in range(30)]

    make_log(db, sessions(0, 1, 1) + sessions(100, commit_ms, write_ms))
    since = START + timedelta(seconds=50)
    (kind,) = call(db, "compare_kinds", source="log", sessions="log", since=since)
    assert (kind["changes"], kind["ms_before"], kind["ms_after"]) == (changes, 3, 11)


def changes_between(db, before, after):
    make_log(db, [*before, [{"raw": read("marker"), "at": 5000}], *after])
    since = START + timedelta(seconds=4000)
    found = call(db, "compare_kinds", source="log", sessions="log", since=since)
    return {row["name"]: row for row in found if row["changes"] or not row["unchecked"]}


def test_a_slower_endpoint_counts_also_as_the_small_part_of_a_kind(db):
    chance = random.Random(0)

    def traffic(history_ms, histories=15):
        def request(table, ms):
            steps = [*((f"step_{n}", 0.1) for n in range(12)), (table, ms)]
            return [{"raw": read(name), "ms": ms * chance.uniform(0.5, 1.5)} for name, ms in steps]

        others = [request("comments", 0.1) for _ in range(100 - histories)]
        return others + [request("history", history_ms) for _ in range(histories)]

    (kind,) = changes_between(db, traffic(0.1), traffic(30)).values()
    assert (kind["changes"], kind["sessions_before"]) == (["slower"], 100)
    assert kind["slow_template"] == "select * from history where id = ?"
    # More requests for the slow endpoint are no change in the code.
    (kind,) = changes_between(db, traffic(30, histories=10), traffic(30, histories=22)).values()
    assert kind["changes"] == []


def test_a_worker_with_more_jobs_has_not_changed(db):
    def worker(jobs, reads=1):
        return [["SELECT * FROM jobs FOR UPDATE SKIP LOCKED", *loop("mails", reads)] * jobs] * 15

    (kind,) = changes_between(db, worker(1), worker(8)).values()
    assert (kind["changes"], kind["events_after"]) == ([], 2)
    (kind,) = changes_between(db, worker(8), worker(2, reads=6)).values()
    assert "grew a loop" in kind["changes"]
