-- Funnels. An attempt starts at any event of the first step, and takes each later step at its next
-- event. A journey counts by the attempt that gets furthest in the time allowed, and among equals the first.

-- The places in `steps` of the best attempt's events. No place is searched twice for the same step,
-- since a later attempt never takes a step earlier. `within` has the type of a difference of `moments`.
CREATE OR REPLACE FUNCTION spoor._best_attempt(steps integer[], moments anyarray, size integer, within anycompatible)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    places integer[] := array_fill(0, ARRAY[size]);
    start integer := array_position(steps, 1);
    place integer;
    best integer[];
    reached integer := 0;
    step integer;
BEGIN
    WHILE start IS NOT NULL AND reached < size LOOP
        places[1] := start;
        step := 1;
        WHILE step < size LOOP
            place := CASE WHEN places[step + 1] > places[step] THEN places[step + 1]
                          ELSE array_position(steps, step + 1, places[step] + 1) END;
            IF place IS NULL THEN
                size := step;   -- No later attempt can get further either.
            ELSE
                places[step + 1] := place;
                EXIT WHEN moments[place] - moments[start] > within;
                step := step + 1;
            END IF;
        END LOOP;
        IF step > reached THEN
            reached := step;
            best := places[:step];
        END IF;
        start := array_position(steps, 1, start + 1);
    END LOOP;
    RETURN best;
END
$$;

-- An aggregate for the places of a journey's best attempt. Without a limit on time, that is the first.
CREATE OR REPLACE FUNCTION spoor._places_expression(size integer, within interval)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    places text[] := ARRAY['array_position(array_agg(step), 1)'];
BEGIN
    IF within IS NOT NULL THEN
        RETURN format('spoor._best_attempt(array_agg(step), array_agg(moment), %s, %L::interval)', size, within);
    END IF;
    FOR step IN 2..size LOOP
        places := places || format('array_position(array_agg(step), %s, coalesce(%s + 1, 2147483647))',
                                   step, places[step - 1]);
    END LOOP;
    RETURN format('array_remove(ARRAY[%s], NULL)', array_to_string(places, ', '));
END
$$;

