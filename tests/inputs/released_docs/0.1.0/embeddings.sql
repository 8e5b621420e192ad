CREATE TABLE page_views AS
SELECT id, id / 8 AS session,
       format('/%s/%s', ('{garden, kitchen, toys}'::text[])[id / 8 % 3 + 1], abs(hashint4(id)) % 6) AS event
FROM generate_series(0, 7999) AS id;

SELECT * FROM spoor.train_embeddings('pages', 'page_views');
SELECT * FROM spoor.nearest('pages', '/garden/1', n => 5);
SELECT spoor.embedding('pages', '/garden/1');
-- next example
SELECT * FROM spoor.embed_sessions('pages', 'page_views', 'session_vectors');
-- next example
SELECT * FROM spoor.train_embeddings('article', 'page_views', min_count => 10, window_size => 10, dimensions => 300);
-- next example
CREATE TABLE new_views AS
SELECT id, id / 4 AS session, '/books/' || abs(hashint4(id)) % 6 AS event FROM generate_series(8000, 8999) AS id;

SELECT * FROM spoor.update_embeddings('pages', 'new_views');
