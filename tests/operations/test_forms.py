"""The three ways to install, and dump and restore in each."""

import gzip
import subprocess

import psycopg
import pytest
from kinds import NGRAMS, apply_all, train_all, usable_kinds
from log_samples import load_hits
from packaging.version import Version
from support import INPUTS, column

from pg_spoor.base.errors import InstallError
from pg_spoor.base.queries import call, value
from pg_spoor.installation import bundles, installer, sources

FORMATS = sorted(
    INPUTS.glob("formats/*.sql.gz"),
    key=lambda path: Version(path.name.removesuffix(".sql.gz")),
)
FUNCTIONS = """
    SELECT oid::regprocedure::text, prosrc FROM pg_proc
    WHERE pronamespace = 'spoor'::regnamespace AND proname <> '_installation' ORDER BY 1
"""


@pytest.fixture
def client(server):
    """Runs one of the server's client programs on a connection's database."""

    def run(program, conn, *arguments):
        info = conn.info
        where = ["-h", info.host, "-p", str(info.port), "-U", info.user, "-d", info.dbname]
        command = [server.programs / program, *where, *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def extension_folder(own_server):
    """A folder in which the test's own server looks for extensions."""
    root = own_server.home / "extensions"
    with psycopg.connect(own_server.conninfo(), autocommit=True) as conn:
        if conn.info.server_version >= 180000:
            conn.execute(f"ALTER SYSTEM SET extension_control_path = '$system:{root}'")
        elif value(conn, "SELECT current_setting('extension_destdir', TRUE) IS NULL"):
            pytest.skip("before 18, only Debian's builds take another extension folder")
        else:  # Debian's forerunner of that setting.
            conn.execute(f"ALTER SYSTEM SET extension_destdir = '{root}'")
            root /= value(conn, "SELECT ltrim(setting, '/') FROM pg_config WHERE name = 'SHAREDIR'")
    own_server.stop()
    own_server.start()
    return root / "extension"


def check_dump_and_restore(client, old, new, user_name, tmp_path):
    kinds = train_all(old)
    for _ in range(5):  # The first version is pruned, and lives on as the others' base.
        call(old, "update_ngrams", model="entropy", source="entropy")
    expected = apply_all(old, kinds)
    call(old, "grant_usage", role=user_name)
    call(old, "share_model", model="ngrams", role=user_name)
    NGRAMS.schedule(old, "ngrams", "ngrams")
    old.execute("CALL spoor.run_job('ngrams')")
    client("pg_dump", old, "--format=custom", "--file", tmp_path / "dump")
    client("pg_restore", new, "--exit-on-error", "--no-owner", tmp_path / "dump")

    assert apply_all(new, kinds) == expected
    for each in (old, new):
        call(each, "update_ngrams", model="entropy", source="entropy")
    assert call(new, "ngram_counts", model="entropy") == call(old, "ngram_counts", model="entropy")
    new.execute("CALL spoor.run_job('ngrams')")
    versions = column(new, "SELECT result -> 'version' FROM spoor.job_runs ORDER BY run")
    assert versions == [2, 3]
    with psycopg.connect(new.info.dsn, user=user_name) as user:
        assert column(user, "SELECT name FROM spoor._models") == ["ngrams"]


@pytest.mark.slow
def test_a_plain_schema_survives_dump_and_restore(db, bare_db, client, new_user, tmp_path):
    user = new_user(granted=False)
    check_dump_and_restore(client, db, bare_db, user.info.user, tmp_path)
    assert installer.installed_release(bare_db) == sources.release()


@pytest.mark.slow
def test_the_single_file_installs_and_upgrades_just_as_the_driver_does(
    db, bare_db, client, spoor, tmp_path
):
    spoor("bundle", "sql", tmp_path / "pg_spoor.sql")
    install = ("psql", bare_db, "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "pg_spoor.sql")
    warnings = client(*install).stderr
    assert ("only a superuser" in warnings) != value(db, "SELECT spoor._has_python()")
    NGRAMS.create(bare_db)
    NGRAMS.train(bare_db)
    expected = NGRAMS.apply(bare_db)
    client(*install)
    assert NGRAMS.apply(bare_db) == expected
    assert bare_db.execute(FUNCTIONS).fetchall() == db.execute(FUNCTIONS).fetchall()
    assert installer.installed_release(bare_db) == installer.installed_release(db)


@pytest.mark.python
def test_the_extension_upgrades_and_survives_dump_and_restore(
    db, own_server, extension_folder, client, spoor, tmp_path, monkeypatch
):
    server, folder = own_server, extension_folder
    with monkeypatch.context() as earlier:
        earlier.setattr(sources, "VERSION", "0.0.9")
        bundles.write_extension(folder, python=True)
    with psycopg.connect(server.conninfo(), autocommit=True) as old:
        old.execute("CREATE EXTENSION pg_spoor CASCADE; CREATE ROLE ann LOGIN")
        old.execute("CREATE VIEW v AS SELECT spoor.sql_template('SELECT 1') IS NOT NULL")
        NGRAMS.create(old)
        NGRAMS.train(old, "early")
        expected = NGRAMS.apply(old, "early")

        spoor("bundle", "extension", folder)
        with pytest.raises(psycopg.Error, match="ALTER EXTENSION"):
            installer.install(old)
        old.execute("ALTER EXTENSION pg_spoor UPDATE")
        assert old.execute(FUNCTIONS).fetchall() == db.execute(FUNCTIONS).fetchall()
        assert NGRAMS.apply(old, "early") == expected
        assert value(old, "TABLE v")

        old.execute("CREATE DATABASE restored")
        with psycopg.connect(server.conninfo("restored"), autocommit=True) as new:
            check_dump_and_restore(client, old, new, "ann", tmp_path)
            with pytest.raises(InstallError, match="model 'early'"):
                installer.uninstall(new)
            installer.uninstall(new, force=True)
            assert value(new, "SELECT to_regnamespace('spoor')") is None


def roughly(found):
    if isinstance(found, list | tuple):
        return type(found)(map(roughly, found))
    return pytest.approx(found, rel=1e-4, abs=2e-4) if isinstance(found, float) else found


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FORMATS, ids=lambda path: path.name)
def test_a_database_of_each_stored_format_upgrades_and_predicts_as_it_did(
    bare_db, client, fixture, tmp_path
):
    (tmp_path / "dump.sql").write_bytes(gzip.decompress(fixture.read_bytes()))
    client("psql", bare_db, "-1", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump.sql")
    if fixture == FORMATS[-1]:
        migrations = installer.installed_release(bare_db)["migrations"]
        assert migrations == sources.release()["migrations"], "run stored_formats.py"
    installer.install(bare_db, warm=False)
    models = column(bare_db, "SELECT name FROM spoor.models")
    kinds = [kind for kind in usable_kinds(bare_db) if kind.name in models]
    assert kinds
    for kind in kinds:
        then = bare_db.execute(f"SELECT * FROM {kind.name}_out ORDER BY 1, 2").fetchall()
        now = kind.apply(bare_db, kind.name, kind.name)
        assert now == [roughly(row) for row in then], kind.name
    counts = "SELECT count FROM spoor.ngram_counts('ngrams')"
    once = column(bare_db, counts)
    call(bare_db, "update_ngrams", model="ngrams", source="ngrams")
    assert column(bare_db, counts) == [2 * count for count in once]
    assert value(bare_db, "SELECT count(*) FROM likeliest") == 10
    assert value(bare_db, "SELECT last_status FROM spoor.jobs") == "succeeded"
    assert load_hits(bare_db, 60) == 10
