CREATE TABLE events (id bigint PRIMARY KEY, actor text, ts timestamptz, event text);
INSERT INTO events VALUES (1, 'ann', '2026-01-01 23:50', 'home'), (2, 'ann', '2026-01-01 23:58', 'cart');

SELECT reason FROM spoor.train_sessions('visits', 'events', timeout => '30 minutes');
SELECT spoor.track_sessions('events', 'visits', model => 'visits');
SELECT * FROM spoor.update_sessions('events', 'visits', model => 'visits');   -- a full run, once

INSERT INTO events VALUES (3, 'ann', '2026-01-02 00:03', 'pay');
SELECT * FROM spoor.update_sessions('events', 'visits', model => 'visits');
TABLE visits;
-- next example
SELECT spoor.untrack_sessions('visits');
-- next example
SELECT * FROM spoor.starts_session('visits', '{cart, pay, home}',
                                   '{2026-01-01 23:58, 2026-01-02 00:03, 2026-01-02 09:00}');
