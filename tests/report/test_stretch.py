from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import INPUTS, create_table

from pg_spoor.base.errors import InputError
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.report.stretch import Stretch

BY_TIMEOUT = {"timeout": "30 minutes"}


def test_a_time_is_in_the_users_zone_or_so_long_ago():
    tokyo = Stretch.read("2025-03-01", "2025-03-02T00:00Z", ZoneInfo("Asia/Tokyo"))
    assert tokyo == Stretch(datetime(2025, 2, 28, 15, tzinfo=UTC), datetime(2025, 3, 2, tzinfo=UTC))
    for text, hours in {"7d": 168, "2 weeks": 336, "12h": 12, "30m": 0.5}.items():
        ago = datetime.now(UTC) - Stretch.read(text, None, UTC).since
        assert ago / timedelta(hours=1) == pytest.approx(hours, abs=0.1)
    for since, until in [("soon", None), ("999999999w", None), ("1d", "2d")]:
        with pytest.raises(InputError, match="--since"):
            Stretch.read(since, until, UTC)


def test_a_log_keeps_its_events_from_since_to_before_until(db, tmp_path):
    """The log has an event each second from 10:00:00 to 10:00:10."""
    log = [INPUTS / "odd_access.log"]
    start = datetime.strptime(log[0].read_text(errors="replace").split("[")[1][:11], "%d/%b/%Y")
    stretch = Stretch.read(f"{start:%F} 10:00:02", f"{start:%F} 10:00:06", UTC)
    summary = analyze(db, log, tmp_path, Options(), BY_TIMEOUT, stretch=stretch).summary
    assert (summary["events"], summary["outside"]) == (4, 7)
    assert "--until: 7 requests" in (tmp_path / "report.html").read_text()


def test_a_stretch_without_events_says_where_they_are(db, tmp_path):
    create_table(db, "t", "id int, actor int, ts timestamptz, event text", [(1, 1, None, "a")])
    lately = Stretch.read("7d", None, UTC)
    with pytest.raises(InputError, match="need times"):
        analyze(db, "t", tmp_path, Options(), BY_TIMEOUT, stretch=lately)
    db.execute("UPDATE t SET ts = '2020-01-02 03:04Z'")
    with pytest.raises(InputError, match=r"no event since .* from 2020-01-02 03:04"):
        analyze(db, "t", tmp_path, Options(), BY_TIMEOUT, stretch=lately)
