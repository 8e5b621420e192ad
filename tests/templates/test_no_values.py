"""Values that are not quoted as the dialect wants, and names that must not pass for values."""

import random
import string

from support import INPUTS, column

from pg_spoor.base.queries import value


def templates(db, call, expected):
    found = column(db, f"SELECT spoor.{call} FROM unnest(%s::text[]) AS t", [list(expected)])
    return dict(zip(expected, found, strict=True))


def test_each_listed_case_holds(db):
    for case in (INPUTS / "templates.sql").read_text().split("-- case: ")[1:]:
        name, _, query = case.partition("\n")
        assert value(db, query) is True, name


STATEMENTS = {
    "postgresql": {
        "INSERT INTO u (a, b) VALUES ('O'Neil', 'secret', 'D'Arc')": "insert into u (a, b) values (?",
        "UPDATE u SET a = 'the dogs' bowl', b = 'secret', c = 'cats' toy'": "update u set a = ?",
        "SELECT 1 FROM u WHERE a = my secret' AND b = 2": "select ?",
        "SELECT a FROM u WHERE a = my secret' AND b = 2": "select a from u where a = ?",
        "SELECT a FROM u WHERE a = 'he said ' secret ' twice'": "select a from u where a = ?",
        "SELECT a FROM u WHERE a = \u2018secret\u2019": "select a from u where a = ?",
        "SELECT f(secret, more')": "select f (?",
        "SELECT \"a FROM u WHERE b = 'secret' AND \"c = 1": "select ?",
        "SELECT a /* one */ secret */ FROM u": "select ?",
        "7\tann\tsecret": "?",
        "COPY u FROM stdin; secret\t7": "copy u from stdin; ?",
        'INSERT INTO u VALUES (ann, "secret", now(), DEFAULT) RETURNING id': "insert into u values (?, ?, now (), default) returning id",
        "SELECT a FROM u WHERE mail = secret@example.org": "select a from u where mail = ?",
        "SELECT a FROM u WHERE password = secret AND token = v.token": "select a from u where password = ? and token = v.token",
        'CREATE USER ann WITH PASSWORD "secret"': "create user ann with password ?",
        "ALTER ROLE ann PASSWORD secret": "alter role ann password ?",
        "ALTER ROLE ann SET app.key = secret": "alter role ann set app.key = ?",
        "BEGIN; SET LOCAL app.tenant TO secret; CALL app.p(secret, n => two)": "begin; set local app.tenant to ?; call app.p (?, n => ?)",
        "EXECUTE plan(secret)": "execute plan (?)",
        "NOTIFY secret_42, 'x'": "notify ?",
        "UPDATE u SET pw = Tr0ub4dor": "update u set pw = ?",
        "SELECT a FROM u WHERE k = eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.secret": "select a from u where k = ?",
        # These are valid, and keep their names.
        "GRANT SELECT (password) ON u TO ann": "grant select (password) on u to ann",
        "LISTEN jobs": "listen jobs",
        "SET search_path TO shop, public": "set search_path to shop, public",
        "CREATE TABLE u (password text, secret bytea)": "create table u (password text, secret bytea)",
        "ALTER ROLE ann PASSWORD 'x' VALID UNTIL 'y'": "alter role ann password ? valid until ?",
        "SELECT a FROM u WHERE b LIKE'x%'AND c>date'2026-01-01'": "select a from u where b like ? and c > date ?",
        "SELECT 1 a, 'x' b, \"it's\" FROM u LIMIT 1 OFFSET 2": "select ? a, ? b, \"it's\" from u limit ? offset ?",
        "INSERT INTO u VALUES ('x'::mood, CAST(1 AS t), CURRENT_DATE) ON CONFLICT (a) DO NOTHING": "insert into u values (?::mood, cast (? as t), current_date) on conflict (a) do nothing",
        "(SELECT a FROM t1) UNION (SELECT a FROM sales_2024)": "(select a from t1) union (select a from sales_2024)",
        "DROP TABLE logs_2026_03_14, logs_y2026m03, tmp_482913": "drop table logs_?, logs_?, tmp_?",
        "SELECT a FROM t WHERE b = 1 OR b = 2 OR b = 3 OR c = 4": "select a from t where b = ? or c = ?",
        "SELECT CASE WHEN a = 1 THEN 2 WHEN a = 3 THEN 4 WHEN b THEN c ELSE 5 END": "select case when a = ? then ? when b then c else ? end",
        "INSERT INTO t SELECT 1, 'a' UNION ALL SELECT 2, 'b'": "insert into t select ?, ?",
    },
    "mysql": {
        'INSERT INTO u VALUES ("5" tall", "secret", "6" wide")': "insert into u values (?",
        "CREATE USER ann@localhost IDENTIFIED BY secret": "create user ann @localhost identified by ?",
        "ALTER USER a IDENTIFIED WITH mysql_native_password BY 'x'": "alter user a identified with mysql_native_password by ?",
        "SET PASSWORD FOR ann = secret": "set password for ann = ?",
        "UPDATE u SET a = secret, b = b + 1 WHERE name = ann AND nick = ann": "update u set a = ?, b = b + ? where name = ? and nick = ?",
        "SELECT a FROM u WHERE b IN (ann, secret) AND (c LIKE secret OR d = a)": "select a from u where b in (?) and (c like ? or d = a)",
        "SELECT 1 FROM u JOIN v ON owner = person WHERE page = rev_doc AND b = secret": "select ? from u join v on owner = person where page = rev_doc and b = ?",
        "SELECT 1 FROM u WHERE made_at = seen_at AND b = u.c AND d = now() AND e = CURRENT_DATE": "select ? from u where made_at = seen_at and b = u.c and d = now () and e = current_date",
        "SET @p = secret": "set @p = ?",
        "/*!40101 SET NAMES utf8mb4 */": "set names utf8mb4",
        "CREATE TABLE 2fa_codes (a int)": "create table 2fa_codes (a int)",
        "INSERT INTO t (a) VALUES (1) ON DUPLICATE KEY UPDATE a = VALUES(a)": "insert into t (a) values (?) on duplicate key update a = values (a)",
    },
    "sqlserver": {
        "exec @r = dbo.Login @name = ann, @word = [secret], @n = @m output": "exec @r = dbo.login @name = ?, @word = ?, @n = @m output",
        "SELECT total = price FROM t WHERE b = secret": "select total = price from t where b = ?",
        "sp_password secret, more": "sp_password ?, ?",
        "declare @a int exec Login secret": "declare @a int exec login ?",
        "SELECT 1 EXECUTE p secret": "select ? execute p ?",
        "exec sp_reset_connection": "exec sp_reset_connection",
        "SELECT TOP 1 Name FROM [dbo].[T] WHERE a=N'x'": "select top ? name from [dbo].[T] where a = ?",
    },
}  # fmt: skip


