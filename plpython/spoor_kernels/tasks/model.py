"""The stored model: a link's log odds are a weighted sum of its features."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from spoor_kernels.arrays import Floats, Ints
from spoor_kernels.errors import DamagedModel
from spoor_kernels.keys import find_all, mixed, number
from spoor_kernels.tasks.kinds import Kinds, kinds_of
from spoor_kernels.tasks.links import Links, likeliest_links, link_chances, possible_links
from spoor_kernels.tasks.requests import Requests, shared_rarity

MOST_LOG_ODDS = 25
Feature = tuple[Ints, Floats]  # A key and a size for each link.


class Model(NamedTuple):
    kinds: Kinds
    timers: Ints  # Fine kinds that belong to no task.
    keeps_connection: bool
    features: Ints
    weights: Floats


def features(
    requests: Requests, kinds: Ints, links: Links, keeps_connection: bool
) -> Iterator[Feature]:
    """One family of features at a time, with each link's key. The keys are part of the format."""
    for family, (keys, sizes) in enumerate(_families(requests, kinds, links, keeps_connection)):
        yield mixed(np.full(len(keys), family), keys), np.zeros(len(keys)) + sizes


def _families(
    requests: Requests, kinds: Ints, links: Links, keeps_connection: bool
) -> Iterator[tuple[Ints, Floats | float]]:
    earlier, later = links.earlier, links.later
    plain = np.zeros(len(later), np.int64)
    by_kind = [(kind[earlier], kind[later], mixed(kind[earlier], kind[later])) for kind in kinds]
    yield plain, 3.0
    yield plain, 2 * links.log_pauses
    yield np.floor(links.log_pauses).astype(np.int64), 1.0
    yield from ((key, 1.0) for keys in by_kind for key in keys)
    for values in (requests.values, requests.placed_values):
        rarest, total = shared_rarity(values, earlier, later)
        yield plain, rarest
        yield rarest.astype(np.int64), 1.0
        yield plain, np.log1p(total)
        yield from ((key, rarest / 3) for keys in by_kind[:2] for key in keys)
    if keeps_connection:
        before, after = np.full((2, links.size), -1)
        before[later], after[earlier] = earlier, later
        kind, pair = np.r_[kinds[0], -1], by_kind[0][2]
        first, last = kind[before[earlier]], kind[after[later]]
        contexts = (first, kind[earlier]), (kind[later], last), (first, pair), (pair, last)
        yield from ((mixed(*context), 0.7) for context in contexts)
        for across in (before[earlier], later), (earlier, after[later]):
            yield plain, shared_rarity(requests.values, *across)[0] / 2
    else:
        yield links.on_connection.astype(np.int64), 1.0


def design_matrix(families: Iterable[Feature]) -> tuple[Ints, csr_matrix]:
    """The distinct features, and a matrix with a column for each."""
    keys, sizes = (np.column_stack(each) for each in zip(*families, strict=True))
    columns, firsts, _ = number(keys.ravel())
    rows = np.arange(0, keys.size + 1, keys.shape[1])
    matrix = csr_matrix((sizes.ravel(), columns, rows), (len(keys), len(firsts)))
    matrix.eliminate_zeros()
    return keys.ravel()[firsts], matrix


def predecessors(requests: Requests, model: Model) -> tuple[Ints, Floats]:
    """Each request's predecessor in its task or -1, and the chance that this is right."""
    kinds = kinds_of(requests, model.kinds)
    links = possible_links(requests, ~np.isin(kinds[1], model.timers), model.keeps_connection)
    table, weights = number(model.features)[2], np.r_[model.weights, 0]
    log_odds = np.zeros(len(links.later))
    for keys, sizes in features(requests, kinds, links, model.keeps_connection):
        log_odds += weights[find_all(table, keys)] * sizes
    odds = np.exp(np.clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS))
    return likeliest_links(links, link_chances(links, odds, np.ones(len(odds)), 20))


def stored(model: Model) -> dict[str, Any]:
    fields = model._asdict() | model.kinds._asdict()
    return {name: np.asarray(each).tolist() for name, each in fields.items() if name != "kinds"}


def parsed(fields: Mapping[str, Any]) -> Model:
    def array(name: str, kind: type = np.int64) -> Any:
        values: Any = np.array(fields[name], kind)
        if values.ndim != 1 or (kind is float and not (np.abs(values) < 1e6).all()):
            raise ValueError(f"{name} is no list of numbers")
        return values

    try:
        kinds = Kinds(*(array(n, float if "weights" in n else np.int64) for n in Kinds._fields))
        model = Model(
            kinds,
            array("timers"),
            bool(fields["keeps_connection"]),
            array("features"),
            array("weights", float),
        )
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DamagedModel(f"its tasks are malformed ({error})") from None
    if not (
        len(model.features) == len(model.weights)
        and len(kinds.templates) == len(kinds.template_weights)
        and len(kinds.coarse) == len(kinds.fine)
        and len(kinds.member_shapes) == len(kinds.member_templates) > 0
        and np.isin(kinds.member_shapes, np.arange(len(kinds.coarse))).all()
        and np.isin(kinds.member_templates, np.arange(len(kinds.templates))).all()
    ):
        raise DamagedModel("its tasks have numbers out of range")
    return model
