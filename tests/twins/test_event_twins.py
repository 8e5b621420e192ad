import json
import random

import psycopg
import pytest
from generated import Shop
from generated.events import FUNNEL, PLANTED, START
from support import column, create_table
from twin_support import funnel, likeness

from pg_spoor.base.queries import call, value

pytestmark = pytest.mark.python

COLUMNS = "id bigint, actor text, ts timestamptz, event text, session bigint"


def create_shop(db, name="real", **knobs):
    shop = Shop(**knobs)
    rows = ((*row, event.session) for row, event in zip(shop.rows(), shop.events, strict=True))
    create_table(db, name, COLUMNS, rows)


def make_twin(db, actors, source="real", **options):
    options = {"sessions": source} | options
    (summary,) = call(db, "train_events", model="m", source=source, **options)
    db.execute("DROP TABLE IF EXISTS twin")
    db.execute("CREATE TABLE twin AS SELECT * FROM spoor.generate_events('m', %s)", [actors])
    db.execute("ANALYZE twin")
    return summary


def stored(db):
    return value(db, "SELECT parameters FROM spoor._current_version('m', 'events')")


@pytest.mark.slow
def test_a_twin_behaves_like_actors_that_it_has_not_seen(db):
    create_shop(db, users=4000, effect=0.4)
    create_shop(db, "held", users=4000, effect=0.4, seed=1)
    make_twin(db, 6000)
    found = likeness(db, "held", "twin", FUNNEL)
    assert max(found["lengths"], found["pauses"], found["sessions"]) <= 0.05
    assert max(found["funnel"], found["retention"]) <= 3
    assert found["paths"] >= 16
    # The shop's own rule: those who open the guide buy with a chance of 0.4 + 0.4.
    bought = call(db, "funnel", source="twin", steps=[PLANTED, "purchase"], sessions="twin")
    assert bought[1]["share"] == pytest.approx(0.8, abs=0.06)


def test_an_early_event_still_decides_the_outcome_of_a_later_visit(db):
    rng, rows = random.Random(0), []
    for actor in range(600):
        invites = actor % 2
        noise = [[f"tap {rng.randrange(4)}" for _ in range(4)] for _ in range(2)]
        visits = ["signup", *["invite"] * invites, *noise[0]], [*noise[1], ("cancel", "upgrade")[invites]]  # fmt: skip
        for visit, events in enumerate(visits):
            for event in events:
                seconds = visit * 1e6 + len(rows) * 600
                rows.append((len(rows), actor, seconds, event, actor * 2 + visit))
    create_table(db, "real", "id int, actor int, ts float8, event text, session int", rows)
    make_twin(db, 1000)
    assert funnel(db, "twin", ["invite", "upgrade"]) == pytest.approx([50, 100], abs=6)
    assert funnel(db, "twin", ["invite", "cancel"])[1] < 3


def test_events_that_each_actor_has_once_do_not_repeat_in_any_order(db):
    rng = random.Random(0)
    trails = [rng.sample("abcdefgh", 8) for _ in range(500)]
    rows = [(n * 8 + step, n, event, n) for n, trail in enumerate(trails) for step, event in enumerate(trail)]  # fmt: skip
    create_table(db, "real", "id int, actor int, event text, session int", rows)
    make_twin(db, 1000)
    assert value(db, "SELECT count(DISTINCT (actor, event)) / 1000.0 FROM twin") > 7.5


def test_one_actor_just_outside_the_others_hours_and_pauses_moves_no_end(db):
    db.execute("""
        SET timezone = 'UTC';
        CREATE TABLE real AS
        SELECT 2 * n + step AS id, n AS actor, 'view' AS event, n AS session,
               timestamptz '2025-01-06 09:00' + n % 5 * interval '1 day' + n % 479 * interval '1 min'
                   + step * (10 + n % 41) * interval '1 s' AS ts
        FROM generate_series(1, 1000) AS n, generate_series(0, 1) AS step;
        INSERT INTO real VALUES (-2, 0, 'view', 0, '2025-01-10 17:05:00'), (-1, 0, 'view', 0, '2025-01-10 17:05:52')
    """)
    make_twin(db, 0)
    model = stored(db)
    assert model["pause"]["amounts"]["edges"][-1] == 51
    assert model["starts"]["times"][-1] == value(db, "SELECT date_part('epoch', timestamptz '2025-01-10 17:00')")  # fmt: skip


def test_nothing_that_fewer_than_five_actors_have_is_stored(db):
    create_shop(db, users=200)
    db.execute(f"""
        ALTER TABLE real ADD COLUMN email text DEFAULT 'secret@example.org';
        INSERT INTO real
        SELECT -100 * n - step, 'secret-' || n, to_timestamp({START} + n * 9999.123 + step * 777777),
               CASE WHEN n <= 4 THEN 'secret of four' ELSE 'secret ' || n END, -n
        FROM generate_series(1, 9) AS n, generate_series(1, 30) AS step WHERE n <= 4 OR step = 1;
        INSERT INTO real SELECT -n, 'user-' || n, to_timestamp({START}), 'five have this', -10 - n
        FROM generate_series(1, 5) AS n
    """)
    summary = make_twin(db, 2000)
    exported = json.dumps(value(db, "SELECT spoor.export_model('m')"))
    assert "five have this" in exported
    assert "secret" not in exported and "user-" not in exported
    assert summary["events"] + summary["left_out"] == value(db, "SELECT count(*) FROM real")
    assert value(db, "SELECT count(DISTINCT event) FROM twin WHERE event ~ '^<rare \\d+>$'") == 6

    model = stored(db)
    assert all(time % 3600 == 0 for part in ("arrivals", "starts") for time in model[part]["times"])
    # The four actors' pause of nine days, and their sessions of 30 events, are theirs alone.
    pauses, lengths = model["pause"]["amounts"], model["length"]["amounts"]
    assert pauses["edges"][-1] * pauses["tick"] < 3600e6
    fifth_longest = """
        SELECT max(n) FROM (SELECT actor, count(*) AS n FROM real GROUP BY actor, session) AS sessions
        GROUP BY actor ORDER BY 1 DESC OFFSET 4 LIMIT 1
    """
    assert lengths["edges"][-1] <= value(db, fifth_longest) < 30


