-- The commonest ways through sessions.

CREATE OR REPLACE FUNCTION spoor._paths(
    events spoor._event_source, after text, before text, max_size integer, min_size integer,
    fold_repeats boolean, top integer
)
RETURNS TABLE (path text[], sessions bigint, share double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    anchor text := coalesce(after, before);
    anchors text[];
    given record;
    ordered text;
BEGIN
    PERFORM spoor._require(after IS NULL OR before IS NULL, 'give after or before, not both',
                           'spoor.funnel counts the journeys from one event to another.'),
            spoor._in_range('max_size', max_size, 1, 1e6), spoor._in_range('min_size', min_size, 1, max_size),
            spoor._in_range('top', coalesce(top, 1), 1, 2147483647);
    anchors := CASE WHEN anchor IS NOT NULL THEN spoor._step_events(events, anchor) END;
    given := spoor._journey_rows(events, 'moment, turn, event');
    ordered := format(CASE WHEN fold_repeats THEN $sql$
        SELECT journey, event FROM (
            SELECT *, lag(event) OVER (PARTITION BY journey ORDER BY moment, turn) AS previous FROM %s
            ORDER BY journey, moment, turn
        ) AS moves WHERE event IS DISTINCT FROM previous
    $sql$ ELSE 'SELECT journey, event FROM %s ORDER BY journey, moment, turn' END, given.item);

    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH journeys AS (
            SELECT array_agg(event) AS trail, {place} AS place FROM ({ordered}) AS ordered GROUP BY journey
        ), counted AS (
            SELECT trail[{first}:{last}] AS path, count(*) AS journeys FROM journeys WHERE place IS NOT NULL GROUP BY 1
        ), shares AS (
            SELECT *, journeys / sum(journeys) OVER ()::float8 AS share FROM counted
        )
        SELECT path COLLATE "default", journeys, share FROM shares WHERE cardinality(path) >= $1
        ORDER BY journeys DESC, array_to_string(path, chr(1)) COLLATE "C" LIMIT $2
    $sql$,
    'ordered', ordered,
    'place', CASE WHEN anchor IS NULL THEN '1'
                  WHEN cardinality(anchors) = 1 THEN format('array_position(array_agg(event), %L)', anchors[1])
                  ELSE format('array_position(array_agg(%s), TRUE)', spoor._is_among(anchors)) END,
    'first', format('place - %s', CASE WHEN before IS NULL THEN 0 ELSE max_size - 1 END),
    'last', format('place + %s', CASE WHEN before IS NULL THEN max_size - 1 ELSE 0 END)) USING min_size, top;
    PERFORM spoor._drop_tables(given.work);
END
$$;

CREATE OR REPLACE FUNCTION spoor.paths(
    source regclass,
    sessions regclass DEFAULT NULL,
    after text DEFAULT NULL,
    before text DEFAULT NULL,
    max_size integer DEFAULT 3,
    min_size integer DEFAULT 1,
    fold_repeats boolean DEFAULT FALSE,
    top integer DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (path text[], sessions bigint, share double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._paths(spoor._find_ordered_events(source, id, actor, ts, event, sessions),
                               after, before, max_size, min_size, fold_repeats, top)
$$;
COMMENT ON FUNCTION spoor.paths IS
'The commonest paths of up to max_size events, in time order: from the start of each session, from its
first `after` event onwards, or up to its first `before` event. That event is part of the path, and may
be a pattern or a set, as a step of spoor.funnel. A shorter path met the session''s end or start.
share is of the sessions that have the event. fold_repeats counts a run of one event once, and top
limits the rows. Without `sessions`, each actor''s events are one session.';
