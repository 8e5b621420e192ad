"""What the report says about crawlers, suspects, groups and proxies."""

from collections import Counter
from dataclasses import dataclass

from pg_spoor.base.queries import Connection, Row, call, rows, value

SUSPECTS_SHOWN, GROUPS_SHOWN, PATHS_SHOWN = 50, 15, 4
PROXIED_SHARE = 0.2
VISITORS = "pg_temp.report_visitors"

SUSPECT_ROWS = f"""
SELECT ip, actor, visits, requests, round(probability::numeric, 8) AS probability, kind,
       array_to_string(reasons, '; ') AS reasons, bytes, group_name AS group, action
FROM {VISITORS} AS v WHERE verdict = 'suspect' ORDER BY v.probability DESC, requests DESC, actor
"""
# The ones that matter most come first: strong evidence, and then the load that they cause.
SUSPECTS = f"""
SELECT * FROM {VISITORS} WHERE verdict = 'suspect' AND group_name IS NULL
ORDER BY action IS NULL, probability < 0.9, requests DESC, probability DESC, actor
LIMIT {SUSPECTS_SHOWN}
"""
ASKED = """
SELECT suspect AS who, event, status, count(*) AS requests FROM {requests}
WHERE suspect = ANY(%s) GROUP BY 1, 2, 3 ORDER BY 2, 3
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
SPARED = f"""
SELECT action, count(DISTINCT ip) FROM {VISITORS}
WHERE action <> 'block' AND ip NOT IN (SELECT ip FROM {VISITORS} WHERE action = 'block')
GROUP BY 1 ORDER BY 1
"""


@dataclass(frozen=True)
class Bots:
    """`spared` counts the addresses with strong evidence that are not blocked, by the reason."""

    crawlers: list[Row]
    suspects: list[Row]
    suspect_count: int
    groups: list[Row]
    blocked: list[str]
    spared: dict[str, int]
    proxies: list[Row]

    def proxy_warning(self) -> str | None:
        proxied = [row for row in self.proxies if row["proxy"]]
        share = sum(row["visitors"] for row in proxied) / sum(
            row["visitors"] for row in self.proxies
        )
        if share < PROXIED_SHARE:
            return None
        return (
            f"{share:.0%} of the visitors have the address of a proxy or CDN"
            f" ({proxied[0]['proxy']}), not their own, so they cannot be told apart or blocked."
            " Log the real addresses: in"
            " nginx with set_real_ip_from and real_ip_header, in Apache with mod_remoteip"
            " (RemoteIPTrustedProxy, RemoteIPHeader, and %a in LogFormat). The header is"
            " CF-Connecting-IP for Cloudflare, and X-Forwarded-For for most others."
        )


def gather(conn: Connection, requests: str) -> Bots:
    suspects, groups = rows(conn, SUSPECTS), call(conn, "bot_groups", visitors=VISITORS)
    shown = {row["actor"]: row for row in suspects}
    shown |= {row["group_name"]: row for row in groups[:GROUPS_SHOWN]}
    _add_requests(shown, rows(conn, ASKED.format(requests=requests), [list(shown)]))
    blocked = conn.execute("SELECT host(address) FROM spoor.bot_blocklist(%s)", [VISITORS])
    return Bots(
        crawlers=rows(conn, CRAWLERS),
        suspects=suspects,
        suspect_count=value(conn, f"SELECT count(*) FROM {VISITORS} WHERE verdict = 'suspect'"),
        groups=groups,
        blocked=[address for (address,) in blocked],
        spared=dict(conn.execute(SPARED).fetchall()),
        proxies=rows(conn, PROXIES),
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
        row["statuses"] = statuses[who].most_common(PATHS_SHOWN)
