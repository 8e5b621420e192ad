import random
import re

import psycopg
import pytest
from pooled_support import load_workload
from psycopg.types.json import Jsonb
from workload_support import INPUTS, loop, make_log, read

from pg_spoor.base.queries import call, value


def findings(db, sessions, *columns):
    make_log(db, sessions)
    found = call(db, "findings", source="log", sessions="log")
    assert all(row["advice"].endswith(".") and row["kind"] == row["kinds"][0] for row in found)
    return [tuple(row[name] for name in ("finding", *columns)) for row in found]


def test_a_loop_counts_only_the_sessions_that_loop(db):
    author = [{"raw": raw, "tags": {"comment": "Post::author ann"}} for raw in loop("authors", 6)]
    turns = [each for pair in zip(author, loop("tags", 6), strict=True) for each in pair]
    make_log(db, [[read("posts"), *turns[:-1]]] * 2 + [[read("posts"), *loop("authors", 4)]] * 2)
    first, second = call(db, "findings", source="log", sessions="log")
    assert first.pop("advice").startswith("It runs about 6 times in a session")
    assert first.pop("kind_name").startswith("reads ")
    assert first == {
        "finding": "loop",
        "template": "select * from authors where id = ?",
        "template_before": "select * from posts where id = ?",
        "caller": "Post::author",
        "kind": 1,
        "kinds": [1],
        "sessions": 2,
        "calls": 12,
        "total_ms": 12,
        "saving_ms": 10,
        "share": pytest.approx(12 / 34),
        "example_id": 2,
        "example_session": 1,
        "priority": 1,
        "certain": True,
    }
    assert (second["calls"], second["template_before"]) == (10, first["template"])


@pytest.mark.public_data
@pytest.mark.python
def test_the_loops_behind_a_pool_are_found_without_labels(db):
    load_workload(db, "vendure")
    call(db, "sessionize", source="log", output="found", duration="duration_ms")
    rows = call(db, "findings", source="log", sessions="found")
    found = {row["template"]: row["total_ms"] for row in rows if row["finding"] == "loop"}
    looping = """
        SELECT event, sum(ms) FROM (SELECT event, sum(duration_ms) AS ms FROM events
                                    GROUP BY session, event HAVING count(*) >= 5) AS loops
        WHERE event NOT IN ('start transaction', 'commit') GROUP BY event ORDER BY 2 DESC
    """
    true = dict(db.execute(looping).fetchall())
    assert [found[each] / true[each] for each in list(true)[:5]] == pytest.approx([1] * 5, abs=0.05)
    assert len(found.keys() & true.keys()) >= 0.95 * len(found)
    (poll,) = [row for row in rows if row["finding"] == "polling"]
    assert "job_record" in poll["template"]
    assert not [
        row for row in rows if row["finding"] == "loop" and row["kind_name"] == "reads collection"
    ]


def test_the_listed_cases(db):
    _, *parts = re.split(r"(?m)^-- case: (.*)\n", (INPUTS / "sql/findings.sql").read_text())
    results = {}
    for name, script in zip(parts[::2], parts[1::2], strict=True):
        with db.transaction(force_rollback=True):
            *_, last = map(db.execute, script.strip().split(";\n"))
            results[name] = last.fetchall()
    assert len(results) == 5 and results == {name: [(True,)] for name in results}


def test_a_loop_in_doubtful_sessions_must_be_usual_or_in_one_transaction(db):
    def doubtful(statements, hops=False):
        return [
            {"raw": raw, "confidence": 0.9, "actor": f"{n // 3 * hops}"}
            for n, raw in enumerate(statements)
        ]

    def loops(sessions):
        return findings(db, sessions, "sessions", "certain")

    lone, looping = doubtful([read("rooms")]), doubtful(loop("rooms", 5))
    assert loops([looping] * 2) == []
    assert loops([looping] * 3) == [("loop", 3, False)]
    assert loops([looping] * 3 + [lone] * 100) == []
    assert loops([doubtful(["BEGIN", *loop("rooms", 5), "COMMIT"]), *[lone] * 100]) == [
        ("loop", 1, True)
    ]
    assert loops([doubtful(loop("rooms", 25)), *[lone] * 200]) == [("loop", 1, False)]
    assert loops([[*looping[:1], *({"raw": raw, "actor": "0"} for raw in loop("tags", 5))]]) == [
        ("loop", 1, True)
    ]
    logins = [raw for each in loop("users", 5) for raw in ("BEGIN", each, "COMMIT")]
    assert loops([doubtful(logins)] * 3) == [("loop", 3, False)]
    assert loops([doubtful(logins, hops=True)] * 3) == []


