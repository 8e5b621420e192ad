"""The figures that the report shows about a table of events."""

from dataclasses import asdict

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row, value
from pg_spoor.report.events import cohorts, flow, funnel, journeys, segments, sessions
from pg_spoor.report.events.labels import Labels
from pg_spoor.report.parts import Part, Study

COMMON_NAMES = "SELECT array_agg(event) FROM {} WHERE code <= 500"
SEGMENT_FIGURES = ("segment", "name", "step", "events", "sessions", "share")


def gather(study: Study) -> Part:
    _check_choices(study)
    definition = journeys.define_funnel(study)
    headline, doubt = sessions.find(study)
    say("Following the journeys")
    asked = funnel.gather(study, definition) if definition else None
    trails = journeys.read_trails(study)
    found = segments.gather(study, trails, definition)
    grid = cohorts.gather(study) if study.has_times else None
    figures = journeys.session_figures(study, trails)
    if asked and figures["overview"]["actors"] == 1 and (column := study.choices.get("session")):
        doubt = (
            "The funnel counts actors, and all the events have the same one. To count each"
            f" {column} instead, give --actor {column}."
        )
    facts = {
        **figures,
        "funnel": asked,
        "shown": {"groups": funnel.GROUPS_SHOWN, "influences": funnel.INFLUENCES_SHOWN},
        "flow": flow.gather(study, trails),
        "segments": found.rows,
        "retention": grid,
        "label": Labels(value(study.conn, COMMON_NAMES.format(trails.vocabulary))),
    }
    summary: Row = {
        "doubt": doubt,
        **(asked.summary() if asked else {}),
        "segments": len(found.rows),
        "segment_list": [{key: row[key] for key in SEGMENT_FIGURES} for row in found.rows],
        "retention": asdict(grid) if grid else None,
    }
    return Part(facts, summary, asked.lines() if asked else [], found.session_rows, headline)


def _check_choices(study: Study) -> None:
    for option in ("within", "by"):
        if option in study.choices and "funnel" not in study.choices:
            raise InputError(f"--{option} needs --funnel")
    if "period" in study.choices and not study.has_times:
        raise InputError("--period needs times, and the events have none; see --ts")
