CREATE TABLE access_log AS
SELECT row_number() OVER () AS id, to_timestamp(client * 600 + step * CASE WHEN is_bot THEN 30 ELSE 2 END) AS ts,
       ip || ' ' || user_agent AS actor, path AS event, ip, 'GET' AS method, path,
       CASE WHEN client = 23 THEN 404 ELSE 200 END AS status,
       CASE WHEN NOT is_bot THEN 'https://shop.example/' END AS referrer, user_agent
FROM generate_series(1, 120) AS client, generate_series(1, 4 + client % 5) AS step,
     LATERAL (SELECT '192.0.2.' || client, client <= 23) AS who (ip, is_bot),
     LATERAL (SELECT CASE WHEN client <= 20 THEN 'Googlebot/2.1' ELSE 'Mozilla/5.0 Gecko/20100101 Firefox/135.0' END,
                     CASE WHEN client = 23 THEN '/.env'
                          WHEN is_bot AND step = 1 THEN '/robots.txt'
                          WHEN NOT is_bot AND step % 2 = 0 THEN '/photo.jpg'
                          ELSE '/page-' || chr(97 + client * step % 9) END) AS what (user_agent, path);

-- By the rules alone, on any server.
SELECT * FROM spoor.judge_visitors('access_log', 'visitors');
SELECT * FROM spoor.bot_blocklist('visitors');
SELECT * FROM spoor.bot_groups('visitors');

-- With a model.
SELECT * FROM spoor.train_bots('site', 'access_log');
SELECT * FROM spoor.judge_visitors('access_log', 'visitors', model => 'site', replace => true);
SELECT ip, probability, kind, reasons FROM spoor.bot_suspects('visitors');

-- The same verdicts, with a row for each visit.
SELECT * FROM spoor.score_bots('site', 'access_log', 'visits');
-- next example
SELECT name, test, at_least, weight, reason FROM spoor.bot_rules ORDER BY weight DESC;

SELECT spoor.set_bot_rule('trap', pattern => '^/private/trap', weight => 10);   -- a rule of your own
SELECT spoor.set_bot_rule('old browser', weight => 0);                          -- switches one off
SELECT spoor.drop_bot_rule('old browser');                                      -- and on again
-- next example
SELECT * FROM spoor.agent_kinds(ARRAY['GPTBot/1.2', 'curl/8.5.0', 'Mozilla/5.0 (Android 12; CUBOT P50) Gecko/135.0']);
-- next example
CREATE VIEW labelled_log AS
SELECT *, CASE WHEN ip IN ('192.0.2.21', '192.0.2.22') THEN 'price scraper' END AS known FROM access_log;

SELECT kinds FROM spoor.train_bots('site', 'labelled_log', labels => 'known');
