-- Funnels. An attempt starts at any event of the first step, and takes each later step at its next
-- event. A journey counts by the attempt that gets furthest in the time allowed, and among equals the first.

-- The places in `steps` of the best attempt's events. A later attempt never takes a step earlier, so each
-- step's place only moves forward, and the time grows with the events. array_position would not do, since
-- it walks from the array's start. `within` has the type of a difference of `moments`.
CREATE OR REPLACE FUNCTION spoor._best_attempt(steps integer[], moments anyarray, size integer, within anycompatible)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    places integer[] := array_fill(0, ARRAY[size]);
    place integer;
    best integer[];
    reached integer := 0;
    step integer;
BEGIN
    FOR start IN 1..cardinality(steps) LOOP
        CONTINUE WHEN steps[start] <> 1;
        places[1] := start;
        step := 1;
        WHILE step < size LOOP
            place := greatest(places[step + 1], places[step] + 1);
            WHILE steps[place] <> step + 1 LOOP
                place := place + 1;
            END LOOP;
            IF place > cardinality(steps) THEN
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
        EXIT WHEN reached = size;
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

-- Checks a funnel's arguments, and finds the events that its steps stand for.
CREATE OR REPLACE FUNCTION spoor._define_funnel(
    events spoor._event_source, steps text[], within interval, ties text, OUT funnel spoor._funnel
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names text[];
    all_names text[] := '{}';
BEGIN
    PERFORM spoor._require(cardinality(steps) > 0 AND array_ndims(steps) = 1 AND array_lower(steps, 1) = 1,
                           'steps must list at least one event', $text$As in steps => ARRAY['view', 'buy'].$text$),
            spoor._in_range('the number of steps', cardinality(steps), 1, 32),
            spoor._require(array_position(steps, NULL) IS NULL, 'a step must not be NULL'),
            spoor._require(coalesce(within >= interval '0', TRUE),
                           format('within must not be negative, as %s is', within)),
            spoor._require(within IS NULL OR events.ts IS NOT NULL, 'within needs a ts column'),
            spoor._choice('ties', ties, '{id, step}');
    funnel.events := events;
    funnel.steps := steps;
    funnel.within := within;
    funnel.shares_events := FALSE;
    FOR step IN 1..cardinality(steps) LOOP
        names := spoor._step_events(events, steps[step]);
        funnel.shares_events := funnel.shares_events OR names && all_names;
        funnel.tests := funnel.tests || spoor._is_among(names);
        all_names := all_names || names;
    END LOOP;
    funnel.any_step := spoor._is_among(all_names);
    SELECT format('CASE %s END', string_agg(format('WHEN %s THEN %s', test, step), ' ' ORDER BY step))
    INTO funnel.first_step FROM unnest(funnel.tests) WITH ORDINALITY AS tests (test, step);
    funnel.ties_by_step := (ties = 'step' OR events.id IS NULL) AND events.ts IS NOT NULL;
END
$$;

-- A query with the best attempt of each journey that took the first step, and a table to drop afterwards.
-- Its columns are journey, actor, segment, furthest, and the `moments` of the steps.
CREATE OR REPLACE FUNCTION spoor._attempts_query(
    funnel spoor._funnel, segment text, with_actors boolean, OUT query text, OUT work regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    size integer := cardinality(funnel.steps);
    every_step text;
    item text;
BEGIN
    -- An event of several steps gets a row for each. The later step sorts first, so one event takes one step.
    SELECT format('unnest(array_remove(ARRAY[%s], NULL))',
                  string_agg(format('CASE WHEN %s THEN %s END', test, step), ', '))
    INTO every_step FROM unnest(funnel.tests) WITH ORDINALITY AS tests (test, step);

    SELECT * INTO item, work FROM spoor._journey_rows(
        funnel.events,
        concat_ws(', ', 'moment, turn',
                  CASE WHEN funnel.shares_events THEN every_step ELSE funnel.first_step END || ' AS step',
                  CASE WHEN funnel.ties_by_step THEN funnel.first_step || ' AS tie' END,
                  CASE WHEN segment IS NOT NULL THEN 'segment' END,
                  CASE WHEN with_actors THEN 'own_actor::text AS name' END),
        funnel.any_step,
        CASE WHEN segment IS NOT NULL
             THEN ARRAY[spoor._text_expression((funnel.events).source, segment) || ' AS segment'] END);
    query := spoor._fill($sql$
        SELECT journey, actors[places[1]] AS actor, segments[places[1]] AS segment,
               cardinality(places) AS furthest, ARRAY[{moments}] AS moments
        FROM (
            SELECT journey, {places} AS places, array_agg(moment) AS moments,
                   {segments} AS segments, {actors} AS actors
            FROM (SELECT * FROM {item} ORDER BY journey, moment, {tie} turn {later_step}) AS ordered
            GROUP BY journey HAVING min(step) = 1
        ) AS journeys
    $sql$, 'places', spoor._places_expression(size, funnel.within), 'item', item,
    'moments', spoor._for_each('moments[places[%s]]', size),
    'tie', CASE WHEN funnel.ties_by_step THEN 'tie,' END,
    'later_step', CASE WHEN funnel.shares_events THEN ', step DESC' END,
    'segments', CASE WHEN segment IS NULL THEN 'NULL::text[]' ELSE 'array_agg(segment)' END,
    'actors', CASE WHEN with_actors THEN 'array_agg(name)' ELSE 'NULL::text[]' END);
END
$$;

-- The rows of spoor.funnel, from an _attempts_query or its saved rows.
CREATE OR REPLACE FUNCTION spoor._funnel_totals(attempts text, steps text[], by_segment boolean)
RETURNS SETOF spoor._funnel_step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH totals AS (
            SELECT {segment} AS segment, ARRAY[{counts}] AS reached, ARRAY[{medians}] AS medians
            FROM ({attempts}) AS attempts {by_segment}
        )
        SELECT segment COLLATE "default", step::integer, event, reached[step],
               reached[step] / nullif(reached[1], 0)::float8, medians[step],
               reached[step - 1] - reached[step], reached[step] / nullif(reached[step - 1], 0)::float8
        FROM totals, unnest($1) WITH ORDINALITY AS steps (event, step)
        ORDER BY reached[1] DESC, segment COLLATE "C", step
    $sql$, 'attempts', attempts,
    'counts', spoor._for_each('count(*) FILTER (WHERE furthest >= %s)', cardinality(steps)),
    'medians', spoor._for_each('percentile_cont(0.5) WITHIN GROUP (ORDER BY moments[%1$s] - moments[%1$s - 1])',
                               cardinality(steps)),
    'segment', CASE WHEN by_segment THEN 'segment' ELSE 'NULL::text' END,
    'by_segment', CASE WHEN by_segment THEN 'GROUP BY segment' END) USING steps;
END
$$;

CREATE OR REPLACE FUNCTION spoor._count_funnel(funnel spoor._funnel, segment_column text)
RETURNS SETOF spoor._funnel_step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempts record := spoor._attempts_query(funnel, segment_column, FALSE);
BEGIN
    RETURN QUERY SELECT * FROM spoor._funnel_totals(attempts.query, funnel.steps, segment_column IS NOT NULL);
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
    SELECT * FROM spoor._count_funnel(
        spoor._define_funnel(spoor._find_ordered_events(source, id, actor, ts, event, sessions), steps, within, ties),
        segment)
$$;
COMMENT ON FUNCTION spoor.funnel IS
'How many actors, or sessions if given, took the steps in order, with any other events between them
and at most `within` from the first step. Each counts by its best attempt from any first step. A step is
an event, a pattern such as ''/blog/*'' or a set such as ''card|paypal''. share is of the first step;
median_time, dropped and step_share compare with the step before. segment names a column, which is read
at the attempt''s first event. Events at the same time are in order of id, or with ties => ''step'', or
without ids, in the order of the steps.';

-- The rows of spoor.funnel_dropouts, from an _attempts_query or its saved rows.
CREATE OR REPLACE FUNCTION spoor._dropouts(attempts text, steps text[], by_session boolean)
RETURNS SETOF spoor._dropout
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH outcomes AS MATERIALIZED (
            SELECT actor, {session} AS session, segment, furthest, moments[1] AS started, moments[furthest] AS stopped
            FROM ({attempts}) AS attempts
        )
        SELECT actor COLLATE "default", session, segment COLLATE "default", furthest, $1[furthest], $1[furthest + 1],
               started::timestamptz, stopped::timestamptz
        FROM outcomes WHERE furthest < cardinality($1) ORDER BY furthest DESC, stopped DESC, actor COLLATE "C", session
    $sql$, 'attempts', attempts, 'session', CASE WHEN by_session THEN 'journey' ELSE 'NULL::bigint' END) USING steps;
END
$$;

CREATE OR REPLACE FUNCTION spoor._list_dropouts(funnel spoor._funnel, segment_column text)
RETURNS SETOF spoor._dropout
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempts record := spoor._attempts_query(funnel, segment_column, TRUE);
BEGIN
    RETURN QUERY SELECT * FROM spoor._dropouts(attempts.query, funnel.steps, (funnel.events).sessions IS NOT NULL);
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
    SELECT * FROM spoor._list_dropouts(
        spoor._define_funnel(spoor._find_ordered_events(source, id, actor, ts, event, sessions), steps, within, ties),
        segment)
$$;
COMMENT ON FUNCTION spoor.funnel_dropouts IS
'Who dropped out of spoor.funnel, whose arguments it shares, and where: a row for each actor or session
that took the first step but not the last. step and event are the last step taken, at the time
`stopped`, and missed is the next. Those who got furthest come first, and among them the latest.';
