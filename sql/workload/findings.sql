-- Sums {evidence} up into findings, and ranks them. Most have a row for each statement. Planning and set-up have one
-- fix for all statements, and so one row; idling has a row for each kind. Those rows show their costliest statement.
CREATE OR REPLACE FUNCTION spoor._findings_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH evidence AS MATERIALIZED (
            SELECT evidence.*, kind,
                   CASE WHEN finding IN ('planning', 'connection set-up') THEN 0
                        WHEN finding = 'idle in transaction' THEN kind ELSE template END AS subject
            FROM {evidence} AS evidence LEFT JOIN {sessions} AS sessions USING (session)
        ), totals AS (
            SELECT finding, subject, sum(calls)::bigint AS calls, sum(ms) AS ms, sum(saving_ms) AS saving_ms,
                   nullif(count(DISTINCT session) + count(*) FILTER (WHERE finding = 'loop' AND session IS NULL), 0)
                       AS sessions,
                   (sum(calls) FILTER (WHERE certain) > sum(calls) / 2) IS TRUE AS certain
            FROM evidence GROUP BY 1, 2
        ), parts AS (
            SELECT finding, subject, kind, sum(ms) AS ms, sum(calls) AS calls, count(*) AS sessions,
                   bool_or(certain) AS certain, max(count(*)) OVER (PARTITION BY finding, subject) AS most_sessions
            FROM evidence GROUP BY 1, 2, 3
        ), by_kind AS (
            -- A few of a kind's sessions may have been given another request's statements.
            SELECT finding, subject, array_agg(kind ORDER BY ms DESC, calls DESC, kind) AS kinds
            FROM parts JOIN (SELECT kind, count(*) AS size FROM {sessions} AS sessions GROUP BY 1) AS sizes USING (kind)
            WHERE certain OR sessions >= greatest(2, size / 10.0) OR sessions = most_sessions GROUP BY 1, 2
        ), costliest AS (
            SELECT DISTINCT ON (finding, subject) finding, subject, template FROM evidence
            GROUP BY 1, 2, 3 ORDER BY 1, 2, sum(ms) DESC, sum(calls) DESC, template
        ), examples AS MATERIALIZED (
            SELECT DISTINCT ON (finding, subject) finding, subject, template, session, id, kinds
            FROM evidence JOIN costliest USING (finding, subject, template) LEFT JOIN by_kind USING (finding, subject)
            ORDER BY finding, subject, kind <> kinds[1], ms DESC, calls DESC, id
        ), callers AS (
            SELECT id, min(spoor._caller(tags)) AS caller FROM {events} AS events
            WHERE tags IS NOT NULL AND id IN (SELECT id FROM examples) GROUP BY id
        ), statements AS MATERIALIZED (
            SELECT template, sum(ms) AS statement_ms, sum(plan_ms) > sum(ms) / 2 AS is_mostly_planning
            FROM {calls} GROUP BY template
        ), log AS MATERIALIZED (
            SELECT (SELECT sum(statement_ms) FROM statements) AS all_ms,
                   EXISTS (SELECT FROM {templates} WHERE event ~ '^(?:listen|notify) |pg_notify') AS listens,
                   (SELECT count(*) FROM {sessions} AS sessions) > 5 * (SELECT count(*) FROM {calls} WHERE place = 1)
                       AS pools
        ), ranked AS (
            SELECT *, row_number() OVER (
                ORDER BY finding = 'idle in transaction', saving_ms DESC NULLS LAST, calls DESC, finding, event, subject
            ) AS rank
            FROM totals JOIN examples USING (finding, subject) JOIN {templates} USING (template)
            JOIN statements USING (template) CROSS JOIN log
        ), fixes AS (
            -- A loop is often a duplicate too, and one fix mends both.
            SELECT min(rank) AS rank, row_number() OVER (ORDER BY min(rank)) AS priority FROM ranked
            WHERE finding <> 'idle in transaction' AND (all_ms IS NULL OR saving_ms >= all_ms / 100)
            GROUP BY replace(finding, 'duplicate', 'loop'), subject
        )
        SELECT finding, ranked.event COLLATE "default", kinds[1], sessions, calls, ms,
               -- Idling is no part of the statements' time, so it is added to the whole.
               ms / nullif(all_ms + CASE finding WHEN 'idle in transaction' THEN sum(ms) OVER (PARTITION BY finding)
                                                 ELSE 0 END, 0),
               id, spoor._remedy(finding, ranked.event, ranked.role, calls::numeric / sessions, is_mostly_planning,
                                 listens, pools) COLLATE "default",
               saving_ms, coalesce(kinds, '{}'), name, session, earlier.event COLLATE "default",
               caller COLLATE "default", priority, certain
        FROM ranked LEFT JOIN fixes USING (rank) LEFT JOIN ({loop_starts}) AS starts USING (finding, template)
        LEFT JOIN callers USING (id) LEFT JOIN {templates} AS earlier ON earlier.template = before
        LEFT JOIN {kinds} AS named ON named.kind = kinds[1]
        ORDER BY rank
    $sql$
$body$;

