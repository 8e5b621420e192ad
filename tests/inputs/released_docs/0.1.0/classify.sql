CREATE TABLE visits AS
SELECT n AS id,
       CASE WHEN n % 2 = n / 2 % 2 THEN 'bot' ELSE 'human' END AS kind,
       5 + n % 2 * 40 + n * 7 % 11 AS pages,
       2 + n / 2 % 2 * 30 + n * 5 % 13 AS pause
FROM generate_series(1, 400) AS n;

SELECT rows, k, converged FROM spoor.train_bkm('visitors', 'visits', label => 'kind');
SELECT * FROM spoor.predict('visitors', 'visits', 'guesses');
SELECT id, label, probability FROM guesses ORDER BY id LIMIT 3;
-- next example
SELECT * FROM spoor.cross_validate('visitors', 'visits', folds => 5);
SELECT * FROM spoor.accuracy('visitors', 'visits');
SELECT * FROM spoor.confusion_matrix('visitors', 'visits');
-- next example
SELECT label, cluster, members, feature, centre, stddev FROM spoor.bkm_clusters WHERE model = 'visitors';
SELECT summary -> 'validation' FROM spoor.models WHERE name = 'visitors';
-- next example
SELECT id, spoor.predict_row('visitors', v) FROM visits AS v WHERE id <= 3;
SELECT spoor.predict_row('visitors', ARRAY[50, 8]);
SELECT * FROM spoor.class_probabilities('visitors', '{"pages": 50, "pause": null}'::jsonb);
-- next example
DO $$ BEGIN
    EXECUTE format('CREATE VIEW labelled AS SELECT id, %s AS kind FROM visits', spoor.export_bkm('visitors'));
END $$;
-- next example
SELECT rows FROM spoor.train_bkm('quick', 'visits', 'kind', k => 2, scans => 0);

CREATE TABLE sums AS
SELECT * FROM spoor.bkm_e_step('quick', 'visits');
SELECT iterations, movement, converged FROM spoor.bkm_m_step('quick', 'sums');
-- next example
CREATE VIEW new_visits AS SELECT id + 400 AS id, kind, pages + 1 AS pages, pause FROM visits;
SELECT version, rows FROM spoor.update_bkm('visitors', 'new_visits');
