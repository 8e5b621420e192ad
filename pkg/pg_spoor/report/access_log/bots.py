"""What the report says about crawlers, suspects, groups and proxies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pg_spoor.base.queries import Connection, Row, call, rows
from pg_spoor.report.access_log.labels import address_of

SUSPECTS_SHOWN, GROUPS_SHOWN, PATHS_SHOWN = 50, 15, 4
PROXIED_SHARE = 0.2
VISITORS = "pg_temp.report_visitors"

SUSPECT_ROWS = f"""
SELECT ip, actor, visits, requests, round(probability::numeric, 8) AS probability, kind,
       array_to_string(reasons, '; ') AS reasons, bytes, group_name AS group, action
FROM {VISITORS} AS v WHERE verdict = 'suspect' ORDER BY v.probability DESC, requests DESC, actor
"""
# The ones that matter most come first: enough for a block, and then the load that they cause.
SUSPECTS = f"""
SELECT * FROM {VISITORS} WHERE verdict = 'suspect' AND group_name IS NULL
ORDER BY action IS NULL, probability < 0.9, requests DESC, probability DESC, actor
LIMIT {SUSPECTS_SHOWN}
"""
SUSPECT_COUNTS = f"""
SELECT count(*) AS suspects, count(*) - count(group_name) AS single
FROM {VISITORS} WHERE verdict = 'suspect'
"""
ASKED = f"""
SELECT who, event, status, count(*) AS requests
FROM {{events}} JOIN (
    SELECT actor, coalesce(group_name, actor) AS who FROM {VISITORS} WHERE verdict = 'suspect'
) AS suspects USING (actor)
WHERE who = ANY(%s) GROUP BY 1, 2, 3 ORDER BY 2, 3
"""
CRAWLERS = f"""
SELECT coalesce(name, label) AS name, coalesce(label, claimed) AS kind,
       sum(requests)::bigint AS requests, sum(bytes)::bigint AS bytes,
       count(DISTINCT ip) AS addresses,
       count(DISTINCT ip) FILTER (WHERE verified) AS verified,
       count(DISTINCT ip) FILTER (WHERE action IS NOT NULL) AS hostile,
       min(user_agent) AS user_agent
FROM {VISITORS} WHERE verdict = 'declared' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
"""
PROXIES = f"""
SELECT proxy, count(*) AS visitors FROM {VISITORS} GROUP BY 1 ORDER BY 2 DESC, 1
"""
BLOCKED = """
SELECT host(address) AS address, requests, reasons FROM spoor.bot_blocklist(%s) AS list
ORDER BY list.address
"""
SPARED = f"""
SELECT ip, min(action) AS action FROM {VISITORS} WHERE action IS NOT NULL
GROUP BY ip HAVING NOT bool_or(action = 'block') ORDER BY 2, 1
"""
LEAKS = f"""
SELECT path, count(DISTINCT ip) AS addresses FROM {VISITORS}, unnest(leaked) AS path
GROUP BY path ORDER BY 2 DESC, 1
"""
FORWARDED = (
    "Left off the block list: {} that the log takes from a header such as X-Forwarded-For. A client"
    " can forge that to get someone else blocked. Have the server log the real addresses: "
)
REAL_ADDRESSES = (
    "in nginx with set_real_ip_from and real_ip_header, in Apache with mod_remoteip"
    " (RemoteIPTrustedProxy, RemoteIPHeader, and %a in LogFormat). The header is"
    " CF-Connecting-IP for Cloudflare, and X-Forwarded-For for most others."
)


@dataclass(frozen=True)
class Bots:
    """`spared` has the addresses that did enough for a block, and why each is not blocked."""

    crawlers: list[Row]
    suspects: list[Row]
    suspect_count: int
    single_suspects: int
    groups: list[Row]
    blocked: list[Row]
    spared: list[Row]
    proxies: list[Row]
    leaks: list[Row]

    @property
    def spared_counts(self) -> dict[str, int]:
        return dict(Counter(row["action"] for row in self.spared))

    def warnings(self) -> Iterator[str]:
        proxied = [row for row in self.proxies if row["proxy"]]
        everyone = sum(row["visitors"] for row in self.proxies)
        share = sum(row["visitors"] for row in proxied) / everyone
        if share >= PROXIED_SHARE:
            yield (
                f"{share:.0%} of the visitors have the address of a proxy or CDN"
                f" ({proxied[0]['proxy']}), not their own, so they cannot be told apart or blocked."
                f" Log the real addresses: {REAL_ADDRESSES}"
            )
        if forwarded := self.spared_counts.get("forwarded"):
            attackers = "an attacker's address" if forwarded == 1 else f"{forwarded:,} addresses"
            yield FORWARDED.format(attackers) + REAL_ADDRESSES


def gather(conn: Connection, events: str) -> Bots:
    suspects, groups = rows(conn, SUSPECTS), call(conn, "bot_groups", visitors=VISITORS)
    shown = {row["actor"]: row for row in suspects}
    shown |= {row["group_name"]: row for row in groups[:GROUPS_SHOWN]}
    _add_requests(shown, rows(conn, ASKED.format(events=events), [list(shown)]))
    blocked = rows(conn, BLOCKED, [VISITORS])
    addresses = {address_of(entry["address"]) for entry in blocked}
    for row in suspects:
        row["is_blocked"] = address_of(row["ip"]) in addresses
    (counts,) = rows(conn, SUSPECT_COUNTS)
    return Bots(
        crawlers=rows(conn, CRAWLERS),
        suspects=suspects,
        suspect_count=counts["suspects"],
        single_suspects=counts["single"],
        groups=groups,
        blocked=blocked,
        spared=rows(conn, SPARED),
        proxies=rows(conn, PROXIES),
        leaks=rows(conn, LEAKS),
    )


def _add_requests(shown: dict[str, Row], asked: list[Row]) -> None:
    """Gives each row its commonest paths and statuses."""
    paths: dict[str, Counter[str]] = {who: Counter() for who in shown}
    statuses: dict[str, Counter[int | None]] = {who: Counter() for who in shown}
    for row in asked:
        paths[row["who"]][row["event"]] += row["requests"]
        statuses[row["who"]][row["status"]] += row["requests"]
    for who, row in shown.items():
        row["paths"] = paths[who].most_common(PATHS_SHOWN)
        row["more_paths"] = len(paths[who]) - len(row["paths"])
        row["statuses"] = statuses[who].most_common()
