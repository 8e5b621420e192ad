CREATE OR REPLACE FUNCTION spoor.statements(
    source regclass,
    sessions regclass DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT '',
    summary regclass DEFAULT NULL
)
RETURNS TABLE (
    template text, calls bigint, total_ms double precision, share double precision, plan_ms double precision,
    p95_ms double precision, mean_ms double precision, max_ms double precision, errors bigint, kinds bigint[],
    role text, main_table text, example_id bigint, error_id bigint, error_reasons text[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    events spoor._event_source := spoor._find_events(
        source, id, actor, ts, event, duration, sessions, needs => '{event}');
    workload spoor._workload;
    issuers text := 'SELECT NULL::bigint AS template, NULL::bigint[] AS kinds';
BEGIN
    PERFORM spoor._require(event IS NOT NULL, 'event must not be NULL');
    IF sessions IS NOT NULL THEN
        workload := spoor._read_workload(events, summary);
        issuers := spoor._workload_query(workload, $sql$
            SELECT template, array_agg(kind ORDER BY ms DESC, calls DESC, kind) AS kinds
            FROM (SELECT template, kind, sum(steps.ms) AS ms, sum(repeats) AS calls
                  FROM {steps} AS steps JOIN {sessions} AS sessions USING (session) GROUP BY 1, 2) AS uses
            GROUP BY template
        $sql$);
    END IF;
    PERFORM spoor._progress('summing up each statement');
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH totals AS MATERIALIZED (
            SELECT hashtextextended(event, 0) AS template, count(*) AS calls, sum(duration_ms) AS total_ms,
                   sum(plan_ms) FILTER (WHERE duration_ms IS NOT NULL) AS plan_ms,
                   percentile_disc(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95_ms, avg(duration_ms) AS mean_ms,
                   max(duration_ms) AS max_ms, count(*) FILTER (WHERE failed) AS errors,
                   (min(ARRAY[-coalesce(round(1e3 * duration_ms)::bigint, 0), id]))[2] AS example_id,
                   min(id) FILTER (WHERE failed) AS error_id,
                   array_agg(DISTINCT spoor._error_reason(error)) FILTER (WHERE error IS NOT NULL) AS error_reasons
            FROM ({events}) AS events GROUP BY 1
        )
        SELECT event COLLATE "default", calls, total_ms, total_ms / nullif(sum(total_ms) OVER (), 0), plan_ms, p95_ms,
               mean_ms, max_ms, errors, coalesce(kinds, '{}'), role COLLATE "default", main_table COLLATE "default",
               example_id, error_id, coalesce(error_reasons, '{}') COLLATE "default"
        FROM totals JOIN {templates} AS templates USING (template) LEFT JOIN ({issuers}) AS issuers USING (template)
        ORDER BY total_ms DESC NULLS LAST, calls DESC, templates.event
    $sql$,
    'events', spoor._unplaced_query(events, ARRAY[
        coalesce(spoor._log_column(source, 'failed', 'boolean'), 'FALSE') || ' AS failed',
        coalesce(spoor._log_column(source, 'error', 'text'), 'NULL::text') || ' AS error']),
    'templates', coalesce(workload.templates::text, '(' || spoor._templates_query(events) || ')'), 'issuers', issuers);
END
$$;
COMMENT ON FUNCTION spoor.statements IS
'A row for each template of a query log, costliest first. plan_ms is the part of total_ms that went to
parsing and binding. kinds lists the kinds of session that issue it, the one that spends most on it first;
it is empty without sessions. role is read, write, begin, end, savepoint, housekeeping or other.
example_id is the slowest call, and error_id the first that failed. error_reasons says why calls failed,
without their values. summary is as in session_kinds.';
