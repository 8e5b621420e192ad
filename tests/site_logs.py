"""Small access logs, written request by request."""

from datetime import UTC, datetime, timedelta

from support import create_table

from pg_spoor.base.queries import call, rows

CHROME = "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/133.0.0.0 Safari/537.36"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
START = datetime(2026, 1, 1, tzinfo=UTC)
COLUMNS = """id integer, ts timestamptz, actor text, event text, ip text, method text, path text,
             status integer, referrer text, user_agent text, forwarded boolean"""
READS = ["/", "/s.css <", "/a.js <", "/logo.png <", "/about <"]


class Site:
    """It starts with ten people. A request is "[METHOD] PATH [STATUS] [<]"; "<" adds a referrer."""

    def __init__(self, people=10):
        self.rows = []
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
            n = len(self.rows)
            who = (START + timedelta(seconds=n), f"{ip} {agent}", path.split("?")[0], ip)
            self.rows.append((n, *who, method, path, status, referrer, agent, forwarded))
        return self

    def judge(self, db, **options):
        """The visitors by address."""
        db.execute("DROP TABLE IF EXISTS log")
        create_table(db, "log", COLUMNS, self.rows)
        call(db, "judge_visitors", source="log", output="visitors", replace=True, **options)
        return {row["ip"]: row for row in rows(db, "SELECT * FROM visitors ORDER BY probability")}

    def write(self, path):
        path.write_text(
            "".join(
                f'{ip} - - [{ts:%d/%b/%Y:%H:%M:%S %z}] "{method} {url} HTTP/1.1" {status} 100'
                f' "{referrer or "-"}" "{agent}"\n'
                for _, ts, _, _, ip, method, url, status, referrer, agent, _ in self.rows
            )
        )
        return path


def suspects(visitors):
    return {ip for ip, row in visitors.items() if row["verdict"] == "suspect"}
