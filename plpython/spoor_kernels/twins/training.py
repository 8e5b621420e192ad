"""Learns the twin of an events table from nothing that fewer than five actors have."""

from collections.abc import Callable

import numpy as np

from spoor_kernels.arrays import Array, Bools, Columns, Ints, take
from spoor_kernels.baskets.synthetic.histogram import FEWEST_OWNERS, LEFT_OUT
from spoor_kernels.baskets.synthetic.timetable import Timetable, fit_timetable, microseconds
from spoor_kernels.errors import BadData
from spoor_kernels.twins import states
from spoor_kernels.twins.amounts import Amounts
from spoor_kernels.twins.contexts import Contexts, fit_contexts
from spoor_kernels.twins.memory import fit_memory
from spoor_kernels.twins.model import MOST_RARE_NAMES, RARE, Choice, EventTwin


def train(
    rows: Columns, names: Array, has_times: bool, tick: Callable[[], None]
) -> tuple[EventTwin, dict[str, int]]:
    """The twin, and counts of the rows that it has learnt.

    `rows` have actor, session, place (within the actor), seconds, utc_offset and event, which is a
    place in `names`.
    """
    rows = _in_sessions(rows)
    rows = _numbered(take(rows, rows["visit"] <= _reached_by_enough(rows, "visit")))
    rows = take(rows, rows["place"] <= _reached_by_enough(rows, "place"))
    tick()
    distinct = len(np.unique(rows["event"]))
    kept_names, rows["event"] = _common_events(rows, names)
    rows = _numbered(take(rows, rows["event"] != LEFT_OUT))
    rare_names = int(np.clip(distinct - len(kept_names) + 1, 1, MOST_RARE_NAMES))
    twin = _fit(rows, kept_names, rare_names, has_times, tick)
    return twin, {
        "events": len(rows["event"]),
        "actors": len(np.unique(rows["actor"])),
        "sessions": int((rows["place"] == 1).sum()),
        "names": len(kept_names) - (RARE in kept_names),
        "rare": int((rows["event"] == [*kept_names, RARE].index(RARE)).sum()),
    }


def _in_sessions(rows: Columns) -> Columns:
    """Actor by actor and session by session, even where an actor's sessions interleave."""
    rows = take(rows, np.lexsort((rows["place"], rows["session"], rows["actor"])))
    opens = _changes(rows["actor"]) | _changes(rows["session"])
    rows["session"] = rows["place"][opens][np.cumsum(opens) - 1]
    rows["actor"] = np.cumsum(_changes(rows["actor"])) - 1
    return _numbered(take(rows, np.lexsort((rows["session"], rows["actor"]))))


def _numbered(rows: Columns) -> Columns:
    """With each row's place in its session, and its session's among the actor's, from 1."""
    arrives = _changes(rows["actor"])
    opens = arrives | _changes(rows["session"])
    everything, sessions = np.arange(len(opens)), np.cumsum(opens)
    return rows | {
        "place": 1 + everything - np.maximum.accumulate(everything * opens),
        "visit": 1 + sessions - np.maximum.accumulate(sessions * arrives),
    }


def _changes(values: Ints) -> Bools:
    return np.append(True, values[1:] != values[:-1])


def _reached_by_enough(rows: Columns, count: str) -> int:
    most = np.sort(np.maximum.reduceat(rows[count], np.flatnonzero(_changes(rows["actor"]))))
    if len(most) < FEWEST_OWNERS:
        raise BadData(
            f"a twin needs the events of at least {FEWEST_OWNERS} actors, and found {len(most)}",
            "It keeps nothing that fewer have. Name their column with actor => ....",
        )
    return int(most[-FEWEST_OWNERS])


def _common_events(rows: Columns, names: Array) -> tuple[list[str], Ints]:
    """The names that enough actors have, and each row's place among them, or else LEFT_OUT.

    The other events become RARE, which needs enough actors like any other.
    """

    def count_actors(events: Ints) -> Ints:
        pairs = np.unique(rows["actor"] * (len(names) + 1) + events)
        return np.bincount(pairs % (len(names) + 1), minlength=len(names) + 1)

    def commonest(actors: Ints, most: int) -> Ints:
        return np.argsort(-actors, kind="stable")[: min((actors >= FEWEST_OWNERS).sum(), most)]

    common = commonest(count_actors(rows["event"]), states.MOST_EVENTS - 1)
    common = common[names[common] != RARE]
    events = np.where(np.isin(rows["event"], common), rows["event"], len(names))
    kept = commonest(count_actors(events), states.MOST_EVENTS)
    numbers = np.full(len(names) + 1, LEFT_OUT)
    numbers[kept] = np.arange(len(kept))
    return np.append(names, RARE)[kept].tolist(), numbers[events]


def _fit(
    rows: Columns, names: list[str], rare_names: int, has_times: bool, tick: Callable[[], None]
) -> EventTwin:
    events, actors, opens = rows["event"], rows["actor"], rows["place"] == 1
    arrives = opens & (rows["visit"] == 1)
    returns, goes_on = opens & ~arrives, ~opens
    events_left, sessions_left = _left(rows["place"], opens), _left(rows["visit"], arrives)
    waits = np.maximum(np.diff(microseconds(rows["seconds"]), prepend=0), 0)

    def timetable(chosen: Bools) -> Timetable:
        found = fit_timetable(rows["seconds"][chosen], rows["utc_offset"][chosen], actors[chosen])
        assert found is not None
        return found

    def contexts(known: Array, outcomes: Ints, chosen: Bools) -> Contexts:
        return fit_contexts(known, outcomes[chosen], actors[chosen], tick)

    def amounts(values: Ints, chosen: Bools) -> Amounts:
        return Amounts.fit(values[chosen], actors[chosen])

    def choice(known: Array, values: Ints, chosen: Bools) -> Choice:
        bins = amounts(values, chosen)
        return Choice(contexts(known, bins.bins_of(values), chosen), bins)

    starts = timetable(opens)
    first, last = starts.trend.edges[[0, -1]]
    pauses, absences = (amounts(waits, each).bins_of(waits) for each in (goes_on, returns))
    at_starts, at_events = states.replay(
        events,
        rows["place"],
        events_left,
        rows["visit"],
        sessions_left,
        np.where(opens, absences, pauses),
        (last - rows["seconds"]) / (last - first),
    )

    # Each choice sees the state as it is when the walk makes that choice.
    on_arrival, after_first = at_starts.compress(arrives[opens], 1), at_events.compress(opens, 1)
    on_arrival[[states.SESSIONS_LEFT, states.ACTIVITY]] = after_first[states.EVENTS_LEFT] = 0
    before_event, before_pause = (at_events.compress(x, 1) for x in (np.roll(goes_on, -1), goes_on))
    before_pause[states.LAST_PAUSE] = before_event[states.LAST_PAUSE]
    next_event = contexts(before_event, events, goes_on)
    return EventTwin(
        names,
        rare_names,
        has_times,
        timetable(arrives),
        starts,
        first_event=contexts(at_starts, events, opens),
        next_event=next_event,
        memory=fit_memory(next_event, before_event, events[goes_on], tick),
        returns=choice(on_arrival, sessions_left, arrives),
        length=choice(after_first, events_left, opens),
        pause=choice(before_pause, waits, goes_on),
        absence=choice(at_events.compress(np.roll(returns, -1), 1), waits, returns),
    )


def _left(counts: Ints, restarts: Bools) -> Ints:
    """How much further each count goes before it restarts."""
    return np.asarray(counts[np.roll(restarts, -1)][np.cumsum(restarts) - 1] - counts)
