-- Joins the events to their sessions and sorts them, once, into a row for each session with integers for events.
-- With little work_mem, each batch of the join fits in the processor's cache, which is quicker than one large batch.
CREATE OR REPLACE FUNCTION spoor._read_trails(events spoor._event_source, OUT trails spoor._trails)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET work_mem = '16MB'
AS $$
DECLARE
    given record := spoor._journey_rows(events, concat_ws(', ', 'id, moment, turn, event', CASE
        WHEN events.sessions IS NULL THEN 'own_actor::text AS actor, NULL::real AS confidence'
        ELSE 'CASE WHEN id = session THEN own_actor::text END AS actor, confidence' END));
BEGIN
    trails.vocabulary := spoor._work_table(spoor._fill($sql$
        SELECT row_number() OVER (ORDER BY uses DESC, event)::integer AS code, event
        FROM (SELECT {event} AS event, count(*) AS uses FROM {source} GROUP BY 1) AS names WHERE event IS NOT NULL
    $sql$, 'event', spoor._text_expression(events.source, events.event), 'source', events.source::text));
    EXECUTE format('ANALYZE %s', trails.vocabulary);
    -- Citus cannot join a distributed table to a local one.
    IF spoor._is_distributed(events.source) THEN
        given.item := spoor._work_table(format('SELECT * FROM %s', given.item));
    END IF;
    trails.sessions := spoor._work_table(spoor._fill($sql$
        SELECT journey AS session, min(actor) AS actor, max(id) AS last_id, min(confidence) AS confidence,
               array_agg(code) AS events, array_agg(moment) AS moments
        FROM (
            SELECT journey, actor, id, confidence, code, moment FROM {item} JOIN {vocabulary} USING (event)
            ORDER BY journey, moment, turn
        ) AS ordered GROUP BY journey
    $sql$, 'item', given.item, 'vocabulary', trails.vocabulary::text));
    PERFORM spoor._drop_tables(given.work);
END
$$;
