"""What a server has and lacks for pg_spoor. Nothing in it is changed."""

from collections.abc import Iterator
from dataclasses import dataclass

import psycopg

from pg_spoor.base.errors import InstallError
from pg_spoor.base.queries import Connection, Row, rows, value
from pg_spoor.installation import installer, sources

OLDEST_SERVER = 14
FACTS = """
SELECT current_setting('server_version') AS version,
       current_setting('server_version_num')::int / 10000 AS major,
       current_setting('is_superuser')::boolean AS is_superuser,
       quote_ident(current_user) AS role, quote_literal(current_user) AS role_literal,
       quote_ident(current_database()) AS database,
       has_database_privilege(current_database(), 'TEMP') AS has_temp,
       has_schema_privilege(to_regnamespace('spoor'), 'USAGE') AS uses_spoor,
       has_schema_privilege(to_regnamespace('cron'), 'USAGE') AS uses_cron,
       (SELECT jsonb_object_agg(name, installed_version) FROM pg_available_extensions) AS extensions
"""


@dataclass(frozen=True)
class Finding:
    subject: str
    state: str
    remedy: str | None = None
    """How to get what is lacking; None if nothing is."""
    is_optional: bool = False
    is_failure: bool = False


def examine(conn: Connection) -> Iterator[Finding]:
    (facts,) = rows(conn, FACTS)
    too_old = facts["major"] < OLDEST_SERVER
    upgrade = f"Upgrade to {OLDEST_SERVER} or later." if too_old else None
    yield Finding("PostgreSQL", facts["version"], upgrade)
    if too_old:
        return
    schema = _schema(conn)
    yield schema
    yield _role(facts)
    yield _python(conn, facts)
    yield _cron(conn, facts)
    if schema.remedy is None and facts["uses_spoor"]:
        yield _jobs(conn)
    yield _optional(facts, "pgvector", "vector", "to index embeddings")
    yield _optional(facts, "Citus", "citus", "to spread the work over several machines")


def _schema(conn: Connection) -> Finding:
    try:
        release = installer.require_this_release(conn)
    except InstallError as error:
        state, remedy = str(error).split("; ")
        return Finding("pg_spoor", state, f"{remedy[0].upper()}{remedy[1:]}.")
    form = "an extension" if release["extension"] else "a plain schema"
    return Finding("pg_spoor", f"{release['version']}, as {form}")


def _role(facts: Row) -> Finding:
    role = facts["role"]
    if facts["uses_spoor"] is False:
        grant = f"As its installer: SELECT spoor.grant_usage({facts['role_literal']});"
        return Finding("Role", f"{role} may not use pg_spoor", grant)
    if not facts["has_temp"]:
        grant = f"GRANT TEMPORARY ON DATABASE {facts['database']} TO {role};"
        return Finding("Role", f"{role} may not create work tables", grant)
    return Finding("Role", role + (", a superuser" if facts["is_superuser"] else ""))


def _python(conn: Connection, facts: Row) -> Finding:
    is_installed = value(conn, installer.HAS_PYTHON)
    with conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        try:
            conn.execute(sources.script(sources.SQL / "install/python.sql").encode())
            obstacle = value(conn, "SHOW spoor.python_obstacle")
        except psycopg.errors.ReadOnlySqlTransaction:
            obstacle = ""
    if is_installed and not (obstacle and facts["is_superuser"]):
        return Finding("Python engine", "installed")
    # On a managed host nobody is a superuser, and nobody can add packages.
    if not facts["is_superuser"]:
        return Finding(
            "Python engine",
            "not installed, and only a superuser can add it",
            "On a managed host, add --local to `spoor run`, `spoor analyze --table` and "
            "`spoor jobs run`: they then copy the needed columns to this machine, compute here "
            f"and write the results back. That gives {installer.PYTHON_FEATURES}. "
            "If the server is your own, run `spoor doctor` as a superuser.",
        )
    packages = f"postgresql-plpython3-{facts['major']} python3-numpy python3-scipy python3-numba"
    remedy = "Run `spoor install` as a superuser."
    if obstacle:
        remedy = f"On Debian: apt-get install {packages}. {remedy}"
    return Finding(
        "Python engine",
        obstacle or "not installed, but the server has what it needs",
        f"{remedy} It adds {installer.PYTHON_FEATURES}.",
    )


def _cron(conn: Connection, facts: Row) -> Finding:
    if facts["extensions"].get("pg_cron") is None and not facts["is_superuser"]:
        remedy = "Call `spoor jobs run` from cron or a timer, or ask your host to enable pg_cron."
        return Finding("pg_cron", "not in this database", remedy, is_optional=True)
    if facts["extensions"].get("pg_cron") is None:
        package = f"On Debian: apt-get install postgresql-{facts['major']}-cron. "
        return Finding(
            "pg_cron",
            "not in this database",
            ("" if "pg_cron" in facts["extensions"] else package)
            + "Add pg_cron to shared_preload_libraries, set cron.database_name, restart, and "
            "CREATE EXTENSION pg_cron. Or call `spoor jobs run` from cron or a timer.",
            is_optional=True,
        )
    if not facts["uses_cron"]:
        grant = f"GRANT USAGE ON SCHEMA cron TO {facts['role']};"
        return Finding("pg_cron", "installed, but closed to this role", grant)
    latest = "SELECT (SELECT return_message FROM cron.job_run_details ORDER BY runid DESC LIMIT 1)"
    if value(conn, latest) == "connection failed":
        remedy = "Set cron.use_background_workers = on, or let it in by cron.host and pg_hba.conf."
        return Finding("pg_cron", "installed, but it cannot log in", remedy)
    return Finding("pg_cron", facts["extensions"]["pg_cron"])


def _jobs(conn: Connection) -> Finding:
    total = value(conn, "SELECT count(*) FROM spoor.jobs")
    alerts = rows(conn, "SELECT job, problem FROM spoor.job_alerts ORDER BY job, problem")
    if not alerts:
        return Finding("Jobs", f"{total}, and none is in trouble")
    troubles = ", ".join(f"{alert['job']!r} ({alert['problem']})" for alert in alerts)
    remedy = "The view spoor.job_alerts and `spoor jobs history` say why."
    return Finding("Jobs", f"{total}, with trouble in {troubles}", remedy, is_failure=True)


def _optional(facts: Row, subject: str, extension: str, purpose: str) -> Finding:
    if version := facts["extensions"].get(extension):
        return Finding(subject, version)
    first = "" if extension in facts["extensions"] else "put it on the server, then "
    remedy = f"Optional, {purpose}: {first}CREATE EXTENSION {extension}."
    return Finding(subject, "not in this database", remedy, is_optional=True)
