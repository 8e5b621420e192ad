import math

import psycopg
import pytest
from psycopg import errors
from psycopg.types.json import Jsonb
from sklearn.metrics import roc_auc_score
from support import column, create_table, shared, user_tables

from pg_spoor.base.queries import call, rows, value
from pg_spoor.demos import shop_log
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

SCORES = "SELECT probability FROM {} ORDER BY session"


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


def test_the_features_of_a_visit_match_a_count_by_hand(db):
    columns = "id integer, ts integer, event text, method text, path text, status integer, referrer text, actor text, ip inet, user_agent text"
    requests = [
        (1, 0, "/", "GET", "/?q", 200, None),
        (2, 1, "/a.PNG", "GET", "/a.PNG", 304, "/"),
        (3, 21, "/x", "POST", "/x", 404, "/"),
        (4, 24, "/x", "GET", "/x", 200, "/x"),
        (5, 9000, "/robots.txt", "HEAD", "/robots.txt", 200, None),
    ]
    create_table(db, "log", columns, [(*row, "a", "192.0.2.1", "curl/8") for row in requests])
    visits = value(
        db, "SELECT spoor._bot_visits('log', spoor._bot_requests('log', NULL, NULL))::text"
    )
    (found,) = rows(db, f"SELECT * FROM {visits} WHERE session = 1")
    expected = {
        **dict.fromkeys(
            ["images", "home", "errors", "unchanged", "unreferred", "posts", "queries"], 1 / 4
        ),
        **dict.fromkeys(["has_code", "has_icon", "has_robots", "feeds", "actor_icons"], 0),
        "follows_links": 1,
        **{"length": math.log(4), "duration": math.log(25), "quick": 1 / 3, "slow": 1 / 3},
        **{"variety": 3 / 4, "enters_home": 1, "actor_visits": math.log(2), "actor_robots": 1},
        **{
            "actor_length": math.log(2),
            "actor_unreferred": 5 / 8,
            "actor_images": 1 / 8,
            "actor_probes": 1 / 2,
        },
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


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

    def test_the_detector_gives_the_same_probabilities_in_both_engines(self, db, shop):
        shop()
        train(db)
        version = value(db, "SELECT (spoor._current_version('m', 'bots')).id")
        described = value(
            db,
            """SELECT spoor._described_visits(%s, requests, spoor._bot_visits('log', requests))::text
               FROM spoor._bot_requests('log', NULL, NULL) AS requests""",
            [version],
        )
        detect = "SELECT spoor._detected_visits(spoor._bot_part(%s, 'detector'), %s, %s)::text"
        in_sql, in_python = (
            dict(db.execute(f"TABLE {value(db, detect, [version, described, engine])}").fetchall())
            for engine in ("sql", "python")
        )
        assert min(in_sql.values()) < 0.1 < 0.9 < max(in_sql.values())
        assert in_python == pytest.approx(in_sql, rel=1e-9, abs=0)

    @pytest.mark.parametrize(
        "fault", [{"spreads": [1]}, {"share": [1, 1]}, {"means": 0, "spreads": 1}, {"weight": 0}]
    )
    def test_clusters_of_the_wrong_shape_do_not_reach_the_detectors_kernel(self, db, fault):
        cluster = {"label": "bot", "weight": 1, "share": 1, "means": [0, 0], "spreads": [1, 1]}
        with pytest.raises(errors.DataCorrupted, match="do not fit its features"):
            db.execute(
                "SELECT spoor._py_bkm_chances('points', %s, 'bot', 'chances')",
                [Jsonb([cluster | fault])],
            )

    def test_scores_depend_on_neither_the_user_agent_nor_the_order_of_rows(self, db, shop):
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

    def test_a_busy_address_adds_no_more_than_four_visits(self, db, shop):
        shop()
        before = train(db)
        db.execute(
            """INSERT INTO log (id, ts, actor, event, ip, method, path, status, user_agent)
               SELECT 1e6 + n, to_timestamp(n / 3 * 4000), 'busy', '/', 'busy', 'GET', '/', 200, 'curl/8'
               FROM generate_series(0, 3000) AS n"""
        )
        after = train(db, output="scores", min_requests=3)
        assert after["visits"] - before["visits"] == 1001
        assert after["learnt_from"] - before["learnt_from"] == 4
        assert column(
            db, "SELECT requests FROM scores WHERE ip = 'busy' AND probability IS NULL"
        ) == [1]

    def test_a_log_that_cannot_teach_says_why(self, db, shop):
        shop()
        for change, message in {
            "UPDATE log SET user_agent = NULL": "no user agents",
            "DELETE FROM log WHERE user_agent NOT LIKE '%Gecko%'": "no bots",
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

    def test_hidden_agents_are_found_in_a_real_log(self, db):
        load(db, [shared("weblogs/small_site_2005_2018.log.gz")], "log", Options())
        db.execute(
            """CREATE VIEW seen AS SELECT * FROM log WHERE abs(hashtext(ip) % 10) < 7;
               CREATE VIEW hidden AS SELECT * FROM log WHERE abs(hashtext(ip) % 10) >= 7"""
        )
        train(db, "seen")
        score(db, "hidden", min_requests=3)
        actors = db.execute(
            "SELECT claimed <> 'human', avg(probability) FROM scores WHERE requests >= 3 AND claimed IS NOT NULL GROUP BY actor, 1"
        )
        assert roc_auc_score(*zip(*actors, strict=True)) >= 0.95

    def test_the_experiment_compares_the_features(self, spoor, tmp_path):
        shop_log.write(tmp_path / "log", shoppers=200)
        spoor("experiment", "bots", tmp_path / "log", "--splits", 1, "--out", tmp_path)
        lines = (tmp_path / "results.md").read_text().splitlines()
        cells = [line.split("|") for line in lines if line.startswith(("| b", "| e"))]
        found = {name.strip(): float(auc) for _, name, auc, *_ in cells}
        assert found.keys() >= {"behaviour alone", "embeddings alone", "both"}
        assert found["both"] > 0.9
