-- Whether a query log holds every statement. Most servers log only the slow ones, or a sample, and requests,
-- loops and waits cannot be read from such a log.

-- A query for one row of signs, from the first {size} statements of {events}.
--   Transactions: a connection's BEGINs and COMMITs take turns, unless some were left out.
--   Binds: every statement with parameters has one, and PostgreSQL samples it apart from the statement.
--   Twins: two statements that the code always runs together are equally common in every tenth of the log.
--   Pairs: two statements that tend to follow each other, and are about as common. A sample has pairs but no twins.
CREATE OR REPLACE FUNCTION spoor._completeness_signs_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH stretch AS MATERIALIZED (
            SELECT actor, seconds, own_id, event, hashtextextended(event, 0) AS template, duration_ms AS ms, failed,
                   plan_ms IS NOT NULL AS has_bind, parameters IS NOT NULL AS has_parameters
            FROM ({events} ORDER BY seconds, own_id LIMIT {size}) AS events
        ), templates AS MATERIALIZED (
            SELECT template, spoor._begins_transaction(event) AS begins, event ~* '^\W*(select|with)\M' AS reads
            FROM (SELECT template, min(event) AS event FROM stretch GROUP BY template) AS texts
        ), calls AS MATERIALIZED (
            SELECT actor, template, ms, failed, has_bind, has_parameters, begins, reads,
                   row_number() OVER log AS place, ntile(10) OVER log AS tenth
            FROM stretch JOIN templates USING (template) WINDOW log AS (ORDER BY seconds, own_id)
        ), marks AS (
            SELECT begins, tenth, lag(begins) OVER connection AS began, lead(begins) OVER connection AS begins_next
            FROM calls WHERE begins IS NOT NULL WINDOW connection AS (PARTITION BY actor ORDER BY place)
        ), lone_calls AS MATERIALIZED (
            -- Outside transactions, which may be sampled whole. One is open while the latest mark is odd: a BEGIN.
            SELECT template, tenth, next
            FROM (SELECT template, tenth, begins, lead(template) OVER connection AS next,
                         coalesce(max(2 * place + begins::integer) OVER connection, 0) AS latest_mark
                  FROM calls WINDOW connection AS (PARTITION BY actor ORDER BY place)) AS marked
            WHERE begins IS NULL AND latest_mark % 2 = 0
        ), frequent AS MATERIALIZED (
            SELECT template, count(*) AS calls, ARRAY[{count_in_each_tenth}] AS counts
            FROM lone_calls GROUP BY template HAVING count(*) >= 20
        ), twins AS (
            SELECT one.template, one.calls FROM frequent AS one, frequent AS other
            WHERE one.template <> other.template AND CASE WHEN abs(one.calls - other.calls) <= sqrt(one.calls) THEN
                (SELECT sum((a - b) ^ 2) < 0.1 * one.calls FROM unnest(one.counts, other.counts) AS tenths (a, b)) END
            GROUP BY 1, 2
        ), steps AS (
            -- From one statement to another. A loop's repeats would make every such step look rare by chance.
            SELECT template, next, count(*) AS times, sum(count(*)) OVER (PARTITION BY template) AS departures,
                   sum(count(*)) OVER (PARTITION BY next) AS arrivals, sum(count(*)) OVER () AS total
            FROM lone_calls WHERE template <> next GROUP BY 1, 2
        ), pairs AS (
            SELECT one.calls = other.calls AS is_equal
            FROM steps JOIN frequent AS one USING (template) JOIN frequent AS other ON other.template = steps.next,
                 LATERAL (SELECT departures * arrivals / greatest(total - departures, arrivals)) AS chance (times)
            WHERE steps.times >= greatest(5, chance.times + 4 * sqrt(chance.times))
              AND abs(one.calls - other.calls) <= 3 * sqrt(one.calls + other.calls)
        )
        SELECT * FROM
            (SELECT count(*) AS calls, count(*) FILTER (WHERE failed) AS failures, count(ms) AS timed,
                    count(*) FILTER (WHERE reads AND ms IS NULL AND failed IS NOT TRUE) AS untimed_reads,
                    percentile_disc(0.01) WITHIN GROUP (ORDER BY ms) AS fast_ms, min(ms) AS fastest_ms,
                    max(ms) AS slowest_ms, count(DISTINCT ms) AS distinct_times,
                    count(*) FILTER (WHERE has_parameters AND ms IS NOT NULL AND has_bind) AS bound,
                    count(*) FILTER (WHERE has_parameters AND ms IS NOT NULL AND NOT has_bind) AS unbound
             FROM calls) AS times,
            -- A transaction may begin before the stretch or end after it, but is not open for half of it.
            (SELECT count(*) FILTER (WHERE began AND NOT begins) AS whole_transactions,
                    count(*) FILTER (WHERE begins AND coalesce(begins_next, tenth <= 5)) AS lost_ends,
                    count(*) FILTER (WHERE NOT begins AND NOT coalesce(began, tenth <= 5)) AS lost_begins
             FROM marks) AS transactions,
            (SELECT count(*) AS frequent FROM frequent) AS frequent,
            (SELECT count(*) AS twins, coalesce(sum(calls), 0) AS calls_of_twins FROM twins) AS twins,
            (SELECT count(*) AS pairs, count(*) FILTER (WHERE is_equal) AS equal_pairs FROM pairs) AS pairs
    $sql$
