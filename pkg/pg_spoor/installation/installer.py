"""Installs, upgrades and removes the schema over a plain connection."""

from dataclasses import dataclass

from packaging.version import Version

from pg_spoor.base.errors import InstallError
from pg_spoor.base.queries import Connection, value
from pg_spoor.installation import bundles, citus, sources

PYTHON_FEATURES = (
    "the Python engine, linked sessions, joins to a request log, training of embeddings and bot "
    "models, fits, the mining of itemsets and sequences, twins and the generators"
)
NOT_INSTALLED = "pg_spoor is not installed in this database"

INSTALLED_RELEASE = """
SELECT (SELECT pg_catalog.substring(p.prosrc, '[{].*[}]')::pg_catalog.jsonb
        FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname = 'spoor' AND p.proname = '_installation')
"""
HAS_PYTHON = """
SELECT EXISTS (SELECT FROM pg_catalog.pg_proc p
               JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
               WHERE n.nspname = 'spoor' AND p.proname = '_load_kernels')
"""
# Rules, triggers and policies have no schema of their own; their address starts with their table's.
WHAT_UNINSTALLING_DESTROYS = r"""
SELECT format('model %L', name) FROM spoor._models
UNION
SELECT format('job %L', name) FROM spoor._jobs
UNION
SELECT format('table %s', oid::regclass) FROM pg_class
WHERE relnamespace = 'spoor'::regnamespace AND relkind IN ('r', 'p', 'm') AND relname !~ '^_'
UNION
SELECT replace(pg_describe_object(classid, objid, objsubid), 'rule _RETURN on ', '')
FROM pg_depend, pg_identify_object(refclassid, refobjid, 0) AS needed,
     pg_identify_object(classid, objid, 0) AS dependent,
     pg_identify_object_as_address(classid, objid, 0) AS address
WHERE deptype = 'n' AND needed.schema = 'spoor'
  AND coalesce(dependent.schema, address.object_names[1]) <> 'spoor'
ORDER BY 1
"""


@dataclass(frozen=True)
class Installed:
    python_left_out_because: str | None
    changed: bool

    def __str__(self) -> str:
        done = "Installed" if self.changed else "Nothing to do: this database already has"
        if self.python_left_out_because is None:
            return f"{done} pg_spoor with both engines."
        return (
            f"{done} the SQL part of pg_spoor. Left out: {PYTHON_FEATURES}, "
            f"because {self.python_left_out_because}. "
            "`spoor run --local` computes those on this machine."
        )


def install(conn: Connection, *, sql_only: bool = False, warm: bool = True) -> Installed:
    """Bring the database up to this release, in one transaction."""
    with conn.transaction():
        for step in sources.steps(python=not sql_only):
            if value(conn, f"SELECT {step.condition}".encode()):
                conn.execute(step.sql.encode())
        if citus.is_coordinator(conn):
            citus.install_on_workers(conn, bundles.single_file(python=not sql_only))
        parts = sources.SQL_PART, sources.PYTHON_PART, sources.DROPS_PYTHON
        changed = value(conn, f"SELECT {' OR '.join(parts)}".encode())
        if not value(conn, HAS_PYTHON):
            obstacle = value(conn, "SELECT current_setting('spoor.python_obstacle', true)")
            return Installed("--sql-only was given" if sql_only else obstacle, changed)
        if warm and value(conn, f"SELECT {sources.PYTHON_PART}".encode()):
            conn.execute("SELECT spoor.compile_kernels()")
    return Installed(None, changed)


def installed_release(conn: Connection) -> sources.Release | None:
    found: sources.Release | None = value(conn, INSTALLED_RELEASE)
    return found


def require_this_release(conn: Connection) -> sources.Release:
    """Refuse a database whose functions and tables may not be those that this driver calls."""
    found = installed_release(conn)
    if found is None:
        raise InstallError(f"{NOT_INSTALLED}; run `spoor install` first")
    theirs = found["version"], found["migrations"]
    ours = sources.VERSION, [path.stem for path in sources.migrations()]
    if _is_newer(theirs, ours):
        raise InstallError(
            f"this database has a newer pg_spoor, {found['version']}; upgrade the driver"
        )
    if _is_newer(ours, theirs):
        how = "ALTER EXTENSION pg_spoor UPDATE" if found["extension"] else "`spoor install`"
        raise InstallError(
            f"this database has an older pg_spoor, {found['version']}; upgrade it with {how}"
        )
    return found


def uninstall(conn: Connection, *, force: bool = False) -> None:
    with conn.transaction():
        if installed_release(conn) is None:
            raise InstallError(NOT_INSTALLED)
        release = require_this_release(conn)
        conn.execute("SET LOCAL search_path = pg_catalog, pg_temp")
        conn.execute("SET LOCAL client_min_messages = warning")
        # A model that is being trained is waited for, and then counted.
        conn.execute(sources.script(sources.SQL / "install/lock.sql").encode())
        lost = [what for (what,) in conn.execute(WHAT_UNINSTALLING_DESTROYS)]
        if lost and not force:
            listed = "".join(f"\n  {what}" for what in lost)
            raise InstallError(f"uninstalling would destroy:{listed}\nPass --force to do so.")
        if value(conn, "SELECT spoor._has_pg_cron()"):
            conn.execute(
                "SELECT cron.unschedule(jobid) FROM cron.job WHERE database = current_database()"
                " AND starts_with(command, 'CALL spoor._run_job(')"
            )
        if citus.is_coordinator(conn) and not release["extension"]:
            citus.uninstall_on_workers(conn)
        conn.execute(
            "DROP EXTENSION pg_spoor CASCADE"
            if release["extension"]
            else "DROP SCHEMA spoor CASCADE"
        )


def _is_newer(one: tuple[str, list[str]], other: tuple[str, list[str]]) -> bool:
    """Each is a version and its migrations. The fingerprint, which is slow, says nothing of age."""
    (version, migrations), (other_version, other_migrations) = one, other
    has_more_migrations = not set(migrations) <= set(other_migrations)
    return has_more_migrations or Version(version) > Version(other_version)