def test_what_cannot_be_lexed_with_confidence_is_masked(db):
    for dialect, expected in STATEMENTS.items():
        assert templates(db, f"sql_template(t, '{dialect}')", expected) == expected
    refused = {
        "SELECT a FROM u WHERE name = secret AND b = 1": "select ? from u where name = ?",
        'SELECT "secret"': "select ?",
        "UPDATE u SET a = very secret": "update u set ? = ?",
    }
    assert templates(db, "sql_template(t, 'postgresql', TRUE)", refused) == refused


def test_paths_lose_their_values_and_keep_their_slugs(db):
    expected = {
        "/api/users('ann.o'neil@mail.example')": "/api/users('{email}')",
        "/u/ann%40mail%2Eexample/x": "/u/{email}/x",
        "/u/ann@mail.example,x": "/u/{email},x",
        "/odata/Users('secret')/x": "/odata/Users('{id}')/x",
        "/odata/Users(%27secret%27)": "/odata/Users(%27{id}%27)",
        '/api/{"a":"secret"}': '/api/{"a":"{id}"}',
        "/login/password:secret/x": "/login/password:{id}/x",
        "/ip/2001:db8::1": "/ip/{id}",
        "/wiki/Special:Search": "/wiki/Special:Search",
        "/go/https://ann:secret@host/x": "/go/https://host/x",
        "/login/password%3Dsecret/next": "/login/password%3D{id}/next",
        "/doc/notes-on-the-meeting-k3j4h5g6f7d8": "/doc/notes-on-the-meeting-{id}",
        "/npm/jquery@3.6.0/x.js": "/npm/jquery@{id}.{id}.{id}/x.js",
        "/blog/jboss-as-7-and-eap-6": "/blog/jboss-as-7-and-eap-6",
        "/2016/best-of-ubuntu-14-04-in-2016/": "/{id}/best-of-ubuntu-14-04-in-2016/",
        "/p/red-wool-hat-482913": "/p/red-wool-hat-{id}",
        "/call-me-on-555-123-4567": "/call-me-on-{id}-{id}-{id}",
    }
    words = "/internationalization /Datenschutzerklaerung /XMLHttpRequest /phpMyAdmin2019"
    expected |= {each: each for each in words.split()}
    assert templates(db, "path_template(t)", expected) == expected