-- A query with a row for each journey that took the first step, and a work table to drop afterwards.
-- `places` are the best attempt's, in the arrays `moments`, `segments` and `actors`.
CREATE OR REPLACE FUNCTION spoor._attempts_query(
    events spoor._event_source, steps text[], within interval, segment text, ties text, with_actors boolean,
    OUT query text, OUT work regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names text[];
    all_names text[] := '{}';
    overlap boolean := FALSE;
    ties_by_step boolean := (ties = 'step' OR events.id IS NULL) AND events.ts IS NOT NULL;
    cases text[];
    first_step text;
    every_step text;
    item text;
BEGIN
    PERFORM spoor._require(cardinality(steps) > 0 AND array_ndims(steps) = 1 AND array_lower(steps, 1) = 1,
                           'steps must list at least one event', $text$As in steps => ARRAY['view', 'buy'].$text$),
            spoor._in_range('the number of steps', cardinality(steps), 1, 32),
            spoor._require(array_position(steps, NULL) IS NULL, 'a step must not be NULL'),
            spoor._require(coalesce(within >= interval '0', TRUE), format('within must not be negative, as %s is', within)),
            spoor._require(within IS NULL OR events.ts IS NOT NULL, 'within needs a ts column'),
            spoor._choice('ties', ties, '{id, step}');
    FOR step IN 1..cardinality(steps) LOOP
        names := spoor._step_events(events, steps[step]);
        overlap := overlap OR names && all_names;
        all_names := all_names || names;
        cases := cases || format('WHEN %s THEN %s', spoor._is_among(names), step);
    END LOOP;
    first_step := format('CASE %s END', array_to_string(cases, ' '));
    -- An event of several steps gets a row for each. The later step sorts first, so one event takes one step.
    SELECT format('unnest(array_remove(ARRAY[%s], NULL))', string_agg(format('CASE %s END', one), ', '))
    INTO every_step FROM unnest(cases) AS one;

    SELECT * INTO item, work FROM spoor._journey_rows(
        events,
        concat_ws(', ', 'moment, own_id', CASE WHEN overlap THEN every_step ELSE first_step END || ' AS step',
                  CASE WHEN ties_by_step THEN first_step || ' AS tie' END,
                  CASE WHEN segment IS NOT NULL THEN 'segment' END, CASE WHEN with_actors THEN 'own_actor::text AS name' END),
        spoor._is_among(all_names),
        CASE WHEN segment IS NOT NULL THEN ARRAY[spoor._text_expression(events.source, segment) || ' AS segment'] END);
    query := spoor._fill($sql$
        SELECT journey, {places} AS places, array_agg(moment) AS moments, {segments} AS segments, {actors} AS actors
        FROM (SELECT * FROM {item} ORDER BY journey, moment, {tie} own_id {later_step}) AS ordered
        GROUP BY journey HAVING min(step) = 1
    $sql$, 'places', spoor._places_expression(cardinality(steps), within), 'item', item,
    'tie', CASE WHEN ties_by_step THEN 'tie,' END,
    'later_step', CASE WHEN overlap THEN ', step DESC' END,
    'segments', CASE WHEN segment IS NULL THEN 'NULL::text[]' ELSE 'array_agg(segment)' END,
    'actors', CASE WHEN with_actors THEN 'array_agg(name)' ELSE 'NULL::text[]' END);
END
$$;

CREATE OR REPLACE FUNCTION spoor._funnel(
    events spoor._event_source, steps text[], within interval, segment_column text, ties text
)
RETURNS TABLE (
    segment text, step integer, event text, reached bigint, share double precision, median_time interval,
    dropped bigint, step_share double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    attempts record := spoor._attempts_query(events, steps, within, segment_column, ties, FALSE);
    counts text;
    times text;
    medians text;
BEGIN
    SELECT string_agg(format('count(*) FILTER (WHERE furthest >= %s)', n), ', ' ORDER BY n),
           string_agg(format('moments[places[%s]] - moments[places[%s]] AS time_%1$s', n, n - 1), ', ' ORDER BY n),
           string_agg(format('percentile_cont(0.5) WITHIN GROUP (ORDER BY time_%s)', n), ', ' ORDER BY n)
    INTO counts, times, medians FROM generate_series(1, cardinality(steps)) AS n;
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH outcomes AS (
            SELECT segments[places[1]] AS segment, cardinality(places) AS furthest, {times} FROM ({attempts}) AS attempts
        ), totals AS (
            SELECT {segment} AS segment, ARRAY[{counts}] AS reached, ARRAY[{medians}] AS medians FROM outcomes {by_segment}
        )
        SELECT segment COLLATE "default", step::integer, event, reached[step], reached[step] / nullif(reached[1], 0)::float8,
               medians[step], reached[step - 1] - reached[step], reached[step] / nullif(reached[step - 1], 0)::float8
        FROM totals, unnest($1) WITH ORDINALITY AS steps (event, step)
        ORDER BY reached[1] DESC, segment COLLATE "C", step
    $sql$, 'attempts', attempts.query, 'times', times, 'counts', counts, 'medians', medians,
    'segment', CASE WHEN segment_column IS NULL THEN 'NULL::text' ELSE 'segment' END,
    'by_segment', CASE WHEN segment_column IS NOT NULL THEN 'GROUP BY segment' END) USING steps;
    PERFORM spoor._drop_tables(attempts.work);
END
$$;

CREATE OR REPLACE FUNCTION spoor.funnel(
    source regclass,
    steps text[],
    within interval DEFAULT NULL,
    sessions regclass DEFAULT NULL,
    segment text DEFAULT NULL,
    ties text DEFAULT 'id',
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    segment text, step integer, event text, reached bigint, share double precision, median_time interval,
    dropped bigint, step_share double precision
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._funnel(spoor._find_ordered_events(source, id, actor, ts, event, sessions), steps, within, segment, ties)
$$;
COMMENT ON FUNCTION spoor.funnel IS
'How many actors, or sessions if given, took the steps in order, with any other events between them
and at most `within` from the first step. Each counts by its best attempt from any first step. A step is
an event, a pattern such as ''/blog/*'' or a set such as ''card|paypal''. share is of the first step;
median_time, dropped and step_share compare with the step before. segment names a column, which is read
at the attempt''s first event. Events at the same time are in order of id, or with ties => ''step'', or
without ids, in the order of the steps.';

CREATE OR REPLACE FUNCTION spoor._funnel_dropouts(
    events spoor._event_source, steps text[], within interval, segment_column text, ties text
)
RETURNS TABLE (
    actor text, session bigint, segment text, step integer, event text, missed text,
    started timestamptz, stopped timestamptz
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    attempts record := spoor._attempts_query(events, steps, within, segment_column, ties, TRUE);
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH outcomes AS MATERIALIZED (
            SELECT actors[places[1]] AS actor, {session} AS session, segments[places[1]] AS segment,
                   cardinality(places) AS step, moments[places[1]] AS started, moments[places[cardinality(places)]] AS stopped
            FROM ({attempts}) AS attempts
        )
        SELECT actor COLLATE "default", session, segment COLLATE "default", step, $1[step], $1[step + 1],
               started::timestamptz, stopped::timestamptz
        FROM outcomes WHERE step < cardinality($1) ORDER BY step DESC, stopped DESC, actor COLLATE "C", session
    $sql$, 'attempts', attempts.query,
    'session', CASE WHEN events.sessions IS NULL THEN 'NULL::bigint' ELSE 'journey' END) USING steps;
    PERFORM spoor._drop_tables(attempts.work);
END
$$;

CREATE OR REPLACE FUNCTION spoor.funnel_dropouts(
    source regclass,
    steps text[],
    within interval DEFAULT NULL,
    sessions regclass DEFAULT NULL,
    segment text DEFAULT NULL,
    ties text DEFAULT 'id',
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    actor text, session bigint, segment text, step integer, event text, missed text,
    started timestamptz, stopped timestamptz
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM spoor._funnel_dropouts(
        spoor._find_ordered_events(source, id, actor, ts, event, sessions), steps, within, segment, ties)
$$;
COMMENT ON FUNCTION spoor.funnel_dropouts IS
'Who dropped out of spoor.funnel, whose arguments it shares, and where: a row for each actor or session
that took the first step but not the last. step and event are the last step taken, at the time
`stopped`, and missed is the next. Those who got furthest come first, and among them the latest.';
