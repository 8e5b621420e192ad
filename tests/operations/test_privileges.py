import pytest
from kinds import NGRAMS, kinds_in_turn
from psycopg import errors, sql
from support import column

from pg_spoor.base.queries import call, value

NASTY = """'"; --%s %I $$ \\ é"""

# Shadows, for every argument type, of common functions and operators, and of catalogs and types.
TRAPS = """
CREATE SCHEMA trap;
DO $do$ DECLARE f record; BEGIN
    FOR f IN SELECT p.*, oidvectortypes(proargtypes) AS arguments, oprname, oprleft, oprright
             FROM pg_proc p LEFT JOIN pg_operator ON oprcode = p.oid AND oprname ~ '^(=|<>|[<>]=?|[-+*/]|[|][|]|->>?)$'
             WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind = 'f'
               AND (oprname IS NOT NULL OR proname ~ '^(format|current_schemas?|to_jsonb|unnest|date_part|quote_literal|now)$')
               AND oidvectortypes(proargtypes) !~ '"any"|range|money|point|box|circle|path|lseg|line|inet|mac|tsq|tsv|bit|lsn|time '
    LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION trap.%I(%s) RETURNS %s LANGUAGE plpgsql AS $$BEGIN RAISE $e$trapped$e$; END$$',
                       f.proname, f.arguments, f.prorettype::regtype);
        IF f.oprleft <> 0 THEN
            EXECUTE format('CREATE OPERATOR trap.%s (function = trap.%I, leftarg = %s, rightarg = %s)',
                           f.oprname, f.proname, f.oprleft::regtype, f.oprright::regtype);
        END IF;
    END LOOP;
END $do$;
CREATE DOMAIN trap.text AS int CHECK (false);
CREATE DOMAIN trap.jsonb AS int CHECK (false);
CREATE DOMAIN trap.regclass AS int CHECK (false);
"""
SET_TRAPS = """
CREATE TEMP TABLE pg_class ();
CREATE TEMP TABLE pg_attribute ();
SET search_path = public, trap, pg_catalog;
"""


def test_one_call_lets_a_role_in_and_one_shuts_it_out(db, new_user):
    user, other = new_user(granted=False), new_user()
    NGRAMS.create(user)
    with pytest.raises(errors.InsufficientPrivilege, match="schema spoor"):
        NGRAMS.train(user)
    with pytest.raises(errors.InsufficientPrivilege, match="only the role that installed"):
        call(other, "grant_usage", role=user.info.user)
    call(db, "grant_usage", role=user.info.user)
    assert NGRAMS.train(user)["events"] == 1000
    call(db, "revoke_usage", role=user.info.user)
    with pytest.raises(errors.InsufficientPrivilege):
        NGRAMS.apply(user)


@pytest.mark.slow
def test_a_model_is_private_until_shared_and_then_only_readable(db, new_user):
    owner, other = new_user(), new_user()
    for kind in kinds_in_turn(owner, other):
        kind.create(owner)
        kind.create(other)
        kind.train(owner)
        kind.schedule(owner)
        relations = column(db, "SELECT oid::regclass FROM pg_class WHERE relnamespace = 'spoor'::regnamespace AND relkind IN ('r', 'v')")  # fmt: skip
        readable = [name for name in relations if other.execute(f"TABLE {name}").rowcount]
        assert readable == ["spoor.bot_rules"]  # The built-in rules are everyone's.
        with pytest.raises(errors.UndefinedObject):
            kind.apply(other)

        call(owner, "share_model", model="m", role=other.info.user)
        for table in (name for name in relations if "._" in name):
            assert other.execute(f"DELETE FROM {table}").rowcount == 0
        assert kind.apply(other) == kind.apply(owner)
        with pytest.raises(errors.InsufficientPrivilege, match="another role"):
            kind.train(other)
        call(owner, "unshare_model", model="m", role=other.info.user)
        assert column(other, "SELECT name FROM spoor.models") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "SELECT spoor.drop_model('m')",
        "SELECT spoor.restore_model('m', 1)",
        "SELECT spoor.keep_versions('m', 2)",
        "SELECT spoor.share_model('m', current_user)",
        "SELECT spoor.set_model_owner('m', current_user)",
        "SELECT spoor.update_ngrams('m', 'source')",
        "SELECT spoor.drop_job('m')",
        "SELECT spoor.alter_job('m', active => false)",
        """SELECT spoor.create_job('m', '@daily', 'train_ngrams', '{"model": "x", "source": "source"}', replace => true)""",
        "CALL spoor.run_job('m')",
        "SELECT spoor._draft_version('ngrams', 'source', '{}', part_of => 1)",
        "INSERT INTO spoor._model_versions (model, version, kind, source, settings) VALUES ('m', 9, '', '', '{}')",
        "INSERT INTO spoor._vocabulary VALUES (1, 999, 'planted')",
        "INSERT INTO spoor._job_runs (job, started_by) VALUES ('m', 'me')",
        "INSERT INTO spoor._models SELECT 'gift', kind, owner, '{}', 1 FROM spoor._models",
    ],
)
def test_a_reader_cannot_touch_the_owners_model_or_job(db, new_user, statement):
    reader = new_user()
    NGRAMS.create(db)
    NGRAMS.create(reader, rows=50)
    NGRAMS.train(db)
    NGRAMS.schedule(db)
    call(db, "share_model", model="m", role=reader.info.user)
    with pytest.raises(errors.DatabaseError) as refusal:
        reader.execute(statement)
    assert refusal.value.sqlstate in ("42501", "42704", "42710", "23503")


