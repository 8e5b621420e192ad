"""Turns a stored session model into a function from a block to its gaps' scores."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, Floats, concatenate
from spoor_kernels.bridge import Database
from spoor_kernels.errors import DamagedModel
from spoor_kernels.sessions.marks import CERTAIN, FIRST, MARKED
from spoor_kernels.sessions.ngrams import BackoffModel
from spoor_kernels.sessions.smoothing import Smoothing
from spoor_kernels.sessions.streams import Block, rows_of

Scorer = Callable[[Block], Floats]


def scorer(db: Database, version_id: int, parameters: Mapping[str, Any]) -> Scorer:
    try:
        if parameters["method"] == "timeout":
            return _timeout_scorer(float(parameters["timeout"]))
        if parameters["method"] == "hidden":
            in_use = parameters["levels"][: parameters["level"]]
            return _hidden_scorer(parameters.get("lower_levels", []) + in_use)
        return _entropy_scorer(backoff_model(db, version_id, parameters), parameters)
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedModel(f"its parameters are malformed ({error!r})") from None


def backoff_model(db: Database, version_id: int, parameters: Mapping[str, Any]) -> BackoffModel:
    query = "SELECT to_json(spoor._smoothed_model($1, $2::jsonb))::text"
    smoothing = Smoothing.parse(json.loads(db.value(query, version_id, json.dumps(parameters))))
    in_version = rows_of(db, version_id, "added_in, replaced_in")
    by_order = []
    for size in range(1, min(len(smoothing.scale), 8) + 1):
        columns = {f"token{k}": (f"gram[{k}]", "integer") for k in range(1, size + 1)}
        columns["count"] = ("count", "bigint")
        where = f"{in_version} AND cardinality(gram) = {size}"
        if not (chunks := list(db.read("spoor._ngrams", columns, where))):
            break
        by_order.append(concatenate(chunks))
    return BackoffModel(by_order, smoothing)


def sessions_of(ids: Any, scores: Floats, slope: float | None, open_session: int) -> Columns:
    """The output's columns."""
    start = np.maximum.accumulate(np.where(scores > 0, np.arange(len(ids)), -1))
    confidence = np.ones(len(ids))
    if slope is not None:
        confidence = np.where(scores > CERTAIN, 1, 1 / (1 + np.exp(-slope * np.abs(scores))))
    return {
        "id": ids,
        "session": np.where(start >= 0, ids[start], open_session),
        "confidence": confidence,
    }


def _timeout_scorer(seconds: float) -> Scorer:
    def score(block: Block) -> Floats:
        gaps, marks = block.events["gap"][block.core], block.events["mark"][block.core]
        return np.where(marks > 0, MARKED, np.log((gaps + 1e-4) / (seconds + 1e-4)))

    return score


def _hidden_scorer(stored: list[Any]) -> Scorer:
    from spoor_kernels.sessions import hidden

    levels = [hidden.Level.parse(level) for level in stored]
    if not levels:
        raise DamagedModel("it has no level")

    def score(block: Block) -> Floats:
        tokens, marks = block.events["token"].astype(np.int64), block.events["mark"].copy()
        marks[0] = FIRST
        return hidden.scores(levels, tokens, block.events["gap"], marks)[block.core]

    return score


def _entropy_scorer(model: BackoffModel, parameters: Mapping[str, Any]) -> Scorer:
    from spoor_kernels.sessions.passes import entropy_scores

    rule = (
        float(parameters["threshold"]),
        parameters["rule"] == "absolute",
        min(max(int(parameters["lookahead"]), 0), 100),
        {"mix_1": 1, "mix_2": 2}.get(parameters["rule"], 0),
    )
    running = np.zeros(3)

    def score(block: Block) -> Floats:
        marks, core = block.events["mark"], block.core
        bits = model.surprisals(block.events["token"], marks)
        return entropy_scores(bits[-1], bits[:2][-1], marks, core.start, core.stop, *rule, running)

    return score
