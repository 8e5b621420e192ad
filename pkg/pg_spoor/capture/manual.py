"""The steps to take by hand where a capture cannot work, each with the step that undoes it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from psycopg import sql

from pg_spoor.base.queries import Row

THRESHOLD, PREFIX = "log_min_duration_statement", "log_line_prefix"
RELOAD = "SELECT pg_reload_conf();"


class Host(NamedTuple):
    """`setting` has the holes {name} and {value}."""

    name: str
    setting: str
    fetching: str
    remark: str = ""


# Each host is known by a role that it creates.
HOSTS = {
    "rds_superuser": Host(
        "Amazon RDS or Aurora",
        "aws rds modify-db-parameter-group --db-parameter-group-name GROUP --parameters"
        " ParameterName={name},ParameterValue={value},ApplyMethod=immediate",
        "aws rds download-db-log-file-portion --db-instance-identifier INSTANCE --log-file-name"
        " error/postgresql.log.YYYY-MM-DD-HH --starting-token 0 --output text > postgresql.log",
        "GROUP must be a parameter group of your own, as the default one cannot be changed.",
    ),
    "cloudsqlsuperuser": Host(
        "Google Cloud SQL",
        "gcloud sql instances patch INSTANCE --database-flags=OTHER_FLAGS,{name}={value}",
        "gcloud logging read 'resource.type=cloudsql_database' --freshness=10m --format=json"
        " > postgresql.json",
        "--database-flags clears any flag that it does not list. See yours with"
        " gcloud sql instances describe INSTANCE.",
    ),
    "azure_pg_admin": Host(
        "Azure Database for PostgreSQL",
        "az postgres flexible-server parameter set --resource-group GROUP --server-name SERVER"
        " --name {name} --value {value}",
        "az postgres flexible-server server-logs download --resource-group GROUP"
        " --server-name SERVER --name LOG_FILE",
        "Log files can be downloaded only while logfiles.download_enable is on.",
    ),
    "supabase_admin": Host(
        "Supabase",
        "ALTER ROLE APPLICATION_ROLE SET {name} = {value};",
        "Export the Postgres logs from the dashboard's Logs Explorer.",
        "A role's setting holds from its next connection.",
    ),
}


def wanted_settings(current: Mapping[str, str], is_text: bool) -> dict[str, str]:
    """Those that must change. Only a text log needs a prefix with milliseconds and the process."""
    prefix = current[PREFIX]
    wanted = {} if current[THRESHOLD] == "0" else {THRESHOLD: "0"}
    if is_text and not (re.search(r"%-?\d*[mn]", prefix) and re.search(r"%-?\d*[pc]", prefix)):
        wanted[PREFIX] = "%m [%p] %q%u@%d "
    return wanted


def alter_system(name: str, value: str | None) -> str:
    if value is None:
        return f"ALTER SYSTEM RESET {name};"
    return f"ALTER SYSTEM SET {name} = {sql.quote(value)};"


def without_rights(roles: set[str], settings: Mapping[str, Row]) -> str:
    current = {name: row["setting"] for name, row in settings.items()}
    if host := next((host for role, host in HOSTS.items() if role in roles), None):
        on, off = (host.setting.format(name=THRESHOLD, value=v) for v in (0, current[THRESHOLD]))
        cause = f"{host.name} lets no connection change its logging or read its log."
        return _steps(cause, [on], host.fetching, [off]) + f"\n{host.remark}"
    wanted = wanted_settings(current, is_text=True)
    # Only a superuser can see which file a setting is from.
    before = {
        name: None if settings[name]["source"] == "default" else current[name] for name in wanted
    }
    return (
        _steps(
            "A capture needs a superuser. Connect as one, or have one take these steps.",
            [*(alter_system(*each) for each in wanted.items()), RELOAD],
            "Copy the server's log. SELECT pg_current_logfile(); names it, if the collector is on.",
            [*(alter_system(*each) for each in before.items()), RELOAD],
        )
        + f"\nOn a managed host, set {THRESHOLD} in its console: 0, then {current[THRESHOLD]}."
    )


def without_collector(do: Sequence[str], undo: Sequence[str]) -> str:
    return _steps(
        "The server does not collect its log in files (logging_collector), so a connection cannot"
        " read it.",
        [*do, RELOAD],
        "Copy it from where the server's output goes: /var/log/postgresql/ on Debian and Ubuntu,\n"
        "     docker logs --since 5m CONTAINER > postgresql.log 2>&1, or\n"
        "     journalctl --unit 'postgresql*' --since -5min > postgresql.log",
        [*undo, RELOAD],
    ) + (
        "\nFor spoor capture to work next time: ALTER SYSTEM SET logging_collector = on; with"
        " stderr among\nlog_destination, and restart. ALTER SYSTEM RESET logging_collector; and a"
        " restart undo that."
    )


def with_fixed_settings(current: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    return _steps(
        "The settings are fixed by the server's command line, or by allow_alter_system = off."
        " Change them where the server is configured, and reload or restart it.",
        [f"{name} = {sql.quote(value)}" for name, value in wanted.items()],
        "Run spoor capture again: it then has nothing to change.",
        [f"{name} = {sql.quote(current[name])}" for name in wanted],
    )


def _steps(cause: str, do: Sequence[str], fetching: str, undo: Sequence[str]) -> str:
    return "\n".join(
        [
            f"nothing was changed. {cause}",
            "1. Log every statement:",
            *(f"     {line}" for line in do),
            "2. After a minute of typical traffic, get the log:",
            f"     {fetching}",
            "3. Undo step 1:",
            *(f"     {line}" for line in undo),
        ]
    )
