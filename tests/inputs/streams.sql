-- Each case runs in an empty database. Its last query must give true.

-- case: a column argument that equals its default still overrides the model's
CREATE TABLE e AS SELECT n AS id, n % 2 AS usr, 0 AS actor, n AS ts, 'x' AS event FROM generate_series(1, 10) AS n;
SELECT * FROM spoor.train_sessions('named', 'e', actor => 'usr', timeout => '1.5 s');
SELECT sessions = 1 FROM spoor.sessionize('e', 'o', 'named', actor => 'actor');

-- case: a duration has one unit everywhere
CREATE TABLE d AS SELECT n AS id, 1 AS actor, n * 0.1 + n / 5 * 60 AS ts, 'q' || n % 5 AS event, 50 AS latency
FROM generate_series(0, 99) AS n;
SELECT * FROM spoor.sessionize('d', 'o', duration => 'latency', timeout => '10 s');
SELECT sum(total_ms) = 5000 FROM spoor.session_kinds('d', 'o', duration => 'latency');

-- case: a numeric time has one unit for the whole column
CREATE TABLE t AS SELECT n AS id, 1 AS actor, (1e14 - 50e9 + n * 1e9)::bigint AS ts, 'e' AS event FROM generate_series(0, 99) AS n;
SELECT sessions IN (1, 100) FROM spoor.sessionize('t', 'o', timeout => '30 min');

-- case: actors that their type calls equal are one actor
CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE t (id bigint, actor text COLLATE nocase, ts integer, event text);
INSERT INTO t VALUES (1, 'Ann', 1, 'a'), (2, 'ann', 2, 'b'), (3, 'Ann', 3, 'c');
SELECT sessions = 1 FROM spoor.sessionize('t', 'o', timeout => '30 min');

-- case: an update after the output was truncated, or commented on, equals a full run
CREATE TABLE e (id bigint PRIMARY KEY, actor text, ts timestamptz, event text);
INSERT INTO e SELECT n, n % 10, timestamptz '2026-01-01' + n * interval '1 min', 'e' FROM generate_series(1, 1000) AS n;
SELECT * FROM spoor.train_sessions('tracked', 'e', timeout => '30 min');
SELECT spoor.track_sessions('e', 'o', 'tracked');
SELECT * FROM spoor.update_sessions('e', 'o', 'tracked');
COMMENT ON TABLE o IS 'visits';
TRUNCATE o;
INSERT INTO e VALUES (1001, '1', '2026-01-02', 'e');
SELECT * FROM spoor.update_sessions('e', 'o', 'tracked');
SELECT count(*) = 1001 FROM o;

-- case: renaming a tracked column does not stop the application's writes
CREATE TABLE e (id bigint PRIMARY KEY, actor text, ts timestamptz, event text);
INSERT INTO e VALUES (1, 'a', '2026-01-01', 'e');
SELECT * FROM spoor.train_sessions('tracked', 'e', timeout => '30 min');
SELECT spoor.track_sessions('e', 'o', 'tracked');
ALTER TABLE e RENAME actor TO user_id;
INSERT INTO e VALUES (2, 'a', '2026-01-02', 'e');
SELECT count(*) = 2 FROM e;

-- case: an actor of 3 kB does not stop them either
CREATE TABLE e (id bigint PRIMARY KEY, actor text, ts timestamptz, event text);
INSERT INTO e VALUES (1, 'a', '2026-01-01', 'e');
SELECT * FROM spoor.train_sessions('tracked', 'e', timeout => '30 min');
SELECT spoor.track_sessions('e', 'o', 'tracked');
INSERT INTO e SELECT 2, string_agg(md5(n::text), ''), '2026-01-02', 'e' FROM generate_series(1, 100) AS n;
SELECT count(*) = 2 FROM e;

-- case: a table without an id gets the same sessions, and they can be read back
CREATE TABLE e AS SELECT n % 2 AS user_id, to_timestamp(n / 4 + n / 20 * 100) AS created_at, 'e' || n % 3 AS event_name
FROM generate_series(0, 59) AS n, generate_series(1, 2) AS twice;
SELECT * FROM spoor.sessionize('e', 'o', timeout => '10 s');
SELECT * FROM spoor.train_ngrams('m', 'e', sessions => 'o');
SELECT * FROM spoor.surprisals('m', 'e', 'bits', sessions => 'o');
SELECT (SELECT (count(*), count(DISTINCT session), count(DISTINCT (actor, ts, event))) = (120, 6, 60) FROM o)
   AND (SELECT count(surprisal) = 120 FROM bits)
   AND (SELECT count = 6 FROM spoor.ngram_counts('m') WHERE context = '{}' AND event = '</s>');

-- case: sessions may span actors, and rows without one are counted
CREATE TABLE e AS SELECT md5(n::text) AS id, n AS actor, n AS ts, 'e' || n % 2 AS event FROM generate_series(1, 5) AS n;
CREATE VIEW s AS SELECT id, 'one' AS session FROM e WHERE ts < 5;
SELECT (events, unusable) = (4, 1) AND (SELECT TRUE FROM spoor.train_ngrams('n', 'e')) FROM spoor.train_ngrams('m', 'e', sessions => 's');

-- case: sessions are read by the columns that they were made from
CREATE TABLE e AS SELECT n AS k, n % 2 AS who, n AS at, n % 2 AS truth FROM generate_series(1, 10) AS n;
SELECT * FROM spoor.sessionize('e', 'o', id => 'k', actor => 'who', ts => 'at', timeout => '1 min');
SELECT session_f = 1 FROM spoor.evaluate_sessions('e', 'o', 'truth');

-- case: a duration needs no times
CREATE TABLE e AS SELECT n AS id, 1 AS actor, 'q' || n % 3 AS event, 2 AS duration_ms FROM generate_series(1, 30) AS n;
SELECT * FROM spoor.sessionize('e', 'o', ts => NULL, duration => 'duration_ms');
SELECT sum(total_ms) = 60 FROM spoor.session_kinds('e', 'o', ts => NULL);
