import psycopg
import pytest

from pg_spoor.installation import installer


def test_each_function_says_how_to_get_python(bare_db):
    installer.install(bare_db, sql_only=True)
    bare_db.execute("CREATE TABLE b (basket int, item int, count int)")
    for call in (
        "generate_quest(1)", "quest_patterns()", "generate_nbd(1)", "nbd_items()", "generate_sessions(1)",
        "generate_baskets('m', 1)", "train_baskets('m', 'b')", "fit_counts('b')", "describe_baskets('b')",
        "frequent_itemsets('b', 1)", "association_rules('b', 1)",
    ):  # fmt: skip
        with pytest.raises(
            psycopg.errors.FeatureNotSupported, match=f"{call.split('(')[0]} needs PL/Python"
        ):
            bare_db.execute(f"SELECT * FROM spoor.{call}")
