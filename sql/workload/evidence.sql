-- The queries behind each finding. They read {calls}, the work table of _calls_query, and all give
-- (finding, template, session, calls, ms, saving_ms, id): what one statement cost in one session.
-- {tick} is 1 if the clock has whole seconds, and else 0.

-- `arguments` is a hash of the statement with its values, or NULL where the log does not hold them.
CREATE OR REPLACE FUNCTION spoor._calls_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH roles AS MATERIALIZED (
            SELECT template, role IN ('read', 'write') AS is_work, role = 'begin' AS opens,
                   role = 'end' OR right(event, 12) ~ '; (?:commit|end|rollback)$' AS closes,
                   role = 'housekeeping' OR (role = 'read' AND main_table ~ '^(?:pg_|information_schema\.|sys\.)') AS sets_up,
                   strpos(event, '?') > 0 AS has_values
            FROM {templates}
        )
        SELECT id, own_id, session, actor, seconds, duration_ms AS ms, template, is_work, opens, closes, sets_up, confidence,
               CASE WHEN duration_ms IS NOT NULL THEN plan_ms END AS plan_ms,
               CASE WHEN NOT is_work THEN NULL
                    WHEN NOT has_values THEN 0
                    WHEN parameters IS NOT NULL OR NOT spoor._has_placeholders(raw)
                    THEN hashtextextended(spoor._uncommented(raw, tags) COLLATE "C", hashtextextended(coalesce(parameters::text, '') COLLATE "C", 0))
               END AS arguments
        FROM {events} AS events JOIN roles USING (template)
    $sql$
$body$;

