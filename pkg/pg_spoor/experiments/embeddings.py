"""spoor experiment embeddings: the set-up and the map of Netacea's article."""

from collections import Counter
from pathlib import Path
from statistics import mean

import click
import numpy as np

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, Row, call, rows, value
from pg_spoor.commands import db_option
from pg_spoor.demos import shop_log
from pg_spoor.experiments._logs import LOG, load_access_log
from pg_spoor.experiments._results import Results, above, out_option
from pg_spoor.report.access_log import site_map
from pg_spoor.server.connections import connect

# The article chose the first three, and left the others at gensim's defaults.
ARTICLE = {"min_count": 10, "window_size": 10, "dimensions": 300}
GENSIM_DEFAULTS = {"epochs": 5, "negatives": 5, "subsample": 0.001}
NEIGHBOURS = 5
MOST_SECTIONS = 9
PAGE_VIEWS = f"""
CREATE TEMP TABLE page_views AS
SELECT id, ts, session, split_part(path, '?', 1) AS event
FROM {LOG} JOIN pg_temp.visits USING (id)
WHERE status < 400 AND spoor.resource_type(split_part(path, '?', 1)) IN ('home', 'page')
"""
SIZES = """
SELECT count(*) AS views, count(DISTINCT session) AS visits,
       (SELECT count(*) FROM (SELECT FROM page_views GROUP BY event HAVING count(*) >= %s) AS kept)
           AS common,
       count(DISTINCT event) AS paths
FROM page_views
"""
COMMONEST = "SELECT * FROM spoor.embeddings(%s) ORDER BY count DESC, event LIMIT %s"


@click.command("embeddings")
@click.argument("files", nargs=-1, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("--runs", default=3, show_default=True, type=click.IntRange(2), help="Seeds to try.")
@click.option("--seed", default=0, show_default=True)
@out_option
@db_option
def command(
    files: tuple[Path, ...], runs: int, seed: int, out: Path | None, db: str | None
) -> None:
    """Embed a site's pages as Netacea's article did, and draw its t-SNE map.

    FILES are access logs. Without them, a shop's log is generated.
    """
    results = Results("embeddings", out)
    origin = ", ".join(file.name for file in files) or "a generated shop's log"
    if not files:
        results.text(
            "In the generated log, the clusters are planted."
            " Name an access log to test the article's claim on a real site."
        )
        files = (results.folder / shop_log.NAME,)
        shop_log.write(files[0], shoppers=5000, seed=seed)
    with connect(db) as conn, conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        size = _page_views(conn, files)
        trained = [_commonest_paths(conn, each) for each in range(seed, seed + runs)]

    results.text(f"{size['views']:,} page views in {origin}, with visits as sentences.")
    results.table(
        "Set-up",
        ["", "here", "published"],
        [
            *((name, chosen, chosen) for name, chosen in ARTICLE.items()),
            ("paths kept", f"{size['common']:,}", "about 20,000"),
            ("share of all paths", f"{size['common'] / size['paths']:.0%}", "about 20%"),
            ("mean visit", f"{size['views'] / size['visits']:.1f} pages", "about the window"),
        ],
    )
    _neighbours(results, trained)
    _draw_map(results, trained[0])


def _page_views(conn: Connection, files: tuple[Path, ...]) -> Row:
    load_access_log(conn, files)
    call(conn, "sessionize", source=LOG, output="pg_temp.visits")
    conn.execute(PAGE_VIEWS)
    (size,) = rows(conn, SIZES, [ARTICLE["min_count"]])
    _require_paths(size["common"])
    return size


def _require_paths(found: int) -> None:
    if found < site_map.FEWEST_PATHS:
        raise InputError(
            f"the experiment needs {site_map.FEWEST_PATHS} pages that are each viewed"
            f" {ARTICLE['min_count']} times and in visits with others; the log has {found}"
        )


def _commonest_paths(conn: Connection, seed: int) -> list[Row]:
    model = value(conn, "SELECT 'experiment ' || gen_random_uuid()")
    columns = {"source": "pg_temp.page_views", "session": "session", "ts": "ts"}
    call(conn, "train_embeddings", model=model, seed=seed, **columns, **ARTICLE, **GENSIM_DEFAULTS)
    paths = rows(conn, COMMONEST, [model, site_map.MOST_PATHS])
    _require_paths(len(paths))
    return paths


def _section(path: str) -> str:
    """A path's first folder, which stands in for the article's judgement of what is related."""
    folder, slash, _ = path[1:].partition("/")
    return f"/{folder}/" if slash else "/"


def _share_in_section(paths: list[Row]) -> float:
    """Of each path's nearest neighbours by cosine."""
    vectors = np.array([path["vector"] for path in paths])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -np.inf)
    sections = np.array([_section(path["event"]) for path in paths])
    nearest = np.argsort(-similarity, axis=1)[:, :NEIGHBOURS]
    return float((sections[nearest] == sections[:, None]).mean())


def _neighbours(results: Results, trained: list[list[Row]]) -> None:
    shares, count = list(map(_share_in_section, trained)), len(trained[0])
    sizes = Counter(_section(path["event"]) for path in trained[0]).values()
    chance = sum(size * (size - 1) for size in sizes) / (count * (count - 1))
    margin = 2 * (chance * (1 - chance) / count) ** 0.5
    results.finding(
        "related pages get similar vectors",
        above(min(shares) - margin, max(shares) + margin, chance) if 0 < chance < 1 else None,
        f"{mean(shares):.0%} of the {NEIGHBOURS} nearest to each of the {count} commonest pages"
        f" share its first folder, {min(shares):.0%} to {max(shares):.0%} over {len(shares)} seeds,"
        f" against {chance:.0%} by chance",
        "clusters of products, help pages and blog posts, judged by eye",
    )


def _draw_map(results: Results, paths: list[Row]) -> None:
    points = site_map.lay_out(paths).points
    sections = [_section(point.path) for point in points]
    named = [section for section, _ in Counter(sections).most_common(MOST_SECTIONS)]
    groups = [section if section in named else "others" for section in sections]
    with results.plot("map") as (axes,):
        for name in dict.fromkeys([*named, *groups]):
            places = [(p.x, p.y) for p, group in zip(points, groups, strict=True) if group == name]
            xs, ys = np.array(places).T
            # Matplotlib would read text between dollar signs as a formula.
            axes.scatter(xs, ys, s=14, label=name[:30].replace("$", r"\$"))
        axes.set(title="t-SNE of the commonest pages, by first folder", xticks=[], yticks=[])
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
