"""A model as JSON. What is read back is checked, since the search checks no bounds."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from spoor_kernels.errors import DamagedModel
from spoor_kernels.linking.model import BINS, Model
from spoor_kernels.linking.values import SLOTS, SOURCES

WHOLE_NUMBERS = ("vocabulary", "contexts", "followers", "slots", "sources")


def stored(model: Model) -> dict[str, str]:
    """Each array in base 64: jsonb would spend ten times as long on a list of numbers."""
    return {
        name: base64.b64encode(np.asarray(values, _type(name)).tobytes()).decode()
        for name, values in model._asdict().items()
    }


def parsed(arrays: Mapping[str, Any]) -> Model:
    try:
        flat = {
            name: np.frombuffer(base64.b64decode(arrays[name], validate=True), _type(name))
            for name in Model._fields
        }
        tokens, pairs = len(flat["vocabulary"]) + 1, max(len(flat["pair_loyalty"]), 1)
        shapes = {
            "token_shares": (tokens,),
            "start_shares": (tokens,),
            "end_share": (),
            "context_weights": (len(flat["contexts"]), 2),
            "follower_chances": (len(flat["followers"]),),
            "token_pauses": (tokens, BINS),
            "pair_pauses": (pairs, BINS),
            "token_loyalty": (tokens,),
            "pair_loyalty": (pairs,),
            "sources": (SLOTS, SOURCES),
            "source_rates": (SLOTS, SOURCES),
        }
        fields = {name: values.reshape(shapes.get(name, -1)) for name, values in flat.items()}
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedModel(f"its links are malformed ({error})") from None
    chances = {name: values for name, values in fields.items() if name not in WHOLE_NUMBERS}
    if (
        not all(((values >= 0) & (values <= 1)).all() for values in chances.values())
        or not ((fields["sources"] >= -1) & (fields["sources"] < SLOTS)).all()
        or len(fields["slots"]) > SLOTS
    ):
        raise DamagedModel("its links have numbers out of range")
    # Short of 0 and 1, so that every logarithm is finite.
    safe: dict[str, Any] = {
        name: np.clip(values.astype(float), 1e-12, 1 - 1e-7) for name, values in chances.items()
    }
    safe["end_share"] = float(safe["end_share"])
    safe |= {name: fields[name].astype(np.int64) for name in WHOLE_NUMBERS}
    return Model(**safe)


def _type(name: str) -> str:
    return "<i8" if name in WHOLE_NUMBERS else "<f4"
