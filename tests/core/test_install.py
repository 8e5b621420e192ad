import psycopg
import pytest
from psycopg import errors
from support import column

from pg_spoor.base.errors import InstallError, described
from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer, sources

EVENTS = "CREATE TABLE e AS SELECT n AS id, 1 AS actor, n AS ts FROM generate_series(1, 3) n"
VERSION = sources.VERSION


@pytest.fixture
def next_release(monkeypatch, tmp_path):
    """Makes the driver a later one, whose only change is a file of functions."""
    files = sources.function_files

    def become(version, functions):
        (tmp_path / "later.sql").write_text(functions)
        monkeypatch.setattr(sources, "VERSION", version)
        monkeypatch.setattr(
            sources, "function_files", lambda python: [*files(python), tmp_path / "later.sql"]
        )

    return become


def install_as_plain_owner(conn):
    conn.execute(f'GRANT CREATE ON DATABASE "{conn.info.dbname}" TO plain_owner')
    conn.execute("SET ROLE plain_owner")
    return installer.install(conn)


def test_installing_again_keeps_models_and_drops_outdated_functions(db):
    db.execute(EVENTS)
    call(db, "train_sessions", model="m", source="e", timeout="1 s")
    db.execute("CREATE FUNCTION spoor._outdated() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    installer.install(db, warm=False)
    assert column(db, "SELECT name FROM spoor.models") == ["m"]
    assert column(db, "SELECT proname FROM pg_proc WHERE proname ~ '^_outdated'") == []


@pytest.mark.slow
def test_an_upgrade_keeps_a_view_of_every_public_function(db, next_release):
    calls = column(
        db,
        """
        SELECT format('%s(%s)', oid::regproc, (
            SELECT string_agg('NULL::' || replace(type::regtype::text, 'anyelement', 'int'), ', ') FROM unnest(proargtypes) AS type))
        FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace AND proname !~ '^_' AND prokind = 'f'
        """,
    )
    for number, function in enumerate(calls):
        db.execute(f"CREATE VIEW v{number} AS SELECT 1 FROM {function}")
    next_release("99.0.0", "")
    installer.install(db, warm=False)
    assert value(db, "SELECT count(*) FROM pg_views WHERE schemaname = 'public'") == len(calls) > 20


def test_a_view_follows_a_function_that_gains_an_argument(db, next_release):
    db.execute("""
        CREATE FUNCTION spoor.grow(a int) RETURNS int LANGUAGE sql AS 'SELECT a';
        CREATE VIEW v WITH (security_barrier) AS SELECT spoor.grow(a => 1)
    """)
    next_release(
        "99.0.0",
        "CREATE FUNCTION spoor.grow(a int, b int = 5) RETURNS int LANGUAGE sql AS 'SELECT a + b';"
        "\nCOMMENT ON FUNCTION spoor.grow IS 'It''s new; mind.';",
    )
    installer.install(db, warm=False)
    assert value(db, "TABLE v") == value(db, "SELECT spoor.grow(1)") == 6
    options = value(db, "SELECT reloptions FROM pg_class WHERE relname = 'v'")
    assert options == ["security_barrier=true"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_view_of_a_function_that_is_gone_is_named(db, next_release, kind):
    db.execute(f"""
        CREATE FUNCTION spoor.gone() RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE {kind} mine AS SELECT spoor.gone()
    """)
    next_release("99.0.0", "")
    with pytest.raises(errors.DependentObjectsStillExist) as refused:
        installer.install(db, warm=False)
    assert "view public.mine" in described(refused.value)


def test_an_upgrade_that_would_lose_a_view_changes_nothing(db, next_release):
    db.execute("""
        CREATE FUNCTION spoor.gone() RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE VIEW v AS SELECT spoor.gone()
    """)
    next_release("99.0.0", "DROP FUNCTION spoor.gone CASCADE")
    with pytest.raises(errors.DependentObjectsStillExist):
        installer.install(db, warm=False)
    assert value(db, "TABLE v") == 1


def test_a_plain_owner_gets_the_sql_part_and_is_told_what_is_left_out(bare_db):
    assert "only a superuser" in str(install_as_plain_owner(bare_db))
    bare_db.execute(EVENTS.replace("TABLE", "TEMP TABLE"))
    options = {"source": "e", "output": "pg_temp.s", "timeout": "0.5 s", "replace": True}
    assert call(bare_db, "sessionize", **options)[0]["sessions"] == 3
    with pytest.raises(errors.FeatureNotSupported, match="spoor run --local"):
        call(bare_db, "sessionize", **options, engine="python")


@pytest.mark.python
def test_a_superuser_adds_python_to_a_plain_owners_install_without_running_its_code(
    bare_db, next_release
):
    install_as_plain_owner(bare_db)
    release = value(bare_db, "SELECT spoor._installation()::text")
    bare_db.execute(f"""
        CREATE OR REPLACE FUNCTION spoor._installation() RETURNS jsonb LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'the owner''s code ran: {release}'; END $$;
        RESET ROLE
    """)
    assert "both engines" in str(installer.install(bare_db, warm=False))
    assert "both engines" in str(install_as_plain_owner(bare_db))
    bare_db.execute(EVENTS.replace("TABLE", "TEMP TABLE"))
    options = {"source": "e", "output": "pg_temp.s", "timeout": "0.5 s", "engine": "python"}
    assert call(bare_db, "sessionize", **options)[0]["sessions"] == 3

    next_release("99.0.0", "")
    bare_db.execute("RESET ROLE")
    with pytest.raises(errors.InsufficientPrivilege, match="installed here by plain_owner"):
        installer.install(bare_db)
    assert "only a superuser" in str(install_as_plain_owner(bare_db))


def test_a_schema_of_the_same_name_is_left_alone(bare_db):
    bare_db.execute("CREATE SCHEMA spoor")
    with pytest.raises(errors.DuplicateSchema, match="no installation"):
        installer.install(bare_db)
    with pytest.raises(InstallError, match="not installed"):
        installer.uninstall(bare_db, force=True)


def test_a_failed_install_leaves_nothing(bare_db, next_release):
    next_release(VERSION, "SELECT 1 / 0")
    with pytest.raises(errors.DivisionByZero):
        installer.install(bare_db)
    assert value(bare_db, "SELECT to_regnamespace('spoor')") is None


def test_a_driver_and_a_schema_of_different_releases_refuse_each_other(db, next_release):
    next_release("0.10.0", "")
    with pytest.raises(InstallError, match=r"older.*spoor install"):
        installer.require_this_release(db)
    installer.install(db, warm=False)
    next_release("0.9.0", "")
    with pytest.raises(InstallError, match="newer"):
        installer.require_this_release(db)
    with pytest.raises(psycopg.Error, match="newer"):
        installer.install(db)


def test_an_unknown_migration_makes_a_schema_newer(db, monkeypatch):
    fewer = sources.migrations()[:-1]
    monkeypatch.setattr(sources, "migrations", lambda: fewer)
    for action in (installer.install, installer.uninstall):
        with pytest.raises((psycopg.Error, InstallError), match="newer"):
            action(db)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("SELECT spoor.train_sessions('m', 'e', timeout => '1 s')", "model 'm'"),
        ("CREATE VIEW v AS SELECT spoor.sql_template('x')", "view public.v"),
        ("CREATE VIEW v AS TABLE spoor.models", "view public.v"),
        ("CREATE INDEX i ON e (spoor.path_template(id::text))", "index public.i"),
        ("SELECT spoor.sessionize('e', 'spoor.s', timeout => '1 s')", "table spoor.s"),
    ],
)
def test_uninstall_destroys_nothing_unless_told_to(db, statement, named):
    db.execute(f"{EVENTS}; {statement}")
    with pytest.raises(InstallError, match=named):
        installer.uninstall(db)
    installer.uninstall(db, force=True)
    assert installer.installed_release(db) is None
    assert value(db, "SELECT count(*) FROM e") == 3


@pytest.mark.slow
def test_uninstall_and_install_from_the_command_line(spoor):
    assert "Removed" in spoor("uninstall").stdout
    assert "not installed" in spoor("uninstall", status=1).stderr
    assert "--sql-only was given" in spoor("install", "--sql-only").stdout


def test_every_public_function_has_a_comment(db):
    query = r"""
        SELECT proname::text FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace
        AND proname NOT LIKE '\_%' AND obj_description(oid, 'pg_proc') IS NULL
    """
    assert column(db, query) == []