def test_nearly_all_random_tokens_of_12_to_26_characters_are_ids(db):
    chance = random.Random(7)
    small, capital, digits = string.ascii_lowercase, string.ascii_uppercase, string.digits
    for alphabet in (small + capital + digits, small + digits, capital + "234567", small):
        paths = ["/" + "".join(chance.choices(alphabet, k=12 + n % 15)) for n in range(600)]
        found = column(db, "SELECT spoor.path_template(unnest(%s::text[]))", [paths])
        assert found.count("/{id}") >= (0.98 if alphabet == small else 0.995) * len(paths)


def test_a_path_rule_can_ask_for_parameters(db):
    rules = "ARRAY['/index.php?route=product/*', '/?p={id}&preview', '/index.php']"
    expected = {
        "/index.php?id=5&route=product%2Fview": "/index.php?route=product/*",
        "/index.php?xroute=product/a": "/index.php",
        "/?preview=true&p=7#top": "/?p={id}&preview",
        "/?p=7": "/",
        "/a/index.php?route=product/a": "/a/index.php",
    }
    assert templates(db, f"path_template(t, {rules})", expected) == expected


def test_each_event_is_judged_on_its_own(db):
    expected = {
        "GET /reset?token=secret": "GET /reset",
        "DELETE /orders/17 HTTP/1.1": "DELETE /orders/{id}",
        "https://shop.example/orders/17": "/orders/{id}",
        "shop.example/reset?token=secret": "shop.example/reset",
        'SELECT a FROM t WHERE b = "secret"': "select a from t where b = ?",
        'SELECT "t"."a" FROM "t" WHERE "t"."b" = "secret"': 'select "t"."a" from "t" where "t"."b" = ?',
        r"select a from t where b in ('it\'s', 'secret', 'it\'s')": "select a from t where b in (?)",
        "exec sp_login ann, secret": "exec sp_login ?, ?",
        "/* app */ update t set a = 7": "update t set a = ?",
        "Query: SELECT a FROM t WHERE b = 'secret'": "Query: select a from t where b = ?",
        "SELEC a FROM t WHERE b = 'secret'": "SELEC a FROM t WHERE b = ?",
        "mail to ann@example.org": "mail to {email}",
        "login password=secret": "login password=?",
        "share:aB3xY9kLm2Qz": "share:{id}",
        "grant all on a to b identified by secret": "grant all on a to b identified by ?",
        "SELECT a FROM t WHERE b = secret": "select a from t where b = ?",
        "db.users.find({name: 'secret'})": "db.users.find({name: ?",
        '{"query": "select 1 /* secret */"}': '{"query": ?',
        "sp_login 'secret'": "sp_login ?",
        "sent Bearer abc.secret": "sent Bearer ?",
        "curl -u ann:secret host": "curl -u ?",
        "pay 4111 1111 1111 1111": "pay {id}",
        "SELECT 1": "select ?",
        "Select 'secret' From t": "select ? from t",
        "Select * From t": "select * from t",
        "select 'secret'": "select ?",
        "notify jobs, 'secret'": "notify jobs, ?",
        "Begin; Select 'secret'": "begin; select ?",
        "do $$ secret $$": "do ?",
        "COMMIT": "commit",
    }
    names = (
        "Release A|Delete account|Select item from list|Insert Fine Notification|step 2|state=on|"
        "add_to_cart|B00X4WHP5E12|com.shop.CheckoutActivity|Create user|Close|ER Triage|Open / close|<1>|Call 2|Don't save|START TEST|"
        "Select 'Pro' plan|Select Plan (Annual)|Start trial ($0)|Show FAQ; billing|start trial ($5)|show faq; billing|"
        "Delete file(s)|Open \"Settings\"|Set theme to 'Dark'|Select 2 seats"
    )
    expected |= {name: name for name in names.split("|")}
    assert templates(db, "event_template(t)", expected) == expected