def test_small_doubts_about_a_sessions_links_add_up(db):
    def loops(confidence):
        looping = [{"raw": raw, "confidence": confidence} for raw in loop("rooms", 5)]
        return findings(db, [looping], "certain")

    assert loops(0.99) == [("loop", True)]
    assert loops(0.98) == []


def test_a_users_requests_that_were_joined_in_doubt_are_no_loop(db):
    def sessions(confidence, keys=(1,) * 6):
        pauses = [0.6, 0.002] * 3
        return 3 * [
            [
                {"raw": read("orders", key), "pause": pause, "confidence": confidence}
                for key, pause in zip(keys, pauses, strict=True)
            ]
        ]

    assert findings(db, sessions(0.8), "calls") == [("duplicate", 9)]
    assert findings(db, sessions(1), "calls", "priority") == [
        ("loop", 18, 1),
        ("duplicate", 15, None),
    ]
    assert findings(db, sessions(0.8, range(6)), "calls") == [("loop", 18)]


def test_batches_are_no_loops(db):
    def keys(n):
        return ", ".join(str(100 * n + k) for k in range(30))

    def bound(n, table, values):
        holes = ", ".join(f"${k + 2}" for k in range(30))
        raw = f"SELECT * FROM {table} WHERE a = $1 AND b IN ({holes})"
        return {"raw": raw, "parameters": [str(n), *values.split(", ")]}

    def statements(n):
        return [
            f"SELECT * FROM listed WHERE id IN ({keys(n)})",
            {"raw": "DELETE FROM any_of WHERE id = ANY($1)", "parameters": [f"{{{keys(n)}}}"]},
            f"SELECT * FROM paged WHERE id > {1000 * n} ORDER BY id LIMIT 1000",
            f"SELECT * FROM skipped ORDER BY id LIMIT 500 OFFSET {500 * n}",
            bound(0, "bound_list", keys(n)),
            bound(n, "bound_filter", keys(0)),
            f"SELECT * FROM filtered WHERE id = {n} AND project IN ({keys(0)})",
            f"SELECT * FROM one_key WHERE id IN ({n}) LIMIT 1000 OFFSET 0",
        ]

    found = findings(db, [[each for n in range(6) for each in statements(n)]], "template", "advice")
    assert [row[1].split()[3] for row in found] == ["bound_filter", "filtered", "one_key"]
    assert not any("IN list" in row[2] for row in found)


def test_values_that_the_log_does_not_show_whole_are_not_the_same(db):
    def twice(table, value):
        return [{"raw": f"SELECT * FROM {table} WHERE a = $1", "parameters": [value]}] * 2

    session = [*twice("cut", "a b..."), *twice("hidden", "<long param suppressed>")]
    session += ["SELECT * FROM cut_text WHERE a = 1 AND ..."] * 2 + twice("whole", "a... b")
    session += [{"raw": read("shards"), "database": f"shard{n}"} for n in range(6)]
    assert findings(db, [session], "template") == [("duplicate", "select * from whole where a = ?")]


def test_slow_statements_and_loops_share_one_ranking(db):
    def timed(statements, ms):
        return [{"raw": raw, "ms": ms} for raw in statements]

    usual = [
        *timed([read("scanned")], 50),
        *timed(loop("long_loop", 100), 0.25),
        *timed(loop("short_loop", 5), 0.0625),
        *timed([read("also_scanned")], 10),
    ]
    stalled = [timed([read("stalled")], ms) for ms in (0.25, 0.25, 0.25, 100)]
    found = findings(db, [usual] * 4 + stalled, "total_ms", "priority")
    assert found == [
        ("slow statement", 200, 1),
        ("loop", 100, 2),
        ("slow statement", 40, 3),
        ("loop", 1.25, None),
    ]
    alone = call(db, "findings", source="log")
    assert [(row["total_ms"], row["sessions"], row["kinds"]) for row in alone] == [
        (200, None, []),
        (40, None, []),
    ]


def test_statements_are_slow_even_where_most_are(db):
    scans = [{"raw": read(f"scanned_{n}"), "ms": 8} for n in range(5)]
    lookups = [{"raw": read(f"indexed_{n}"), "ms": 0.1} for n in range(2)]
    assert findings(db, [scans + lookups] * 3) == [("slow statement",)] * 5


