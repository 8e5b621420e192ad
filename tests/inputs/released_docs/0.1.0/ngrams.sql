CREATE TABLE clicks AS
SELECT n AS id, n / 4 AS actor, n AS ts,
       (ARRAY['home', 'search', 'item', CASE WHEN n % 3 = 0 THEN 'cart' ELSE 'item' END])[n % 4 + 1] AS event
FROM generate_series(0, 399) AS n;

SELECT * FROM spoor.train_ngrams('shop', 'clicks', ngram_order => 3, smoothing => 'witten_bell');
SELECT * FROM spoor.next_events('shop', '{search, item}', n => 3);
SELECT * FROM spoor.ngram_counts('shop') WHERE context = '{item}';
-- next example
SELECT cross_entropy, perplexity FROM spoor.cross_entropy('shop', 'clicks');
SELECT * FROM spoor.surprisals('shop', 'clicks', 'click_bits');
SELECT * FROM clicks JOIN click_bits USING (id) ORDER BY surprisal DESC, id LIMIT 3;
-- next example
CREATE VIEW new_clicks AS SELECT id + 400 AS id, actor + 100 AS actor, ts, event FROM clicks;
SELECT * FROM spoor.update_ngrams('shop', 'new_clicks');