@pytest.mark.parametrize(("walkers", "is_learnt"), [(4, False), (5, True)])
def test_an_order_of_common_events_needs_five_actors_too(db, walkers, is_learnt):
    rng = random.Random(0)
    trails = [["start", rng.choice("abcdef")] for _ in range(60)]
    trails += [["start", *rng.choices("uvwxyz", k=12)] for _ in range(60)]
    trails += [list("abcdef")] * 20 * walkers
    rows = [
        (n * 100 + step, n if n < 120 else 120 + n % walkers, event, n)
        for n, trail in enumerate(trails)
        for step, event in enumerate(trail)
    ]
    create_table(db, "real", "id int, actor int, event text, session int", rows)
    make_twin(db, 3000)
    made = column(db, "SELECT string_agg(event, '' ORDER BY id) FROM twin GROUP BY session")
    assert (made.count("abcdef") > 0.01 * len(made)) == is_learnt
    assert value(db, "SELECT count(ts) FROM twin") == 0


def test_too_few_actors_and_bad_arguments_are_refused(db):
    create_shop(db, users=4)
    db.execute("CREATE VIEW nothing AS SELECT * FROM real WHERE false")
    for options, message in (
        ({"source": "real"}, "at least 5 actors, and found 4"),
        ({"source": "nothing"}, "no usable event"),
        ({"source": "real", "max_rows": 5}, "max_rows must be between"),
        ({"source": "real", "seed": None}, "seed must not be NULL"),
    ):
        with pytest.raises(psycopg.Error, match=message):
            call(db, "train_events", model="m", **options)
    with pytest.raises(psycopg.errors.UndefinedObject):
        call(db, "generate_events", model="m", actors=1)


def test_five_actors_with_one_event_each_make_a_twin(db):
    create_table(db, "real", "actor int, ts date, event text", [(n, "2026-01-05", f'"{n}\\') for n in range(5)])  # fmt: skip
    db.execute("SET timezone = 'UTC'")
    assert make_twin(db, 7, sessions=None)["rare"] == 5
    made = "SELECT count(*), count(DISTINCT session), bool_and(ts = '2026-01-05') FROM twin"
    assert db.execute(made).fetchone() == (7, 7, True)


def test_rows_depend_on_the_seed_but_not_on_the_order_of_the_source(db):
    create_shop(db, users=100)
    db.execute("CREATE TABLE shuffled AS SELECT * FROM real ORDER BY md5(id::text)")
    for name in ("real", "shuffled"):
        call(db, "train_events", model=name, source=name, sessions=name)
    first, again, other = (
        call(db, "generate_events", model=model, actors=30, seed=seed)
        for model, seed in (("real", 1), ("shuffled", 1), ("real", 2))
    )
    assert first == again != other
    assert {row["actor"] for row in first} == set(range(1, 31))
    assert call(db, "generate_events", model="real", actors=0) == []


def test_rows_stream_in_order_across_chunks(db):
    create_shop(db, users=100)
    make_twin(db, 0)
    faults = """
        SELECT count(*), count(*) FILTER (WHERE NOT is_in_order) FROM (
            SELECT id = lag(id) OVER () + 1 AND (actor, ts) >= (lag(actor) OVER (), lag(ts) OVER ())
                   AND session - lag(session) OVER () BETWEEN actor - lag(actor) OVER () AND 1 AS is_in_order
            FROM (SELECT * FROM spoor.generate_events('m', 1e15::bigint) LIMIT 110000) AS made
        ) AS steps
    """
    assert db.execute(faults).fetchone() == (110_000, 0)


def test_first_and_later_visits_keep_office_hours_and_holidays(db):
    db.execute("""
        SET timezone = 'America/New_York';
        CREATE TABLE real AS
        SELECT * FROM (
            SELECT n AS id, n % 500 AS actor, 'login' AS event, n AS session,
                   (date '2025-02-03' + abs(hashint4(n)) % 84 + time '9:00' + abs(hashint4(-n)) % 480 * interval '1 min')
                       AT TIME ZONE 'America/New_York' AS ts
            FROM generate_series(1, 5000) AS n
        ) AS visits WHERE extract(isodow FROM ts) <= 5 AND ts::date <> '2025-03-19'
    """)
    make_twin(db, 1000)
    closed = "extract(hour FROM ts) NOT BETWEEN 9 AND 16 OR extract(isodow FROM ts) > 5 OR ts::date = '2025-03-19'"
    assert value(db, f"SELECT avg(({closed})::int) FROM twin") < 0.002
    visits = "SELECT count(*)::float8 / count(DISTINCT actor) FROM {}"
    assert value(db, visits.format("twin")) == pytest.approx(value(db, visits.format("real")), rel=0.1)  # fmt: skip


def test_one_huge_actor_neither_fills_the_sample_nor_changes_the_others(db):
    create_shop(db, users=600)
    create_shop(db, "crawled", users=600, heavy_user_visits=2000)
    summary = make_twin(db, 2000, "crawled", max_rows=5000)
    assert 350 < summary["actors"] < 600 and summary["events"] <= 5100
    found = likeness(db, "real", "twin", FUNNEL)
    assert max(found["lengths"], found["pauses"], found["sessions"]) <= 0.05
