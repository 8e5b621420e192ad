"""The figures that the report shows about a table of events."""

from pg_spoor.report.parts import Part, Study


def gather(study: Study) -> Part:
    return Part({})
