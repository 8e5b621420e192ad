"""Static checks of the installed SQL."""

import psycopg
import pytest
from support import column

from pg_spoor.installation.routines import declarations, public_routines


def test_functions_with_procedural_bodies_pin_their_search_path(db):
    query = """
        SELECT proname::text FROM pg_proc JOIN pg_language l ON l.oid = prolang
        WHERE pronamespace = 'spoor'::regnamespace AND lanname IN ('plpgsql', 'plpython3u')
          AND prokind <> 'p' -- One that commits cannot.
          AND 'search_path=pg_catalog, pg_temp' = ANY(proconfig) IS NOT TRUE
    """
    assert column(db, query) == []


@pytest.mark.superuser
def test_plpgsql_check_finds_no_error(db):
    try:
        db.execute("CREATE EXTENSION plpgsql_check")
    except psycopg.errors.FeatureNotSupported:
        pytest.skip("this server has no plpgsql_check")
    query = """
        SELECT format('%s line %s: %s', proname, lineno, message)
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang AND lanname = 'plpgsql',
             plpgsql_check_function_tb(p.oid, fatal_errors => false)
        WHERE pronamespace = 'spoor'::regnamespace AND prorettype <> 'trigger'::regtype
          AND level = 'error' AND proname <> '_try_commit'  -- Its error is what it is called for.
          -- The checker cannot know the shape of what a dynamic query returns.
          AND message !~ 'is not assigned yet|has no field'
          -- Nor that pg_cron and Citus are called only where they are installed.
          AND message !~ '"cron[."]|pg_dist_|citus_|distributed_table|run_command_on_'
    """
    faults = column(db, query)
    assert not faults, "\n".join(faults)


def test_every_public_name_declares_its_properties():
    assert declarations().keys() == public_routines().keys()