$body$;

-- Why statements seem to be missing: `cause` is errors, writes, threshold or sampling, and `reason` is a clause that
-- gives the evidence. Both are NULL if nothing shows that any are missing, or if the events are no statements.
CREATE OR REPLACE FUNCTION spoor._missing_statements(events spoor._event_source, OUT cause text, OUT reason text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    failed text := spoor._log_column(events.source, 'failed', 'boolean');
    size integer;
    signs record;
    lacks_twins boolean;
    is_timed boolean;
    is_in_order boolean;
    has_only_slow boolean;
BEGIN
    events.sessions := NULL;
    IF NOT spoor._holds_statements(events) THEN
        RETURN;
    END IF;
    -- Nearly every application soon shows twins. Without them, it takes more to tell a sample from a busy pool.
    FOREACH size IN ARRAY '{5000, 50000}'::integer[] LOOP
        EXECUTE spoor._fill(
            spoor._completeness_signs_query(), 'size', size::text,
            'events', spoor._events_query(events, ARRAY[coalesce(failed, 'FALSE') || ' AS failed']),
            'count_in_each_tenth', spoor._for_each('count(*) FILTER (WHERE tenth = %1$s)', 10))
        INTO signs;
        lacks_twins := signs.twins <= signs.frequent / 20;
        EXIT WHEN NOT lacks_twins OR signs.calls < size;
    END LOOP;
    -- Under log_statement = all, a threshold withholds only durations.
    is_timed := signs.untimed_reads = 0 AND signs.distinct_times > least(signs.timed / 2, 10);
    is_in_order := signs.whole_transactions > 10 * (signs.lost_ends + signs.lost_begins);
    -- A threshold is a whole number of milliseconds, and a server's simplest statements take far less than one.
    has_only_slow := signs.fast_ms >= 10 OR (
        signs.fast_ms >= 1 AND signs.timed >= 5 AND signs.slowest_ms >= 4 * signs.fast_ms
        AND signs.calls_of_twins < signs.calls / 2);

    IF signs.calls > 0 AND signs.failures = signs.calls THEN
        cause := 'errors';
        reason := 'it holds only statements that failed';
    ELSIF is_timed AND has_only_slow AND NOT is_in_order THEN
        cause := 'threshold';
        reason := format('it holds only slow ones, as under a duration threshold (the fastest took %s ms)',
                         trim_scale(round(signs.fastest_ms::numeric, 1)));
    ELSIF failed IS NOT NULL AND signs.calls >= 20 AND signs.timed + signs.untimed_reads + signs.whole_transactions = 0
    THEN
        cause := 'writes';
        reason := 'it holds no reads, as under log_statement = mod or ddl';
    ELSIF least(signs.lost_ends, signs.lost_begins) >= greatest(2, signs.whole_transactions / 50) THEN
        cause := 'sampling';
        reason := 'transactions lack their beginnings and ends, as in a sample';
    ELSIF signs.untimed_reads = 0 AND least(signs.bound, signs.unbound) >= greatest(10, signs.bound / 20) THEN
        cause := 'sampling';
        reason := 'statements lack the binding of their parameters, as in a sample';
    ELSIF signs.pairs >= 3 AND signs.equal_pairs < signs.pairs / 4.0 AND lacks_twins THEN
        cause := 'sampling';
        reason := 'statements that run together do not appear equally often, as in a sample';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor.completeness(
    source regclass,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    duration text DEFAULT ''
)
RETURNS TABLE (complete boolean, cause text, reason text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT cause IS NULL, cause, reason
    FROM spoor._missing_statements(spoor._find_events(source, id, actor, ts, event, duration, needs => '{event}'))
$$;
COMMENT ON FUNCTION spoor.completeness IS
'Whether a query log seems to hold every statement, judged by its start. If not, cause is threshold,
sampling, writes or errors, and reason gives the evidence. Sessions, kinds, loops and waits need a complete log.';
