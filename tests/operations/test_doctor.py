import json
import subprocess

import pytest
from kinds import NGRAMS
from support import ROOT, column

from pg_spoor.base.queries import value
from pg_spoor.installation import doctor
from pg_spoor.server import default_home
from pg_spoor.server.runtime import ensure_runtime


def remedies(conn):
    return {finding.subject: finding.remedy for finding in doctor.examine(conn)}


def test_an_empty_database_is_told_to_install_and_is_not_changed(bare_db):
    found = remedies(bare_db)
    assert "spoor install" in found["pg_spoor"]
    assert "as a superuser" in found["Python engine"]
    assert "spoor jobs run" in found["pg_cron"]
    assert column(bare_db, "SELECT extname FROM pg_extension") == ["plpgsql"]


def test_a_role_that_cannot_add_python_is_told_of_local_and_not_of_packages(bare_db, connect):
    found = remedies(connect(dbname=bare_db.info.dbname, user="plain_owner"))
    assert "--local" in found["Python engine"]
    assert "apt-get" not in str(found)


def test_the_remedy_for_a_role_that_is_shut_out_works(db, new_user):
    user = new_user(granted=False)
    db.execute(remedies(user)["Role"].split(": ")[1])
    assert remedies(user)["Role"] is None


def test_the_command_reports_the_engine_and_overdue_jobs(db, spoor):
    NGRAMS.create(db)
    NGRAMS.schedule(db)
    db.execute("UPDATE spoor._jobs SET next_run = now() - interval '1 day'")
    report = spoor("doctor", status=1).stdout
    assert "FAILS  Jobs: 1, with trouble in 'm' (overdue)" in report
    assert ("Python engine: installed" in report) == value(db, "SELECT spoor._has_python()")


@pytest.mark.embedded
def test_the_compose_file_binds_to_localhost_and_fixes_no_password():
    folder = default_home() / "docker-compose"
    ensure_runtime(folder, ["docker-compose"])
    command = [folder / "bin/docker-compose", "--env-file=/dev/null", "--profile=citus", "config"]
    config = subprocess.check_output([*command, "--format=json"], cwd=ROOT, env={})
    services = json.loads(config)["services"].values()
    ports = [port["host_ip"] for service in services for port in service.get("ports", [])]
    assert ports == ["127.0.0.1"] * 2
    assert {setting for service in services for setting in service["environment"].values()} == {""}
