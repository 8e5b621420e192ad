-- Joins the events to their sessions and sorts them, once, into a row for each session with integers for events.
-- A merge join and a small work_mem stay in the processor's cache, and take two thirds of a hash join's time.
-- With hash joins off, joining the vocabulary would cost another sort, so an event's code is found by a binary
-- search among the hashes of the names.
CREATE OR REPLACE FUNCTION spoor._read_trails(events spoor._event_source, OUT trails spoor._trails)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_hashjoin = off
SET work_mem = '16MB'
AS $$
DECLARE
    code text;
    given record;
BEGIN
    trails.vocabulary := spoor._work_table(spoor._fill($sql$
        SELECT row_number() OVER (ORDER BY uses DESC, event)::integer AS code, event
        FROM (SELECT {event} AS event, count(*) AS uses FROM {source} GROUP BY 1) AS names WHERE event IS NOT NULL
    $sql$, 'event', (spoor._event_expressions(events)).event, 'source', events.source::text));
    EXECUTE format('ANALYZE %s', trails.vocabulary);
    EXECUTE spoor._fill($sql$
        SELECT format('(%L::integer[])[width_bucket(hashtextextended(event, 0), %L::bigint[])]',
                      array_agg(code ORDER BY hash), array_agg(hash ORDER BY hash))
        FROM {vocabulary}, hashtextextended(event, 0) AS hash
    $sql$, 'vocabulary', trails.vocabulary::text) INTO code;

    given := spoor._journey_rows(events, format(
        'id, moment, turn, confidence, CASE WHEN id = session THEN own_actor::text END AS actor, %s AS code', code));
    trails.sessions := spoor._work_table(spoor._fill($sql$
        SELECT journey AS session, min(actor) AS actor, max(id) AS last_id, min(confidence) AS confidence,
               array_agg(code) AS events, array_agg(moment) AS moments
        FROM (SELECT * FROM {item} ORDER BY journey, moment, turn) AS ordered GROUP BY journey
    $sql$, 'item', given.item));
    PERFORM spoor._drop_tables(given.work);
END
$$;
