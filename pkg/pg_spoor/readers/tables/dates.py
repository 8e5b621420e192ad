"""Reads a column of times in any usual format, and refuses to guess between two meanings."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import TIME, null_where
from pg_spoor.readers.records import Options
from pg_spoor.readers.time_columns import read_times, whole_hours
from pg_spoor.readers.times import (
    BAD_TIME,
    MONTH_NAMES,
    RepeatedHour,
    epoch_time,
    in_named_zone,
    in_zone,
)

TIME_FORMATS = ("dmy", "mdy", "ymd", "epoch", "excel")
ORDERS = ("dmy", "mdy", "ymd")
# A spreadsheet's 1.76723E+12 has lost hours, so a number with an exponent needs more digits.
NUMBER = re.compile(
    r"-?\d+(?:[.,]\d+)?|\d{1,3}(?:([,. '\xa0\u202f])\d{3})(?:\1\d{3})+"
    r"|\d[.,](?:\d{6,}[eE]\+?|\d+[eE])\d\d?"
)
COMPACT = re.compile(
    r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)"
    r"(?:((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})|((?:[01]\d|2[0-3])(?:[0-5]\d){2})[.,]?(\d{1,9}))?"
)
SAMPLED_NUMBERS = 10_000
NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?(?!\d)[,T]?(.*)")
ZONE = re.compile(r"(.*\d(?: ?[AP]M)?) ?(?:(?:UTC|GMT)(?=[-+]))?((?<=[CT])[-+][\d:]+|[A-Z]{3,5})")
# As JavaScript and Java write a zone's name after its offset, and as `date` places it.
ZONE_IN_WORDS = re.compile(r"(?:(?<=[-+]\d{4})|(?<=[-+]\d\d:\d\d)|(?<=Z)) ?(?:\(.*\)|\[.*])$")
ZONE_BEFORE_YEAR = re.compile(r"(?<=:\d\d) ([A-Z]{3,5}) (\d{4})$")
WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*\.?,? "
# The part of a time that may have its day or its month first.
DATE = rf"^'?(?:{WEEKDAY})?(?P<date>\d\d?[-/.] ?\d\d?[-/.] ?\d{{1,4}})"
CLOCK = re.compile(r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(.*)", re.I)
EXCEL_EPOCH = datetime(1899, 12, 30)
EXCEL_DAYS = (30_000, 60_000)  # 1982 to 2064
LONGEST = 100
MISSING = ("", "NULL", "null", "NA", "N/A", "\\N", "NaT")


class Dates:
    """`column` yields every time in the file; it is read only if one value is ambiguous.

    `settled` gains the choices that the times needed, which hold for the table's later files too.
    """

    def __init__(self, column: Callable[[], Iterable[pa.Array]], options: Options) -> None:
        self._column = column
        self._format = options.time_format
        self._zone = options.timezone
        self.settled = dict(options.settled)

    def read_column(self, texts: pa.Array, repeated_hour: RepeatedHour) -> pa.Array:
        """Null for what is no time. Arrow reads the standard formats by itself."""
        first = texts.drop_null()[:1].to_pylist()
        if first and "%" not in (self._format or ""):
            with suppress(ValueError):
                self.read(first[0])  # It makes the choices that such a time needs.
                return self._standard_times(texts, first[0])
        return read_times(whole_hours(texts), self.read, repeated_hour)

    def _standard_times(self, texts: pa.Array, first: str) -> pa.Array:
        """Raises ValueError unless all are epoch numbers, or ISO 8601 in UTC or with an offset."""
        if NUMBER.fullmatch(first) and self._numbers == "epoch":
            return _epoch_times(texts)
        if self._zone or datetime.fromisoformat(first).tzinfo:
            return _in_range(texts.cast(TIME))
        return _in_range(texts.cast(pa.timestamp("us")).cast(TIME))

    def read(self, text: str) -> datetime | None:
        """Raises ValueError for what is no time."""
        text = " ".join(text.split()).removeprefix("'")
        if text in MISSING:
            return None
        if len(text) > LONGEST:
            raise ValueError(BAD_TIME)
        try:
            return self._read(text)
        except ArithmeticError:
            raise ValueError(BAD_TIME) from None

    def _read(self, text: str) -> datetime:
        if self._format and "%" in self._format:
            with suppress(ValueError):
                return self._by_pattern(text, self._format)
        if weekday := re.match(WEEKDAY, text):
            return self._read(text[weekday.end() :])
        if NUMBER.fullmatch(text):
            return self._from_number(text)
        text = ZONE_IN_WORDS.sub("", text)
        with suppress(ValueError):
            return self._in_zone(datetime.fromisoformat(text))
        zone = None
        text = ZONE_BEFORE_YEAR.sub(r" \2 \1", text)
        if match := ZONE.fullmatch(text):
            text, zone = match.groups()
        match = NUMERIC_DATE.fullmatch(text)
        moment = self._from_numeric_date(match) if match else _from_words(text)
        return in_named_zone(moment, zone, self._zone) if zone else self._in_zone(moment)

    def _in_zone(self, moment: datetime) -> datetime:
        if not moment.tzinfo:
            self._settle("zone", str(self._zone or "UTC"), "--timezone")
        return in_zone(moment, self._zone)

    def _settle(self, what: str, choice: str, option: str) -> str:
        if (earlier := self.settled.setdefault(what, choice)) != choice:
            raise InputError(
                f"its times would be read as with {option} {choice}, which conflicts with the "
                f"table's earlier ones, read as with {option} {earlier}; if those were misread, "
                "empty the table with TRUNCATE, and otherwise keep this file apart with --source"
            )
        return choice

    def _by_pattern(self, text: str, pattern: str) -> datetime:
        moment = datetime.strptime(text, pattern)
        if (date := NUMERIC_DATE.match(text)) and len(date[1]) <= 2:
            order = "".join(re.findall("%([dmyY])", pattern)).lower()
            self._settle("order", order, "--time-format")
        return self._in_zone(moment)

    def _from_number(self, text: str) -> datetime:
        if self._numbers == "excel":
            since = timedelta(milliseconds=round(_number(text) * 86_400_000))
            return self._in_zone(EXCEL_EPOCH + since)
        if self._numbers == "epoch":
            return epoch_time(_number(text))
        if not (match := COMPACT.fullmatch(text)):
            raise ValueError(BAD_TIME)
        clock = f"{match[3]}.{match[4]}" if match[3] else match[2] or "00"
        return self._in_zone(datetime.fromisoformat(f"{match[1]}T{clock}"))

    def _from_numeric_date(self, match: re.Match[str]) -> datetime:
        first, mark, second, third, rest = match.groups()
        clock = _clock(rest)
        order = "ymd" if len(first) > 2 else self._order(mark, int(first) == int(second))
        part = dict(zip(order, (first, second, third), strict=True))
        year = part["y"] if len(part["y"]) > 2 else datetime.strptime(part["y"], "%y").year
        return datetime.fromisoformat(f"{year}-{part['m']:0>2}-{part['d']:0>2}T{clock}")

    def _order(self, mark: str, reads_either_way: bool) -> str:
        if self._format in ORDERS:
            return self._settle("order", self._format, "--time-format")
        orders = self._orders_shown
        if (earlier := self.settled.get("order")) and (
            earlier == "ymd" or orders <= {earlier, "ymd"}
        ):
            return earlier
        if earlier:
            return self._settle("order", min(orders - {earlier}), "--time-format")
        if "ymd" in orders:
            raise InputError(
                "its dates may have their year first or last; "
                "say which with --time-format ymd, dmy or mdy"
            )
        if len(orders) == 1 or (mark == "." and not orders):
            return self._settle("order", min(orders, default="dmy"), "--time-format")
        if reads_either_way:
            return "dmy"
        raise InputError(
            "its dates may have their day or their month first; "
            "say which with --time-format dmy or --time-format mdy"
        )

    @cached_property
    def _orders_shown(self) -> set[str]:
        """A number over 12 is no month, and a year changes less than a day does."""
        found = (pc.extract_regex(texts, DATE).flatten()[0] for texts in self._column())
        days = {day for texts in found for day in texts.drop_null().unique().to_pylist()}
        matches = filter(None, map(NUMERIC_DATE.match, days))
        dates = {match.group(1, 2, 3, 4) for match in matches if len(match[1]) <= 2}
        firsts, seconds, thirds = ([int(date[n]) for date in dates] or [0] for n in (0, 2, 3))
        orders = {
            "dmy" if first > 12 else "mdy"
            for first, second in zip(firsts, seconds, strict=True)
            if min(first, second) <= 12 < max(first, second) <= 31
        }
        if max(seconds) <= 12 and all(len("".join(date)) == 7 for date in dates):
            without_dots = any(date[1] != "." for date in dates)
            if max(firsts) - min(firsts) < max(thirds) - min(thirds) + without_dots:
                orders.add("ymd")
        return orders

    @cached_property
    def _numbers(self) -> str:
        """What most of the numbers are, so that a stray 0 changes nothing."""
        if self._format in ("epoch", "excel"):
            return self._settle("numbers", self._format, "--time-format")
        texts = chain.from_iterable(each.to_pylist() for each in self._column())
        numbers = filter(NUMBER.fullmatch, texts)
        meanings = Counter(map(_meaning, islice(numbers, SAMPLED_NUMBERS)))
        if len(meanings) > 1:
            del meanings["zero"]
        meaning = max(meanings, key=meanings.__getitem__, default="zero")
        if meaning in ("excel", "zero") and "numbers" in self.settled:
            return self.settled["numbers"]
        if meaning == "excel":
            raise InputError(
                "its times may be a spreadsheet's day numbers or seconds; "
                "say which with --time-format excel or --time-format epoch"
            )
        return "epoch" if meaning == "zero" else meaning


def _epoch_times(texts: pa.Array) -> pa.Array:
    """As `epoch_time` for each. Raises ValueError unless all are plain numbers."""
    numbers = texts.cast(pa.float64())
    size = pc.abs(numbers)
    if not pc.all(pc.less(size, 1e20)).as_py() or pc.match_substring(texts, "+").true_count:
        raise ValueError(BAD_TIME)
    scale = pa.scalar(1e-3)
    for limit, to_microseconds in ((1e17, 1.0), (1e14, 1e3), (1e11, 1e6)):
        scale = pc.if_else(pc.less(size, limit), to_microseconds, scale)
    return _in_range(pc.round(pc.multiply(numbers, scale)).cast(pa.int64(), safe=False).cast(TIME))


def _in_range(times: pa.Array) -> pa.Array:
    earliest, latest = (pa.scalar(each, TIME) for each in (datetime.min, datetime.max))
    return null_where(pc.or_(pc.less(times, earliest), pc.greater(times, latest)), times)


def _meaning(text: str) -> str:
    if COMPACT.fullmatch(text):
        return "compact"
    if not (number := _number(text)):
        return "zero"
    return "excel" if EXCEL_DAYS[0] <= number <= EXCEL_DAYS[1] else "epoch"


def _number(text: str) -> float:
    digits = re.sub(r"[^-\d]", "", text)
    is_grouped = len(text) - len(digits) > 1 and "e" not in text.lower()
    return float(digits if is_grouped else text.replace(",", "."))


def _clock(text: str) -> str:
    """A time of day, and any offset after it, as ISO 8601 spells them."""
    if not (match := CLOCK.fullmatch(text.strip() or "0:00")):
        raise ValueError(BAD_TIME)
    hour, minute, second, half, offset = match.groups()
    if half:
        hour = int(hour) % 12 + 12 * (half.lower() == "p")
    return f"{hour:0>2}:{minute}:{second or '00'}{offset}"


def _from_words(text: str) -> datetime:
    """dateutil fills in what a text leaves out, so two different fillings must agree."""
    from dateutil import parser  # It is slow to import, and seldom needed.

    text = re.sub(r"(?<=/\d{4}):", " ", text)
    # Without a month's name, it would guess the order of day and month.
    if not re.search(f"(?i){MONTH_NAMES}", text):
        raise ValueError(BAD_TIME)
    first, second = (
        parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=True, tzinfos=_offset_only)
        for n in (1, 3)
    )
    if first != second:
        raise ValueError(BAD_TIME)
    return first


def _offset_only(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(BAD_TIME)
    return offset
