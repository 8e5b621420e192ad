-- The queries behind loops and duplicates. Found sessions may be joined wrongly, which looks like both. So repeats
-- are certain only inside one transaction, or in a session that is not in {uncertain}. Any others must be usual.

-- One wrong link is enough to join two requests, so the doubts about a session's links add up. The confidence of its
-- first statement also carries the trust in the whole log, so it may be lower.
-- A session `hops` if it has several connections.
CREATE OR REPLACE FUNCTION spoor._uncertain_sessions_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT session, min(actor) < max(actor) AS hops FROM {calls} GROUP BY session
        HAVING min(confidence) < 0.8 OR sum(1 - confidence) FILTER (WHERE id <> session) > 0.05
    $sql$
$body$;

-- The calls whose session has made them before, with the same values. Unless that is certain, one that comes a
-- quarter of a second later is more likely the same user's next request, and `is_late`.
CREATE OR REPLACE FUNCTION spoor._repeats_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH numbered AS (
            SELECT template, session, ms, id, sets_up, row_number() OVER alike AS turn,
                   actor = lag(actor) OVER alike AND transaction = lag(transaction) OVER alike AS is_in_transaction,
                   seconds - lag(seconds) OVER alike - {tick} - coalesce(greatest(ms, lag(ms) OVER alike), 0) / 1000
                       AS pause
            FROM {calls} WHERE arguments IS NOT NULL AND template NOT IN (TABLE {polls})
            WINDOW alike AS (PARTITION BY session, template, arguments ORDER BY seconds, own_id)
        )
        SELECT template, session, ms, id, sets_up, certain, NOT certain AND pause >= 0.25 AS is_late
        FROM numbered LEFT JOIN {uncertain} AS uncertain USING (session),
             LATERAL (SELECT uncertain.session IS NULL OR is_in_transaction IS TRUE) AS known (certain)
        WHERE turn > 1
    $sql$
$body$;

