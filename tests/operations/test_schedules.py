import random
from datetime import UTC, datetime, timedelta

import pytest
from cronsim import CronSim
from psycopg import errors

from pg_spoor.base.queries import value

NEXT = "SELECT spoor.next_run(%s, %s)"


def random_field(rng, low, high):
    first, last = sorted(rng.sample(range(low, high + 1), 2))
    step = rng.randint(2, 5)
    forms = ["*", "*", f"*/{step}", first, f"{first}-{last}", f"{first}-{last}/{step}"]
    return rng.choice([*forms, f"{last},{first}"])


def test_next_runs_match_an_independent_cron_library(db):
    db.execute("SET timezone = 'Asia/Kathmandu'")
    rng = random.Random(0)
    limits = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 7)]
    schedules = [" ".join(str(random_field(rng, *each)) for each in limits) for _ in range(300)]
    for schedule in [*schedules, "0 0 29 feb *", "5 4 * JAN-mar Sun", "0 0 13 * fri"]:
        after = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**8))
        assert value(db, NEXT, [schedule, after]) == next(CronSim(schedule, after)), schedule


def test_a_run_that_is_due_this_instant_is_not_the_next(db):
    midnight = datetime(2024, 2, 28, tzinfo=UTC)
    assert value(db, NEXT, ["@daily", midnight]) == midnight + timedelta(days=1)


def test_bad_schedules_are_refused(db):
    minutes = ["60", "5-1", "*/0", "1,", "5/2", "1*", "*1", "x", "-1", "9" * 30]
    others = [None, "", "* * * *", "* * * * * *", "@reboot", "0 0 30 2 *", "0 0 0 * *"]
    for schedule in [*(f"{each} * * * *" for each in minutes), *others]:
        with pytest.raises(errors.InvalidParameterValue, match=r"cron|never"):
            value(db, "SELECT spoor.next_run(%s)", [schedule])


def test_a_step_beyond_its_field_is_handed_to_pg_cron_in_a_form_that_it_takes(db):
    for given, handed in [
        ("*/60 */24 * * *", "0 0 * * *"),
        ("5-20/90,30 */23 */40 */13 mon", "5,30 */23 */31 1 mon"),
        ("0 0 13 * */8", "0 0 13 * */7"),
    ]:
        assert value(db, "SELECT spoor._pg_cron_schedule(%s)", [given]) == handed
        assert value(db, NEXT, [given, "2024-01-01"]) == value(db, NEXT, [handed, "2024-01-01"])


def test_a_schedule_follows_the_clock_of_its_time_zone(db):
    for after, due in [
        ("2024-01-10 00:00Z", "2024-01-10 01:30Z"),
        ("2024-03-30 12:00Z", "2024-04-01 00:30Z"),  # On 31 March the clock skips 02:30.
        ("2024-10-26 12:00Z", "2024-10-27 00:30Z"),  # On 27 October it shows it twice.
        ("2024-10-27 00:30Z", "2024-10-27 01:30Z"),
    ]:
        query = "SELECT spoor._next_run('30 2 * * *', %s, 'Europe/Berlin')"
        assert value(db, query, [after]) == datetime.fromisoformat(due)
