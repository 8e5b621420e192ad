"""Generates event traces whose sessions are known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Columns, Ints

EVENTS_PER_CHUNK = 100_000
MEAN_LOOP_PASSES = 4
# The events that are no step of a task. Steps are numbered after them and the preamble.
BEGIN, COMMIT, FIRST_PREAMBLE = 0, 1, 2


@dataclass(frozen=True)
class Shape:
    """The arguments of spoor.generate_sessions, with times in seconds."""

    actors: int
    kinds: int
    steps: int
    vocabulary: int
    preamble: int
    optional: float
    loops: float
    noise: float
    self_repeat: float
    transactions: bool
    gap: float
    think: float
    spread: float


@dataclass(frozen=True)
class Grammar:
    """A kind of task is a run of steps. A step is a run of events that may be left out or loop."""

    steps_of_kind: Ints
    events_of_step: Ints
    events: Ints
    chance: Array
    mean_passes: Array


def event_names(shape: Shape) -> list[str]:
    preamble = [f"preamble_{n + 1}" for n in range(shape.preamble)]
    return ["begin", "commit", *preamble, *(f"step_{n + 1}" for n in range(shape.vocabulary))]


def generate(sessions: int, shape: Shape, seed: int) -> Iterator[Columns]:
    """Yield whole sessions, a chunk at a time. Actors take turns."""
    rng = np.random.default_rng(seed % 2**64)
    grammar = _grammar(shape, rng)
    weights = 1 / np.arange(1, shape.kinds + 1)
    clocks = np.zeros(shape.actors)
    last_kind = np.full(shape.actors, -1)
    per_chunk = max(1, EVENTS_PER_CHUNK // (3 * shape.steps + shape.preamble))
    for done in range(0, sessions, per_chunk):
        numbers = np.arange(done, min(done + per_chunk, sessions))
        actors = numbers % shape.actors
        kinds = rng.choice(shape.kinds, len(numbers), p=weights / weights.sum())
        if shape.self_repeat:
            _repeat_first_kind(kinds, actors, last_kind, rng.random(len(kinds)) < shape.self_repeat)
        session, events = _expand(kinds, grammar, shape, rng)
        starts = np.r_[True, session[1:] != session[:-1]]
        pauses = np.where(starts, shape.think, shape.gap)
        pauses = pauses * rng.lognormal(0, shape.spread, len(events))
        yield {
            "actor": actors[session] + 1,
            "seconds": _advance(clocks, actors[session], pauses),
            "event": events,
            "session": numbers[session] + 1,
        }


def _grammar(shape: Shape, rng: np.random.Generator) -> Grammar:
    first_step = FIRST_PREAMBLE + shape.preamble
    bodies: list[list[int]] = []
    chance, mean_passes, steps_of_kind = [], [], []
    for _ in range(shape.kinds):
        steps = 1 + rng.poisson(shape.steps - 1)
        steps_of_kind.append(steps + 1)
        bodies.append(list(range(FIRST_PREAMBLE, first_step)))
        chance.append(1.0)
        mean_passes.append(1)
        for step in range(steps):
            loops = rng.random() < shape.loops
            size = rng.integers(1, 3) if loops or shape.transactions else 1
            body = (first_step + rng.integers(shape.vocabulary, size=size)).tolist()
            bodies.append([BEGIN, *body, COMMIT] if shape.transactions else body)
            chance.append(0.5 if step and rng.random() < shape.optional else 1.0)
            mean_passes.append(MEAN_LOOP_PASSES if loops else 1)
    return Grammar(
        np.array(steps_of_kind),
        np.array([len(body) for body in bodies]),
        np.array([event for body in bodies for event in body]),
        np.array(chance),
        np.array(mean_passes),
    )


def _repeat_first_kind(kinds: Array, actors: Array, last_kind: Array, repeats: Array) -> None:
    for n, actor in enumerate(actors):
        if last_kind[actor] == 0 and repeats[n]:
            kinds[n] = 0
        last_kind[actor] = kinds[n]


def _members(groups: Array, sizes: Ints) -> tuple[Ints, Ints]:
    """For groups laid end to end with these sizes: each chosen group's place, and its members."""
    chosen = sizes[groups]
    place = np.repeat(np.arange(len(groups)), chosen)
    shift = (np.cumsum(sizes) - sizes)[groups] - (np.cumsum(chosen) - chosen)
    return place, np.arange(len(place)) + shift[place]


def _expand(
    kinds: Array, grammar: Grammar, shape: Shape, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    session, steps = _members(kinds, grammar.steps_of_kind)
    kept = rng.random(len(steps)) < grammar.chance[steps]
    passes = kept * rng.geometric(1 / grammar.mean_passes[steps])
    place, members = _members(np.repeat(steps, passes), grammar.events_of_step)
    session, events = np.repeat(session, passes)[place], grammar.events[members]
    noisy = np.flatnonzero(rng.random(len(events)) < shape.noise)
    strays = FIRST_PREAMBLE + shape.preamble + rng.integers(shape.vocabulary, size=len(noisy))
    return np.insert(session, noisy, session[noisy]), np.insert(events, noisy, strays)


def _advance(clocks: Array, actors: Array, pauses: Array) -> Array:
    """Each event's time on its actor's clock, which is moved on."""
    order = np.argsort(actors, kind="stable")
    totals = np.bincount(actors, pauses, len(clocks))
    times = np.empty(len(pauses))
    times[order] = np.cumsum(pauses[order]) + (clocks - (np.cumsum(totals) - totals))[actors[order]]
    clocks += totals
    return times
