"""The generators behind spoor._chunks. Each yields chunks of rows as one array literal a column."""

import importlib
import json
from collections.abc import Iterator

from spoor_kernels.bridge import Database

ROUTINES = {
    "generate_sessions": ("sessions.routines", "generate"),
    "generate_quest": ("baskets.synthetic.generating", "quest_rows"),
    "quest_patterns": ("baskets.synthetic.generating", "quest_patterns"),
    "generate_nbd": ("baskets.synthetic.generating", "nbd_rows"),
    "nbd_items": ("baskets.synthetic.generating", "nbd_items"),
    "generate_baskets": ("baskets.synthetic.generating", "twin_rows"),
    "generate_basket_details": ("baskets.synthetic.generating", "detailed_twin_rows"),
    "generate_events": ("twins.routines", "generate"),
}


def chunks(db: Database, generator: str, arguments: str) -> Iterator[list[str]]:
    """Each routine has its arguments checked, since any role can call this with any."""
    module, routine = ROUTINES[generator]
    run = getattr(importlib.import_module(f"spoor_kernels.{module}"), routine)
    for chunk in run(db, json.loads(arguments)):
        db.tick()
        yield chunk
