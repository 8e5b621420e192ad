import gzip
import random
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest
from support import INPUTS, create_table


class Event(NamedTuple):
    id: int
    actor: str
    ts: int
    event: str
    device: str
    session: int


class Log(NamedTuple):
    """The usable events of each actor and of each session, in order."""

    actors: list[list[Event]]
    sessions: list[list[Event]]


@pytest.fixture
def log(db):
    """Tables `events` and `visits` in no order, with ties, repeats and NULLs in every column."""
    rng = random.Random(1)

    def or_null(given):
        return None if rng.random() < 0.03 else given

    events = []
    for number in rng.sample(range(1, 10_000), 900):
        actor, ts = rng.randrange(60), rng.randrange(24)
        parts = f"u{actor}", ts, rng.choice("aaabbcd"), rng.choice("xy"), 2 * actor + ts // 12
        events.append(Event(number, *map(or_null, parts)))
    columns = "id bigint, actor text, ts integer, event text, device text"
    create_table(db, "events", columns, [each[:5] for each in events])
    create_table(db, "visits", "id bigint, session bigint", [(e.id, e.session) for e in events])
    usable = [each for each in events if each.ts is not None and each.event]
    groups = defaultdict(list), defaultdict(list)
    for each in sorted(usable, key=lambda each: (each.ts, each.id)):
        for group, key in zip(groups, (each.actor, each.session), strict=True):
            if key is not None:
                group[key].append(each)
    return Log(*(list(group.values()) for group in groups))


@pytest.fixture
def copied(db):
    """Copies a file of inputs/event_reports into a table of its name, without ids."""

    def copied(name):
        db.execute(f"CREATE TABLE {name} (actor text, ts timestamptz, event text)")
        with db.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(gzip.decompress((INPUTS / f"event_reports/{name}.csv.gz").read_bytes()))
        return name

    return copied


@pytest.fixture
def trails(db):
    """Makes the table `events` from each actor's events, which are a minute apart.

    Among them, "|" is a day's pause, and "!" makes the next event follow at once.
    """

    def trails(counts):
        rows = []
        for actor, trail in enumerate(Counter(counts).elements()):
            seconds = 1e9
            for word in trail.split():
                seconds += {"|": 86400, "!": -59.9}.get(word, 60)
                rows += [(len(rows), actor, seconds, word)] if word not in "|!" else []
        db.execute("DROP TABLE IF EXISTS events")
        create_table(db, "events", "id int, actor int, ts float8, event text", rows)
        return "events"

    return trails
