from dataclasses import replace

import pytest
from generated import Shop
from generated.events import FUNNEL, PLANTED
from support import create_table

from pg_spoor.base.queries import call

WITH_FUNNEL = ("--funnel", ",".join(FUNNEL))


def own_table(db, shop, name="events"):
    create_table(db, name, "id bigint, actor text, ts timestamptz, event text", shop.rows())
    return name


def reached(steps):
    return [step["reached"] for step in steps]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "activity_spread"), [(0, 0), (1, 1.5)])
def test_nothing_from_nothing(db, analyze, seed, activity_spread):
    table = own_table(db, Shop(seed=seed, users=1500, activity_spread=activity_spread))
    assert call(db, "funnel_influences", source=table, steps=FUNNEL) == []
    assert analyze("--table", table, *WITH_FUNNEL)["influences"] == []


@pytest.mark.slow
def test_planted_is_first(db, analyze):
    table = own_table(db, Shop(seed=2, users=2500, effect=0.3))
    in_sql = call(db, "funnel_influences", source=table, steps=FUNNEL)
    for influences in (in_sql, analyze("--table", table, *WITH_FUNNEL)["influences"]):
        assert (influences[0]["events"], influences[0]["raises"]) == ([PLANTED], True)


@pytest.mark.slow
def test_one_answer(db, analyze, run, saved):
    def figures(*source):
        summary = analyze(*source, *WITH_FUNNEL)
        parts = ("events", "sessions", "segment_list", "retention", "influences", "funnel")
        return [summary[part] for part in parts]

    shop = Shop(seed=3, effect=0.5)
    file = saved(shop)
    run("load", file, "--table", "loaded")
    expected = figures(file)
    assert reached(expected[-1]) == shop.funnel_counts()
    assert figures("--table", "loaded") == expected
    assert figures("--table", own_table(db, replace(shop, newest_first=True))) == expected
    assert figures(saved(replace(shop, newest_first=True))) == expected
    assert reached(call(db, "funnel", source="events", steps=FUNNEL)) == shop.funnel_counts()


@pytest.mark.slow
@pytest.mark.parametrize("pace", [0.1, 1, 10])
def test_any_pace(db, pace):
    shop = Shop(seed=4, pace=pace)
    (found,) = call(db, "sessionize", source=own_table(db, shop), output="found")
    visits = len({event.session for event in shop.events})
    assert found["sessions"] == pytest.approx(visits, rel=0.01)


def test_bystanders(db):
    def sessions(name, shop):
        call(db, "sessionize", source=own_table(db, shop, name), output=f"{name}_sessions")
        query = f"""SELECT actor, min(ts), count(*) FROM {name} JOIN {name}_sessions USING (id)
                    WHERE actor <> 'user--1' GROUP BY actor, session"""
        return set(db.execute(query))

    shop = Shop(seed=5)
    assert sessions("beside", replace(shop, heavy_user_visits=300)) == sessions("alone", shop)


def test_missing_rows(db, analyze):
    shop = Shop(seed=6)
    db.execute(f"UPDATE {own_table(db, shop)} SET ts = NULL WHERE id % 10 = 0")
    assert analyze("--table", "events")["unusable"] == len(shop.events) // 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [{"padding": 9000, "users": 100}, {"names": 20_000}, {"heavy_user_visits": 2000}],
    ids=["long names", "many names", "one huge actor"],
)
def test_any_width(db, analyze, shape):
    shop = Shop(seed=7, **shape)
    table = own_table(db, shop)
    assert reached(call(db, "funnel", source=table, steps=FUNNEL)) == shop.funnel_counts()
    call(db, "sessionize", source=table, output="found")
    assert call(db, "paths", source=table, sessions="found")
    assert reached(analyze("--table", table, *WITH_FUNNEL)["funnel"]) == shop.funnel_counts()
