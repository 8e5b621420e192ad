"""A model for each application, so that one does not change another's sessions.

An application is a user and a database. Those with few statements share a model.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from spoor_kernels.arrays import Array, Columns, Floats, Ints, take
from spoor_kernels.errors import DamagedModel
from spoor_kernels.keys import number
from spoor_kernels.linking import estimate, storage, training
from spoor_kernels.linking.model import Model, fit
from spoor_kernels.linking.statements import Statements, pace_of, statements
from spoor_kernels.linking.windows import Windows, in_windows, with_marks
from spoor_kernels.threads import Tick

MOST_MODELS = 8
LEAST_STATEMENTS = 1000
# With fewer sound sessions than this, a second fit would double the time only to confirm the doubt.
HOPELESS = 1 / 3


class Application(NamedTuple):
    login: int  # A hash of the user and the database.
    model: Model
    pace: float
    trust: float  # The share of sessions that are free of mistakes which the model cannot see.
    has_marks: bool  # Whether the model was trained with the windows of a request log.


class Trained(NamedTuple):
    application: Application
    statements: int
    sessions: int
    expected_f: float
    hop_share: float
    one_request_share: float  # Of the statements, those on a connection that serves one request.


def train_each(rows: Columns, windows: Windows | None, tick: Tick) -> list[Trained]:
    """The largest first."""
    logins = number(rows["login"])[0]
    sizes = np.bincount(logins)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    groups = np.minimum(ranks, min(int(np.sum(sizes >= LEAST_STATEMENTS)), MOST_MODELS - 1))[logins]
    return [_train(take(rows, groups == each), windows, tick) for each in np.unique(groups)]


def place(
    rows: Columns, applications: Sequence[Application], windows: Windows | None
) -> tuple[Ints, Floats]:
    """For each row, the first row of its session and the chance that its link is right."""
    firsts, chances = np.zeros(len(rows["id"]), np.int64), np.zeros(len(rows["id"]))
    owners = _owners(rows, applications)
    for owner in np.unique(owners):
        own, application = np.flatnonzero(owners == owner), applications[owner]
        log, places = _log(
            take(rows, own), application.pace, windows if application.has_marks else None
        )
        sessions, link_chances = training.sessions_of(log, application.model)
        numbers, first_rows, _ = number(sessions[places])
        firsts[own], chances[own] = own[first_rows[numbers]], link_chances[places]
        chances[own[first_rows]] *= application.trust
    return firsts, chances


def stored(applications: Sequence[Application]) -> dict[str, Any]:
    first, *others = (
        {name: getattr(each, name) for name in ("login", "pace", "trust", "has_marks")}
        | {"links": storage.stored(each.model)}
        for each in applications
    )
    return first | {"others": others}


def parsed(parameters: Mapping[str, Any]) -> list[Application]:
    try:
        applications = [
            Application(
                int(each.get("login", 0)),
                storage.parsed(each.get("links", {})),
                float(each.get("pace", 1)),
                float(each["trust"]),
                bool(each.get("has_marks")),
            )
            for each in [parameters, *parameters.get("others", [])]
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedModel(f"its applications are malformed ({error})") from None
    if not all(0 <= each.trust <= 1 and 1e-6 < each.pace < 1e12 for each in applications):
        raise DamagedModel("its trust or its pace is out of range")
    return applications


def _train(rows: Columns, windows: Windows | None, tick: Tick) -> Trained:
    pace = pace_of(rows)
    log, places = _log(rows, pace, None)
    sessions = training.train(log, tick)
    ceiling, sound = _checks(take(rows, np.argsort(places)), log, sessions, pace, tick)
    hop_share, one_request_share = estimate.hop_share(log, sessions), float(log.serves_one.mean())

    # Labels and kept connections are surer than windows, which may include time in a queue.
    has_marks = (
        windows is not None
        and hop_share > estimate.CLEAR_HOP_SHARE
        and not rows["label"].any()
        and windows.are_filled_by(rows["seconds"], sessions[places])
    )
    if has_marks:
        found = sessions[places]
        log, places = _log(rows, pace, windows)
        sessions = np.full(len(log.tokens), -1)
        sessions[places] = found
        sessions = training.settled(log, in_windows(log, sessions), tick)

    model = fit(log, sessions)
    sessions, chances = training.sessions_of(log, model)
    whole = np.exp(np.bincount(number(sessions[places])[0], np.log(chances[places] + 1e-9)))
    if windows is not None:
        ceiling = min(
            ceiling, estimate.count_ceiling(len(whole), windows.count_during(rows["seconds"]))
        )
    trust = min(ceiling / max(whole.mean(), 1e-9), 1) * sound
    application = Application(int(rows["login"][0]), model, pace, trust, has_marks)
    return Trained(
        application, len(places), len(whole), trust * whole.mean(), hop_share, one_request_share
    )


def _checks(
    rows: Columns, log: Statements, sessions: Ints, pace: float, tick: Tick
) -> tuple[float, float]:
    """A ceiling on the session F, and the share of it that mistakes common to all fits leave."""
    chances = estimate.soundness(log, sessions)
    sound = float(chances[np.unique(sessions)].mean())
    if training.labels_show_everything(log):
        ceiling = 1.0
    elif log.serves_one.mean() > 0.9:
        ceiling = estimate.connections_whole(log, sessions)
    elif sound < HOPELESS:
        ceiling = sound
    else:
        do_hop = estimate.hop_share(log, sessions) > estimate.CLEAR_HOP_SHARE
        ceiling = estimate.agreement(rows, sessions, chances, pace, do_hop, tick)
        ceiling = ceiling if do_hop else min(ceiling, estimate.likely_starts(log, sessions))
    return ceiling, sound


def _log(rows: Columns, pace: float, windows: Windows | None) -> tuple[Statements, Ints]:
    """The statements with any marks, and each row's position among them."""
    marked = rows if windows is None else with_marks(rows, windows)
    log, order = statements(marked, pace)
    positions = np.argsort(order)
    return log, positions if windows is None else positions[marked["is_statement"]]


def _owners(rows: Columns, applications: Sequence[Application]) -> Array:
    """Each row's application: its own, or else the one that knows its login's statements best."""
    logins, firsts, _ = number(rows["login"])
    fits = [
        np.where(
            rows["login"][firsts] == each.login,
            np.inf,
            np.bincount(logins, np.isin(rows["template"], each.model.vocabulary)),
        )
        for each in applications
    ]
    owners: Array = np.argmax(fits, axis=0)[logins]
    return owners
