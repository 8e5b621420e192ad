"""Repeats an install or an uninstall on the workers of a Citus coordinator."""

from pg_spoor.base.errors import InstallError
from pg_spoor.base.queries import Connection, value

HAS_CITUS = "SELECT pg_catalog.to_regclass('pg_catalog.pg_dist_node') IS NOT NULL"
# One statement, since Citus reports only on the first.
FAILURES = r"""
SELECT string_agg(format(E'\n  %%s:%%s: %%s', nodename, nodeport, result), '')
FROM run_command_on_workers(format('DO %%L', format(
    'BEGIN SET LOCAL citus.enable_ddl_propagation = off; EXECUTE %%L; END', %s::text)))
WHERE NOT success
"""
USAGE_GRANTS = """
SELECT coalesce(string_agg(format('GRANT USAGE ON SCHEMA spoor TO %s;',
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ''), '')
FROM pg_namespace, aclexplode(nspacl)
WHERE nspname = 'spoor' AND privilege_type = 'USAGE' AND grantee <> nspowner
"""


def is_coordinator(conn: Connection) -> bool:
    return bool(value(conn, HAS_CITUS) and value(conn, "SELECT pg_catalog.citus_is_coordinator()"))


def install_on_workers(conn: Connection, script: str) -> None:
    """A worker that is new also learns which roles may use pg_spoor."""
    _run_on_workers(conn, script + value(conn, USAGE_GRANTS))


def uninstall_on_workers(conn: Connection) -> None:
    """Also keeps Citus from repeating there what the caller drops next."""
    conn.execute("SET LOCAL citus.enable_ddl_propagation = off")
    _run_on_workers(conn, "DROP SCHEMA IF EXISTS spoor CASCADE")


def _run_on_workers(conn: Connection, script: str) -> None:
    """Each worker commits at once. The caller has pinned the search_path."""
    if failures := value(conn, FAILURES, [script]):
        raise InstallError(f"these Citus workers failed:{failures}")
