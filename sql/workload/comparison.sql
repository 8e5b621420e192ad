-- What changed in each kind of session at some moment. {sides} is (session, kind, events, ms, is_after).

-- (kind, family). A change can give an endpoint other templates, and so another kind. So a kind that is nearly all on
-- one side joins the kind that uses the most similar tables, by preference one that is on the other side. Two kinds
-- are also one if the tables of one are among those of the other, and the traffic has moved from one to the other.
CREATE OR REPLACE FUNCTION spoor._families_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH counts AS (
            SELECT kind, count(*) AS sessions, count(*) FILTER (WHERE is_after) AS after,
                   count(*) FILTER (WHERE NOT is_after) AS before
            FROM {sides} GROUP BY kind
        ), rates AS (
            SELECT kind, sessions, after / greatest(sum(after) OVER (), 1) AS after,
                   before / greatest(sum(before) OVER (), 1) AS before
            FROM counts
        ), leanings AS MATERIALIZED (
            SELECT kind, sessions, after - before AS gain, greatest(before, after) AS peak,
                   CASE WHEN before <= after / 10 THEN 1 WHEN after <= before / 10 THEN -1 ELSE 0 END AS side
            FROM rates JOIN {kinds} USING (kind) WHERE route IS NULL AND sessions >= 3
        ), tables AS MATERIALIZED (
            SELECT DISTINCT template, translate(name[1], '"`[]', '') AS name
            FROM {templates},
                 regexp_matches(event, '\m(?:from|join|into|update) ' || spoor._table_pattern(), 'g') AS name
        ), uses AS (
            SELECT kind, side, name, count(DISTINCT session)::float8 / sessions * sqrt(ln(
                       1 + (SELECT count(*) FROM leanings)::float8 / count(*) OVER (PARTITION BY name))) AS weight
            FROM {steps} JOIN {sides} USING (session) JOIN leanings USING (kind) JOIN tables USING (template)
            GROUP BY kind, side, sessions, name
        ), vectors AS (
            SELECT kind, side, name, weight / sqrt(sum(weight ^ 2) OVER (PARTITION BY kind)) AS weight FROM uses
        ), likenesses AS (
            SELECT a.kind, b.kind AS partner, sum(a.weight * b.weight) AS cosine,
                   greatest(sum(a.weight ^ 2), sum(b.weight ^ 2)) AS containment
            FROM vectors AS a JOIN vectors AS b ON a.name = b.name AND a.side NOT IN (0, b.side) GROUP BY 1, 2
        ), partners AS (
            SELECT DISTINCT ON (kind) kind, own.side, partner
            FROM likenesses JOIN leanings AS own USING (kind)
            JOIN (SELECT kind AS partner, side, gain, peak FROM leanings) AS other USING (partner)
            WHERE cosine >= CASE other.side WHEN 0 THEN 0.7 ELSE 0.5 END
                  OR containment >= 0.9 AND -other.gain / own.gain BETWEEN 0.25 AND 4
                     AND abs(other.gain) >= other.peak / 3
            ORDER BY kind, cosine + 0.2 * abs(other.side) DESC, partner
        ), arrivals AS (
            SELECT kind, partner FROM partners WHERE side = 1
        )
        SELECT kind, partner AS family FROM arrivals
        UNION ALL
        SELECT gone.kind, coalesce(arrivals.partner, gone.partner)
        FROM partners AS gone LEFT JOIN arrivals ON arrivals.kind = gone.partner
        WHERE side = -1 AND gone.kind NOT IN (SELECT partner FROM arrivals)
    $sql$
$body$;

-- (session, kind, is_after, events, ms, own_ms, looped, jobs, side_size). A commit's time drifts with the disk, so
-- own_ms leaves it out. A worker's session holds more jobs when the traffic is heavier, so its figures are for one
-- job, that is for one read with SKIP LOCKED.
CREATE OR REPLACE FUNCTION spoor._measures_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH polls AS MATERIALIZED (
            SELECT template FROM {templates} WHERE strpos(event, ' skip locked') > 0
        ), workers AS (
            SELECT session, max(repeats) AS jobs FROM {steps} JOIN polls USING (template) GROUP BY session
        ), parts AS (
            SELECT session, coalesce(jobs, 1) AS jobs, coalesce(sum(ms) FILTER (WHERE role = 'end'), 0) AS commit_ms,
                   coalesce(sum(repeats::float8) FILTER (
                       WHERE repeats >= {loop_size} * coalesce(jobs, 1) AND role IN ('read', 'write')), 0) AS looped
            FROM {steps} JOIN {templates} USING (template) LEFT JOIN workers USING (session) GROUP BY 1, 2
        )
        SELECT session, coalesce(family, kind) AS kind, is_after, events / jobs AS events, ms / jobs AS ms,
               round(((ms - commit_ms) / jobs)::numeric, 6)::float8 AS own_ms, looped / jobs AS looped, jobs,
               count(*) OVER (PARTITION BY coalesce(family, kind), is_after) AS side_size
        FROM {sides} LEFT JOIN {families} USING (kind) JOIN parts USING (session)
    $sql$
