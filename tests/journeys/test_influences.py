import psycopg
import pytest
from generated.events import Trials
from support import create_table

from pg_spoor.base.queries import call

SHOP = ["Product Viewed", "Add to Cart", "Checkout Started", "Purchase"]


def influences(db, source, steps="view pay buy", **options):
    steps = steps.split() if isinstance(steps, str) else steps
    return [
        tuple(round(each, 2) if isinstance(each, float) else each for each in row.values())
        for row in call(db, "funnel_influences", source=source, steps=steps, **options)
    ]


@pytest.mark.slow
def test_only_what_was_planted_is_found(db, copied):
    assert influences(db, copied("nothing_planted"), SHOP) == []
    assert [row[:3] for row in influences(db, copied("size_guide"), SHOP)] == [
        (4, ["Size Guide Opened"], True)
    ]
    assert influences(db, copied("invitations"), "signup upgrade") == [
        (2, ["invite_teammate"], True, 0.69, 0.11, 2993, 877)  # 7 signed up too late to tell.
    ]


def test_a_failure_late_in_the_funnel_lowers_the_chance_of_its_end(db, trails):
    """Those who are declined buy more often than all others (20% to 16%), but less than payers."""
    counts = {"view": 2000, "view pay buy": 400, "view pay": 100}
    counts |= {"view pay declined": 160, "view pay declined buy": 40}
    found = influences(db, trails(counts), "view pa* buy")
    assert found == [(3, ["declined"], False, 0.2, 0.8, 700, 200)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "counts",
    [
        {"view pay form buy": 200, "view pay form": 100, "view pay": 200},
        {"view pay redirect buy": 100, "view pay buy": 100, "view pay": 300},
        {"view pay spin ! buy": 150, "view pay spin": 30, "view pay buy": 50, "view pay": 300},
        {"view pay buy receipt": 150, "view pay buy": 50, "view pay": 300},
        {"view pay buy": 300, "view pay | reminder": 150, "view pay | reminder buy": 15}
        | {"view pay": 100, "view pay | buy": 10},
    ],
    ids=["needed", "enough", "at once", "afterwards", "for those who missed it"],
)
def test_what_belongs_to_a_step_is_no_advice(db, trails, counts):
    assert influences(db, trails(counts)) == []


def test_an_event_that_only_goes_with_the_cause_is_left_out_and_its_twin_is_named(db, trails):
    counts = {}
    for before, tried, bought in [("open close zoom", 200, 160), ("open close", 100, 80)]:
        counts |= {f"view {before} pay buy": bought, f"view {before} pay": tried - bought}
    for before, tried, bought in [("zoom", 50, 15), ("a", 150, 45), ("b", 150, 45), ("c", 99, 30)]:
        counts |= {f"view {before} pay buy": bought, f"view {before} pay": tried - bought}
    assert influences(db, trails(counts)) == [(3, ["close", "open"], True, 0.8, 0.3, 749, 300)]


def test_an_attempt_spans_visits_and_ends_with_the_next_or_with_its_time(db, trails):
    """The second visit's first step opens another attempt, but its purchase ends the first."""
    helped = {"view tip pay | view buy": 80, "view tip view pay": 20}
    data_go_on = {"view | | | leave": 1}
    source = trails(helped | {"view pay buy": 30, "view pay | view pay": 35} | data_go_on)
    assert influences(db, source) == [(3, ["tip"], True, 0.8, 0.3, 200, 100)]
    assert influences(db, source, within="1 hour") == [(3, ["tip"], False, 0, 0.3, 200, 100)]


def test_the_habits_of_a_few_actors_are_no_evidence(db, trails):
    regulars = {"view tip pay buy | " * 20: 3, "view pay | " * 20: 3}
    assert influences(db, trails(regulars | {"view pay buy": 20, "view pay": 20})) == []


def test_doing_more_of_everything_is_no_events_doing(db):
    rows = Trials(users=3000).rows()
    create_table(db, "events", "id int, actor text, ts timestamptz, event text", rows)
    assert influences(db, "events", Trials.FUNNEL) == []


def test_too_little_data_is_said_and_a_sample_is_bounded(db, trails):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    source = trails(
        {"view tip pay buy": 160, "view tip pay": 40, "view pay buy": 40, "view pay": 160}
    )
    ((*_, attempts, _),) = influences(db, source, max_journeys=150)
    assert attempts == 150
    assert notices[-1:] == [
        "too few of the 150 attempts took or missed step 2 (pay) to tell what helps it"
    ]
    with pytest.raises(psycopg.DataError, match="at least two"):
        influences(db, source, "view")
    db.execute("TRUNCATE events")
    assert influences(db, source) == []


def test_what_fires_at_the_instant_of_a_step_is_not_its_cause(db, trails):
    counts = {"view": 150, "view ping": 150, "view ping buy": 150, "view buy": 50}
    trails(counts | {"view buy ! ping": 100})
    db.execute("UPDATE events SET ts = floor(ts)")
    db.execute("CREATE TABLE no_ids AS SELECT actor, ts, event FROM events ORDER BY id")
    by_ids = influences(db, "events", "view buy")
    assert influences(db, "no_ids", "view buy") == by_ids == []
    db.execute("UPDATE events SET id = -id")
    assert influences(db, "events", "view buy", ties="step") == []


def test_on_a_coarse_clock_ids_that_follow_time_show_what_came_before_a_step(db, trails):
    trails({"view tip ! buy": 30, "view tip buy": 50, "view tip": 20, "view buy": 30, "view": 70})
    db.execute("UPDATE events SET ts = floor(ts) + 1000 * actor")
    assert influences(db, "events", "view buy", ties="step") == [
        (2, ["tip"], True, 0.8, 0.3, 199, 100)  # The last actor came too late to tell.
    ]


def test_a_new_feature_is_not_blamed_for_trials_that_are_still_running(db):
    """Of 20 who sign up each day, 8 upgrade in 10 to 14 days. The banner came two weeks ago."""
    db.execute("""
        CREATE TABLE events AS
        SELECT actor, date '2025-01-01' + (actor / 20 + days) AS ts, event
        FROM generate_series(0, 1199) AS actor, LATERAL (VALUES
            ('signup', 0, TRUE), ('banner', 0, actor / 20 >= 46),
            ('upgrade', 10 + actor / 20 % 5, actor % 5 < 2)) AS own (event, days, happens)
        WHERE happens AND actor / 20 + days < 60
    """)
    assert influences(db, "events", "signup upgrade") == []