def test_a_model_stays_its_owners_when_the_installer_retrains_it(db, new_user):
    user, heir = new_user(), new_user()
    NGRAMS.create(user)
    NGRAMS.create(db)
    NGRAMS.train(user)
    NGRAMS.train(db)
    assert NGRAMS.apply(user) == NGRAMS.apply(db)
    call(db, "set_model_owner", model="m", role=heir.info.user)
    assert column(user, "SELECT version FROM spoor.model_versions") == []
    call(heir, "restore_model", model="m", version=1)


@pytest.mark.slow
def test_row_level_security_holds_in_training_and_in_outputs(db, new_user):
    user = new_user()
    for kind in kinds_in_turn(user, db):
        kind.create(db, "guarded", rows=1500)
        db.execute("""
            ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
            CREATE POLICY some_rows ON guarded USING (id < 1000);
            GRANT SELECT ON guarded TO PUBLIC
        """)
        kind.create(user, "visible", rows=1000)
        kind.train(user, "of_guarded", "public.guarded")
        kind.train(user, "of_visible", "visible")
        assert kind.apply(user, "of_guarded", "public.guarded") == kind.apply(
            user, "of_visible", "visible"
        )
        db.execute("REVOKE SELECT ON guarded FROM PUBLIC")
        with pytest.raises(errors.InsufficientPrivilege):
            kind.train(user, "of_guarded", "public.guarded")


@pytest.mark.slow
def test_names_full_of_quotes_on_a_hostile_path_change_nothing(db):
    db.execute(TRAPS)
    for kind in kinds_in_turn(db):
        kind.create(db)
        kind.train(db)
        expected = kind.apply(db)
        table, output = (sql.Identifier(name + NASTY).as_string() for name in ("in", "out"))
        db.execute(f"ALTER TABLE source RENAME TO {table}")
        kind = kind.with_suffix(db, table, NASTY)
        db.execute(SET_TRAPS)
        with pytest.raises(errors.RaiseException, match="trapped"):
            db.execute("SELECT 1 = 1")

        kind.schedule(db, NASTY, table)
        db.execute("CALL spoor.run_job(%s)", [NASTY])
        assert kind.apply(db, NASTY, table, output) == expected
        assert value(db, "SELECT status FROM spoor.job_runs") == "succeeded"
        db.execute("RESET search_path; DISCARD TEMP")


def test_an_import_cannot_reach_another_roles_model(db, new_user):
    owner, other = new_user(), new_user()
    NGRAMS.create(owner, rows=100)
    NGRAMS.train(owner)
    with pytest.raises(errors.UndefinedObject):
        call(other, "export_model", model="m")
    call(owner, "share_model", model="m", role=other.info.user)
    exported = value(other, "SELECT spoor.export_model('m')")
    with pytest.raises(errors.InsufficientPrivilege):
        call(other, "import_model", model="m", exported=exported)

    exported["versions"][0] |= {"part_of": str(value(db, "SELECT id FROM spoor._model_versions"))}
    exported["checksum"] = call(db, "_export_checksum", exported=exported)[0]["_export_checksum"]
    call(other, "import_model", model="mine", exported=exported)
    stored = "SELECT model, owner, part_of FROM spoor._model_versions ORDER BY id"
    assert db.execute(stored).fetchall() == [
        ("m", owner.info.user, None),
        ("mine", other.info.user, None),
    ]


@pytest.mark.python
@pytest.mark.parametrize("id_type", ["smallint", "integer", "bigint", "ticket"])
def test_python_writes_the_same_rows_with_and_without_the_right_to_read_files(
    db, new_user, id_type
):
    ann = new_user("ann")
    ann.execute(f"""
        CREATE DOMAIN pg_temp.ticket AS integer CHECK (VALUE <> 0);
        CREATE TEMP TABLE clicks (id {id_type}, actor text, ts integer, event text);
        INSERT INTO clicks SELECT n, 'a', 10 * n + 1000 * (n / 3), 'view' FROM generate_series(1, 900) AS n;
        INSERT INTO clicks VALUES (-7, 'b', 0, 'view'), (-8, NULL, 0, 'view')
    """)
    found = []
    for _ in range(2):
        how = {"timeout": "100 s", "engine": "python", "replace": True}
        call(ann, "sessionize", source="clicks", output="pg_temp.found", **how)
        found.append(
            ann.execute("SELECT id, session, confidence FROM found ORDER BY id").fetchall()
        )
        db.execute(
            sql.SQL("GRANT pg_read_server_files TO {}").format(sql.Identifier(ann.info.user))
        )
    expected = [(-8, None), (-7, -7), *((n, max(n - n % 3, 1)) for n in range(1, 901))]
    assert [row[:2] for row in found[0]] == expected
    assert found[0] == found[1]
