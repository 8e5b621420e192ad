"""Times as servers write them, and their zones."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from pg_spoor.base.errors import InputError

MONTH_NAMES = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
MONTHS = {name: number for number, name in enumerate(MONTH_NAMES.split("|"), start=1)}
BAD_TIME = "the time is not valid"
OFFSET = re.compile(r"([-+])(\d\d?)(?::?([0-5]\d))?")
# How far out of order a server may write its lines.
JITTER = timedelta(minutes=2)
# Manila and Havana also use these two, on a small share of servers.
USUAL_ZONES = {"PST": "America/Los_Angeles", "CDT": "America/Chicago"}


def zone_named(name: str) -> tzinfo | None:
    """Also reads the name that str() gives a fixed offset, UTC+02:00."""
    offset = re.sub("^UTC(?=[-+])", "", name)
    try:
        return datetime.strptime(offset, "%z").tzinfo if offset[:1] in "+-" else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(f"{name!r} is no zone such as Europe/Berlin or +02:00") from None


def server_time(text: str, zone: tzinfo | None) -> datetime:
    """ISO 8601, perhaps with a zone's abbreviation, or an epoch. Raises ValueError."""
    if text.replace(".", "", 1).isdecimal():
        return epoch_time(float(text))
    clock, _, name = text.rpartition(" ")
    if clock and name[:1] and not name[0].isdigit():
        return in_named_zone(datetime.fromisoformat(clock), name, zone)
    return in_zone(datetime.fromisoformat(text), zone)


def epoch_time(number: float) -> datetime:
    """Seconds since 1970 or, past the year 5000, the milli-, micro- or nanoseconds that fit."""
    divisor = next((unit for unit in (1, 1e3, 1e6) if abs(number) < 1e11 * unit), 1e9)
    try:
        return datetime.fromtimestamp(number / divisor, UTC)
    except (OverflowError, OSError):
        raise ValueError(BAD_TIME) from None


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """In UTC. A time without a zone is taken to be in `zone`, or else in UTC.

    One in the hour that repeats when clocks go back stays in `zone`, for `RepeatedHour` to place.
    """
    try:
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=zone or UTC)
            if (
                isinstance(zone, ZoneInfo)
                and moment.replace(fold=1).timestamp() > moment.timestamp()
            ):
                return moment
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError(BAD_TIME) from None


class RepeatedHour:
    """Sees a file's times in order, and places those with two meanings so that the order holds."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._last: datetime | None = None
        self._direction = 1

    def place(self, moment: datetime) -> datetime:
        last = self._last
        if moment.tzinfo is self._zone and moment.tzinfo is not UTC:
            meanings = [moment.replace(fold=fold).astimezone(UTC) for fold in (0, 1)]
            steps = [(each - (last or each)) * self._direction for each in meanings]
            ranks = [(step < -JITTER, abs(step)) for step in steps]
            moment = meanings[ranks[1] < ranks[0]]
        elif last and abs(moment - last) > JITTER:
            self._direction = 1 if moment > last else -1
        self._last = moment
        return moment


def in_named_zone(moment: datetime, name: str, zone: tzinfo | None) -> datetime:
    return in_zone(moment, _named_zone(name, moment.date(), zone))


@lru_cache(maxsize=4096)
def _named_zone(name: str, day: date, zone: tzinfo | None) -> tzinfo:
    if name in ("UTC", "GMT", "Z"):
        return UTC
    if match := OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    preferred = [zone] if zone else []
    usual: list[tzinfo] = [ZoneInfo(USUAL_ZONES[name])] if name in USUAL_ZONES else []
    offsets = (
        _offsets(name, day, preferred)
        or _offsets(name, day, usual)
        or _offsets(name, day, _zones())
    )
    if len(offsets) > 1:
        meanings = " or ".join(str(timezone(offset)) for offset in sorted(offsets))
        raise InputError(
            f"the time zone {name} can mean {meanings}; "
            "name the zone with --timezone, as in Asia/Kolkata or America/Chicago"
        )
    if offsets:
        return timezone(offsets.pop())
    if zone:
        return zone
    raise ValueError("the time zone is unknown; name it with --timezone")


def _offsets(name: str, day: date, zones: list[tzinfo]) -> set[timedelta]:
    """What an abbreviation meant on that day or, failing that, in that year."""
    that_day = [datetime.combine(day, time.min), datetime.combine(day, time.max)]
    for moments in (that_day, [datetime(day.year, month, 15) for month in (1, 7)]):
        if found := {
            zone.utcoffset(moment) or timedelta()
            for zone in zones
            for moment in moments
            if zone.tzname(moment) == name
        }:
            return found
    return set()


@cache
def _zones() -> list[tzinfo]:
    return [ZoneInfo(name) for name in available_timezones()]
