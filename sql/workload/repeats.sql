-- The queries behind loops and duplicates, in the form of evidence.sql. Found sessions may be joined or split
-- wrongly, so those in {doubtful} are checked against the calls' own times.

CREATE OR REPLACE FUNCTION spoor._doubtful_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT 'SELECT DISTINCT session FROM {calls} WHERE confidence < 0.95' $$;

-- The calls whose session has made them before, with the same values. In a doubtful session, one that comes
-- a quarter of a second later is more likely the same user's next request.
CREATE OR REPLACE FUNCTION spoor._repeats_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT template, session, ms, id, sets_up, (doubtful.session IS NOT NULL AND pause >= 0.25) IS TRUE AS is_late
        FROM (SELECT template, session, ms, id, sets_up, row_number() OVER alike AS turn,
                     seconds - lag(seconds) OVER alike - {tick} - coalesce(greatest(ms, lag(ms) OVER alike), 0) / 1000 AS pause
              FROM {calls} WHERE arguments IS NOT NULL AND template NOT IN (TABLE {polls})
              WINDOW alike AS (PARTITION BY session, template, arguments ORDER BY seconds, own_id)) AS numbered
        LEFT JOIN {doubtful} AS doubtful USING (session) WHERE turn > 1
    $sql$
$body$;

-- A fix leaves one call in each session. Calls that all have the same values are no loop if one of them is late.
CREATE OR REPLACE FUNCTION spoor._loops_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT 'loop', template, session, calls, ms, saving_ms, id
        FROM (SELECT template, session, count(*) AS calls, sum(ms) AS ms, sum(ms) - avg(ms) AS saving_ms, min(id) AS id
              FROM {calls} WHERE is_work AND template NOT IN (TABLE {polls})
              GROUP BY template, session HAVING count(*) >= {loop_size}) AS loops
        WHERE NOT EXISTS (
            SELECT FROM (SELECT template, session, count(*) + 1 AS calls FROM {repeats} GROUP BY 1, 2 HAVING bool_or(is_late)) AS late
            WHERE (late.template, late.session, late.calls) = (loops.template, loops.session, loops.calls))
    $sql$
$body$;

-- The loops of requests that were cut into pieces, as happens to one that runs its statements side by side.
-- Doubtful sessions share a loop if their calls have different values, and come ten times as fast as the
-- template's calls do around then. By chance, five calls do that once in ten thousand times.
-- Only the calls of sessions that do not loop by themselves are counted here.
CREATE OR REPLACE FUNCTION spoor._split_loops_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH pieces AS MATERIALIZED (
            SELECT session, template, repeats, repeats < {loop_size} AS is_short FROM {steps} JOIN {doubtful} USING (session)
        ), timed AS (
            SELECT template, session, id, ms, arguments, row_number() OVER stream AS place,
                   seconds - lag(seconds) OVER stream + {tick} AS gap,
                   (last_value(seconds) OVER around - first_value(seconds) OVER around) / count(*) OVER around AS usual_gap
            FROM {calls}
            WHERE is_work AND template IN (SELECT template FROM pieces WHERE repeats > 1 EXCEPT TABLE {polls})
            WINDOW stream AS (PARTITION BY template ORDER BY seconds, own_id),
                   around AS (stream ROWS BETWEEN 25 PRECEDING AND 25 FOLLOWING)
        ), numbered AS (
            SELECT *, count(*) FILTER (WHERE gap < least(usual_gap / 10, 1) IS NOT TRUE)
                          OVER (PARTITION BY template ORDER BY place) AS burst
            FROM timed
        ), bursts AS (
            SELECT template, mode() WITHIN GROUP (ORDER BY session) AS session, min(id) AS id,
                   count(*) FILTER (WHERE is_short) AS calls, sum(ms) FILTER (WHERE is_short) AS ms,
                   CASE WHEN bool_and(is_short) THEN avg(ms) ELSE 0 END AS kept_ms
            FROM numbered JOIN pieces USING (session, template) GROUP BY template, burst
            HAVING bool_or(is_short) AND count(DISTINCT arguments) >= {loop_size} AND count(DISTINCT session) < count(*)
        )
        SELECT 'loop', template, session, sum(calls), sum(ms), sum(ms - kept_ms), min(id) FROM bursts GROUP BY template, session
    $sql$
$body$;

-- Only the calls after the first count.
CREATE OR REPLACE FUNCTION spoor._duplicates_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        SELECT 'duplicate', template, session, count(*), sum(ms), sum(ms), min(id)
        FROM {repeats} WHERE NOT (sets_up OR is_late) GROUP BY template, session
    $sql$
$body$;