def test_no_advice_to_do_what_the_application_does(db):
    def advice(finding, sessions):
        return " ".join(row[1] for row in findings(db, sessions, "advice") if row[0] == finding)

    planned = {"raw": read("a"), "plan_ms": 0.9}
    assert "prepared" in advice("planning", [[planned]] * 8)
    assert not advice("planning", [[planned], [planned | {"prepared": True}]] * 4)

    poll = [["SELECT * FROM jobs FOR UPDATE SKIP LOCKED"]]
    assert "LISTEN" in advice("polling", poll)
    assert advice("polling", [*poll, ["LISTEN jobs"]]).endswith("poll less often.")

    def connections(requests):
        openings = [[{"raw": "SET a = 1", "actor": str(n)}] for n in range(20)]
        work = [[{"raw": read("a"), "actor": str(n % 20)}] for n in range(20 * requests)]
        return openings + work

    assert "use a pool" in advice("connection set-up", connections(1))
    assert "live longer" in advice("connection set-up", connections(10))


def test_errors_say_why_without_values(db):
    reasons = {
        'duplicate key value violates unique constraint "keys_pkey"': None,
        "canceling statement due to lock timeout": None,
        '22P02: invalid input syntax for type integer: "secret"': (
            "invalid input syntax for type integer"
        ),
        'column "secret" does not exist at character 8': "a column does not exist",
        'syntax error at or near "secret"': "syntax error",
        'value "31337" is out of range for type smallint': "a value is out of range",
        "no account for secret@example.com": "another error, whose message may hold values",
    }
    failures = [
        {"raw": read(f"t{n}"), "failed": True, "error": error} for n, error in enumerate(reasons)
    ]
    make_log(db, [failures])
    found = [row["error_reasons"] for row in call(db, "statements", source="log")]
    assert found == [[reason or error] for error, reason in reasons.items()]


def test_statements_in_place_of_templates_are_refused(db):
    make_log(db, [loop("authors", 6)])
    db.execute("ALTER TABLE log ADD lowered text; UPDATE log SET lowered = lower(raw)")
    for event in ("raw", "lowered"):
        with pytest.raises(psycopg.Error, match="holds statements, not their templates"):
            call(db, "findings", source="log", sessions="log", event=event)


def test_what_a_driver_sends_by_itself_is_no_loop(db):
    housekeeping = [
        *("DEALLOCATE pdo_stmt_1", "FETCH FORWARD 100 FROM c", "CLOSE c", "SET LOCAL x = 1", ";"),
        *("SELECT lastval()", "SELECT 1", "SELECT 1 AS ping", "SELECT 1 FROM dual", "SHOW all"),
        *("BEGIN", "SAVEPOINT a", "RELEASE SAVEPOINT a", "ROLLBACK TO SAVEPOINT a", "COMMIT"),
        *("SELECT currval('s')", "SELECT set_config('a', 'b', true)", "SELECT LAST_INSERT_ID()"),
        "SELECT extract(epoch FROM now())",
    ]
    work = ["UPDATE t SET a = {}", "SELECT price_of({})", "CALL ship({})"]
    session = [each.format(n) for n in range(5) for each in work + housekeeping]
    assert findings(db, [session], "template") == [
        ("loop", "call ship (?)"),
        ("loop", "select price_of (?)"),
        ("loop", "update t set a = ?"),
    ]


def test_a_duplicate_has_the_same_values_in_the_same_session(db):
    def bound(table, *parameters):
        return {
            "raw": f"SELECT * FROM {table} WHERE id = $1",
            "parameters": list(parameters) or None,
        }

    traced = [{"raw": f"{read('c')} /*span='{n}'*/", "tags": {"span": str(n)}} for n in range(2)]
    session = [read("a", 1), read("a", 2), read("a", 1), read("a", 1), *traced]
    session += [bound("b", "1"), bound("b", "2"), bound("b", "1") | {"ms": 5}]
    session += [bound("unlogged"), bound("unlogged")]
    assert findings(db, [session, [read("a", 1)]], "calls", "total_ms", "example_id") == [
        ("duplicate", 1, 5, 9),
        ("duplicate", 2, 2, 3),
        ("duplicate", 1, 1, 6),
    ]


def test_planning_is_one_finding_where_it_matters(db):
    def sessions(plan_ms):
        return [[{"raw": read("a"), "plan_ms": plan_ms}, {"raw": read("b"), "plan_ms": 0.1}]] * 4

    assert findings(db, sessions(0.9), "template", "total_ms", "saving_ms", "share") == [
        ("planning", "select * from a where id = ?", *map(pytest.approx, (4, 3, 0.5)))
    ]
    assert findings(db, sessions(0.1)) == []


