CREATE TABLE events AS
SELECT n AS id, 1 AS actor, n + n / 5 * 600 AS ts, 'step ' || n % 5 AS event FROM generate_series(0, 999) AS n;

SELECT * FROM spoor.create_job('retrain', '30 2 * * *', 'train_sessions', '{"model": "visits", "source": "events"}');
SELECT * FROM spoor.create_job('refresh', '*/5 * * * *', 'update_sessions',
                               '{"model": "visits", "source": "events", "output": "sessions"}');
-- next example
CALL spoor.run_job('retrain');
-- next example
SELECT job, started_at, duration, status, rows, measure, quality, previous_quality, error FROM spoor.job_runs;
-- next example
SELECT spoor.alter_job('refresh', schedule => '@hourly');
SELECT spoor.alter_job('refresh', active => false);
SELECT name, schedule, runner, last_status, next_run FROM spoor.jobs;
SELECT spoor.drop_job('refresh');
-- next example
SELECT * FROM spoor.create_job('vectors', '@weekly', 'train_embeddings',
                               '{"model": "steps", "source": "events", "session": "actor"}', local => true);
-- next example
SELECT version, is_current, trained_at, summary FROM spoor.model_versions WHERE name = 'visits';
SELECT spoor.restore_model('visits', 1);
SELECT spoor.keep_versions('visits', 30);
