"""Small access logs, written request by request."""

from datetime import UTC, datetime, timedelta

from support import column, create_table

from pg_spoor.base.queries import call, rows

CHROME = "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/133.0.0.0 Safari/537.36"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
START = datetime(2026, 1, 1, tzinfo=UTC)
COLUMNS = """id integer, ts timestamptz, actor text, event text, ip text, method text, path text,
             status integer, referrer text, user_agent text, forwarded boolean, bytes integer"""
READS = ["/", "/s.css <", "/a.js <", "/logo.png <", "/about <"]


class Site:
    """It starts with ten people. A request is "[METHOD] PATH [STATUS] [SIZEb] [+SECONDSs] [<]".

    "<" adds a referrer. Requests are a second apart, unless SECONDS says otherwise.
    """

    def __init__(self, people=10):
        self.rows = []
        self.now = START
        for n in range(people):
            self.visit(f"192.0.2.{n + 1}", *READS)

    def visit(self, ip, *requests, agent=CHROME, forwarded=False, sent_by=None):
        page = "/"
        for request in requests:
            words = request.split()
            method = words.pop(0) if words[0].isalpha() else "GET"
            path, status = words[0], next((int(w) for w in words[1:] if w.isdigit()), 200)
            referrer = f"https://site.example{page}" if "<" in words else sent_by
            page = page if path.endswith((".css", ".js", ".png")) else path
            size = next((int(w[:-1]) for w in words[1:] if w.endswith("b")), None)
            pause = next((int(w[:-1]) for w in words[1:] if w.endswith("s")), 1)
            self.now += timedelta(seconds=pause)
            who = (len(self.rows), self.now, f"{ip} {agent}", path.split("?")[0], ip)
            self.rows.append((*who, method, path, status, referrer, agent, forwarded, size))
        return self

    def load(self, db):
        db.execute("DROP TABLE IF EXISTS log")
        create_table(db, "log", COLUMNS, self.rows)

    def judge(self, db, **options):
        """The visitors by address."""
        self.load(db)
        call(db, "judge_visitors", source="log", output="visitors", replace=True, **options)
        return {row["ip"]: row for row in rows(db, "SELECT * FROM visitors ORDER BY probability")}

    def write(self, path):
        path.write_text(
            "".join(
                f'{ip} - - [{ts:%d/%b/%Y:%H:%M:%S %z}] "{method} {url} HTTP/1.1" {status} {size or 100}'
                f' "{referrer or "-"}" "{agent}"\n'
                for _, ts, _, _, ip, method, url, status, referrer, agent, _, size in self.rows
            )
        )
        return path


def blocked(db):
    return set(column(db, "SELECT host(address) FROM spoor.bot_blocklist('visitors')"))


def suspects(visitors):
    return {ip for ip, row in visitors.items() if row["verdict"] == "suspect"}
