"""Lays out one session's statements along its time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pg_spoor.base.queries import Row

FOLDED_FROM = 3
MOST_STEPS = 80
MOST_BARS = 60
WORK = ("read", "write", "other")


@dataclass
class Step:
    """A row of the picture. `bars` holds each call's left edge and width, in per cent."""

    templates: list[str] = field(default_factory=list)
    ms: float = 0
    bars: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Waterfall:
    steps: list[Step]
    hidden_steps: int
    elapsed_ms: float | None


def waterfall(calls: Sequence[Row], statements: Mapping[str, Row]) -> Waterfall:
    """A loop shares one row, and so does a run of transaction control and housekeeping."""
    repeats = Counter(call["event"] for call in calls)
    spans = _spans(calls)
    first = min(start for start, _ in spans)
    elapsed = max(end for _, end in spans) - first
    steps: dict[object, Step] = {}
    rows_of_work = 0
    for call, (start, end) in zip(calls, spans, strict=True):
        template = call["event"]
        if statements[template]["role"] in WORK:
            key = template if repeats[template] >= FOLDED_FROM else ("work", rows_of_work)
            rows_of_work += key not in steps
        else:
            key = ("before", rows_of_work)
        step = steps.setdefault(key, Step())
        step.templates.append(template)
        step.ms += call["duration_ms"] or 0
        if len(step.bars) < MOST_BARS:
            scale = 99 / (elapsed or 1)
            step.bars.append(((start - first) * scale, max((end - start) * scale, 0.6)))
    shown = list(steps.values())[:MOST_STEPS]
    return Waterfall(shown, len(steps) - len(shown), elapsed if calls[0]["ts"] else None)


def _spans(calls: Sequence[Row]) -> list[tuple[float, float]]:
    """Each call's start and end in milliseconds. Without times, calls follow each other."""
    spans, end = [], 0.0
    for call in calls:
        ms = call["duration_ms"] or 0
        end = 1000 * call["ts"].timestamp() if call["ts"] else end + (ms or 1)
        spans.append((end - ms, end))
    return spans
