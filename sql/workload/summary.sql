-- PL/pgSQL lets no result column share an argument's name, so the public function wraps this one.
CREATE OR REPLACE FUNCTION spoor._session_summary(stream spoor._event_source)
RETURNS TABLE (
    session bigint, actor text, started timestamptz, ended timestamptz, events bigint, duration_ms double precision,
    kind bigint, confidence double precision, kind_name text, first_id bigint, last_id bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    workload spoor._workload := spoor._read_sessions(stream, NULL);
    totals regclass;
BEGIN
    PERFORM spoor._progress('summing up each session');
    totals := spoor._sorted_work_table(spoor._workload_query(workload, $sql$
        WITH ordered AS (
            SELECT session, own_actor, ts, id, confidence, lag(TRUE) OVER stream IS NULL AS is_first,
                   lead(TRUE) OVER stream IS NULL AS is_last
            FROM {events} AS events WINDOW stream AS (PARTITION BY session ORDER BY seconds, own_id)
        )
        SELECT session, min(own_actor::text) FILTER (WHERE is_first) AS actor, min(ts) AS started, max(ts) AS ended,
               sum(ln(greatest(confidence::float8, 1e-300))) FILTER (WHERE confidence IS NOT NULL) AS log_confidence,
               min(id) FILTER (WHERE is_first) AS first_id, min(id) FILTER (WHERE is_last) AS last_id
        FROM ordered GROUP BY session
    $sql$));
    RETURN QUERY EXECUTE spoor._workload_query(workload, $sql$
        SELECT session, actor COLLATE "default", started, ended, events::bigint, ms, kind,
               CASE WHEN log_confidence < -600 THEN 0 ELSE exp(log_confidence) END, name, first_id, last_id
        FROM {totals} JOIN {sessions} AS sessions USING (session) JOIN {kinds} USING (kind)
        ORDER BY started, session
    $sql$, ARRAY['totals', totals::text]);
END
$$;

CREATE OR REPLACE FUNCTION spoor.session_summary(
    source regclass,
    sessions regclass,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT ''
)
RETURNS TABLE (
    session bigint, actor text, started timestamptz, ended timestamptz, events bigint, duration_ms double precision,
    kind bigint, confidence double precision, kind_name text, first_id bigint, last_id bigint
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._session_summary(spoor._find_events(source, id, actor, ts, event, duration, sessions)) $$;
COMMENT ON FUNCTION spoor.session_summary IS
'A row for each session of an output of sessionize, in order of time. actor is that of its first event,
and duration_ms the sum of its events'' durations. kind and kind_name are those of session_kinds.
confidence is the chance that the whole session is right: the product of its events'' confidences.
first_id and last_id are hashes where the ids are no integers.';