def test_set_up_is_found_where_connections_are_short(db):
    statements = ["SET timezone = 'UTC'", "SELECT oid FROM pg_type", read("a"), "SET x = 1"]

    def sessions(connections):
        return [[{"raw": s, "actor": str(n % connections)} for s in statements] for n in range(10)]

    assert findings(db, sessions(10), "calls", "share") == [("connection set-up", 20, 0.5)]
    assert findings(db, sessions(2)) == []


def test_idling_counts_only_inside_a_transaction_and_is_listed_last(db):
    def waiting(statement, seconds):
        return ["BEGIN", statement, {"raw": "COMMIT", "pause": seconds}]

    sessions = 3 * [
        waiting("UPDATE a SET b = 1", 2.001),
        waiting("UPDATE other_kind SET b = 1", 1.001),
        ["BEGIN", {"raw": read("slow"), "pause": 3, "ms": 3000}, "COMMIT"],
        ["BEGIN; DELETE FROM c; COMMIT", read("b"), {"raw": read("d"), "pause": 5}],
    ]
    sessions.append(waiting(read("stalled"), 60))
    assert findings(db, sessions, "template", "total_ms", "priority") == [
        ("slow statement", "select * from slow where id = ?", 9000, 1),
        ("idle in transaction", "update a set b = ?", pytest.approx(6000, abs=0.01), None),
        ("idle in transaction", "update other_kind set b = ?", pytest.approx(3000, abs=0.01), None),
    ]
    ticks = [[{"raw": "BEGIN", "at": n}, {"raw": "COMMIT", "at": n + 1}] for n in range(0, 20, 2)]
    assert findings(db, ticks) == []


def test_one_stall_of_many_connections_is_no_finding(db):
    steps = {"BEGIN": 0, "UPDATE a SET b = 1": 0.002, "COMMIT": 5}
    sessions = [
        [{"raw": raw, "actor": str(n), "at": at + n / 100} for raw, at in steps.items()]
        for n in range(10)
    ]
    assert findings(db, sessions) == []


def test_polling_is_told_from_loops_and_from_requests(db):
    chance = random.Random(0)
    poll = "SELECT * FROM jobs WHERE queue = {} AND run_at < '2026-01-01 00:00:{:02}'"
    polls = [
        {"raw": poll.format(queue, n), "at": n + queue / 7 + chance.random() / 20}
        for n in range(60)
        for queue in range(3)
    ]
    joined_polls = [polls[n : n + 6] for n in range(0, len(polls), 6)]
    requests = [[{"raw": read("home"), "at": 60 * chance.random()}] for _ in range(200)]
    steady_loops = [
        [{"raw": raw, "at": n + k / 500} for k, raw in enumerate(loop("authors", 5))]
        for n in range(30)
    ]
    batch = [[{"raw": raw, "at": n / 2} for n, raw in enumerate(loop("accounts", 100))]]
    found = findings(db, joined_polls + requests + steady_loops + batch, "calls")
    assert found == [("polling", 180), ("loop", 150), ("loop", 100)]


def test_a_poll_may_have_several_statements_but_no_other_work(db):
    def ticks(*statements):
        return [
            [{"raw": raw.format(n), "at": n + k / 500} for k, raw in enumerate(statements)]
            for n in range(40)
        ]

    assert findings(db, ticks(read("jobs"), read("outbox")), "calls") == [("polling", 40)] * 2
    assert findings(db, ticks(read("settings"), read("posts", "{}"))) == []


def test_planning_is_part_of_the_time_also_where_a_call_failed_without_a_duration(db):
    failed = {"raw": read("a"), "ms": None, "plan_ms": 9, "failed": True}
    assert findings(db, [[{"raw": read("a", 2), "plan_ms": 0.1}, failed]]) == []
    (row,) = call(db, "statements", source="log")
    assert (row["total_ms"], row["plan_ms"]) == (1, 0.1)


def test_statements_count_every_call(db):
    calls = [{"raw": read("a", n), "ms": n, "plan_ms": 0.5, "failed": n == 3} for n in range(1, 21)]
    make_log(db, [calls[:19], calls[19:], [{"raw": "DELETE FROM b", "ms": 90}]])
    db.execute("UPDATE log SET session = NULL WHERE id = 20")
    first, second = call(db, "statements", source="log", sessions="log")
    assert first == {
        "template": "select * from a where id = ?",
        **{"calls": 20, "total_ms": 210, "share": 0.7, "plan_ms": 10, "p95_ms": 19},
        **{"mean_ms": 10.5, "max_ms": 20, "errors": 1, "kinds": [1], "role": "read"},
        **{"main_table": "a", "example_id": 20, "error_id": 3, "error_reasons": []},
    }
    assert (second["role"], second["kinds"]) == ("write", [2])
    assert call(db, "statements", source="log")[0] == first | {"kinds": []}


