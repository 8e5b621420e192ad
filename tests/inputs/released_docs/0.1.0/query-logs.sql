CREATE TABLE queries AS
SELECT n AS id, 'pool 1' AS actor, 0.4 AS duration_ms,
       timestamptz '2026-01-01' + (n / 8 * 50 + n % 8) * interval '1 ms' AS ts,
       spoor.sql_template(CASE n % 8 WHEN 0 THEN 'SELECT * FROM posts LIMIT 6'
                                     WHEN 7 THEN 'UPDATE stats SET views = views + 1'
                                     ELSE 'SELECT * FROM authors WHERE id = ' || n END) AS event
FROM generate_series(0, 799) AS n;
-- next example
SELECT sessions, reason FROM spoor.sessionize('queries', 'query_sessions', duration => 'duration_ms');

-- The costliest kinds of session.
SELECT kind, count, total_ms, p95_ms, templates FROM spoor.session_kinds('queries', 'query_sessions') LIMIT 10;

-- Statements that sessions repeat five times or more.
SELECT kind, repeated ->> 'template' AS template, repeated -> 'most_repeats' AS most_repeats
FROM spoor.session_kinds('queries', 'query_sessions'), jsonb_array_elements(loops) AS repeated;
