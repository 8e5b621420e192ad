"""Writes sql/bots/data from the packages crawler-user-agents and is-bot. Upgrade them first."""

import json
import re
from importlib import metadata
from pathlib import Path

from crawleruseragents import CRAWLER_USER_AGENTS_DATA
from is_bot import Bots

DATA = Path(__file__).parent.parent / "sql/bots/data"


def for_postgresql(pattern):
    r"""PostgreSQL spells a word boundary \y, and refuses a hyphen after a class, as in [\d-.]."""
    return re.sub(r"(\\[dws])-", r"\1\\-", pattern).replace(r"\b", r"\y")


def write(name, content):
    (DATA / name).write_text(json.dumps(content, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    tags = {each["pattern"]: each.get("tags", [None])[0] for each in CRAWLER_USER_AGENTS_DATA}
    write("listed_agents.json", tags)
    write("tool_agents.json", sorted(map(for_postgresql, Bots().patterns)))
    (licence,) = (each for each in metadata.files("crawler-user-agents") if each.name == "LICENSE")
    (DATA / "listed_agents.LICENSE").write_text(licence.read_text())
