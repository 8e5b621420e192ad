CREATE TABLE events AS
SELECT row_number() OVER () AS id, 'user ' || n % 70 AS user_id, event_name,
       timestamptz '2025-01-06' + n * interval '5 hours' + step * interval '40 seconds' AS created_at,
       CASE WHEN n % 2 = 0 THEN 'phone' ELSE 'desktop' END AS device
FROM generate_series(0, 299) AS n,
     string_to_table((ARRAY['home view reviews cart buy', 'home search view view', 'view cart help'])[1 + n % 3], ' ')
         WITH ORDINALITY AS steps (event_name, step);

SELECT * FROM spoor.event_columns('events');
SELECT * FROM spoor.sessionize('events', 'visits', timeout => '30 minutes');
SELECT kind, name, count FROM spoor.session_kinds('events', 'visits');   -- segments
-- next example
SELECT * FROM spoor.funnel('events', '{view, cart, buy}', within => '1 hour');
SELECT * FROM spoor.funnel('events', '{view, cart, buy}', sessions => 'visits', segment => 'device');
SELECT actor, stopped FROM spoor.funnel_dropouts('events', '{view, cart, buy}', sessions => 'visits')
WHERE missed = 'buy';
-- next example
SELECT * FROM spoor.paths('events', 'visits');                                        -- how sessions begin
SELECT * FROM spoor.paths('events', 'visits', after => 'cart', top => 10);            -- what follows
SELECT * FROM spoor.paths('events', 'visits', before => 'buy', fold_repeats => true); -- what leads there
-- next example
SET timezone = 'Europe/Berlin';
SELECT * FROM spoor.retention('events');
SELECT * FROM spoor.retention('events', '1 month', first_event => 'buy', return_event => 'buy');
-- next example
SELECT * FROM spoor.frequent_sequences('events', 0.05, 'visits', outcome => 'buy', max_size => 3);
SELECT * FROM spoor.frequent_sequences('events', 0.05, 'visits', closed => true);
-- next example
CREATE VIEW with_cart AS SELECT * FROM visits
WHERE session IN (SELECT session FROM visits JOIN events USING (id) WHERE event_name = 'cart');
SELECT * FROM spoor.frequent_sequences('events', 0.05, 'with_cart', outcome => 'buy', max_size => 2);
