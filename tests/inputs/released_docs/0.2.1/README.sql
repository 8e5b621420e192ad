CREATE TABLE events AS SELECT * FROM spoor.generate_sessions(2000);   -- id, actor, ts, event

SELECT sessions, expected_f, reason FROM spoor.sessionize('events', 'found');   -- no labels, no timeout to tune
SELECT name, count FROM spoor.session_kinds('events', 'found') LIMIT 3;
SELECT path, share FROM spoor.paths('events', 'found') LIMIT 3;

SELECT * FROM spoor.train_embeddings('steps', 'events', sessions => 'found');
SELECT * FROM spoor.nearest('steps', 'preamble_1', 3);
SELECT * FROM spoor.association_rules('events', 0.2, sessions => 'found', max_size => 2) LIMIT 3;