-- The values that make a call one of a batch, which handles many rows at once: ten rows or more to insert, a list of
-- twenty values or more, or the place of a page of a hundred rows or more. NULL if it has none of these.
CREATE OR REPLACE FUNCTION spoor._batch_of(statement text, parameters text[])
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT CASE
        WHEN whole ~* '\mvalues\M' AND whole ~ '(?:\)\s*,\s*\(.*){9}' THEN whole
        WHEN whole ~* '\mlimit \d{3}' AND whole ~* 'id"? > |\moffset [1-9]|^\s*(?:delete|update)' THEN whole
        WHEN first_parameter IS NOT NULL THEN parameters[first_parameter:first_parameter + 19]::text
        ELSE list END
    FROM (SELECT concat(statement, parameters) COLLATE "C" OFFSET 0) AS call (whole),
         substring(whole FROM $re$(?i)(?:\min\s*\(|array\s*\[|['"][{])(?:[^],(){}]+,){19}$re$) AS list,
         CAST(substring(list FROM '[$](\d{1,5})') AS integer) AS first_parameter
$body$;

-- A fix leaves one call in each session and database. A worker's jobs may follow each other in one session, so
-- the polls that come between a loop's calls divide it.
CREATE OR REPLACE FUNCTION spoor._loops_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH parts AS (
            SELECT template, session, database, transaction, hops, count(*) AS calls, sum(ms) AS ms,
                   min(id) AS id, max(id) AS last_id, min(seconds) AS started, max(seconds) AS ended
            FROM {calls} JOIN (SELECT session, template FROM {steps} WHERE repeats >= {loop_size}) AS repeated
                USING (session, template)
            LEFT JOIN {uncertain} USING (session)
            WHERE is_work AND template NOT IN (TABLE {polls})
            GROUP BY template, session, database, hops, transaction, CASE WHEN transaction IS NOT NULL THEN actor END
        ), loops AS MATERIALIZED (
            -- Behind a pool, like requests that come at once are easily taken for one that loops over transactions.
            SELECT template, session, sum(calls) AS calls, sum(ms) AS ms, min(id) AS id, max(last_id) AS last_id,
                   min(started) AS started, max(ended) AS ended,
                   bool_or(hops IS NULL OR transaction IS NOT NULL AND calls >= {loop_size}) AS certain
            FROM parts WHERE hops IS NOT TRUE OR transaction IS NULL OR calls >= {loop_size}
            GROUP BY template, session, database HAVING sum(calls) >= {loop_size}
        ), jobs AS (
            SELECT loops.id, count(*) AS jobs
            FROM loops JOIN {calls} AS poll USING (session)
            WHERE poll.template IN (TABLE {polls}) AND seconds BETWEEN started AND ended GROUP BY loops.id
        ), batches AS MATERIALIZED (
            SELECT id, hashtextextended(spoor._batch_of(spoor._uncommented(raw, tags), parameters), 0) AS batch
            FROM {events} AS events WHERE id IN (SELECT id FROM loops UNION SELECT last_id FROM loops)
        ), next_requests AS (
            -- Calls that all have the same values, of which one is late.
            SELECT template, session, count(*) + 1 AS calls, TRUE AS is_next_request
            FROM {repeats} GROUP BY 1, 2 HAVING bool_or(is_late)
        )
        SELECT 'loop' AS finding, template, session, calls, ms, ms - ms / calls AS saving_ms, id, certain
        FROM loops JOIN batches AS first USING (id)
        JOIN (SELECT id AS last_id, batch FROM batches) AS last USING (last_id)
        LEFT JOIN next_requests USING (template, session, calls) LEFT JOIN jobs USING (id)
        WHERE is_next_request IS NULL AND calls >= {loop_size} * coalesce(jobs, 1)
          -- A long list that every call has is a filter, not a batch.
          AND first.batch IS NOT DISTINCT FROM last.batch
    $sql$
$body$;

-- Only the calls after the first count.
CREATE OR REPLACE FUNCTION spoor._duplicates_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT 'duplicate', template, session, count(*), sum(ms), sum(ms), min(id), bool_or(certain)
        FROM {repeats} WHERE NOT (sets_up OR is_late) GROUP BY template, session
    $sql$
$body$;

-- Loops and duplicates, in the form of {evidence}. Wrong joins add a few calls to a few sessions. So uncertain repeats
-- count only if three sessions have them: for certain, with a fifth of the statement's calls, or as half of a kind.
-- One session is enough if it has 25 calls.
CREATE OR REPLACE FUNCTION spoor._repetition_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT format($sql$
        WITH repetition AS MATERIALIZED (
            (%s) UNION ALL (%s)
        ), kinds AS (
            SELECT session, kind, count(*) OVER (PARTITION BY kind) AS size FROM {sessions} AS sessions
        ), by_kind AS (
            SELECT finding, template, size, count(*) AS sessions, sum(calls) AS calls,
                   max(calls) AS most_calls, count(*) FILTER (WHERE certain) AS certain_sessions
            FROM repetition JOIN kinds USING (session) GROUP BY finding, template, kind, size
        ), usual AS (
            SELECT finding, template, TRUE AS is_usual FROM by_kind
            JOIN (SELECT template, sum(repeats) AS all_calls FROM {steps} GROUP BY template) AS totals USING (template)
            GROUP BY finding, template, all_calls
            HAVING sum(certain_sessions) >= 3 OR sum(sessions) >= 3 AND sum(calls) >= all_calls / 5
                   OR bool_or(sessions >= greatest(3, size / 2.0)) OR max(most_calls) >= 25
        )
        SELECT finding, template, session, calls, ms, saving_ms, id, certain
        FROM repetition LEFT JOIN usual USING (finding, template) WHERE certain OR is_usual
    $sql$, spoor._loops_query(), spoor._duplicates_query())
$body$;

-- Where sessions were cut into pieces, {endpoints} still show a loop: three requests or more that make a fifth of a
-- statement's calls, and {loop_size} each on average. These replace the loops in {repetition} if those have under half
-- as many calls. Each request gets a row, without a session.
CREATE OR REPLACE FUNCTION spoor._with_endpoint_loops_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH totals AS (
            SELECT template, count(*) AS all_calls, min(id) AS id, max(id) AS last_id FROM {calls}
            WHERE is_work AND template NOT IN (TABLE {polls}) GROUP BY template
        ), loops AS MATERIALIZED (
            SELECT template, requests, uses.calls, uses.ms, id, last_id
            FROM {endpoints} AS endpoints
            CROSS JOIN unnest(templates, template_calls, template_ms) AS uses (event, calls, ms)
            JOIN totals ON template = hashtextextended(event COLLATE "C", 0)
            WHERE requests >= 3 AND uses.calls >= greatest({loop_size} * requests, all_calls / 5.0)
        ), batches AS (
            SELECT template FROM {events} AS events WHERE id IN (SELECT id FROM loops UNION SELECT last_id FROM loops)
            GROUP BY template
            HAVING count(DISTINCT coalesce(spoor._batch_of(spoor._uncommented(raw, tags), parameters), '')) > 1
        ), missed AS MATERIALIZED (
            SELECT template FROM loops
            LEFT JOIN (SELECT template, sum(calls) AS seen FROM {repetition} WHERE finding = 'loop' GROUP BY 1) AS found
                USING (template)
            WHERE template NOT IN (TABLE batches) GROUP BY template, seen HAVING coalesce(seen, 0) < sum(calls) / 2
        )
        SELECT * FROM {repetition} WHERE finding <> 'loop' OR template NOT IN (TABLE missed)
        UNION ALL
        SELECT 'loop', template, NULL, calls::numeric / requests, ms / requests, ms / requests - ms / calls, id, FALSE
        FROM loops JOIN missed USING (template), generate_series(1, requests)
    $sql$
$body$;

-- For each template that loops, the read or write that most often comes just before the loop's first call.
-- The session may have made the same call earlier for another purpose, as to look up its user. The statement before
-- that one is common in sessions without the loop too. So the loop starts at the first call whose statement before
-- foretells the loop nearly as well as any.
CREATE OR REPLACE FUNCTION spoor._loop_starts_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH loops AS (
            SELECT DISTINCT session, template FROM {evidence} WHERE finding = 'loop'
        ), preceded AS (
            SELECT session, template, row_number() OVER in_order AS place, lag(template) OVER in_order AS before
            FROM {calls} WHERE is_work AND session IN (SELECT session FROM loops)
            WINDOW in_order AS (PARTITION BY session ORDER BY seconds, own_id)
        ), turns AS (
            SELECT *, row_number() OVER (PARTITION BY session, template ORDER BY place) AS turn,
                   count(*) OVER (PARTITION BY session, template) AS turns
            FROM preceded JOIN loops USING (session, template)
        ), starts AS (
            -- A statement that the session repeats may be part of the loop itself.
            SELECT session, template, turn, before,
                   count(*) OVER (PARTITION BY template, before)::float8 / all_sessions AS foretells
            FROM turns
            LEFT JOIN (SELECT session, template AS before, repeats FROM {steps}) AS steps USING (session, before)
            LEFT JOIN (SELECT template AS before, count(*) AS all_sessions FROM {steps} GROUP BY 1) AS uses
                USING (before)
            WHERE turn = 1 OR repeats = 1 AND turns - turn + 1 >= {loop_size}
        ), first_starts AS (
            SELECT DISTINCT ON (session, template) template, before FROM starts
            ORDER BY session, template,
                     (foretells < 0.8 * max(foretells) OVER (PARTITION BY session, template)) IS NOT FALSE, turn
        )
        SELECT 'loop' AS finding, template, mode() WITHIN GROUP (ORDER BY before) AS before
        FROM first_starts GROUP BY template
    $sql$
$body$;
