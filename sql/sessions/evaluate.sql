CREATE OR REPLACE FUNCTION spoor.evaluate_sessions(
    source regclass,
    sessions regclass,
    truth text DEFAULT 'session',
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT ''
)
RETURNS TABLE (
    session_precision double precision, session_recall double precision, session_f double precision,
    boundary_precision double precision, boundary_recall double precision, boundary_f double precision,
    match_score double precision, events bigint, true_sessions bigint, found_sessions bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    PERFORM spoor._column_type(source, truth);
    RETURN QUERY EXECUTE format($sql$
        WITH changes AS (
            SELECT actor, seconds, own_id, lag(TRUE) OVER stream IS NULL AS is_first,
                   label IS DISTINCT FROM lag(label) OVER stream AS true_start,
                   session IS DISTINCT FROM lag(session) OVER stream AS found_start
            FROM (%s) AS placed
            WHERE label IS NOT NULL
            WINDOW stream AS (PARTITION BY actor ORDER BY seconds, own_id)
        ), numbered AS (
            SELECT *, count(*) FILTER (WHERE true_start) OVER stream AS true_n,
                   count(*) FILTER (WHERE found_start) OVER stream AS found_n
            FROM changes
            WINDOW stream AS (ORDER BY actor, seconds, own_id)
        ), pieces AS (
            SELECT true_n, found_n, count(*)::float8 AS size, bool_or(is_first) AS is_first,
                   bool_or(true_start) AS true_start, bool_or(found_start) AS found_start,
                   count(*) OVER (PARTITION BY true_n) = 1 AND count(*) OVER (PARTITION BY found_n) = 1 AS is_hit
            FROM numbered GROUP BY true_n, found_n
        ), totals AS (
            SELECT sum(size) AS events, max(true_n) AS trues, max(found_n) AS founds,
                   count(*) FILTER (WHERE is_hit)::float8 AS hits, count(*) FILTER (WHERE is_first) AS actors,
                   count(*) FILTER (WHERE true_start AND found_start AND NOT is_first)::float8 AS agreed,
                   (SELECT sum(best) FROM (SELECT max(size) FROM pieces GROUP BY true_n) AS b (best)) AS of_true,
                   (SELECT sum(best) FROM (SELECT max(size) FROM pieces GROUP BY found_n) AS b (best)) AS of_found
            FROM pieces
        )
        SELECT hits / founds, hits / trues, 2 * hits / (trues + founds),
               agreed / nullif(founds - actors, 0), agreed / nullif(trues - actors, 0),
               2 * agreed / nullif(trues + founds - 2 * actors, 0),
               2 * of_true * of_found / (of_true + of_found) / events,
               coalesce(events, 0)::bigint, coalesce(trues, 0), coalesce(founds, 0)
        FROM totals
    $sql$, spoor._events_query(spoor._find_events(source, id, actor, ts, NULL, sessions => sessions, needs => '{actor, ts}'),
                               ARRAY[spoor._group_expression(source, truth) || ' AS label']));
END
$$;
COMMENT ON FUNCTION spoor.evaluate_sessions IS
'Scores an output of sessionize against the source''s column truth, on the rows that have both.
A session is a hit when its first and last events are a true session''s. Boundary scores, which are
far more lenient, leave out each actor''s first event. match_score weighs by length: it is the
harmonic mean of the shares of events in each true session''s best match, and in each found one''s.';
