CREATE TABLE access_log AS
SELECT row_number() OVER () AS id, to_timestamp(client * 600 + step * CASE WHEN crawls THEN 30 ELSE 2 END) AS ts,
       ip || ' ' || user_agent AS actor, path AS event, ip, 'GET' AS method, path, 200 AS status,
       CASE WHEN NOT crawls THEN 'https://shop.example/' END AS referrer, user_agent
FROM generate_series(1, 120) AS client, generate_series(1, 4 + client % 5) AS step,
     LATERAL (SELECT '192.0.2.' || client, client <= 22) AS who (ip, crawls),
     LATERAL (SELECT CASE WHEN client <= 20 THEN 'Googlebot/2.1' ELSE 'Mozilla/5.0 Gecko/20100101 Firefox/135.0' END,
                     CASE WHEN crawls AND step = 1 THEN '/robots.txt'
                          WHEN NOT crawls AND step % 2 = 0 THEN '/photo.jpg'
                          ELSE '/page-' || chr(97 + client * step % 9) END) AS what (user_agent, path);

SELECT * FROM spoor.train_bots('site', 'access_log');
SELECT * FROM spoor.score_bots('site', 'access_log', 'visits');
SELECT ip, probability, kind, reasons FROM spoor.bot_suspects('visits');
-- next example
SELECT * FROM spoor.agent_kinds(ARRAY['GPTBot/1.2', 'curl/8.5.0', 'Mozilla/5.0 (Android 12; CUBOT P50) Gecko/135.0']);
-- next example
CREATE VIEW labelled_log AS
SELECT *, CASE WHEN ip IN ('192.0.2.21', '192.0.2.22') THEN 'price scraper' END AS known FROM access_log;

SELECT kinds FROM spoor.train_bots('site', 'labelled_log', labels => 'known');
