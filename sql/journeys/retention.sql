-- Retention by cohorts. Periods are numbered on the caller's calendar from 1 January of the year 1,
-- which starts a week, a month, a quarter and a year.

-- Expressions for the number of the period that `moment` is in, and for the time at which the period
-- numbered `cohort` starts.
CREATE OR REPLACE FUNCTION spoor._period_expressions(period interval, moment text, OUT number text, OUT start text)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    months integer := 12 * extract(YEAR FROM period) + extract(MONTH FROM period);
    seconds numeric := extract(EPOCH FROM period - make_interval(months => months));
BEGIN
    IF months > 0 AND seconds = 0 THEN
        -- The first of a month is never half a month from where months of mean length would put it.
        number := format($sql$(date_trunc('month', %s::timestamp)::date - date '0001-01-01' + 15)
                              * 4800::bigint / 146097 / %s$sql$, moment, months);
    ELSIF months = 0 AND seconds > 0 AND seconds % 86400 = 0 THEN
        number := format($sql$(%s::date - date '0001-01-01') / %s$sql$, moment, (seconds / 86400)::integer);
    ELSIF months = 0 AND seconds >= 60 AND 86400 % seconds = 0 THEN
        number := format($sql$floor(date_part('epoch', %s::timestamp - timestamp '0001-01-01') / %s)::bigint$sql$,
                         moment, seconds);
    ELSE
        RAISE invalid_parameter_value USING
            MESSAGE = format('period must be whole months, whole days or an even part of a day, not %L', period),
            HINT = $text$Such as '1 month', '1 week', '1 day' or '6 hours'.$text$;
    END IF;
    start := format($sql$(timestamp '0001-01-01' + make_interval(months => (cohort * %s)::integer,
        days => div(cohort * %2$s, 86400)::integer, secs => mod(cohort * %2$s, 86400)::float8))::timestamptz$sql$,
        months, round(seconds, 6));
END
$$;

CREATE OR REPLACE FUNCTION spoor._retention(
    events spoor._event_source, length interval, first_event text, return_event text
)
RETURNS TABLE (cohort timestamptz, period integer, actors bigint, share double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    -- Citus's workers do not have the caller's time zone.
    needs_zone boolean := spoor._is_distributed(events.source)
        AND spoor._column_type(events.source, events.ts) NOT IN ('timestamp'::regtype, 'date'::regtype);
    periods record := spoor._period_expressions(length, CASE
        WHEN needs_zone THEN format('timezone(%L, moment)', current_setting('TimeZone')) ELSE 'moment' END);
    -- Actors in plain text lose their blanks once they are grouped, which spares the scan for blanks.
    cleans_groups boolean := spoor._is_text(events.source, events.actor) AND NOT spoor._is_distributed(events.source)
        AND spoor._group_expression(events.source, events.actor) = spoor._key_expression(events.source, events.actor);
    joins text := 'TRUE';
    returns text := 'TRUE';
    given record;
BEGIN
    events := spoor._noting_blanks(events, events.event, CASE WHEN NOT cleans_groups THEN events.actor END);
    IF first_event IS NOT NULL THEN
        joins := spoor._is_among(spoor._step_events(events, first_event));
    END IF;
    IF return_event IS NOT NULL THEN
        returns := spoor._is_among(spoor._step_events(events, return_event));
    END IF;
    given := spoor._journey_rows(
        events, format('own_actor, %s AS number, %s AS joins, %s AS returns', periods.number, joins, returns),
        joins || ' OR ' || returns);
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH active AS (
            SELECT {written} AS written, number, {joins} AS joins, {returns} AS returns FROM {item} GROUP BY 1, 2
        ), actors AS (
            SELECT min(number) FILTER (WHERE joins) AS cohort,
                   array_agg(DISTINCT number) FILTER (WHERE returns) AS numbers
            FROM (SELECT *, {actor} AS actor FROM active {fence}) AS named WHERE actor IS NOT NULL GROUP BY actor
        ), counted AS (
            SELECT cohort, number, count(*) AS actors
            FROM (SELECT cohort, unnest(array_remove(numbers, cohort) || cohort) AS number FROM actors) AS visits
            WHERE number >= cohort GROUP BY cohort, number
        )
        SELECT {start}, (number - cohort)::integer, actors, actors / (max(actors) OVER (PARTITION BY cohort))::float8
        FROM counted ORDER BY cohort, number
    $sql$, 'item', given.item, 'start', periods.start,
    'written', CASE WHEN cleans_groups THEN 'own_actor COLLATE "C"' ELSE 'journey' END,
    'actor', CASE WHEN cleans_groups THEN format('hashtextextended(%s, 0)', spoor._cleaned('written', '{""}'))
                  ELSE 'written' END,
    'fence', CASE WHEN cleans_groups THEN 'OFFSET 0' END,   -- Or the test for NULL would clean every row.
    'joins', CASE WHEN first_event IS NULL THEN 'TRUE' ELSE 'bool_or(joins)' END,
    'returns', CASE WHEN return_event IS NULL THEN 'TRUE' ELSE 'bool_or(returns)' END);
    PERFORM spoor._drop_tables(given.work);
END
$$;

CREATE OR REPLACE FUNCTION spoor.retention(
    source regclass,
    period interval DEFAULT '1 week',
    first_event text DEFAULT NULL,
    return_event text DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (cohort timestamptz, period integer, actors bigint, share double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(actor IS NOT NULL AND ts IS NOT NULL, 'retention needs an actor and a ts column'),
           spoor._require(event IS NOT NULL OR coalesce(first_event, return_event) IS NULL,
                          'first_event and return_event need an event column');
    SELECT * FROM spoor._retention(
        spoor._find_events(source, nullif(id, ''), actor, ts,
                           CASE WHEN coalesce(first_event, return_event) IS NULL THEN NULL ELSE event END),
        period, first_event, return_event)
$$;
COMMENT ON FUNCTION spoor.retention IS
'How many actors come back. An actor''s cohort is the calendar period, in the caller''s time zone, of
their first event, or first first_event. Weeks start on Monday. period 0 is the whole cohort, and period
n those with any event, or a return_event, n periods later; where there are none, there is no row.
Both events may be patterns or sets, as steps of spoor.funnel.';