def test_main_tables(db):
    tables = {
        'SELECT (SELECT max(x) FROM inner_one) FROM "My Table"': "My Table",
        "SELECT count(*) FROM (SELECT 1 FROM s.t JOIN u USING (id)) AS x": "s.t",
        "SELECT extract(year FROM born), a IS DISTINCT FROM b FROM people FOR UPDATE": "people",
        "WITH w AS (SELECT * FROM base) SELECT * FROM w": "base",
        "WITH w AS (SELECT * FROM base FOR UPDATE) UPDATE ONLY t SET a = 1 FROM w": "t",
        "INSERT INTO t(a) SELECT a FROM u": "t",
        "(SELECT 1 FROM a) UNION (SELECT 2 FROM b)": "a",
        "DECLARE c CURSOR FOR SELECT * FROM big": "big",
        "COPY (SELECT now(), * FROM stats) TO STDOUT": "stats",
        "COPY s.t (a, b) FROM STDIN": "s.t",
        "COPY u TO STDOUT": "u",
        "BEGIN; SET LOCAL a = 1; SELECT * FROM v; DELETE FROM w; COMMIT": "w",
    }
    make_log(db, [list(tables)])
    found = sorted(call(db, "statements", source="log"), key=lambda row: row["example_id"])
    assert [row["main_table"] for row in found] == list(tables.values())


def test_only_a_place_in_the_code_is_taken_from_a_comment(db):
    callers = {
        r"Wiki\Page::load 192.0.2.7": r"Wiki\Page::load",
        "posts#index": "posts#index",
        "app/models/post.rb:12:in `author'": "app/models/post.rb:12",
        "PostDao.findAuthor(7)": "PostDao.findAuthor",
        **dict.fromkeys(["ann.smith", "ann@example.com", "user 7", "fe80::1", "token=a::b"]),
        **dict.fromkeys(["fe80::abcd", "Ann.McDonald@example.com", "www.example.com"]),
    }
    query = "SELECT spoor._caller(jsonb_build_object('comment', %s::text))"
    assert {text: db.execute(query, [text]).fetchone()[0] for text in callers} == callers
    tagged = {
        "app/post.rb:12": {"line": "app/post.rb:12:in `author'"},
        "/srv/views.py:40": {"file": "/srv/views.py", "line": "40"},
        None: {"source": "ann@example.com", "location": "Paris"},
    }
    query = "SELECT spoor._caller(%s)"
    assert [value(db, query, [Jsonb(tags)]) for tags in tagged.values()] == list(tagged)


def test_a_loop_starts_after_its_own_query_not_after_an_earlier_like_call(db):
    login, page = [read("logins"), read("users", 99)], [read("tickets"), *loop("users", 6)]
    found = findings(db, [login + page] * 3 + [login] * 3, "template_before")
    assert found == [("loop", "select * from tickets where id = ?")]
    # A statement that the first turn needs once is no start.
    page.insert(2, read("settings"))
    assert findings(db, [login + page] * 3 + [login] * 3, "template_before") == found


def test_a_workers_jobs_are_no_loop_but_may_have_one(db):
    def loops(*job):
        poll = "SELECT * FROM jobs FOR UPDATE SKIP LOCKED"
        return [row[1] for row in findings(db, [[poll, *job] * 6], "calls") if row[0] == "loop"]

    assert loops(read("mails")) == []
    assert loops(*loop("mails", 5)) == [30]


def test_endpoints_show_a_loop_whose_sessions_were_cut_into_pieces(db):
    batch = [f"SELECT * FROM tags WHERE id IN {tuple(range(n, n + 20))}" for n in range(0, 800, 20)]
    make_log(db, [[raw] for raw in loop("users", 40) + loop("orgs", 16) + batch])
    db.execute("""
        CREATE TABLE routes AS
        SELECT 4 AS requests, array_agg(event) AS templates, array_agg(calls) AS template_calls,
               array_agg(calls) AS template_ms
        FROM (SELECT event, count(*)::float8 AS calls FROM log GROUP BY event) AS uses
    """)
    assert call(db, "findings", source="log", sessions="log") == []
    (row,) = call(db, "findings", source="log", sessions="log", endpoints="routes")
    assert row["template"] == "select * from users where id = ?" and "about 10 " in row["advice"]
    assert [row[name] for name in ("sessions", "calls", "saving_ms", "certain")] == [
        4,
        40,
        36,
        False,
    ]
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="does not hold rows"):
        call(db, "findings", source="log", sessions="log", endpoints="log")
