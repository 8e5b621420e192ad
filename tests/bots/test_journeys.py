from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from site_logs import GOOGLEBOT, Site
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize

from pg_spoor.base.queries import call
from pg_spoor.report import time_bars
from pg_spoor.report.access_log import plane

ASSETS = ["/s.css <", "/a.png <"]


def test_page_views_are_what_clear_people_chose_to_see(db):
    post = "/2016/02/15/post/"
    site = Site(0).visit("prefetches", post, *ASSETS, "/next +3s <")
    site.visit("clicks at once", "/", *ASSETS, "/a +2s <", "/b.png <", "/gone 404 +40s <")
    site.visit("has a cache", "/", *ASSETS, "/b +40s <").visit("has a cache", "/data.json")
    site.visit("crawler", "/", *ASSETS, agent=GOOGLEBOT).visit("follows links", "/", "/a +40s <")
    site.load(db)
    db.execute("UPDATE log SET event = spoor.path_template(path)")
    call(db, "judge_visitors", source="log", output="visitors")
    summary = call(db, "page_views", source="log", visitors="visitors", output="views")
    assert summary == [{"people": 3, "views": 5}]
    seen = (
        "SELECT ip, array_agg(views.event ORDER BY id) FROM views JOIN log USING (id) GROUP BY ip"
    )
    assert dict(db.execute(seen).fetchall()) == {
        "prefetches": [post],
        "clicks at once": ["/", "/a"],
        "has a cache": ["/", "/b"],
    }


@pytest.mark.slow
def test_the_map_is_as_faithful_as_scikit_learns_and_has_the_same_clusters():
    rng = np.random.default_rng(0)
    vectors = normalize(np.repeat(rng.normal(size=(6, 32)), 20, 0) + rng.normal(size=(120, 32)))
    places = plane.tsne(vectors, perplexity=20)
    theirs = TSNE(perplexity=20, max_iter=500, random_state=0).fit_transform(vectors)
    assert trustworthiness(vectors, places) > trustworthiness(vectors, theirs) - 0.01
    for points in (places, rng.normal(size=(60, 2))):
        cuts = [AgglomerativeClustering(size).fit_predict(points) for size in range(2, 13)]
        best = max(cuts, key=lambda cut, points=points: silhouette_score(points, cut))
        assert adjusted_rand_score(best, plane.clusters(points, most=12)) == 1


def test_pages_with_equal_vectors_still_get_a_place():
    places = plane.tsne(np.zeros((10, 32)), perplexity=2)
    assert np.isfinite(places).all()
    assert len(plane.clusters(places, most=3)) == 10


def test_bars_are_counts_on_an_axis_from_the_first_local_day_to_the_last():
    first = datetime(2026, 1, 1, 3, tzinfo=UTC)
    periods = time_bars.Periods.covering(first, first + timedelta(59), ZoneInfo("America/New_York"))
    plot = time_bars.stack(periods, [(0, 1, 30), (0, 0, 10), (59, 0, 20)], ["a", "b"], str)
    assert (plot.ticks[0], plot.ticks[-1], plot.peak) == (
        (0, "2025-12-31"),
        (100, "2026-03-01"),
        "40",
    )
    assert [(column.blocks, column.label) for column in plot.columns] == [
        ([(0, 75, 25), (1, 0, 75)], "2025-12-31: a 10, b 30"),
        ([(0, 50, 50)], "2026-02-28: a 20"),
    ]
