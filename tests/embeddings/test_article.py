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
