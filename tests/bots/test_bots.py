import math

import numpy as np
import psycopg
import pytest
from psycopg import errors
from site_logs import COLUMNS, Site
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support import column, create_table, shared, user_tables

from pg_spoor.base.queries import call, rows, value
from pg_spoor.demos import shop_log
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

SCORES = "SELECT behaviour FROM {} ORDER BY session"


@pytest.fixture
def shop(db, tmp_path):
    """Loads a generated log, and returns the addresses of its disguised bots."""

    def make(table="log", seed=0):
        disguised = shop_log.write(tmp_path / table, shoppers=200, seed=seed)
        load(db, [tmp_path / table], table, Options())
        return disguised

    return make


def train(db, source="log", **options):
    return call(db, "train_bots", model="m", source=source, **options)[0]


def score(db, source="log", output="scores", **options):
    return call(db, "score_bots", model="m", source=source, output=output, **options)[0]


def test_calibration_matches_a_logistic_regression_and_finds_the_share_of_bots(db):
    chance = np.random.default_rng(0)
    is_bot = chance.random(4000) < 0.2
    scores = chance.normal(2.0 * is_bot)
    query = "SELECT * FROM spoor._bot_calibration(%s::float8[], %s)"
    slope, intercept = db.execute(query, [scores.tolist(), is_bot.tolist()]).fetchone()
    peer = LogisticRegression(C=1e9).fit(scores[:, None], is_bot)
    odds = math.log(is_bot.sum() / (~is_bot).sum())
    assert [slope, intercept + odds] == pytest.approx(
        [peer.coef_[0, 0], peer.intercept_[0]], abs=0.03
    )
    # Between N(2, 1) and N(0, 1), the log likelihood ratio is 2x - 2.
    prior = value(db, "SELECT spoor._bot_prior(%s::float8[])", [(2 * scores - 2).tolist()])
    assert prior == pytest.approx(math.log(0.2 / 0.8), abs=0.1)