$body$;

-- A measure has changed if chance is ruled out, and the change is too large to be the drift that any two stretches of
-- one log show. One more statement is enough where nearly every session has it, which Cliff's delta tells.
-- The Mann-Whitney test, corrected for ties, rules out chance. It needs about ten sessions a side, so a leap does
-- too: half of one side lies far above the other's highest. For time it takes all, since a few may stall.
-- A kind may hold several endpoints, and ranks hardly show a change in the rarer one. So chance is also ruled out for
-- a kind's time if the calls of the statement that moved it most (`call_ms`) have changed in the same way.
CREATE OR REPLACE FUNCTION spoor._comparison_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH limits (measure, up, down, least_ratio, least_step, leap_ratio, leap_step) AS (
            VALUES ('ms', 'slower', 'faster', 1 + {min_slowdown}::float8, 0.25, 10, 10),
                   ('call_ms', NULL, NULL, 1 + {min_slowdown}::float8, 0.25, NULL, NULL),
                   ('events', 'more statements', 'fewer statements', 1.25, 0.9, 3, 20),
                   ('looped', 'grew a loop', 'lost a loop', 1.5, 1, 5, 25)
        ), steps AS NOT MATERIALIZED (
            -- A sum weighted by `toward_after` is the later mean less the earlier one.
            SELECT kind, is_after, template, role, repeats, jobs, steps.ms,
                   CASE WHEN is_after THEN 1 ELSE -1 END / (jobs * side_size)::float8 AS toward_after
            FROM {steps} AS steps JOIN {templates} USING (template) JOIN {measures} USING (session)
        ), movers AS MATERIALIZED (
            SELECT DISTINCT ON (kind) kind, template FROM steps WHERE role <> 'end' AND ms IS NOT NULL
            GROUP BY kind, template ORDER BY kind, abs(sum(ms * toward_after)) DESC, template
        ), amounts AS (
            SELECT kind, measure, is_after, amount FROM {measures},
                   unnest('{ms, events, looped}'::text[], ARRAY[own_ms, events, looped]) AS each (measure, amount)
            UNION ALL
            SELECT kind, 'call_ms', is_after, ms / repeats FROM steps JOIN movers USING (kind, template)
        ), ranks AS (
            SELECT kind, measure, is_after, amount,
                   (rank() OVER rising + count(*) OVER rising - 1 - count(*) OVER (PARTITION BY kind, measure))
                       / 2::float8 AS rank
            FROM amounts WHERE amount IS NOT NULL WINDOW rising AS (PARTITION BY kind, measure ORDER BY amount)
        ), each_side AS MATERIALIZED (
            SELECT kind, measure, is_after, count(*)::float8 AS size, avg(amount) AS mean, max(amount) AS highest,
                   CASE measure WHEN 'ms' THEN min(amount)
                                ELSE percentile_disc(0.5) WITHIN GROUP (ORDER BY amount DESC) END AS level,
                   sum(rank) AS rank_sum, sum(rank ^ 2) AS rank_squares
            FROM ranks GROUP BY kind, measure, is_after
        ), tests AS (
            SELECT kind, measure, a.mean AS before, b.mean AS after, sign(b.mean - a.mean) AS direction,
                   b.rank_sum / nullif(sqrt((a.rank_squares + b.rank_squares) * a.size * b.size
                                            / (a.size + b.size) / (a.size + b.size - 1)), 0) AS z,
                   2 * b.rank_sum / (a.size * b.size) AS delta,
                   least(a.size, b.size) >= 2 AND (b.level >= leap_ratio * a.highest + leap_step
                                                   OR a.level >= leap_ratio * b.highest + leap_step) AS is_leap
            FROM (SELECT * FROM each_side WHERE NOT is_after) AS a
            JOIN (SELECT * FROM each_side WHERE is_after) AS b USING (kind, measure) JOIN limits USING (measure)
        ), judged AS (
            SELECT *, direction * z >= {least_z} OR is_leap AS is_beyond_chance,
                   abs(after - before) >= least_step AND (greatest(before, after) >= least(before, after) * least_ratio
                                                          OR measure = 'events' AND abs(delta) >= 0.9) AS is_large
            FROM tests JOIN limits USING (measure)
        ), changed_calls AS (
            SELECT kind, 'ms' AS measure, direction, template AS slow_template FROM judged JOIN movers USING (kind)
            WHERE measure = 'call_ms' AND is_beyond_chance AND is_large
        ), verdicts AS (
            SELECT *, CASE WHEN is_large AND (is_beyond_chance OR slow_template IS NOT NULL)
                           THEN CASE direction WHEN 1 THEN up ELSE down END END AS change,
                   (after - before) / nullif(CASE measure
                       WHEN 'looped' THEN max(before) FILTER (WHERE measure = 'events') OVER (PARTITION BY kind)
                       ELSE before END, 0) AS growth
            FROM judged LEFT JOIN changed_calls USING (kind, measure, direction)
        ), changed AS (
            SELECT kind, array_remove(array_agg(change ORDER BY measure DESC), NULL) AS changes,
                   max(growth) FILTER (WHERE change = up) AS growth,
                   max(slow_template) FILTER (WHERE change IS NOT NULL) AS slow_template,
                   max(direction) FILTER (WHERE measure = 'looped' AND change IS NOT NULL) AS loop_direction
            FROM verdicts GROUP BY kind
        ), changed_loops AS (
            SELECT DISTINCT ON (kind) kind, template AS loop_template FROM steps JOIN changed USING (kind)
            WHERE loop_direction IS NOT NULL AND repeats >= {loop_size} * jobs AND role IN ('read', 'write')
            GROUP BY kind, template ORDER BY kind, sum(loop_direction * repeats * toward_after) DESC, template
        ), totals AS (
            SELECT kind, count(*) FILTER (WHERE NOT is_after) AS sessions_before,
                   count(*) FILTER (WHERE is_after) AS sessions_after,
                   avg(events) FILTER (WHERE NOT is_after) AS events_before,
                   avg(events) FILTER (WHERE is_after) AS events_after,
                   avg(ms) FILTER (WHERE NOT is_after) AS ms_before, avg(ms) FILTER (WHERE is_after) AS ms_after
            FROM {measures} GROUP BY kind
        )
        SELECT kind, CASE count(*) OVER (PARTITION BY plain_name) WHEN 1 THEN plain_name ELSE name END,
               coalesce(changes, '{}'), growth, sessions_before, sessions_after, events_before, events_after,
               ms_before, ms_after, looping.event COLLATE "default",
               CASE WHEN sessions_before = 0 THEN 'only after'
                    WHEN sessions_after = 0 THEN 'only before'
                    WHEN least(sessions_before, sessions_after) < 10 AND changes = '{}' THEN 'too few sessions' END,
               slow.event COLLATE "default"
        FROM totals JOIN {kinds} USING (kind) LEFT JOIN changed USING (kind) LEFT JOIN changed_loops USING (kind)
        LEFT JOIN {templates} AS looping ON looping.template = loop_template
        LEFT JOIN {templates} AS slow ON slow.template = slow_template,
             -- A name needs no number once its namesake has joined it.
             regexp_replace(name, ' [(][0-9]+[)]$', '') AS plain_name
        ORDER BY growth DESC NULLS LAST, coalesce(changes, '{}') = '{}', kind
    $sql$
