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
        WITH changes AS MATERIALIZED (
            SELECT actor, label, session,
                   label <> lag(label) OVER stream AS true_start, session <> lag(session) OVER stream AS found_start
            FROM (%s) AS placed
            WHERE label IS NOT NULL
            WINDOW stream AS (PARTITION BY actor ORDER BY seconds, own_id)
        ), numbering AS (
            -- Labels that count from 0 or 1 again for each actor name a session only together with it.
            SELECT sum(labels) >= 20 AND min(low) = max(low) AND min(low) IN (0, 1)
                AND bool_and(high - low + 1 = labels) AS restarts
            FROM (SELECT min(label)::numeric AS low, max(label) AS high, count(DISTINCT label) AS labels FROM changes
                  GROUP BY actor) AS actors
        ), pieces AS (
            SELECT CASE WHEN restarts THEN actor ELSE 0 END AS owner, label, session, count(*)::float8 AS size
            FROM changes, numbering GROUP BY 1, 2, 3
        ), totals AS (
            SELECT (SELECT count(*) FROM (
                        SELECT count(*) OVER (PARTITION BY owner, label) + count(*) OVER (PARTITION BY session)
                               AS shared
                        FROM pieces
                    ) AS sharing WHERE shared = 2)::float8 AS hits, *
            FROM (SELECT nullif(count(*), 0) AS trues, sum(best) AS of_true, sum(size) AS events
                  FROM (SELECT max(size) AS best, sum(size) AS size FROM pieces GROUP BY owner, label) AS each)
                      AS truth,
                 (SELECT nullif(count(*), 0) AS founds, sum(best) AS of_found
                  FROM (SELECT max(size) AS best FROM pieces GROUP BY session) AS each) AS found,
                 (SELECT count(*) FILTER (WHERE true_start) AS true_cuts,
                         count(*) FILTER (WHERE found_start) AS found_cuts,
                         count(*) FILTER (WHERE true_start AND found_start)::float8 AS agreed FROM changes) AS cuts
        )
        SELECT hits / founds, hits / trues, 2 * hits / (trues + founds),
               agreed / nullif(found_cuts, 0), agreed / nullif(true_cuts, 0),
               2 * agreed / nullif(true_cuts + found_cuts, 0),
               2 * of_true * of_found / (of_true + of_found) / events,
               coalesce(events, 0)::bigint, coalesce(trues, 0), coalesce(founds, 0)
        FROM totals
    $sql$, spoor._events_query(
        spoor._find_events(source, id, actor, ts, NULL, sessions => sessions, needs => '{actor, ts}'),
        ARRAY[spoor._group_expression(source, truth) || ' AS label']));
END
$$;
COMMENT ON FUNCTION spoor.evaluate_sessions IS
'Scores an output of sessionize against the source''s column truth, on the rows that have both.
A session is a hit when it has exactly a true session''s rows, on whichever actors. Boundary scores,
which are far more lenient, compare the changes of session within each actor. match_score weighs by length: it is the
harmonic mean of the shares of events in each true session''s best match, and in each found one''s.';
