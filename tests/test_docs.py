"""The docs' examples run, their links lead somewhere, and the reference is current."""

import re
import runpy

import pytest
from support import INPUTS, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The examples of each released page, without those that a later release has unchanged.
RELEASED = sorted(INPUTS.glob("released_docs/*/*.sql"))
NEXT_EXAMPLE = "-- next example\n"


def examples(page):
    return re.findall(r"(?ms)(?<!<!-- not run -->\n)^```sql\n(.*?)^```", page.read_text())


def scripts():
    """Each page's examples, today's and those that were released, and none twice."""
    found = {tuple(examples(page)): page.name for page in PAGES if examples(page)}
    for path in RELEASED:
        found.setdefault(
            tuple(path.read_text().split(NEXT_EXAMPLE)), f"{path.parent.name}/{path.stem}"
        )
    return [pytest.param(script, id=name) for script, name in found.items()]


@pytest.mark.slow
@pytest.mark.python
@pytest.mark.parametrize("script", scripts())
def test_sql_examples_of_every_release_run_in_order(db, script):
    for example in script:
        db.execute(example)


def test_links_lead_to_pages_and_headings_that_exist():
    for page in PAGES:
        for path, heading in re.findall(
            r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()
        ):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert heading in {
                    re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles
                }, page.name


@pytest.mark.embedded
def test_the_reference_is_what_the_comments_say(db):
    generator = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert generator["PAGE"].read_text() == generator["reference"](db), "run docs/make_reference.py"
