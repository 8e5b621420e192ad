CREATE TABLE queries AS
SELECT n AS id, 'pool 1' AS actor, 0.4 AS duration_ms,
       timestamptz '2026-01-01' + (n / 8 * 50 + n % 8) * interval '1 ms' AS ts,
       spoor.sql_template(CASE n % 8 WHEN 0 THEN 'SELECT * FROM posts LIMIT 6'
                                     WHEN 7 THEN 'UPDATE stats SET views = views + 1'
                                     ELSE 'SELECT * FROM authors WHERE id = ' || n END) AS event
FROM generate_series(0, 799) AS n;
-- next example
SELECT sessions, reason FROM spoor.sessionize('queries', 'query_sessions', duration => 'duration_ms');

SELECT finding, template, total_ms, share, advice FROM spoor.findings('queries', 'query_sessions') LIMIT 5;
SELECT name, count, total_ms, p95_ms, templates FROM spoor.session_kinds('queries', 'query_sessions') LIMIT 10;
SELECT template, calls, total_ms, plan_ms, p95_ms, kinds FROM spoor.statements('queries', 'query_sessions') LIMIT 10;

-- What changed at a deployment.
SELECT name, changes, growth FROM spoor.compare_kinds('queries', 'query_sessions', since => '2026-01-01 00:00:02.5');
-- next example
CREATE TABLE requests AS SELECT * FROM spoor.session_summary('queries', 'query_sessions');
UPDATE requests SET kind_name = 'front page' WHERE kind = 1;
SELECT finding, kind_name FROM spoor.findings('queries', 'query_sessions', summary => 'requests');
