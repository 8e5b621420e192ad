"""How often a held-out visit's next item is in the top ten, beside plain co-occurrence."""

import gzip
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import permutations

import click
import pandas as pd
from harness import SHARED_DATA, scratch_database

from pg_spoor.base.queries import Connection, call
from pg_spoor.server.connections import open_connection

Visit = list[str]
PAGE_VIEW = re.compile(r'(\S+) \S+ \S+ \[(\S+) .*?\] "GET ([^?\s]+).*?" 200 .*"(.*?)"$')
NO_PAGE = re.compile(r"\.(css|js|png|jpe?g|gif|ico|xml|txt|woff2?|svg)|feed|wp-")
MOST_VISITS = 20_000
QUESTIONS = 400


def page_views(name: str) -> list[Visit]:
    visits: list[Visit] = []
    latest: dict[tuple[str, str], tuple[float, Visit]] = {}
    with gzip.open(SHARED_DATA / "weblogs" / name, "rt", errors="replace") as lines:
        for ip, clock, path, agent in (m.groups() for m in map(PAGE_VIEW.match, lines) if m):
            if NO_PAGE.search(path) or re.search("bot|spider|crawl", agent, re.I):
                continue
            now = datetime.strptime(clock, "%d/%b/%Y:%H:%M:%S").timestamp()
            then, visit = latest.get((ip, agent), (0, []))
            if now - then > 1800:
                visits.append(visit := [])
            visit.append(path)
            latest[ip, agent] = now, visit
    return visits


def data_sets() -> Iterator[tuple[str, list[Visit]]]:
    for name in ("wordpress_blog_2016", "elastic_semicomplete_2015", "small_site_2005_2018"):
        yield name, page_views(f"{name}.log.gz")
    lines = (SHARED_DATA / "baskets/bms_webview1.dat").read_text().splitlines()
    yield "bms_webview1", [line.split() for line in lines]
    for name in ("online_retail", "groceries"):
        table = pd.read_csv(SHARED_DATA / f"baskets/{name}.csv.gz", dtype=str)
        yield name, [list(items) for _, items in table.groupby("basket")["item"]][:4000]


def load(conn: Connection, visits: list[Visit]) -> None:
    conn.execute("DROP TABLE IF EXISTS views")
    conn.execute("CREATE TABLE views (id serial, visit integer, event text)")
    with conn.cursor().copy("COPY views (visit, event) FROM STDIN") as copy:
        for number, visit in enumerate(visits):
            for event in visit:
                copy.write_row((number, event))


def co_occurring(visits: list[Visit], questions: list[tuple[Visit, str]]) -> list[int]:
    """Hits by the counts beside the last item, and beside all of them."""
    beside: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for visit in visits:
        for one, other in permutations(dict.fromkeys(visit), 2):
            beside[one][other] += 1
    hits = [0, 0]
    for given, answer in questions:
        for way, asked in enumerate([given[-1:], given]):
            counts: Counter[str] = Counter()
            for event in asked:
                counts.update(beside[event])
            hits[way] += answer in [e for e, _ in counts.most_common() if e not in given][:10]
    return hits


@click.command(help=__doc__)
@click.option("--kind", type=click.Choice(["ngrams", "baskets", "embeddings"]), default="ngrams")
def main(kind: str) -> None:
    columns = {
        "ngrams": {"actor": "visit", "ts": None},
        "baskets": {"basket": "visit", "item": "event"},
        "embeddings": {"session": "visit"},
    }[kind]
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        for name, visits in data_sets():
            rng = random.Random(0)
            visits = rng.sample(visits, min(len(visits), MOST_VISITS))
            visits = [visit for visit in visits if len(visit) < 200]
            known, held_out = visits[: len(visits) * 4 // 5], visits[len(visits) * 4 // 5 :]
            distinct = [list(dict.fromkeys(visit)) for visit in held_out if len(set(visit)) > 1]
            cuts = [(visit, rng.randrange(1, len(visit))) for visit in distinct[:QUESTIONS]]
            questions = [(visit[:cut], visit[cut]) for visit, cut in cuts]
            load(conn, known)
            call(conn, f"train_{kind}", model=name, source="views", **columns)
            started, ours = time.perf_counter(), 0
            for given, answer in questions:
                found = call(conn, "recommend", model=name, events=given)
                ours += answer in [row["event"] for row in found]
            took = 1000 * (time.perf_counter() - started) / len(questions)
            last, every = co_occurring(known, questions)
            print(
                f"{name}: {ours} of {len(questions)}, at {took:.0f} ms each;"
                f" co-occurrence with the last item {last}, with all {every}",
                flush=True,
            )


if __name__ == "__main__":
    main()
