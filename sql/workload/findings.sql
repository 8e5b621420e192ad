CREATE OR REPLACE FUNCTION spoor._advice(finding text, role text, calls bigint, sessions bigint)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE finding
        WHEN 'loop' THEN format('It runs about %s times in a session: %s.', round(calls::numeric / sessions), CASE role
            WHEN 'write' THEN 'write all the rows with one statement'
            ELSE 'fetch all the rows with one query, by a join, an IN list or the ORM''s eager loading' END)
        WHEN 'duplicate' THEN 'A session runs it again with the same values: ' || CASE role
            WHEN 'write' THEN 'write once, unless the row has changed in between.'
            ELSE 'keep the first result until the request ends or changes those rows.' END
        WHEN 'planning' THEN 'Statements are parsed and planned again and again: have the driver keep named prepared'
            ' statements (behind PgBouncer, set max_prepared_statements), and simplify the one that plans longest.'
        WHEN 'connection set-up' THEN 'Connections are opened and set up for little work, and the log does not even show'
            ' the time to connect: keep them open, or use a pool.'
        WHEN 'idle in transaction' THEN 'The application pauses after this statement with a transaction open, which holds'
            ' its locks and its connection: commit first, or move the slow work out of the transaction.'
        WHEN 'polling' THEN 'It runs on a timer, whether or not there is work: poll less often, or wait with LISTEN and NOTIFY.'
    END
$$;

-- For each template that loops, the read or write that most often comes last before its calls without looping itself.
CREATE OR REPLACE FUNCTION spoor._loop_starts_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH looping AS (
            SELECT DISTINCT session, template, TRUE AS loops FROM {evidence} WHERE finding = 'loop'
        ), numbered AS (
            SELECT session, template, loops, row_number() OVER (PARTITION BY session ORDER BY seconds, own_id) AS place
            FROM {calls} LEFT JOIN looping USING (session, template) WHERE is_work AND session IN (SELECT session FROM looping)
        ), preceded AS (
            SELECT template, loops, max(ARRAY[place, template]) FILTER (WHERE loops IS NULL) OVER (PARTITION BY session ORDER BY place) AS before
            FROM numbered
        )
        SELECT 'loop' AS finding, template, mode() WITHIN GROUP (ORDER BY before[2]) AS before FROM preceded WHERE loops GROUP BY template
    $sql$
$body$;

-- Planning and set-up have one fix for all statements, and so one row, which shows the costliest.
CREATE OR REPLACE FUNCTION spoor._findings_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH evidence AS MATERIALIZED (
            SELECT evidence.*, kind, CASE WHEN finding IN ('planning', 'connection set-up') THEN 0 ELSE template END AS subject
            FROM {evidence} AS evidence JOIN {sessions} AS sessions USING (session)
        ), totals AS (
            SELECT finding, subject, count(DISTINCT session) AS sessions, sum(calls)::bigint AS calls, sum(ms) AS ms, sum(saving_ms) AS saving_ms
            FROM evidence GROUP BY 1, 2
        ), by_kind AS (
            SELECT finding, subject, array_agg(kind ORDER BY ms DESC, calls DESC, kind) AS kinds
            FROM (SELECT finding, subject, kind, sum(ms) AS ms, sum(calls) AS calls FROM evidence GROUP BY 1, 2, 3) AS parts GROUP BY 1, 2
        ), costliest AS (
            SELECT DISTINCT ON (finding, subject) finding, subject, template FROM evidence
            GROUP BY 1, 2, 3 ORDER BY 1, 2, sum(ms) DESC, sum(calls) DESC, template
        ), examples AS MATERIALIZED (
            SELECT DISTINCT ON (finding, subject) finding, subject, template, session, id
            FROM evidence JOIN costliest USING (finding, subject, template) JOIN by_kind USING (finding, subject)
            ORDER BY finding, subject, kind <> kinds[1], ms DESC, calls DESC, id
        ), callers AS (
            SELECT id, min(spoor._caller(tags)) AS caller FROM {events} AS events
            WHERE tags IS NOT NULL AND id IN (SELECT id FROM examples) GROUP BY id
        )
        SELECT finding, own.event COLLATE "default", kinds[1], sessions, calls, ms,
               -- Idling is no part of the statements' time, so it is added to the whole.
               ms / nullif((SELECT sum(ms) FROM {calls})
                           + CASE finding WHEN 'idle in transaction' THEN sum(ms) OVER (PARTITION BY finding) ELSE 0 END, 0),
               id, spoor._advice(finding, own.role, calls, sessions) COLLATE "default", saving_ms,
               kinds, name, session, earlier.event COLLATE "default", caller COLLATE "default"
        FROM totals JOIN by_kind USING (finding, subject) JOIN examples USING (finding, subject)
        LEFT JOIN ({loop_starts}) AS starts USING (finding, template) LEFT JOIN callers USING (id)
        JOIN {templates} AS own USING (template) LEFT JOIN {templates} AS earlier ON earlier.template = before
        JOIN {kinds} AS named ON named.kind = kinds[1]
        ORDER BY saving_ms DESC NULLS LAST, calls DESC, finding, own.event
    $sql$
