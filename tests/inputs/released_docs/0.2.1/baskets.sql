CREATE TABLE sales AS SELECT * FROM spoor.generate_nbd(customers => 300, items => 100);
-- next example
SELECT * FROM spoor.frequent_itemsets('sales', min_support => 0.01, min_size => 2) LIMIT 5;

SELECT antecedent, consequent, support, confidence, lift, conviction
FROM spoor.association_rules('sales', min_support => 0.01, min_confidence => 0.3)
ORDER BY lift DESC LIMIT 5;
-- next example
CREATE TABLE clicks AS SELECT id, actor, ts, event FROM spoor.generate_sessions(200, think => '1 hour');
SELECT * FROM spoor.sessionize('clicks', 'visits', timeout => '1 minute');
SELECT * FROM spoor.association_rules('clicks', 0.2, sessions => 'visits', max_size => 2) LIMIT 5;
-- next example
SELECT measure, family, parameters, aic, ks, p_value, note
FROM spoor.describe_baskets('sales', customer => 'customer');

SELECT * FROM spoor.basket_histogram('sales', 'length');
-- next example
CREATE VIEW visit_lengths AS SELECT count(*) AS events FROM visits GROUP BY session;

SELECT family, unnest(bins) AS events, unnest(observed) AS observed, unnest(expected) AS expected
FROM spoor.fit_counts('visit_lengths', counts => 'events', families => '{inverse_gaussian, poisson}');
-- next example
SELECT * FROM spoor.train_baskets('shop', 'sales', customer => 'customer', ts => 'ts');
CREATE TABLE more_sales AS SELECT * FROM spoor.generate_baskets('shop', baskets => 20000, seed => 1);
SELECT * FROM spoor.twin_items('shop') LIMIT 5;
-- next example
CREATE TABLE t10i4 AS SELECT * FROM spoor.generate_quest(baskets => 10000);
SELECT * FROM spoor.quest_patterns() ORDER BY weight DESC LIMIT 5;
-- next example
SELECT * FROM spoor.generate_nbd(10, items => 2, shapes => '{0.5, 2}', scales => '{8, 1}', cut => 'interval');
SELECT * FROM spoor.nbd_items() LIMIT 5;
