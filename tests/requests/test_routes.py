"""Which segments of paths are folded into {id}."""

import pytest
from generated.words import word

WORDS = [word(n) for n in range(300)]
SLUGS = [f"{one}-{other}" for one, other in zip(WORDS, reversed(WORDS), strict=True)]


def folded(db, hits):
    query = "SELECT DISTINCT folded FROM spoor._fold_routes(%s, %s)"
    return {route for (route,) in db.execute(query, [list(hits), list(hits.values())])}


@pytest.mark.parametrize(
    ("hits", "routes"),
    [
        ({f"/posts/{each}": 50 for each in SLUGS[:20]}, {"/posts/{id}"}),
        (
            {f"/posts/{each}/": 2 for each in SLUGS} | {"/posts/new/": 40, "/posts/": 9},
            {"/posts/{id}/", "/posts/new/", "/posts/"},
        ),
        (
            {f"/forum/{each}-{{id}}/": 9 for each in WORDS[:3]} | {"/forum/search/": 1},
            {"/forum/{id}/", "/forum/search/"},
        ),
        # The most popular user is no route.
        ({f"/users/{each}": 300 // (n + 1) for n, each in enumerate(WORDS)}, {"/users/{id}"}),
        ({f"/{each}": 1 for each in WORDS} | {"/login": 30, "/": 2}, {"/{id}", "/login", "/"}),
        (
            {f"PUT /shops/{WORDS[n % 50]}/items/{slug}": 1 for n, slug in enumerate(SLUGS)},
            {"PUT /shops/{id}/items/{id}"},
        ),
    ],
)
def test_a_segment_with_many_values_is_an_id(db, hits, routes):
    assert folded(db, hits) == routes


@pytest.mark.parametrize(
    "hits",
    [
        {f"/{each}": 600 // (n + 1) for n, each in enumerate(WORDS[:60])},
        {f"/api/{each}{tail}": 5 for each in WORDS[:80] for tail in ("", "/{id}")},
        {f"/account/{each}": 1 for each in SLUGS[:8]},
        {"/order-{id}": 9, "/invoice-{id}": 9, "/{id}.json": 9, "/{id}.xml": 9, "/{id}.csv": 9},
        {f"api/v1/{each}#show": 1 for each in WORDS},
    ],
)
def test_routes_of_their_own_stay(db, hits):
    assert folded(db, hits) == set(hits)
