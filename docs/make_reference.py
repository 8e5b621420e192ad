"""Writes docs/reference.md from the comments on the installed functions and views."""

import re
import textwrap
from pathlib import Path

from pg_spoor.base.queries import Connection, rows
from pg_spoor.installation.routines import declarations
from pg_spoor.server.connections import connect

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# SQL reference

Everything is in the schema `spoor`; `\\df+ spoor.*` shows the same text in psql.
This page is generated from the comments by `python docs/make_reference.py`.
"""
TOPICS = {
    "start": "Start with the twelve that matter most",
    "query logs": "Speed an application up",
    "bots": "Find and block bots",
    "journeys": "Study journeys",
    "sessions": "Find and keep sessions",
    "classify": "Classify rows",
    "related": "Find what goes together or comes next",
    "baskets": "Describe baskets",
    "synthetic": "Generate data",
    "logs": "Work with loaded logs",
    "models": "Watch and manage models",
    "jobs": "Run jobs",
    "administer": "Administer",
}
OBJECTS = r"""
SELECT proname::text AS name, obj_description(oid, 'pg_proc') AS comment,
       pg_get_function_arguments(oid) AS arguments, pg_get_function_result(oid) AS result
FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace AND proname NOT LIKE '\_%'
UNION ALL
SELECT relname::text, obj_description(c.oid, 'pg_class'), NULL,
       string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE relnamespace = 'spoor'::regnamespace AND relkind = 'v' AND relname NOT LIKE '\_%'
GROUP BY c.oid
"""


def reference(conn: Connection) -> str:
    objects = sorted(rows(conn, OBJECTS), key=lambda row: row["arguments"] or "")
    topics = {
        title: [name for name, declared in declarations().items() if declared["topic"] == topic]
        for topic, title in TOPICS.items()
    }
    contents = "".join(
        f"| {title} | {', '.join(f'[{name}](#{name})' for name in names)} |\n"
        for title, names in topics.items()
    )
    parts = [HEAD, f"| To | Use |\n|---|---|\n{contents}"]
    for title, names in topics.items():
        parts.append(f"## {title}\n")
        for name in names:
            parts.append(f"### {name}\n")
            for row in (row for row in objects if row["name"] == name):
                comment = row["comment"].replace("<", "&lt;").replace("*", r"\*")
                parts += [f"```\n{_signature(**row)}\n```\n", comment + "\n"]
    return "\n".join(parts)


def _signature(name: str, arguments: str | None, result: str, comment: str) -> str:
    if arguments is None:
        return _wrapped(f"VIEW {name}({result})")
    return _wrapped(f"{name}({arguments})") + "\n" + _wrapped(f"RETURNS {result}")


def _wrapped(text: str) -> str:
    """Breaks only after commas, and leaves out the casts on defaults."""
    text = re.sub(r"(DEFAULT (?:NULL|'[^']*'))::[a-z ]+(\[\])?", r"\1", text)
    text = text.replace("timestamp with time zone", "timestamptz").replace(
        "double precision", "float8"
    )
    glued = text.replace(" ", "\0").replace(",\0", ", ")
    lines = textwrap.fill(glued, 100, subsequent_indent="    ", break_on_hyphens=False)
    return lines.replace("\0", " ")


if __name__ == "__main__":
    with connect() as connection:
        PAGE.write_text(reference(connection), encoding="utf-8")
