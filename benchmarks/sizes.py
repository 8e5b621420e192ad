"""Generated inputs of about so many rows. A larger one has more distinct values too."""

from generated import AccessLog, QueryLog, Shop


def access_log(rows: int) -> AccessLog:
    return AccessLog(
        people=rows // 21, crawlers=rows // 1000, scanners=rows // 200, pages=rows // 40
    )


def query_log(rows: int, at_once: float = 50) -> QueryLog:
    routes = round(rows**0.5 / 3)
    return QueryLog(
        requests=rows // 9, routes=routes, at_once=at_once, held_for="transaction", planted="loop"
    )


def shop(rows: int) -> Shop:
    return Shop(users=rows // 8, names=round(rows**0.5), effect=0.15)
