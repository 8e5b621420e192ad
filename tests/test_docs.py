"""The docs' examples run, their links lead somewhere, and the reference is current."""

import re
import runpy

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"(?ms)(?<!<!-- not run -->\n)^```sql\n(.*?)^```", page.read_text())


@pytest.mark.python
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_sql_examples_run_in_order(db, page):
    for example in examples(page):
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
