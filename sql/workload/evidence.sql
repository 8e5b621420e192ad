-- The queries behind the findings that rest on times and connections. Like those of repeats.sql and polling.sql, they
-- read {calls} and give rows of {evidence}: what one statement cost in one session, as
-- (finding, template, session, calls, ms, saving_ms, id, certain). `id` is an example's.
-- {tick} is 1 if the clock has whole seconds, and else 0.

-- A call is slow if it takes ten times as long as the log's quick reads and writes, within 1 to 50 ms. Those are the
-- lower quartile of the templates' geometric means, where a rare template counts for less.
-- A statement is slow if such calls take half its time and 1% of all time. One or two of them may be stalls, unless
-- they are most of its calls and 5% of all time. The time to bind a prepared statement cannot be saved.
-- No comparison is needed in a log that has {only_slow} calls, or for the templates that are {known_slow}.
CREATE OR REPLACE FUNCTION spoor._slow_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH timed AS NOT MATERIALIZED (
            SELECT template, session, id, is_work, ms,
                   ms - CASE WHEN prepared THEN coalesce(plan_ms, 0) ELSE 0 END AS own_ms
            FROM {calls} WHERE ms IS NOT NULL
        ), totals AS MATERIALIZED (
            SELECT template, is_work, count(*) AS calls, sum(own_ms) AS total_ms, sum(sum(ms)) OVER () AS all_ms,
                   exp(avg(ln(greatest(own_ms, 0.001)))) AS typical_ms, template = ANY({known_slow}) AS is_known
            FROM timed GROUP BY template, is_work
        ), quick AS MATERIALIZED (
            SELECT CASE WHEN {only_slow} THEN 0 ELSE percentile_disc(0.25) WITHIN GROUP (ORDER BY typical_ms) END
                       AS quick_ms
            FROM totals, generate_series(1, least(calls, 20)) WHERE is_work
        ), slow AS MATERIALIZED (
            SELECT template, CASE WHEN is_known THEN 0 ELSE least(quick_ms, 5) END AS usual_ms,
                   (max(ARRAY[round(1e3 * ms)::bigint, id]))[2] AS slowest_id
            FROM totals JOIN timed USING (template), quick
            WHERE is_known OR total_ms >= all_ms / 100 AND own_ms >= greatest(1, least(10 * quick_ms, 50))
            GROUP BY template, is_known, quick_ms, calls, total_ms, all_ms
            HAVING is_known OR sum(own_ms) >= greatest(total_ms / 2, all_ms / 100)
                               AND (count(*) >= 3 OR count(*) > calls / 2 AND sum(own_ms) >= all_ms / 20)
        )
        SELECT 'slow statement' AS finding, template, session, count(*) AS calls, sum(ms) AS ms,
               sum(greatest(own_ms - usual_ms, 0)) AS saving_ms,
               coalesce(min(id) FILTER (WHERE id = slowest_id), min(id)) AS id, TRUE AS certain
        FROM timed JOIN slow USING (template) GROUP BY template, session
    $sql$
$body$;

-- Where a fifth or more of the time is planning. Prepared, a statement is planned once on each connection.
-- A connection on which a fifth of the calls reuse a prepared statement has that set up already.
CREATE OR REPLACE FUNCTION spoor._planning_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH unprepared AS MATERIALIZED (
            SELECT actor, template, session, plan_ms, id FROM {calls}
            WHERE plan_ms > 0 AND prepared IS NOT TRUE AND actor IN (
                SELECT actor FROM {calls} WHERE plan_ms IS NOT NULL
                GROUP BY actor HAVING count(*) FILTER (WHERE prepared) < count(*) / 5.0)
        ), uses AS (
            SELECT actor, template, count(*)::float8 AS uses FROM unprepared GROUP BY 1, 2
        )
        SELECT 'planning', template, session, count(*), sum(plan_ms), sum(plan_ms * (1 - 1 / uses)), min(id), TRUE
        FROM unprepared JOIN uses USING (actor, template)
        WHERE (SELECT sum(plan_ms) FROM unprepared) >= (SELECT sum(ms) / 5 FROM {calls}) GROUP BY template, session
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
            SELECT actor, min(place) FILTER (WHERE NOT (sets_up OR opens OR closes)) AS first_work
            FROM {calls} GROUP BY actor
        ), opening AS (
            SELECT actor, template, session, ms, id FROM {calls} JOIN connections USING (actor)
            WHERE sets_up AND (first_work IS NULL OR place < first_work)
        )
        SELECT 'connection set-up', template, session, count(*), sum(ms), sum(ms), min(id), TRUE FROM opening
        WHERE (SELECT count(DISTINCT actor) >= greatest(5, (SELECT count(*) / 5 FROM {sessions} AS sessions))
                      OR count(DISTINCT actor) >= 20 AND sum(ms) >= (SELECT sum(ms) / 20 FROM {calls}) FROM opening)
        GROUP BY template, session
    $sql$
$body$;

-- Waits in an open transaction, by the statement before them. A wait lasts a quarter of a second or more, and five
-- times the log's short pauses. Stalls of the machine cause some, so there must be three that do not overlap, and
-- one for every twenty times that the statement runs in a transaction.
CREATE OR REPLACE FUNCTION spoor._idling_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH waits AS MATERIALIZED (
            SELECT template, session, id, idle_ms,
                   seconds >= coalesce(max(seconds + idle_ms / 1000) OVER earlier, seconds) AS is_apart
            FROM {calls}, LATERAL (SELECT pause_ms - 1000 * {tick}) AS shortest (idle_ms)
            WHERE transaction IS NOT NULL AND CASE WHEN idle_ms >= 250 THEN
                idle_ms >= (SELECT 5 * percentile_disc(0.1) WITHIN GROUP (ORDER BY pause_ms) FROM {calls}) END
            WINDOW earlier AS (
                PARTITION BY template ORDER BY seconds, own_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ), waiting AS (
            SELECT template FROM waits
            JOIN (SELECT template, count(transaction) AS runs FROM {calls} GROUP BY template) AS runs USING (template)
            GROUP BY template, runs HAVING count(*) FILTER (WHERE is_apart) >= 3 AND count(*) >= runs / 20.0
        )
        SELECT 'idle in transaction', template, session, count(*), sum(idle_ms), sum(idle_ms), min(id), TRUE
        FROM waits JOIN waiting USING (template) GROUP BY template, session
    $sql$
$body$;
