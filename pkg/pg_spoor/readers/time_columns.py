"""Reads a column of times in any format, with one call of a Python parser for each hour."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.readers.arrays import TEXT, TIME, null_if
from pg_spoor.readers.times import RepeatedHour

# The first time of day in a text. One after a sign is a zone's offset.
CLOCK = (
    r"^(?P<hour>(?:.*?[^-+\d:]|.*?\d{4}:)??\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?P<rest>\D.*|)$"
)


class Hours(NamedTuple):
    """Times as texts with their minutes and seconds set to zero, and what that takes away."""

    texts: pa.DictionaryArray
    offsets: pa.Array


def read_times(
    hours: Hours, parse: Callable[[str], datetime | None], repeated_hour: RepeatedHour
) -> pa.Array:
    """A text for which `parse` raises ValueError gives null."""

    def parsed(text: str) -> datetime | None:
        try:
            return parse(text)
        except ValueError:
            return None

    encoded, offsets = hours
    starts = list(map(parsed, encoded.dictionary.to_pylist()))
    if any(start and start.tzinfo is not UTC for start in starts):
        # In the hour that repeats, the order of the rows tells which time is meant.
        rows = zip(encoded.indices.to_pylist(), offsets.cast(pa.int64()).to_pylist(), strict=True)
        moments = (_later(None if hour is None else starts[hour], by) for hour, by in rows)
        return pa.array([each and repeated_hour.place(each) for each in moments], TIME)
    for start in filter(None, starts):
        repeated_hour.place(start)
    return pc.add(pa.array(starts, TIME).take(encoded.indices), offsets)


def whole_hours(texts: pa.Array) -> Hours:
    encoded = texts.dictionary_encode()
    hours, offsets = _whole_hours(encoded.dictionary)
    return Hours(hours.take(encoded.indices), offsets.take(encoded.indices))


def _whole_hours(texts: pa.Array) -> Hours:
    hour, minute, second, rest = _clock_parts(texts)
    zeros = pa.array([":00", ":00:00", ":00:00.0"]).take(
        pc.divide(pc.min_element_wise(pc.binary_length(second), 4), 2)
    )
    seconds = pc.add(
        pc.multiply(minute.cast(pa.float64()), 60),
        null_if(second, "").cast(pa.float64()).fill_null(0),
    )
    offsets = pc.round(pc.multiply(seconds.fill_null(0), 1e6)).cast(pa.int64())
    hours = pc.coalesce(pc.binary_join_element_wise(hour, zeros, rest, ""), texts)
    return Hours(hours.dictionary_encode(), offsets.cast(pa.duration("us")))


def _clock_parts(texts: pa.Array) -> list[pa.Array]:
    """The groups of CLOCK. Where all texts are laid out as the first, cutting them is faster."""
    first = texts[0].as_py() if len(texts) else ""
    if first.isascii() and (match := re.match(CLOCK, first)) and match["second"]:
        layout = [
            r"\d" if each.isdigit() else "[A-Za-z]" if each.isalpha() else rf"\x{ord(each):02x}"
            for each in first
        ]
        layout[match.start("minute")] = layout[match.start("second")] = "[0-5]"
        if not pc.match_substring_regex(texts, f"^{''.join(layout)}$").false_count:
            data = texts.cast(pa.binary())
            return [
                pc.binary_slice(data, *match.span(name)).cast(TEXT) for name in match.groupdict()
            ]
    return list(pc.extract_regex(texts, CLOCK).flatten())


def _later(start: datetime | None, microseconds: int) -> datetime | None:
    return start and start + timedelta(microseconds=microseconds)
