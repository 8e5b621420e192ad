"""Tables that are spread over several servers: by Citus, or by partitions and postgres_fdw."""

from functools import partial
from types import SimpleNamespace

import pytest
from citus_support import COORDINATOR, distribute, scratch_schema
from psycopg import sql

from pg_spoor.installation import installer

PARTITIONS = 3


@pytest.fixture(scope="session")
def installed_cluster():
    if COORDINATOR is None:
        pytest.skip("SPOOR_TEST_CITUS names no cluster")
    with scratch_schema() as conn:
        installer.install(conn)


@pytest.fixture
def cluster(installed_cluster):
    with scratch_schema() as conn:
        yield conn


def federate(db, plain, spread, key="actor"):
    """Hash partitions, each a foreign table on the test's own server."""
    db.execute(f"CREATE TABLE {spread} (LIKE {plain}) PARTITION BY HASH ({key})")
    for n in range(PARTITIONS):
        db.execute(f"""
            CREATE TABLE remote_{spread}_{n} (LIKE {plain});
            CREATE FOREIGN TABLE {spread}_{n} PARTITION OF {spread}
            FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {n})
            SERVER remote OPTIONS (table_name 'remote_{spread}_{n}')
        """)
    db.execute(f"INSERT INTO {spread} TABLE {plain}")
    db.execute(f"ANALYZE {spread}")


@pytest.fixture(params=["citus", pytest.param("fdw", marks=pytest.mark.superuser)])
def layout(request):
    """`db`, and `spread(plain, name)`, which copies a table into one that is split by actor."""
    if request.param == "citus":
        db = request.getfixturevalue("cluster")
        return SimpleNamespace(db=db, spread=partial(distribute, db))
    db = request.getfixturevalue("db")
    db.execute(
        sql.SQL("""
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host {}, port {}, dbname {}, batch_size '1000', fetch_size '1000');
            CREATE USER MAPPING FOR CURRENT_USER SERVER remote OPTIONS (user {})
        """).format(db.info.host, str(db.info.port), db.info.dbname, db.info.user)
    )
    return SimpleNamespace(db=db, spread=partial(federate, db))