CREATE OR REPLACE FUNCTION spoor._has_placeholders(statement text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT (statement COLLATE "C" LIKE '%$1%' OR statement COLLATE "C" LIKE '%?%')
           AND regexp_replace(statement COLLATE "C", $re$'[^']*'$re$, '', 'g') ~ '[$]1|[=(,<>] ?[?]'
$body$;

-- A statement without the comment that gave its tags, which may differ between calls with equal values.
CREATE OR REPLACE FUNCTION spoor._uncommented(statement text, tags jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN tags IS NULL OR strpos(split_part(statement COLLATE "C", '/*', -1), '*/') = 0 THEN statement
                ELSE replace(statement COLLATE "C", '/*' || split_part(split_part(statement COLLATE "C", '/*', -1), '*/', 1) || '*/', '') END
$$;

-- The templates that run on a timer. Requests come at random, so their counts in equal stretches of time
-- vary by as much as their mean. A timer's vary far less, however many workers and queues share it.
-- It also has the same few values, times apart, and takes a lock or comes with no other work but two more such.
CREATE OR REPLACE FUNCTION spoor._polls_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH small_sessions AS (
            SELECT session, TRUE AS is_small FROM {calls} WHERE is_work
            GROUP BY session HAVING min(template) = max(template) OR count(*) <= 3
        ), frequent AS (
            SELECT template, count(*) AS calls, min(seconds) AS first, max(seconds) - min(seconds) AS span,
                   least(count(*) / 2, 30)::integer AS stretches, count(is_small) >= count(*) / 3 AS is_brief
            FROM {calls} LEFT JOIN small_sessions USING (session) WHERE is_work GROUP BY template HAVING count(*) >= 20
        ), candidates AS MATERIALIZED (
            SELECT frequent.*, event ~ ' for (?:no key )?update|pg_try_advisory' AS locks
            FROM frequent JOIN {templates} USING (template)
            WHERE span >= greatest(2, calls / 200) AND (is_brief OR event ~ ' for (?:no key )?update|pg_try_advisory')
        ), timed AS MATERIALIZED (
            SELECT template, width_bucket(seconds, first, first + span * (1 + 1.0 / calls), stretches) AS stretch,
                   seconds - lag(seconds) OVER (PARTITION BY template ORDER BY seconds) AS gap
            FROM {calls} JOIN candidates USING (template)
        ), counts AS (
            SELECT template, count(timed.stretch) AS calls,
                   count(timed.stretch) - lag(count(timed.stretch)) OVER (PARTITION BY template ORDER BY stretch) AS change
            FROM (SELECT template, generate_series(1, stretches) AS stretch FROM candidates) AS stretches
            LEFT JOIN timed USING (template, stretch) GROUP BY template, stretch
        ), steady AS (
            SELECT template FROM counts GROUP BY template
            HAVING avg(change ^ 2) / 2 < 0.25 * avg(calls)
                   OR percentile_disc(0.8) WITHIN GROUP (ORDER BY change ^ 2) < 0.25 * percentile_disc(0.5) WITHIN GROUP (ORDER BY calls) - 1
            INTERSECT
            -- A loop in requests that come at a fixed rate is steady too, but four in five of its gaps are short.
            SELECT template FROM timed JOIN candidates USING (template) GROUP BY template, locks
            HAVING locks OR percentile_disc(0.75) WITHIN GROUP (ORDER BY gap) >= avg(gap) / 2
        ), timers AS MATERIALIZED (
            SELECT template FROM {events} AS events WHERE template IN (TABLE steady) AND EXISTS (TABLE steady) GROUP BY template
            HAVING count(DISTINCT regexp_replace(coalesce(parameters::text, spoor._uncommented(raw, tags)) COLLATE "C",
                                                 '\d{4}-\d\d-\d\d[ T][\d:.]+|\m1\d{9}[\d.]*', '', 'g')) <= count(*) / 5
        ), timed_sessions AS (
            SELECT session FROM {calls} WHERE is_work AND EXISTS (TABLE timers)
            GROUP BY session HAVING bool_and(template IN (TABLE timers))
        )
        SELECT template FROM timers JOIN candidates USING (template) JOIN {calls} USING (template)
        LEFT JOIN timed_sessions USING (session)
        GROUP BY template, locks HAVING locks OR count(timed_sessions.session) >= count(*) / 3
        UNION
        SELECT template FROM {templates} WHERE strpos(event, ' skip locked') > 0
    $sql$
$body$;

CREATE OR REPLACE FUNCTION spoor._polling_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT 'polling' AS finding, template, session, count(*) AS calls, sum(ms) AS ms, sum(ms) AS saving_ms, min(id) AS id
        FROM {calls} JOIN {polls} USING (template) GROUP BY template, session
    $sql$
$body$;

-- Where a fifth or more of the time is planning. Prepared, a statement is planned once on each connection.
CREATE OR REPLACE FUNCTION spoor._planning_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT 'planning', template, session, count(*), sum(plan_ms), sum(plan_ms * (1 - 1 / uses)), min(id)
        FROM {calls} JOIN (SELECT actor, template, count(*)::float8 AS uses FROM {calls} GROUP BY 1, 2) AS uses USING (actor, template)
        WHERE plan_ms > 0 AND (SELECT sum(plan_ms) >= sum(ms) / 5 FROM {calls}) GROUP BY template, session
    $sql$
$body$;

-- The settings and catalogue look-ups with which connections begin, where one opens for every five sessions
-- or fewer, or where twenty or more take a twentieth of the time.
CREATE OR REPLACE FUNCTION spoor._set_up_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH connections AS (
            SELECT actor, min(ARRAY[seconds, id]) FILTER (WHERE NOT (sets_up OR opens OR closes)) AS first_work
            FROM {calls} GROUP BY actor
        ), opening AS (
            SELECT actor, template, session, ms, id FROM {calls} JOIN connections USING (actor)
            WHERE sets_up AND (first_work IS NULL OR ARRAY[seconds, id] < first_work)
        )
        SELECT 'connection set-up', template, session, count(*), sum(ms), sum(ms), min(id) FROM opening
        WHERE (SELECT count(DISTINCT actor) >= greatest(5, (SELECT count(*) / 5 FROM {sessions} AS sessions))
                      OR count(DISTINCT actor) >= 20 AND sum(ms) >= (SELECT sum(ms) / 20 FROM {calls}) FROM opening)
        GROUP BY template, session
    $sql$
$body$;

-- Pauses of a quarter of a second or more in an open transaction, by the statement before them.
-- One or two that last under a second are taken for stalls of the machine.
-- Whichever end of a statement its time marks, and if the clock has whole seconds, a pause was at least this long.
CREATE OR REPLACE FUNCTION spoor._idling_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH numbered AS (
            SELECT actor, template, session, id, opens, closes, row_number() OVER connection AS place,
                   1000 * (lead(seconds) OVER connection - seconds - {tick}) - greatest(ms, lead(ms) OVER connection) AS idle_ms
            FROM {calls} WINDOW connection AS (PARTITION BY actor ORDER BY seconds, own_id)
        ), pauses AS (
            SELECT *, max(place) FILTER (WHERE opens) OVER connection > coalesce(max(place) FILTER (WHERE closes) OVER connection, 0) AS is_open
            FROM numbered WHERE opens OR closes OR idle_ms >= 250 WINDOW connection AS (PARTITION BY actor ORDER BY place)
        )
        SELECT 'idle in transaction', template, session, count(*), sum(idle_ms), sum(idle_ms), min(id)
        FROM (SELECT *, count(*) OVER statement >= 3 OR max(idle_ms) OVER statement >= 1000 AS is_no_stall
              FROM pauses WHERE is_open AND idle_ms >= 250 WINDOW statement AS (PARTITION BY template)) AS idling
        WHERE is_no_stall GROUP BY template, session
    $sql$
$body$;
