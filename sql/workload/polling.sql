-- The queries behind polling.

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
            SELECT frequent.*, locks
            FROM frequent JOIN {templates} USING (template),
                 LATERAL (SELECT event ~ ' for (?:no key )?update|pg_try_advisory') AS locking (locks)
            WHERE span >= greatest(2, calls / 200) AND (is_brief OR locks)
        ), timed AS MATERIALIZED (
            SELECT template, width_bucket(seconds, first, first + span * (1 + 1.0 / calls), stretches) AS stretch,
                   seconds - lag(seconds) OVER (PARTITION BY template ORDER BY seconds) AS gap
            FROM {calls} JOIN candidates USING (template)
        ), counts AS (
            SELECT template, count(timed.stretch) AS calls,
                   count(timed.stretch) - lag(count(timed.stretch)) OVER (PARTITION BY template ORDER BY stretch)
                       AS change
            FROM (SELECT template, generate_series(1, stretches) AS stretch FROM candidates) AS stretches
            LEFT JOIN timed USING (template, stretch) GROUP BY template, stretch
        ), steady AS (
            SELECT template FROM counts GROUP BY template
            HAVING avg(change ^ 2) / 2 < 0.25 * avg(calls)
                   OR percentile_disc(0.8) WITHIN GROUP (ORDER BY change ^ 2)
                      < 0.25 * percentile_disc(0.5) WITHIN GROUP (ORDER BY calls) - 1
            INTERSECT
            -- A loop in requests that come at a fixed rate is steady too, but four in five of its gaps are short.
            SELECT template FROM timed JOIN candidates USING (template) GROUP BY template, locks
            HAVING locks OR percentile_disc(0.75) WITHIN GROUP (ORDER BY gap) >= avg(gap) / 2
        ), timers AS MATERIALIZED (
            SELECT template FROM {events} AS events WHERE template IN (TABLE steady) AND EXISTS (TABLE steady)
            GROUP BY template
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
        SELECT 'polling', template, session, count(*), sum(ms), sum(ms), min(id), TRUE
        FROM {calls} JOIN {polls} USING (template) GROUP BY template, session
    $sql$
$body$;
