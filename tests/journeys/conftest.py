import random
from collections import defaultdict
from typing import NamedTuple

import pytest
from support import create_table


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
