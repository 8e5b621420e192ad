CREATE OR REPLACE FUNCTION spoor.session_kinds(
    source regclass,
    sessions regclass,
    id text DEFAULT 'id',
    ts text DEFAULT 'ts',
    event text DEFAULT 'event',
    duration text DEFAULT 'duration_ms',
    loop_size integer DEFAULT 5
)
RETURNS TABLE (
    kind bigint, count bigint, mean_events double precision, total_ms double precision,
    p95_ms double precision, example_session bigint, templates text[], repeats bigint[], loops jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    timed boolean := duration <> 'duration_ms' OR duration = ANY(spoor._column_names(source));
BEGIN
    PERFORM spoor._column_type(source, event), spoor._in_range('loop_size', loop_size, 2, 1e9);
    RETURN QUERY EXECUTE format($sql$
        WITH placed AS (
            SELECT session, seconds, own_id, 1000 * duration AS ms, hashtextextended(event, 0) AS template FROM (%1$s) AS placed
        ), names AS (
            SELECT hashtextextended(event, 0) AS template, event FROM (%2$s) AS events GROUP BY event
        ), steps AS (
            SELECT session, template, min(place) AS place, count(*) AS repeats, sum(ms) AS ms
            FROM (SELECT *, row_number() OVER (ORDER BY session, seconds, own_id) AS place FROM placed) AS ordered
            GROUP BY session, template
        ), folded AS (
            SELECT session, array_agg(template ORDER BY template) AS shape, sum(repeats)::float8 AS events, sum(ms) AS ms
            FROM steps GROUP BY session
        ), kinds AS (
            SELECT row_number() OVER (ORDER BY sum(ms) DESC, count(*) DESC, min(session)) AS kind, shape,
                   count(*), avg(events) AS mean_events, sum(ms) AS total_ms,
                   percentile_disc(0.95) WITHIN GROUP (ORDER BY ms) AS p95_ms,
                   percentile_disc(0.5) WITHIN GROUP (ORDER BY ARRAY[events::bigint, session]) AS middle
            FROM folded GROUP BY shape
        ), loops AS (
            SELECT kind, jsonb_agg(jsonb_build_object(
                       'template', event, 'mean_repeats', mean, 'most_repeats', most, 'total_ms', CASE WHEN $2 THEN ms END)
                       ORDER BY ms DESC, mean DESC, event) AS loops
            FROM (SELECT kind, template, round(avg(steps.repeats), 1) AS mean, max(steps.repeats) AS most, sum(steps.ms) AS ms
                  FROM steps JOIN folded USING (session) JOIN kinds USING (shape)
                  GROUP BY kind, template HAVING avg((steps.repeats >= $1)::integer) >= 0.05) AS repeated
            JOIN names USING (template)
            WHERE event !~ '^(begin|commit|end|rollback|start transaction|savepoint|release)( |$)|^select \?$'
            GROUP BY kind
        ), spelt AS (
            SELECT kind, session, array_agg(event ORDER BY place) AS templates, array_agg(repeats ORDER BY place) AS repeats
            FROM kinds JOIN steps ON session = middle[2] JOIN names USING (template)
            GROUP BY kind, session
        )
        SELECT kind, kinds.count, mean_events, CASE WHEN $2 THEN total_ms END, CASE WHEN $2 THEN p95_ms END,
               session, templates COLLATE "default", repeats, coalesce(loops, '[]')
        FROM kinds JOIN spelt USING (kind) LEFT JOIN loops USING (kind)
        ORDER BY kind
    $sql$,
    spoor._placed_events_query(source, sessions, jsonb_build_object(
        'id', id, 'ts', ts, 'event', event, 'duration', CASE WHEN timed THEN duration END)),
    spoor._events_query(source, jsonb_build_object('id', id, 'event', event))) USING loop_size, timed IS TRUE;
END
$$;
COMMENT ON FUNCTION spoor.session_kinds IS
'Groups an output of sessionize into kinds, costliest first. Sessions are of one kind when they have
the same set of events, so loops are folded. templates, in order of first use, and repeats describe
a session of median length. loops lists the events, transaction control apart, that one session in twenty or more
repeats at least loop_size times: in a query log, the N+1 queries. Times are NULL without a duration.';