@pytest.mark.python
class TestModels:
    def test_a_model_finds_the_liars_and_the_kinds_in_another_log_without_python(self, db, shop):
        shop()
        disguised = shop("other", seed=1)
        assert train(db)["auc"] > 0.95
        db.execute("DROP FUNCTION spoor._load_kernels()")
        db.execute("UPDATE other SET ts = NULL WHERE id = 1")
        summary = score(db, "other")
        assert summary["unusable"] == 1
        assert value(db, "SELECT sum(requests) + 1 FROM scores") == summary["requests"]
        suspects = {row["ip"]: row["reasons"] for row in call(db, "bot_suspects", scores="scores")}
        assert disguised <= suspects.keys()
        assert len(suspects) <= len(disguised) + 3
        assert all("loads no images" in " ".join(suspects[ip]) for ip in disguised)
        assert value(db, "SELECT avg((kind = claimed)::integer) FROM scores") > 0.9
        assert user_tables(db) == {"log", "other", "scores"}

    def test_the_features_of_a_visitor_match_a_count_by_hand(self, db, shop):
        shop()
        train(db)
        site = Site(0).visit("a", "/", "/a.PNG 304 <", "POST /x 404 <", "/x <", "HEAD /robots.txt")
        create_table(db, "one", COLUMNS, site.rows)
        db.execute("UPDATE one SET ts = ts + interval '1 hour' WHERE id = 4")
        db.execute("BEGIN")  # Work tables last until the commit.
        described = value(
            db,
            """SELECT spoor._described_visitors((spoor._current_version('m', 'bots')).id, log,
                                               spoor._bot_openings(log))::text
               FROM spoor._read_bot_log(spoor._access_log('one', NULL, NULL), NULL) AS log""",
        )
        (found,) = rows(db, f"TABLE {described}")
        fifths = ["slow", "images", "home", "errors", "unchanged", "posts", "odd_methods"]
        expected = {
            **dict.fromkeys(fifths, 1 / 5),
            **dict.fromkeys(["has_code", "has_icon", "feeds", "enters_at_asset"], 0),
            **dict.fromkeys(["has_robots", "embeds", "follows_links"], 1),
            **{"length": math.log(5), "returns": math.log(2), "quick": 3 / 5},
            **{"variety": 4 / 5, "unreferred": 2 / 5},
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)

    def test_the_model_alone_finds_the_liars_and_spares_people_with_a_warm_cache(self, db, shop):
        disguised = shop()
        train(db)
        every_rule = value(db, "SELECT array_agg(name)::text FROM spoor.bot_rules")
        score(db, skip_rules=every_rule)
        found = {row["ip"]: row["probability"] for row in call(db, "bot_suspects", scores="scores")}
        assert len(found.keys() & disguised) >= 0.7 * len(disguised)
        assert len(found.keys() - disguised) <= 2  # 1% of the shoppers.
        assert not found.keys() & set(column(db, "SELECT ip FROM log WHERE referrer IS NOT NULL"))
        assert len(set(found.values())) == len(found)

    def test_the_models_scores_depend_on_neither_the_user_agent_nor_the_order_of_rows(
        self, db, shop
    ):
        shop()
        train(db, output="scores")
        db.execute(
            """CREATE TABLE masked AS SELECT * FROM log ORDER BY md5(id::text);
               CREATE TABLE shuffled AS TABLE masked;
               UPDATE masked SET user_agent = 'x', actor = md5(actor), ip = md5(ip), raw = NULL"""
        )
        score(db, "masked", "again")
        expected = pytest.approx(column(db, SCORES.format("scores")), abs=1e-5)
        assert column(db, SCORES.format("again")) == expected
        train(db, "shuffled", output="again", replace=True)
        assert column(db, SCORES.format("again")) == expected

    def test_the_owners_labels_override_the_agents_and_add_kinds(self, db, shop):
        cleared = min(shop())
        db.execute(
            f"""CREATE VIEW labelled AS SELECT *, CASE WHEN user_agent LIKE '%Uptime%' THEN 'our probe'
                WHEN ip = '{cleared}' THEN 'Human' ELSE '' END AS known FROM log"""
        )
        kinds = train(db, "labelled", labels="known", output="scores")["kinds"]
        assert "our probe" in kinds
        assert not {"monitor", "Human", ""} & set(kinds)
        assert column(db, "SELECT DISTINCT kind FROM scores WHERE claimed = 'monitor'") == [
            "our probe"
        ]
        assert cleared not in column(db, "SELECT ip FROM spoor.bot_suspects('scores')")

    def test_scrapers_are_suspects_even_if_none_declares_itself(self, db, shop):
        disguised = shop()
        db.execute("DELETE FROM log WHERE user_agent LIKE '%GPTBot%'")
        train(db, output="scores")
        assert set(column(db, "SELECT ip FROM spoor.bot_suspects('scores')")) == disguised

    def test_a_busy_address_adds_no_more_than_three_visitors(self, db, shop):
        shop()
        before = train(db)
        db.execute(
            """INSERT INTO log (id, ts, actor, event, ip, method, path, status, user_agent)
               SELECT 1e6 + n, to_timestamp(n / 3 * 4000), 'busy ' || n / 30, '/', 'busy', 'GET', '/', 200, 'curl/8'
               FROM generate_series(0, 3000) AS n"""
        )
        after = train(db, output="scores", min_requests=3)
        assert after["visits"] - before["visits"] == 1001
        assert after["learnt_from"] - before["learnt_from"] == 3
        assert column(
            db, "SELECT requests FROM scores WHERE ip = 'busy' AND probability IS NULL"
        ) == [1]

    def test_a_log_that_cannot_teach_says_why(self, db, shop):
        shop()
        for change, message in {
            "UPDATE log SET user_agent = NULL, referrer = NULL, path = '/', status = 200": "no user agents",
            "DELETE FROM log WHERE referrer IS NULL": "no bots",
            "UPDATE log SET user_agent = 'curl/8'": "no browsers",
            "UPDATE log SET ip = 'proxy'": "too few bots",
            "TRUNCATE log": "no request",
            "ALTER TABLE log DROP referrer": "no column referrer",
        }.items():
            with pytest.raises(psycopg.Error, match=message), db.transaction():
                db.execute(change)
                train(db)
        with pytest.raises(errors.InvalidParameterValue, match="unknown features 'user_agent'"):
            train(db, features="{user_agent}")
        with pytest.raises(errors.DatatypeMismatch, match=r"column status .* kind of bot"):
            train(db, labels="status")
        db.execute("CREATE VIEW twice AS SELECT id, 1 AS session FROM log, generate_series(1, 2)")
        with pytest.raises(errors.UniqueViolation, match="twice has more than one row"):
            train(db, sessions="twice")

    def test_an_ordinary_role_trains_and_a_damaged_model_is_refused(self, db, shop):
        shop()
        db.execute(
            """GRANT USAGE ON SCHEMA spoor TO plain_owner; GRANT SELECT ON log TO plain_owner;
               SET ROLE plain_owner; SET search_path = ''"""
        )
        db.execute("CREATE TEMP VIEW totals AS TABLE public.log")
        train(db, "totals")
        db.execute("CREATE TEMP TABLE nothing (LIKE public.log)")
        assert score(db, "nothing", "pg_temp.scores")["visits"] == 0
        for damage in (
            "DELETE FROM spoor._model_versions WHERE kind = 'ngrams'",
            """UPDATE spoor._model_versions SET parameters = parameters || '{"axes": []}' WHERE kind = 'bkm'""",
        ):
            with pytest.raises(errors.DataCorrupted), db.transaction():
                db.execute(damage)
                score(db, "public.log", "pg_temp.again")
        call(db, "drop_model", model="m")
        assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0

    def test_a_handful_of_visitors_gives_no_score(self, db):
        site = Site().visit("a", "/", agent="curl/8").visit("b", "/x", agent="curl/8")
        create_table(db, "log", COLUMNS, site.rows)
        summary = train(db)
        assert (summary["held_out_bots"], summary["auc"]) == (2, None)

    @pytest.mark.public_data
    def test_attackers_and_hidden_agents_are_found_in_a_real_log(self, db):
        load(db, [shared("weblogs/small_site_2005_2018.log.gz")], "log", Options())
        db.execute(
            r"""CREATE TABLE truth AS
                SELECT actor, min(kind) <> 'human' AS declared, bool_or(path ~* 'phpmyadmin|wp-config|/\.git') AS attacks,
                       count(referrer) FILTER (WHERE path ~* '\.(js|gif|jpg)$') >= 3 AND bool_or(path ~ 'favicon') AS browses
                FROM log JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM log)) USING (user_agent) GROUP BY 1;
                CREATE TABLE hidden AS SELECT * FROM log WHERE abs(hashtext(ip) % 2) = 0;
                DELETE FROM log WHERE abs(hashtext(ip) % 2) = 0"""
        )
        train(db)
        call(db, "judge_visitors", source="hidden", output="visitors", model="m")
        found = rows(
            db, "SELECT * FROM visitors JOIN truth USING (actor) WHERE declared IS NOT NULL"
        )
        attackers = [row for row in found if row["attacks"] and not row["declared"]]
        people = [
            row for row in found if row["browses"] and not (row["attacks"] or row["declared"])
        ]
        bots = [row for row in found if row["declared"] and row["requests"] >= 3]
        assert np.mean([row["verdict"] == "suspect" for row in attackers]) >= 0.95
        assert (
            np.mean([row["behaviour"] >= 0.5 for row in attackers if row["requests"] >= 3]) >= 0.9
        )
        assert np.mean([row["verdict"] == "suspect" for row in people]) <= 0.01
        truth = [row["declared"] for row in bots + people]
        assert roc_auc_score(truth, [row["behaviour"] for row in bots + people]) >= 0.985

    def test_the_experiment_compares_the_features(self, spoor, tmp_path):
        shop_log.write(tmp_path / "log", shoppers=200)
        spoor("experiment", "bots", tmp_path / "log", "--splits", 1, "--out", tmp_path)
        lines = (tmp_path / "results.md").read_text().splitlines()
        cells = [line.split("|") for line in lines if line.startswith(("| b", "| e"))]
        found = {name.strip(): float(auc) for _, name, auc, *_ in cells}
        assert found.keys() >= {"behaviour alone", "embeddings alone", "both"}
        assert found["both"] > 0.9
        assert sum("Too close to call" in line for line in lines) == 2  # One split has no spread.