-- PL/pgSQL lets no result column share an argument's name, so the public function wraps this one.
CREATE OR REPLACE FUNCTION spoor._findings(
    events spoor._event_source, loop_size integer, summary regclass, slow text[], endpoints regclass
)
RETURNS TABLE (
    finding text, template text, kind bigint, sessions bigint, calls bigint, total_ms double precision,
    share double precision, example_id bigint, advice text, saving_ms double precision, kinds bigint[],
    kind_name text, example_session bigint, template_before text, caller text, priority bigint, certain boolean
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    holes text[] := ARRAY['loop_size', spoor._in_range('loop_size', loop_size, 2, 1e9)::text];
    missing record := spoor._missing_statements(events);
    workload spoor._workload;
    calls_table regclass;
    repetition text := spoor._repetition_query();
    evidence text := spoor._slow_query();
BEGIN
    IF endpoints IS NOT NULL THEN
        PERFORM spoor._check_source(endpoints), spoor._require(
            spoor._column_names(endpoints) @> '{requests, templates, template_calls, template_ms}',
            format('%s does not hold rows of spoor.endpoints', endpoints));
    END IF;
    IF missing.cause IS NOT NULL AND events.sessions IS NOT NULL THEN
        RAISE WARNING 'statements are missing from %: %', events.source, missing.reason USING
            HINT = 'Only slow statements are reported. The other findings need log_min_duration_statement = 0.';
        events.sessions := NULL;
    END IF;
    workload := spoor._read_workload(events, summary);
    PERFORM spoor._require(
        spoor._count_rows(workload.templates, 'spoor._is_raw_statement(event)')
            <= spoor._count_rows(workload.templates, 'TRUE') / 2,
        format('column %I of %s holds statements, not their templates', events.event, events.source),
        'Add a column of spoor.sql_template(statement), and name it as event. Duplicates also need the statement,'
        ' in a column raw.');
    PERFORM spoor._progress('reading the values');
    calls_table := spoor._workload_table(workload, spoor._calls_query());
    holes := holes || ARRAY[
        'calls', calls_table::text, 'only_slow', (missing.cause IS NOT DISTINCT FROM 'threshold')::text,
        'known_slow', format(
            '%L::bigint[]', ARRAY(SELECT hashtextextended(known COLLATE "C", 0) FROM unnest(slow) AS known)),
        'tick', format('(NOT EXISTS (SELECT FROM %s WHERE seconds <> floor(seconds)))::integer', calls_table)];
    IF events.sessions IS NOT NULL THEN
        PERFORM spoor._progress('looking for polling and duplicates');
        holes := holes || ARRAY['polls', spoor._workload_table(workload, spoor._polls_query(), holes)::text];
        holes := holes || ARRAY[
            'uncertain', spoor._workload_table(workload, spoor._uncertain_sessions_query(), holes)::text];
        holes := holes || ARRAY['repeats', spoor._workload_table(workload, spoor._repeats_query(), holes)::text];
        IF endpoints IS NOT NULL THEN
            holes := holes || ARRAY[
                'endpoints', endpoints::text, 'repetition', spoor._workload_table(workload, repetition, holes)::text];
            repetition := spoor._with_endpoint_loops_query();
        END IF;
        evidence := '(' || concat_ws(') UNION ALL (', evidence, repetition, spoor._polling_query(),
                                     spoor._planning_query(), spoor._set_up_query(), spoor._idling_query()) || ')';
    END IF;
    PERFORM spoor._progress('looking for slow statements, loops and waits');
    holes := holes || ARRAY['evidence', spoor._workload_table(workload, evidence, holes)::text];
    PERFORM spoor._progress('ranking the findings');
    holes := holes || ARRAY['loop_starts', spoor._workload_query(workload, spoor._loop_starts_query(), holes)];
    RETURN QUERY EXECUTE spoor._workload_query(workload, spoor._findings_query(), holes);
END
$$;

CREATE OR REPLACE FUNCTION spoor.findings(
    source regclass,
    sessions regclass DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT '',
    loop_size integer DEFAULT 5,
    summary regclass DEFAULT NULL,
    slow text[] DEFAULT NULL,
    endpoints regclass DEFAULT NULL
)
RETURNS TABLE (
    finding text, template text, kind bigint, sessions bigint, calls bigint, total_ms double precision,
    share double precision, example_id bigint, advice text, saving_ms double precision, kinds bigint[],
    kind_name text, example_session bigint, template_before text, caller text, priority bigint, certain boolean
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._findings(
        spoor._find_events(source, id, actor, ts, event, duration, sessions, needs => '{ts, event}'),
        loop_size, summary, slow, endpoints)
$$;
COMMENT ON FUNCTION spoor.findings IS
'What to fix in a query log, by saving_ms, the database time that a fix would save. finding is slow statement,
loop (N+1), duplicate, planning, connection set-up or polling; idle in transaction comes last, a row for each kind.
priority numbers the fixes that save 1% of the time or more. certain is false for a loop or duplicate that rests
on sessions which may be wrong. sessions, calls, total_ms and share count only where it happens. kinds lists the
kinds of session in which it does, and kind is the one where it costs most. template_before is the statement
before a loop''s first call, and caller the place in the code that the example''s comment names. example_id is a
hash where the ids are no integers. summary is as in session_kinds. slow lists templates that count as slow
whatever their times, such as those whose plans show a missing index. endpoints names a table of
spoor.endpoints'' rows, which show loops that wrong sessions hide. Without sessions, or if spoor.completeness
finds statements missing, there are only slow statements.';