$body$;

-- PL/pgSQL lets no result column share an argument's name, so the public function wraps this one.
CREATE OR REPLACE FUNCTION spoor._findings(events spoor._event_source, loop_size integer, summary regclass)
RETURNS TABLE (
    finding text, template text, kind bigint, sessions bigint, calls bigint, total_ms double precision,
    share double precision, example_id bigint, advice text, saving_ms double precision, kinds bigint[],
    kind_name text, example_session bigint, template_before text, caller text
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    holes text[] := ARRAY['loop_size', spoor._in_range('loop_size', loop_size, 2, 1e9)::text];
    workload spoor._workload := spoor._read_workload(events, summary);
    stage record;
    made regclass;
BEGIN
    PERFORM spoor._require(
        spoor._count_rows(workload.templates, 'spoor._is_raw_statement(event)') <= spoor._count_rows(workload.templates, 'TRUE') / 2,
        format('column %I of %s holds statements, not their templates', events.event, events.source),
        'Add a column of spoor.sql_template(statement), and name it as event. Duplicates also need the statement, in a column raw.');
    FOR stage IN VALUES
        ('calls', spoor._calls_query(), 'reading the values'),
        ('polls', spoor._polls_query(), 'looking for polling'),
        ('doubtful', spoor._doubtful_query(), 'looking for doubtful sessions'),
        ('repeats', spoor._repeats_query(), 'looking for duplicates'),
        ('evidence', '(' || concat_ws(') UNION ALL (',
            spoor._polling_query(), spoor._loops_query(), spoor._split_loops_query(), spoor._duplicates_query(),
            spoor._planning_query(), spoor._set_up_query(), spoor._idling_query()) || ')', 'looking for loops and waits')
    LOOP
        PERFORM spoor._progress(stage.column3);
        made := spoor._work_table(spoor._workload_query(workload, stage.column2, holes));
        workload.work_tables := workload.work_tables || made;
        holes := holes || ARRAY[stage.column1, made::text];
        IF stage.column1 = 'calls' THEN
            holes := holes || ARRAY['tick', format('(NOT EXISTS (SELECT FROM %s WHERE seconds <> floor(seconds)))::integer', made)];
        END IF;
    END LOOP;
    PERFORM spoor._progress('ranking the findings');
    holes := holes || ARRAY['loop_starts', spoor._workload_query(workload, spoor._loop_starts_query(), holes)];
    RETURN QUERY EXECUTE spoor._workload_query(workload, spoor._findings_query(), holes);
    PERFORM spoor._drop_tables(VARIADIC workload.work_tables);
END
$$;

CREATE OR REPLACE FUNCTION spoor.findings(
    source regclass,
    sessions regclass,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT '',
    loop_size integer DEFAULT 5,
    summary regclass DEFAULT NULL
)
RETURNS TABLE (
    finding text, template text, kind bigint, sessions bigint, calls bigint, total_ms double precision,
    share double precision, example_id bigint, advice text, saving_ms double precision, kinds bigint[],
    kind_name text, example_session bigint, template_before text, caller text
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._findings(spoor._find_events(source, id, actor, ts, event, duration, sessions), loop_size, summary)
$$;
COMMENT ON FUNCTION spoor.findings IS
'What to fix in a query log, by saving_ms, the time that a fix would save. finding is loop (N+1), duplicate,
planning, connection set-up, idle in transaction or polling. sessions, calls, total_ms and share count only
where it happens. kinds lists the kinds of session in which it does, and kind is the one where it costs most.
template_before is the statement before a loop, and caller the place in the code that the example''s comment
names. example_id is a hash where the ids are no integers. summary is as in session_kinds.';
