import errno
import json
import resource
from pathlib import Path

import pytest

from pg_spoor.base.errors import SpoorError
from pg_spoor.report import folder


def write(out, text, *names):
    with folder.replacing(out) as draft:
        for name in ("report.html", *names):
            (draft / name).write_text(text)
        folder.write_summary(draft, {})


def contents(out):
    return {str(p.relative_to(out)): p.is_file() and p.read_text() for p in out.rglob("*")}


def test_a_report_replaces_all_of_the_earlier_one_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    write(out, "old", "suspects.csv")
    (out / "notes.txt").write_text("mine")
    (tmp_path / "outside").write_text("mine")
    listed = ["report.html", "suspects.csv", "summary.json", "../outside"]
    (out / "summary.json").write_text(json.dumps({folder.LISTING: listed}))
    write(out, "new", "sessions.csv")
    after = contents(out)
    del after["summary.json"]
    assert after == {"report.html": "new", "sessions.csv": "new", "notes.txt": "mine"}
    assert (tmp_path / "outside").exists()


def test_a_report_of_the_first_release_is_replaced(tmp_path):
    for name in ("report.html", "sessions.csv", "suspects.csv"):
        (tmp_path / name).write_text("old")
    (tmp_path / "summary.json").write_text('{"kind": "access log"}')
    write(tmp_path, "new")
    assert contents(tmp_path).keys() == {"report.html", "summary.json"}


@pytest.mark.parametrize("name", ["sessions.csv", "summary.json"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(SpoorError, match=f"{name} is not part of an earlier report"):
        write(tmp_path, "new", "sessions.csv")
    assert contents(tmp_path) == {name: "[1]"}


def test_a_failure_at_any_point_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    write(tmp_path, "old", "suspects.csv")
    before = contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for out in (tmp_path, tmp_path / "fresh"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                write(out, "new" * 1000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path) == before

    rename = Path.rename

    def failing(source, target):
        if next(countdown, None) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    for good_renames in range(6):
        countdown = iter(range(good_renames, -1, -1))
        with pytest.raises(OSError, match="No space"):
            write(tmp_path, "new", "sessions.csv")
        assert contents(tmp_path) == before
