"""Tables that earlier releases loaded, and the version of the templates."""

import gzip
import json
import subprocess
import zlib

import pytest
from log_samples import hit
from released_loads import FILES, LINES
from support import INPUTS, column

from pg_spoor.installation import installer
from pg_spoor.loader import load
from pg_spoor.loader.retemplating import VERSIONS
from pg_spoor.loader.templates import template_call
from pg_spoor.readers.records import Layout, Options

# For each kind of template: its version, and a checksum of what it gives for the known texts.
KNOWN = {
    "auto": (3, 1419973774),
    "path": (2, 1062310864),
    "postgresql": (2, 2243896693),
    "mysql": (2, 1931823183),
    "sqlserver": (2, 261030620),
}


def test_templates_that_change_get_a_new_version(db):
    """If this fails, raise that number in VERSIONS, and then put both new values here."""
    cases = map(json.loads, (INPUTS / "known_templates.jsonl").read_text().splitlines())
    texts, found = list(cases), {}
    for kind in KNOWN:
        call = template_call(Layout("", {}, kind), []).as_string(db)
        templates = column(db, f"SELECT {call} FROM unnest(%s::text[]) AS t", [texts])
        found[kind] = VERSIONS[kind], zlib.crc32(json.dumps(templates).encode())
    assert found == KNOWN


@pytest.fixture
def upgraded(bare_db, server, tmp_path):
    """Restores a release's database, runs some SQL in it and upgrades it. Then it loads texts."""

    def restore(release, script):
        dump = gzip.decompress((INPUTS / f"formats/{release}.sql.gz").read_bytes())
        psql = [server.programs / "psql", "-X1", "-vON_ERROR_STOP=1", "-f-"]
        conninfo = server.conninfo(bare_db.info.dbname)
        subprocess.run([*psql, conninfo], input=dump + script.encode(), check=True, capture_output=True)  # fmt: skip
        installer.install(bare_db, sql_only=True)
        return put

    def put(text, table):
        (tmp_path / "log").write_text(text)
        return load(bare_db, [tmp_path / "log"], table, Options()).events

    return restore


@pytest.mark.slow
@pytest.mark.superuser
def test_pruned_rows_stay_away_and_edited_events_stay(bare_db, upgraded):
    loads = (INPUTS / "formats/0.2.1-loads.sql").read_text()
    changes = "".join(
        f"DELETE FROM public.{table} WHERE id < 3;"
        f"UPDATE public.{table} SET event = 'post' WHERE id = 3;"
        for table in FILES
    )
    edit = "UPDATE public.clicks SET event = lower(event) WHERE id = 5;"
    put = upgraded("0.2.1", f"DELETE FROM spoor._loads; {loads} {changes} {edit}")
    for table, text in FILES.items():
        added = [put(text(lines), table) for lines in (LINES, LINES + 4, LINES + 4, LINES + 6)]
        assert added == ([0, 2, 0, 1] if table == "statements" else [0, 4, 0, 2]), table
        assert column(bare_db, f"SELECT event FROM {table} WHERE id = 3") == ["post"]
    assert column(bare_db, "SELECT duration_ms FROM statements ORDER BY id") == [5] * 6 + [None]
    assert column(bare_db, "SELECT DISTINCT actor FROM statements") == ["41"]
    assert column(bare_db, "SELECT count(started_at) FROM visits") == [0]
    events = column(bare_db, "SELECT event FROM clicks WHERE id IN (4, 5) ORDER BY id")
    assert events == ["Select 'Pro' plan", "add to cart"]
    header, *rows = FILES["clicks"](LINES + 7).splitlines(keepends=True)
    assert put("".join([header, *rows[::-1]]), "clicks") == 1
    assert put("actor,event\nann,e2\nann,e0\nann,e1\n", "steps") == 3


@pytest.mark.slow
@pytest.mark.superuser
def test_a_table_of_the_first_release_keeps_its_rules_and_takes_todays_templates(bare_db, upgraded):
    put = upgraded(
        "0.1.0",
        "UPDATE public.hits SET path = '/blog/one', event = '/blog/{slug}' WHERE id = 1;"
        "UPDATE public.hits SET path = '/orders/17', event = '/orders/17' WHERE id = 2;",
    )
    assert put("".join(map(hit, range(50))) + hit(50, "/blog/two"), "hits") == 1
    events = column(bare_db, "SELECT event FROM hits WHERE id IN (1, 2, 51) ORDER BY id")
    assert events == ["/blog/{slug}", "/orders/{id}", "/blog/{slug}"]
