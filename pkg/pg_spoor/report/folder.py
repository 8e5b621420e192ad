"""Replaces the report in a folder as a whole or not at all, and leaves other files alone."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pg_spoor.base.errors import SpoorError

SUMMARY = "summary.json"
# The key of the summary that lists the report's files.
LISTING = "report_files"


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yields an empty draft folder, whose files take the earlier report's place at the end.

    The draft is inside `out`, so that taking their place needs only renames, and no room.
    """
    _refuse_to_overwrite(out, ["report.html", SUMMARY])
    with ExitStack() as on_failure:
        if not out.exists():
            out.mkdir(parents=True)
            on_failure.callback(_remove_if_empty, out)
        with tempfile.TemporaryDirectory(prefix=".spoor-", dir=out) as scratch:
            draft, earlier = Path(scratch, "draft"), Path(scratch, "earlier")
            draft.mkdir()
            earlier.mkdir()
            yield draft
            _swap(out, draft, earlier)
        on_failure.pop_all()


def write_summary(draft: Path, summary: dict[str, Any]) -> None:
    """Call it last: it lists the draft's files, which the next report may then replace."""
    names = sorted({SUMMARY, *(file.name for file in draft.iterdir())})
    text = json.dumps(summary | {LISTING: names}, indent=2, default=str)
    (draft / SUMMARY).write_text(text + "\n", encoding="utf-8")


def _swap(out: Path, draft: Path, earlier: Path) -> None:
    names = sorted(file.name for file in draft.iterdir())
    for name in names:
        # Some file systems report a full disk only now.
        with (draft / name).open("rb+") as file:
            os.fsync(file.fileno())
    _refuse_to_overwrite(out, names)
    moves = [(out / name, earlier / name) for name in _report_files(out)]
    moves += [(draft / name, out / name) for name in names]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)
            source.rename(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not os.path.lexists(source):
        target.rename(source)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _report_files(out: Path) -> set[str]:
    """The files of the report that is in `out`, as its summary lists them."""
    try:
        summary = json.loads((out / SUMMARY).read_bytes())
        listed = set(summary[LISTING]) if LISTING in summary else _unlisted_files(summary)
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    return listed & {file.name for file in out.iterdir() if file.is_file()}


def _unlisted_files(summary: dict[str, Any]) -> set[str]:
    """The summaries of version 0.1.0 have no list. Without this, users could not renew those."""
    extras = {"query log": [], "event table": [], "access log": ["suspects.csv"]}
    return {"report.html", "sessions.csv", SUMMARY, *extras[summary["kind"]]}


def _refuse_to_overwrite(out: Path, names: Iterable[str]) -> None:
    for name in sorted(set(names) - _report_files(out)):
        if os.path.lexists(out / name):
            raise SpoorError(
                f"{out / name} is not part of an earlier report, and would be overwritten;"
                " move it, or name another folder with --out"
            )
