CREATE TABLE events AS SELECT * FROM spoor.generate_sessions(2000);   -- id, actor, ts, event

SELECT sessions, reason FROM spoor.sessionize('events', 'found');     -- no labels, no timeout to tune
SELECT session_f FROM spoor.evaluate_sessions('events', 'found');
SELECT count, templates FROM spoor.session_kinds('events', 'found') LIMIT 3;

SELECT * FROM spoor.train_embeddings('steps', 'events');
SELECT * FROM spoor.nearest('steps', 'preamble_1', 3);
SELECT * FROM spoor.association_rules('events', 0.2, item => 'event', sessions => 'found', max_size => 2) LIMIT 3;
