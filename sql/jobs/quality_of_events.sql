-- How far real and generated events agree in their shares of each event and the actor's next one.
CREATE OR REPLACE FUNCTION spoor._quality_of_events(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._share('overlap', spoor._fill($sql$
        WITH steps (is_real, event, next_event) AS (
            SELECT TRUE, event, lead(event) OVER (PARTITION BY actor ORDER BY seconds, own_id) FROM ({held}) AS held
            UNION ALL
            SELECT FALSE, event, lead(event) OVER (PARTITION BY actor ORDER BY id)
            FROM (SELECT * FROM spoor.generate_events({model}, 20000) LIMIT 20000) AS made
        ), shares AS (
            SELECT event, next_event, count(*) / sum(count(*)) OVER (PARTITION BY is_real) AS share
            FROM steps WHERE next_event IS NOT NULL GROUP BY is_real, event, next_event
        ), shared AS (
            SELECT CASE count(*) WHEN 2 THEN min(share) ELSE 0 END AS share FROM shares GROUP BY event, next_event
        )
        SELECT sum(share), (SELECT count(next_event) FROM steps WHERE is_real) FROM shared
    $sql$, 'held', spoor._events_query(spoor._held_events(held, NULL, settings)), 'model', quote_literal(model)))
$$;
