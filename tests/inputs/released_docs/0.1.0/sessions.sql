CREATE TABLE events AS
SELECT n AS id, n / 600 AS actor, 'step ' || n % 3 AS event, n / 3 AS true_session,
       timestamptz '2026-01-01' + (n / 3 * 90 + n % 3 * 10 + n % 7) * interval '1 ms' AS ts
FROM generate_series(0, 1799) AS n;

SELECT sessions, reason FROM spoor.sessionize('events', 'event_sessions');
SELECT * FROM events JOIN event_sessions USING (id) ORDER BY id LIMIT 5;
-- next example
SELECT method, reason FROM spoor.train_sessions('app', 'events');
SELECT sessions FROM spoor.sessionize('events', 'event_sessions', model => 'app', replace => true);
SELECT jsonb_pretty(summary -> 'considered') FROM spoor.models WHERE name = 'app';
-- next example
SELECT sessions FROM spoor.sessionize('events', 'finest', model => 'app', level => 1);
-- next example
CREATE VIEW partly_labelled AS SELECT *, CASE WHEN id < 300 THEN true_session END AS known FROM events;
SELECT reason FROM spoor.sessionize('partly_labelled', 'learnt', labels => 'known');
SELECT session_f, boundary_f, match_score FROM spoor.evaluate_sessions('events', 'learnt', truth => 'true_session');
-- next example
SELECT sessions FROM spoor.sessionize('events', 'by_timeout', timeout => '40 ms');
SELECT reason FROM spoor.sessionize('events', 'by_fitted_timeout', method => 'timeout');
SELECT reason FROM spoor.sessionize('events', 'by_entropy', rule => 'mix_1', expected_sessions => 600);
