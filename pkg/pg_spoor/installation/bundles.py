"""The install as files, for servers that the driver does not connect to."""

from pathlib import Path

from packaging.version import Version

from pg_spoor.installation import sources

CONTROL = """\
comment = 'usage mining: sessions, embeddings, bots, rules and synthetic data'
default_version = '{version}'
encoding = 'UTF8'
relocatable = false
# The script creates the schema spoor itself, so that it never adopts one that another role made.
schema = pg_catalog
requires = '{requires}'
"""


def single_file(*, python: bool) -> str:
    """One statement that installs or upgrades, so that a failure leaves nothing."""
    steps = sources.steps(python=python)
    if python:
        steps.append(sources.Step("SELECT spoor.compile_kernels()", sources.PYTHON_PART))
    return (
        f"-- pg_spoor {sources.VERSION}. Run it with: psql -v ON_ERROR_STOP=1 -f FILE\n"
        f"SET client_encoding = 'UTF8';\n{_block(steps)}"
    )


def write_extension(folder: Path, *, python: bool) -> list[Path]:
    """Write the extension's files, and an update from each older release that `folder` holds."""
    version = sources.VERSION
    script = '\\echo Use "CREATE EXTENSION pg_spoor CASCADE" to load this file. \\quit\n' + _block(
        sources.steps(python=python, extension=True)
    )
    files = {
        "pg_spoor.control": CONTROL.format(
            version=version, requires="plpython3u" if python else "plpgsql"
        ),
        f"pg_spoor--{version}.sql": script,
    }
    for path in folder.glob("pg_spoor--*.sql"):
        other = path.stem.split("--")[1]
        if Version(other) < Version(version):
            files[f"pg_spoor--{other}--{version}.sql"] = script
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in files]


def _block(steps: list[sources.Step]) -> str:
    body = "".join(
        f"IF {step.condition} THEN EXECUTE $spoor_step$\n{step.sql}\n$spoor_step$; END IF;\n\n"
        for step in steps
    )
    return (
        "DO $spoor_install$\n"
        "DECLARE callers_path pg_catalog.text := pg_catalog.current_setting('search_path');\n"
        f"BEGIN\n\n{body}"
        "IF current_setting('spoor.python_obstacle', true) <> '' THEN\n"
        "    RAISE WARNING 'only the SQL part of pg_spoor is installed, because %',\n"
        "        current_setting('spoor.python_obstacle');\n"
        "END IF;\n"
        "PERFORM set_config('search_path', callers_path, true);\n"
        "END\n$spoor_install$;\n"
    )
