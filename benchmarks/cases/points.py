"""The classifier, and what manages any model. bkm_speed.py sets it beside scikit-learn."""

from cases.bench import Case, Suite, in_each_engine, select

POINTS = """
CREATE TABLE points AS
SELECT n AS id, n % {0} AS label, {1} FROM generate_series(1, ${{size}}) AS n;
CREATE {2} source AS TABLE points
"""


def points(classes: int, relation: str = "TABLE") -> str:
    features = (
        f"hashint4(n % {classes * 2} + {j * 1000}) % 4"
        f" + hashint4(n * 8 + {j}) % 1000 / 700::float8 AS x{j}"
        for j in range(4)
    )
    return POINTS.format(classes, ", ".join(features), relation)


SHAPES = {"2 classes": points(2), "100 classes": points(100), "view": points(2, "VIEW")}
INPUTS = {
    "bkm": "SELECT spoor.train_bkm('bkm', '${source}', 'label', k => 2)",
    "sums": "CREATE TABLE sums AS SELECT * FROM spoor.bkm_e_step('${bkm}', 'source')",
    "few": "CREATE TABLE few AS SELECT * FROM ${source} LIMIT 100",
    "job": """SELECT spoor.create_job('job', '@yearly', 'predict',
        '{"model": "${bkm}", "source": "few", "output": "by_job"}') FROM ${few} LIMIT 1""",
}
# Roles belong to the whole server, so the cases borrow one that every server has.
ROLE = "'pg_monitor'"
CASES = [
    *in_each_engine("train_bkm('new', '${source}', 'label', k => 2)", "scan", "k of 2"),
    select("train_bkm('new', '${source}', 'label')", note="default"),
    select("predict('${bkm}', '${source}', 'result')", "copy"),
    select("accuracy('${bkm}', '${source}')"),
    select("drift('${bkm}', '${source}')", note="a classifier", shapes=()),
    select("confusion_matrix('${bkm}', '${source}')", shapes=()),
    select("cross_validate('${bkm}', '${source}')", shapes=()),
    select("bkm_e_step('${bkm}', '${source}')"),
    select("bkm_m_step('${bkm}', '${sums}')"),
    Case(
        "SELECT count(spoor.bkm_nearest(ARRAY[x0, x1], '{{0, 0}, {1, 1}}')) FROM ${source}",
        shapes=(),
    ),
    Case("SELECT count(spoor.predict_row('${bkm}', few)) FROM ${few}", note="100 rows"),
    Case("SELECT count(*) FROM ${few}, spoor.class_probabilities('${bkm}', few)", note="100 rows"),
    Case("SELECT count(*) FROM ${few}, spoor.explain_row('${bkm}', few)", note="100 rows"),
    select("feature_importance('${bkm}', '${source}')", shapes=()),
    Case("SELECT spoor.import_model('copy', spoor.export_model('${bkm}'))", note="and export"),
    select("export_bkm('${bkm}')"),
    select("update_bkm('${bkm}', '${few}')", note="100 rows"),
    Case(
        f"SELECT spoor.grant_usage({ROLE}), spoor.share_model('${{bkm}}', {ROLE}),"
        f" spoor.unshare_model('bkm', {ROLE}), spoor.revoke_usage({ROLE})",
        note="and sharing",
        shapes=(),
    ),
    Case("SELECT spoor.set_model_owner('${bkm}', current_user::text)", shapes=()),
    Case(
        "SELECT spoor.restore_model('${bkm}', version), spoor.keep_versions('bkm', 5)"
        " FROM spoor.models WHERE name = 'bkm'",
        shapes=(),
    ),
    select(
        "drop_model('doomed')",
        before="SELECT spoor.train_bkm('doomed', '${few}', 'label', k => 1)",
        shapes=(),
    ),
    Case(
        """SELECT spoor.create_job('brief', '@daily', 'update_bkm',
            '{"model": "${bkm}", "source": "${few}"}');
        SELECT spoor.alter_job('brief', '@hourly'); SELECT spoor.drop_job('brief')""",
        note="altered and dropped",
        shapes=(),
    ),
    Case("CALL spoor.run_job('${job}')", shapes=()),
    Case("CALL spoor.run_due_jobs()", shapes=()),
    select("next_run('0 0 29 2 *')", shapes=()),
    select("compile_kernels()", shapes=()),
    Case("$ spoor jobs run ${job} --db ${db}", "start-up", shapes=()),
    Case(
        "$ spoor jobs run ${job} --local --db ${db}",
        "start-up",
        note="local",
        shapes=(),
    ),
    Case(
        "$ spoor run predict model=${bkm} source=source output=result --local --db ${db}",
        "copy",
        note="local",
        shapes=(),
        covers=["local_plan"],
    ),
    Case("$ spoor install --db ${db}", "start-up", note="nothing to do", shapes=()),
    Case("$ spoor doctor --db ${db}", "start-up", shapes=()),
    Case("$ spoor bundle sql install.sql", "start-up", shapes=()),
    Case("$ spoor server url", "start-up", shapes=()),
    Case("$ spoor psql --db ${db} -c SELECT", "start-up", shapes=()),
    Case(
        "$ spoor uninstall --force --db ${db}",
        "start-up",
        before="$ spoor install --db ${db}",
        shapes=(),
    ),
]

SUITE = Suite(SHAPES, CASES, INPUTS)