$body$;

CREATE OR REPLACE FUNCTION spoor.compare_kinds(
    source regclass,
    sessions regclass,
    since timestamptz,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT '',
    loop_size integer DEFAULT 5,
    min_slowdown double precision DEFAULT 0.5
)
RETURNS TABLE (
    kind bigint, name text, changes text[], growth double precision, sessions_before bigint, sessions_after bigint,
    events_before double precision, events_after double precision, ms_before double precision,
    ms_after double precision, loop_template text, unchecked text, slow_template text
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    holes text[] := ARRAY[
        'loop_size', spoor._in_range('loop_size', loop_size, 2, 1e9)::text, 'least_z', '3.5',
        'min_slowdown', spoor._in_range('min_slowdown', min_slowdown, 0, 1e6)::text];
    workload spoor._workload;
BEGIN
    PERFORM spoor._require(since IS NOT NULL, 'since must not be NULL'),
            spoor._require(ts IS NOT NULL, 'ts must not be NULL');
    workload := spoor._read_sessions(spoor._find_events(source, id, actor, ts, event, duration, sessions), NULL);
    holes := holes || ARRAY['sides', spoor._workload_table(workload, $sql$
        WITH starts AS (
            SELECT session, min(ts) >= to_timestamp({since}) AS is_after FROM {events} AS events GROUP BY session
        )
        SELECT session, kind, events, ms, is_after FROM {sessions} AS sessions JOIN starts USING (session)
    $sql$, ARRAY['since', quote_literal(extract(epoch FROM since))])::text];
    holes := holes || ARRAY['families', spoor._workload_table(workload, spoor._families_query(), holes)::text];
    holes := holes || ARRAY['measures', spoor._workload_table(workload, spoor._measures_query(), holes)::text];
    RETURN QUERY EXECUTE spoor._workload_query(workload, spoor._comparison_query(), holes);
END
$$;
COMMENT ON FUNCTION spoor.compare_kinds IS
'Compares each kind''s sessions that start before since with those that start at it or later; worst first.
changes lists what differs beyond noise: slower, more statements and grew a loop, or faster, fewer statements
and lost a loop. growth is the largest of the first three as a share of the figure before (0.5 is 50% more; a
loop counts against all the statements, and the time of commits does not count), or NULL if there is none.
events and ms are means for a session, or for a job where a worker reads a queue with SKIP LOCKED. loop_template is
the loop that changed most, and slow_template the statement that made the kind slower or faster, if one did. A time
that grew by less than the share min_slowdown counts as drift. unchecked says why a change may have been missed: only
before, only after or too few sessions.';
