"""A folder of SQL calls only those before it in LAYERS."""

import re

from support import column

from pg_spoor.installation.sources import SQL, function_files, layer, script

DEFINITION = r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE|AGGREGATE|TYPE|VIEW) spoor\.(\w+)"
# Comments and hints may name a later function; they do not call it.
PROSE = r"(?m)--.*|^COMMENT ON [^']*'(?:[^']|'')*'"
USE = r"spoor\.(_\w+|\w+(?=\())"


def upward_calls(scripts):
    """`scripts` maps (layer, name) to SQL."""
    defined = {}
    for (place, _), text in sorted(scripts.items()):
        for name in re.findall(DEFINITION, text):
            defined.setdefault(name, place)
    return sorted(
        f"{path} calls {name}"
        for (place, path), text in scripts.items()
        for name in set(re.findall(USE, re.sub(PROSE, "", text)))
        if defined.get(name, place) > place
    )


def test_no_folder_calls_one_after_it():
    scripts = {
        (layer(path), str(path.relative_to(SQL))): path.read_text(encoding="utf-8")
        for path in function_files(python=True)
    }
    assert upward_calls(scripts) == []


def test_every_private_function_that_is_called_exists(db):
    installed = "SELECT proname::text FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace"
    text = re.sub(PROSE, "", "".join(map(script, function_files(python=True))))
    called = set(re.findall(r"spoor\.(_\w+)\(", text))
    assert called - {*column(db, installed), *re.findall(DEFINITION, text)} == set()


def test_an_upward_call_is_found():
    scripts = {(0, "low"): "SELECT spoor._high()", (1, "high"): "CREATE FUNCTION spoor._high()"}
    assert upward_calls(scripts) == ["low calls _high"]
