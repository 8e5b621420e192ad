"""Generates the access log of a shop that does not exist, for the demo and the experiment."""

import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from ipaddress import IPv6Address
from pathlib import Path
from typing import NamedTuple

NAME = "generated-shop.log"
START, DAYS = datetime(2025, 3, 3, tzinfo=UTC), 7
FIRST_ADDRESS = IPv6Address("2001:db8::")  # Reserved for documentation.
SHELVES = {
    shelf: [f"/{shelf}/{style}-{thing}" for thing in things.split() for style in styles.split()]
    for shelf, things, styles in (
        ("garden", "hose rake spade shears planter", "steel compact long classic"),
        ("kitchen", "kettle pan knife whisk grater", "copper small large chef"),
        ("camping", "tent stove lantern mat flask", "light family winter trail"),
        ("cycling", "helmet pump lock lamp saddle", "road city race junior"),
        ("toys", "puzzle kite robot train blocks", "wooden giant mini bright"),
        ("help", "delivery returns payment", "faq terms contact"),
    )
}
PAGES = [page for pages in SHELVES.values() for page in pages]
PROBED = ["/.env", "/wp-login.php", "/admin", "/.git/config", "/backup.zip", "/config.php"]
BROWSERS = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0",
    *(
        f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/133.0 Safari/537.36"
        for system in ("Windows NT 10.0; Win64; x64", "Macintosh", "Linux; Android 12; CUBOT P50")
    ),
]


class Request(NamedTuple):
    pause: float
    path: str
    referrer: str = "-"
    method: str = "GET"
    status: int = 200


Behaviour = Callable[[random.Random], Iterator[Request]]


def shopper(chance: random.Random) -> Iterator[Request]:
    """Mostly keeps to one shelf. Some have the site in their cache, or send no referrer."""
    shelf = chance.choice(list(SHELVES))
    cached, private = chance.random() < 0.25, chance.random() < 0.05
    pages = ["/", f"/{shelf}/"][chance.randrange(3) :]
    for _ in range(1 + int(chance.expovariate(0.25))):
        pages.append(chance.choice(SHELVES[shelf] if chance.random() < 0.92 else PAGES))
    pages += ["/basket", "/checkout", "/thanks"][: chance.choice([0, 0, 0, 1, 3])]
    referrer = chance.choice(["-", "https://search.example/"])
    for n, page in enumerate(pages):
        method = "POST" if page == "/checkout" else "GET"
        yield Request(chance.lognormvariate(3, 0.9), page, "-" if private else referrer, method)
        referrer = "-" if private else f"https://shop.example{page}"
        if n == 0 and not cached:
            yield from (Request(0.2, path, referrer) for path in ("/shop.css", "/shop.js"))
        if page in PAGES and chance.random() < (0.5 if cached else 0.95):
            yield Request(0.2, f"/images{page}.jpg", referrer)


def crawler(chance: random.Random) -> Iterator[Request]:
    if chance.random() < 0.6:
        yield Request(0, "/robots.txt")
    pause = chance.uniform(1, 40)
    for page in chance.sample(PAGES, chance.randint(3, 25)):
        yield Request(pause * chance.uniform(0.8, 1.2), page)


def scraper(chance: random.Random) -> Iterator[Request]:
    """Walks the catalogue in order."""
    first, pause = chance.randrange(len(PAGES) - 20), chance.uniform(0.3, 4)
    for page in PAGES[first : first + chance.randint(10, 60)]:
        yield Request(pause, page)


def scanner(chance: random.Random) -> Iterator[Request]:
    for path in chance.sample(PROBED, chance.randint(3, 6)):
        yield Request(0.3, path, status=404)


def poller(path: str, method: str, pause: float) -> Behaviour:
    return lambda chance: iter([Request(pause, path, method=method)] * chance.randint(3, 12))


# Each kind of client: its addresses among 1,000 shoppers, its behaviour and its user agent.
# None stands for a browser's.
CLIENTS: list[tuple[int, Behaviour, str | None]] = [
    (1000, shopper, None),
    (50, crawler, "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"),
    (30, scraper, "Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)"),
    (20, scanner, "python-requests/2.32.3"),
    (12, poller("/feed.xml", "GET", 900), "Feedly/1.0"),
    (12, poller("/", "HEAD", 300), "Mozilla/5.0+(compatible; UptimeRobot/2.0)"),
    (8, crawler, None),
    (8, scraper, None),
    (4, scanner, None),
]


def write(path: Path, shoppers: int = 1000, seed: int = 0) -> set[str]:
    """Write a week in the combined format, and return the addresses of the disguised bots."""
    chance = random.Random(seed)
    clients = [each[1:] for each in CLIENTS for _ in range(round(each[0] * shoppers / 1000))]
    chance.shuffle(clients)
    lines, disguised = [], set()
    for number, (behaviour, declared) in enumerate(clients, start=1):
        address, agent = str(FIRST_ADDRESS + number), declared or chance.choice(BROWSERS)
        if not declared and behaviour is not shopper:
            disguised.add(address)
        for _ in range(chance.choice([1, 1, 2, 3])):
            time = START + timedelta(days=chance.uniform(0, DAYS))
            for request in behaviour(chance):
                time += timedelta(seconds=request.pause)
                lines.append((time, _line(address, time, request, agent)))
    path.write_text("".join(line for _, line in sorted(lines)), encoding="utf-8")
    return disguised


def _line(address: str, time: datetime, request: Request, agent: str) -> str:
    return (
        f'{address} - - [{time:%d/%b/%Y:%H:%M:%S %z}] "{request.method} {request.path} HTTP/1.1"'
        f' {request.status} 5120 "{request.referrer}" "{agent}"\n'
    )
