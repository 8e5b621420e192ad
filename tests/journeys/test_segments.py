import random
from collections import Counter

from pg_spoor.base.queries import call


def segments(db, source, **options):
    call(db, "sessionize", source=source, output="visits", timeout="30 min", replace=True)
    found = call(db, "session_segments", source=source, sessions="visits", **options)
    return Counter(row["name"] for row in found)


def test_five_kinds_are_five_segments_among_500_names(db, copied):
    found = segments(db, copied("long_names"))
    areas = [{part.split(" > ")[1] for part in name.split(", ")} for name in found]
    assert sorted(map(list, areas)) == [
        [each] for each in ("Billing", "Integrations", "Reports", "Security", "Team")
    ]


def test_segments_are_named_for_steps_and_topics_and_not_for_what_is_everywhere(db, trails):
    kinds = {"": 300, "search": 200, "video": 100, "item": 300, "item cart": 120}
    kinds |= {"item cart checkout": 50, "item cart checkout purchase": 30}
    rng = random.Random(0)
    noise = [" scroll", " engaged", " scroll engaged", ""]
    source = trails([f"page {own}{rng.choice(noise)}" for own in Counter(kinds).elements()])
    topics = {"search": 200, "video": 100}
    assert segments(db, source) == topics | {
        "Stops before cart": 300,
        "item": 300,
        "Stops at cart": 120,
        "Stops at checkout": 50,
        "Reaches purchase": 30,
    }
    assert segments(db, source, steps=["page", "item", "check*"]) == topics | {
        "Stops before item": 300,
        "Stops at item": 420,
        "Reaches check*": 80,
    }


def test_events_at_random_make_one_segment_and_no_events_none(db, trails):
    rng = random.Random(0)
    source = trails([" ".join(f"e{rng.randrange(200)}" for _ in range(7)) for _ in range(800)])
    assert segments(db, source) == {"Nothing distinctive": 800}
    db.execute("TRUNCATE events")
    assert call(db, "session_segments", source=source, sessions="visits") == []


def test_what_is_left_over_is_not_named_for_an_event_that_few_of_it_have(db, trails):
    source = trails({"page": 385, "page refund": 15, "page item": 400, "page item buy": 200})
    assert segments(db, source, steps=["item", "buy"])["Stops before item"] == 400


def test_those_who_stop_at_a_common_first_step_are_apart_from_those_who_never_take_it(db, trails):
    source = trails({"home": 40, "home view": 170, "home view buy": 190})
    expected = {"Stops before view": 40, "Stops at view": 170, "Reaches buy": 190}
    assert segments(db, source, steps=["view", "buy"]) == expected
