import copy
import json

import psycopg
import pytest
from kinds import KINDS, NGRAMS, train_all
from psycopg import errors
from support import column

from pg_spoor.base.queries import call, result, value


def sealed(db, exported):
    """With the checksum that a deliberate edit would give it."""
    checksum = result(db, "_export_checksum", exported=exported)
    return exported | {"checksum": checksum}


@pytest.mark.slow
def test_every_kind_predicts_the_same_after_a_round_trip(db):
    for kind in train_all(db, rows=300):
        db.execute("SET extra_float_digits = -5; SET bytea_output = escape")
        # As a JavaScript program would pass it on, with every number a float.
        text = json.dumps(result(db, "export_model", model=kind.name))
        exported = json.loads(text, parse_int=lambda digits: int(float(digits)))
        db.execute("RESET ALL")
        expected = kind.apply(db, kind.name, kind.name)
        call(db, "drop_model", model=kind.name)
        assert [result(db, "import_model", model="copy", exported=exported) for _ in "12"] == [1, 2]
        assert kind.apply(db, "copy", kind.name) == expected, kind.name
        call(db, "drop_model", model="copy")
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0


def test_a_damaged_or_newer_export_is_refused_with_its_cause(db):
    NGRAMS.create(db, rows=100)
    NGRAMS.train(db)
    good = result(db, "export_model", model="m")

    def edited(*path, to):
        exported = parent = copy.deepcopy(good)
        for key in ("versions", 0, *path[:-1]):
            parent = parent[key]
        parent[path[-1]] = to
        return exported

    counts = good["versions"][0]["tables"]["_ngrams"]["count"]
    tokens = good["versions"][0]["tables"]["_vocabulary"]["token"]
    orphan = good["versions"][0] | {"part_of": "2"}
    cases = [
        (None, "no JSON object"),
        ("[1]", "no JSON object"),
        ({}, "which format"),
        (good | {"format": 2}, "newer format"),
        (good | {"release": "99.0.0"}, "newer format"),
        (good | {"release": "99.0.0rc1"}, "newer format"),
        (good | {"migrations": [*good["migrations"], "9999_later"]}, "newer format"),
        (good | {"versions": []}, "holds no model"),
        (edited("tables", "_ngrams", "count", 0, to="77"), "checksum"),
        (sealed(db, good | {"versions": [*good["versions"], orphan]}), "belongs to nothing"),
        *((sealed(db, exported), cause) for exported, cause in [
            (edited("kind", to="oracle"), "no kind of model 'oracle'"),
            (edited("kind", to="bkm"), "damaged"),
            (edited("parameters", to='{"order": 99}'), "parameters are malformed"),
            (edited("settings", to="[]"), "JSON objects"),
            (edited("source", to=None), "source"),
            (edited("tables", "_ngrams", "count", to=counts[1:]), "differ in length"),
            (edited("tables", "_ngrams", "count", 0, to="many"), "many"),
            (edited("tables", "_vocabulary", "token", to=["1"] * len(tokens)), "duplicate key"),
            (edited("tables", "_vocabulary", "version_id", to=tokens), "no table _vocabulary with these"),
            (edited("tables", "_jobs", to={"name": ["j"]}), "no table _jobs"),
        ]),
    ]  # fmt: skip
    for exported, cause in cases:
        with pytest.raises(psycopg.Error, match=cause) as refused:
            call(db, "import_model", model="m", exported=exported)
        assert refused.value.sqlstate == ("0A000" if "newer" in cause else "22023")
    assert column(db, "SELECT version FROM spoor._model_versions") == [1]

    bkm = next(kind for kind in KINDS if kind.name == "bkm")
    bkm.create(db, "points", rows=100)
    bkm.train(db, "classes", "points")
    with pytest.raises(errors.WrongObjectType):
        call(db, "import_model", model="classes", exported=good)
    with pytest.raises(errors.UndefinedObject, match="no model 'lost'"):
        call(db, "export_model", model="lost")
