"""A site's access log in the combined format."""

import random
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from ipaddress import IPv4Address
from typing import NamedTuple

from generated.words import popular, word

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
PROBES = ["/.env", "/.git/config", "/wp-config.php.bak", "/phpmyadmin/index.php", "/shell.php"]
SYSTEMS = ["Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "X11; Linux x86_64"]
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
# Each role's first address. Its others follow with a long stride, so that they are in many networks.
FIRST_ADDRESS = {"person": "11.0.0.1", "crawler": "66.249.64.1", "scanner": "45.0.0.1"}
STRIDE = {"person": 521, "crawler": 1, "scanner": 521}
HEAVY_READER = "192.0.2.200"
SCRAPER = ["198.51.100.1", "198.51.100.2", "198.51.100.3"]


class Request(NamedTuple):
    seconds: float
    address: str
    path: str
    status: int
    referrer: str
    agent: str


def address(role, number):
    return str(IPv4Address(FIRST_ADDRESS[role]) + number * STRIDE[role])


@dataclass(frozen=True)
class AccessLog:
    """A person makes about 20 requests. Each visitor's are the same whoever else is in the log."""

    seed: int = 0
    people: int = 150
    crawlers: int = 10
    scanners: int = 0  # These are what is planted.
    heavy_reader_pages: int = 0  # One more person, who reads this many pages.
    scraper_agents: int = 0  # A scraper at three addresses, with a new agent for each request.
    pages: int = 60
    days: float = 7
    pace: float = 1
    padding: int = 0  # Letters added to every page's path and every browser's agent.
    newest_first: bool = False

    @property
    def scanner_addresses(self):
        return {address("scanner", number) for number in range(self.scanners)}

    @cached_property
    def requests(self):
        found = []
        roles = {"person": self.people, "crawler": self.crawlers, "scanner": self.scanners}
        for role, count in roles.items():
            for number in range(count):
                rng = random.Random(f"{self.seed} {role} {number}")
                agent = CRAWLER if role == "crawler" else self._browser(rng)
                for _ in range(rng.choice([1, 1, 2, 3])):
                    steps = getattr(self, f"_{role}")(rng)
                    found += self._visit(address(role, number), agent, steps, rng)
        if self.heavy_reader_pages:
            rng = random.Random(self.seed)
            steps = self._person(rng, self.heavy_reader_pages)
            found += self._visit(HEAVY_READER, self._browser(rng), steps, rng)
        rng = random.Random(f"{self.seed} scraper")
        for number in range(self.scraper_agents):
            step = (
                0,
                self._path(number % self.pages),
                200,
                rng.choice(["-", "https://site.example/"]),
            )
            found += self._visit(SCRAPER[number % 3], f"{self._browser(rng)} {number}", [step], rng)
        return sorted(found, key=lambda request: request.seconds)

    def lines(self):
        for each in self.requests[:: -1 if self.newest_first else 1]:
            when = datetime.fromtimestamp(START + each.seconds * self.pace, UTC)
            size = 2000 + zlib.crc32(each.path.encode()) % 50_000 if each.status == 200 else 162
            yield (
                f'{each.address} - - [{when:%d/%b/%Y:%H:%M:%S} +0000] "GET {each.path} HTTP/1.1"'
                f' {each.status} {size} "{each.referrer}" "{each.agent}"\n'
            )

    def write(self, path):
        with path.open("w") as file:
            file.writelines(self.lines())
        return path

    def _visit(self, ip, agent, steps, rng):
        seconds = rng.uniform(0, self.days * 86400)
        for pause, path, status, referrer in steps:
            seconds += pause
            yield Request(seconds, ip, path, status, referrer, agent)

    def _person(self, rng, pages=None):
        referrer = rng.choice(["-", "https://search.example/"])
        page = popular(rng, self.pages)
        for step in range(pages or 1 + int(rng.expovariate(0.3))):
            yield rng.lognormvariate(3.5, 0.8), self._path(page), 200, referrer
            referrer = f"https://site.example{self._path(page)}"
            assets = ["/site.css", "/site.js", "/favicon.ico"] if step == 0 else []
            for asset in [*assets, f"/images/{word(page)}.jpg"]:
                yield 0.2, asset, 200, referrer
            stays_near = rng.random() < 0.7
            page = (
                (page + rng.randint(1, 3)) % self.pages if stays_near else popular(rng, self.pages)
            )

    def _crawler(self, rng):
        yield 0, "/robots.txt", 200, "-"
        for _ in range(rng.randint(3, 25)):
            yield rng.uniform(5, 10), self._path(rng.randrange(self.pages)), 200, "-"

    def _scanner(self, rng):
        own = f"/{word(rng.randrange(1_000_000))}.php"
        for path in [*rng.sample(PROBES, 4), own]:
            yield 0.3, path, 404, "-"

    def _path(self, page):
        return f"/{word(page // 40)}/{word(page)}{self._padding}"

    def _browser(self, rng):
        version = f"{rng.randint(130, 143)}.0.{rng.randrange(6000, 6000 + self.people // 20 + 1)}.0"
        return (
            f"Mozilla/5.0 ({rng.choice(SYSTEMS)}) AppleWebKit/537.36 (KHTML, like Gecko)"
            f" Chrome/{version} Safari/537.36{self._padding}"
        )

    @cached_property
    def _padding(self):
        """Words that do not compress, so that PostgreSQL stores a long value out of line."""
        rng = random.Random(0)
        words = (f"-{word(rng.randrange(125_000))}" for _ in range(self.padding))
        return "".join(words)[: self.padding]
