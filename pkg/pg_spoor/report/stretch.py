"""The stretch of time that --since and --until choose."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, rows
from pg_spoor.base.wording import counted
from pg_spoor.report.inputs import EVENTS, Input

AGO = re.compile(r"(\d{1,9}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
EXTENT = "SELECT min(ts) AS first, max(ts) AS last FROM {}"
TRIM = "DELETE FROM {} WHERE ts < %s::timestamptz OR ts >= %s::timestamptz"


@dataclass(frozen=True)
class Stretch:
    """From `since` up to, but not including, `until`. Either may be open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def read(cls, since: str | None, until: str | None, zone: tzinfo) -> "Stretch":
        stretch = cls(_moment("--since", since, zone), _moment("--until", until, zone))
        if stretch.since and stretch.until and stretch.since >= stretch.until:
            raise InputError(f"--since {since} is not before --until {until}")
        return stretch

    def __bool__(self) -> bool:
        return bool(self.since or self.until)

    def __str__(self) -> str:
        ends = {"since": self.since, "before": self.until}
        return " and ".join(f"{word} {end:%Y-%m-%d %H:%M %Z}" for word, end in ends.items() if end)

    def trim(self, conn: Connection, table: str) -> int:
        """Deletes a temporary table's rows at other times, and returns their number."""
        if not self:
            return 0
        deleted = conn.execute(TRIM.format(table), [self.since, self.until], prepare=False).rowcount
        conn.execute(f"ANALYZE {table} (id, ts)")
        return deleted

    def narrow(self, conn: Connection, given: Input) -> Input:
        if not self:
            return given
        (extent,) = rows(conn, EXTENT.format(EVENTS))
        if extent["first"] is None:
            raise InputError("--since and --until need times, and the events have none; see --ts")
        outside = self.trim(conn, EVENTS)
        if rows(conn, EXTENT.format(EVENTS))[0]["first"] is None:
            raise InputError(
                f"there is no event {self}; they run from {extent['first']:%Y-%m-%d %H:%M}"
                f" to {extent['last']:%Y-%m-%d %H:%M} UTC"
            )
        kept = given.events - outside
        return replace(
            given,
            events=kept,
            summary={**given.summary, "since": self.since, "until": self.until, "outside": outside},
            said=f"{given.said}\nKept the {counted(kept, 'event')} {self}.",
        )


ALL_TIME = Stretch()


def _moment(option: str, text: str | None, zone: tzinfo) -> datetime | None:
    if text is None:
        return None
    try:
        if ago := AGO.fullmatch(text.strip()):
            length = timedelta(**{UNITS[ago[2][0].lower()]: int(ago[1])})
            return (datetime.now(UTC) - length).astimezone(zone)
        moment = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise InputError(
            f"{option} {text!r} is no time such as 2026-03-01, '2026-03-01 14:30', 7d, 12h or 30m"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
