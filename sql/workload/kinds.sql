CREATE OR REPLACE FUNCTION spoor.session_kinds(
    source regclass,
    sessions regclass,
    id text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT '',
    loop_size integer DEFAULT 5,
    actor text DEFAULT '',
    summary regclass DEFAULT NULL
)
RETURNS TABLE (
    kind bigint, count bigint, mean_events double precision, total_ms double precision,
    p95_ms double precision, example_session bigint, templates text[], repeats bigint[], loops jsonb,
    name text, share double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    workload spoor._workload;
BEGIN
    PERFORM spoor._in_range('loop_size', loop_size, 2, 1e9);
    -- The usual column may be named even where the source lacks it.
    IF duration = 'duration_ms' AND duration <> ALL(spoor._column_names(source)) THEN
        duration := NULL;
    END IF;
    workload := spoor._read_sessions(spoor._find_events(source, id, actor, ts, event, duration, sessions), summary);
    PERFORM spoor._progress('describing each kind');
    RETURN QUERY EXECUTE spoor._workload_query(workload, $sql$
        WITH sessions AS MATERIALIZED (
            SELECT session, shape, events, ms, kind FROM {sessions} AS sessions
        ), totals AS (
            SELECT kind, count(*), avg(events) AS mean_events, sum(ms) AS total_ms,
                   percentile_disc(0.95) WITHIN GROUP (ORDER BY ms) AS p95_ms
            FROM sessions GROUP BY kind
        ), usual_shapes AS (
            SELECT kind, (min(ARRAY[-shapes.count, round(abs(events - mean_events))::bigint, shape]))[3] AS shape
            FROM (SELECT kind, shape, count(*), avg(events) AS events FROM sessions GROUP BY kind, shape) AS shapes
            JOIN totals USING (kind) GROUP BY kind
        ), usual_sizes AS (
            SELECT kind, shape, percentile_disc(0.5) WITHIN GROUP (ORDER BY events) AS events,
                   percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) AS usual_ms
            FROM sessions JOIN usual_shapes USING (kind, shape) GROUP BY kind, shape
        ), examples AS (
            -- Of equally long sessions, the one with the most usual time.
            SELECT kind, (min(ARRAY[coalesce(round(1e3 * abs(ms - usual_ms))::bigint, 0), session]))[2] AS session
            FROM sessions JOIN usual_sizes USING (kind, shape, events) GROUP BY kind
        ), ordered AS (
            SELECT session, event, row_number() OVER (ORDER BY session, seconds, own_id) AS place
            FROM {events} AS events WHERE session IN (SELECT session FROM examples)
        ), spelt AS (
            SELECT session, array_agg(event ORDER BY place) AS templates, array_agg(repeats ORDER BY place) AS repeats
            FROM (SELECT session, event, min(place) AS place, count(*) AS repeats FROM ordered GROUP BY 1, 2) AS folded
            GROUP BY session
        ), repeated AS (
            SELECT kind, template, round(avg(repeats), 1) AS mean, max(repeats) AS most, sum(steps.ms) AS ms
            FROM {steps} AS steps JOIN sessions USING (session) JOIN totals USING (kind)
            WHERE template IN (SELECT template FROM {steps} WHERE repeats >= $1)
            GROUP BY kind, template, count HAVING count(*) FILTER (WHERE repeats >= $1) >= 0.05 * count
        ), loops AS (
            SELECT kind, jsonb_agg(
                jsonb_build_object('template', event, 'mean_repeats', mean, 'most_repeats', most, 'total_ms', ms)
                ORDER BY ms DESC, mean DESC, event) AS loops
            FROM repeated JOIN {templates} USING (template) WHERE role IN ('read', 'write', 'other')
            GROUP BY kind
        )
        SELECT kind, count, mean_events, total_ms, p95_ms, session, templates COLLATE "default", repeats,
               coalesce(loops, '[]'), name, total_ms / nullif(sum(total_ms) OVER (), 0)
        FROM totals JOIN {kinds} USING (kind) JOIN examples USING (kind) JOIN spelt USING (session)
        LEFT JOIN loops USING (kind)
        ORDER BY kind
    $sql$) USING loop_size;
END
$$;
COMMENT ON FUNCTION spoor.session_kinds IS
'Groups an output of sessionize into kinds, costliest first. Sessions are of one kind when they have
the same route tag, or else much the same set of events. name is that tag, or what the kind reads and
writes that others do not. templates, in order of first use, and repeats describe a typical session.
loops lists the events, transaction control and a driver''s housekeeping apart, that one session in twenty
or more repeats at least loop_size times. Times are NULL without a duration. summary names a table of
session_summary''s rows, whose kinds are then used instead of finding them again.';
