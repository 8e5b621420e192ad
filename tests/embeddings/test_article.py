import pytest

from pg_spoor.base.queries import value
from pg_spoor.demos import shop_log


@pytest.mark.python
@pytest.mark.embedded
def test_the_articles_set_up_puts_a_shelfs_pages_together(db, spoor, tmp_path):
    shop_log.write(tmp_path / "shop.log", shoppers=1500)
    printed = spoor("experiment", "embeddings", tmp_path / "shop.log", "--out", tmp_path).stdout
    assert "**Held:** related pages get similar vectors" in printed
    assert "about 20,000" in printed
    assert (tmp_path / "map.png").stat().st_size
    assert value(db, "SELECT count(*) FROM spoor.models") == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ("bots", "events.csv is not a web server's access log"),
        ("sessions", "events.csv has no column session; name the column of true sessions"),
    ],
)
def test_a_wrong_file_is_named_and_leaves_earlier_results(spoor, tmp_path, experiment, message):
    file, earlier = tmp_path / "events.csv", tmp_path / "results.md"
    file.write_text("ts,actor,event\n2026-01-01 10:00:00,ann,home\n")
    earlier.write_text("earlier")
    assert message in spoor("experiment", experiment, file, "--out", tmp_path, status=1).stderr
    assert earlier.read_text() == "earlier"
