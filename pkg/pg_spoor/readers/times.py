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
# Manila and Havana also use these two, on a small share of servers.
USUAL_ZONES = {"PST": "America/Los_Angeles", "CDT": "America/Chicago"}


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
    """In UTC. A time without a zone is taken to be in `zone`, or else in UTC."""
    try:
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC)).astimezone(UTC)
    except OverflowError:
        raise ValueError(BAD_TIME) from None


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
