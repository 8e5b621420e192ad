CREATE TABLE events AS
SELECT n AS id, 1 AS actor, n AS ts, 'step ' || n % 5 AS event FROM generate_series(0, 99) AS n;
SELECT * FROM spoor.train_ngrams('steps', 'events');

SELECT spoor.import_model('steps again', spoor.export_model('steps'));
