-- Every attempt at a funnel, with the events around it. spoor.funnel needs only each journey's best attempt;
-- spoor.funnel_influences compares those that went on with those that did not.

-- The seconds of a pause that ends a visit, by the convention of web analytics.
CREATE OR REPLACE FUNCTION spoor._visit_pause()
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT 1800::float8 $$;

-- Splits a journey into attempts. `steps` has for each event a bit for each step that it can take.
-- An attempt opens with a visit that takes the first step, and lasts until the next attempt opens, so it may
-- span visits. Without times, each first step opens an attempt.
-- A later step goes to the latest attempt that is waiting for it. `places` are those of the steps taken.
CREATE OR REPLACE FUNCTION spoor._split_attempts(steps bigint[], seconds float8[], size integer, within float8)
RETURNS TABLE (opens integer, closes integer, places integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    visit_pause CONSTANT float8 := spoor._visit_pause();
    visit integer := 1;          -- where the current visit began
    last_step integer := 0;      -- where the latest step was taken
    attempts integer := 0;
    openings integer[] := '{}';
    started float8[] := '{}';
    taken integer[] := '{}';     -- `size` places for each attempt
    waiting integer[] := array_fill(NULL::integer, ARRAY[size + 1]);   -- the attempt that each step would go to
BEGIN
    <<events>>
    FOR place IN 1..cardinality(steps) LOOP
        IF seconds IS NULL OR seconds[place] - seconds[place - 1] > visit_pause THEN
            visit := place;
        END IF;
        CONTINUE WHEN steps[place] = 0;
        FOR step IN REVERSE size..2 LOOP
            IF steps[place] >> (step - 1) & 1 = 1 AND waiting[step] IS NOT NULL
               AND (seconds[place] - started[waiting[step]] > within) IS NOT TRUE THEN
                taken[(waiting[step] - 1) * size + step] := place;
                waiting[step + 1] := waiting[step];
                waiting[step] := NULL;
                last_step := place;
                CONTINUE events;
            END IF;
        END LOOP;
        CONTINUE WHEN steps[place] & 1 = 0;
        IF visit > last_step OR seconds[place] - started[attempts] > within THEN
            attempts := attempts + 1;
            openings[attempts] := CASE WHEN visit > last_step THEN visit ELSE place END;
            taken[(attempts - 1) * size + 1] := place;
            waiting[2] := attempts;
        END IF;
        -- Repeating the first step restarts the clock of an attempt that has got no further.
        IF waiting[2] = attempts THEN
            started[attempts] := seconds[place];
        END IF;
        last_step := place;
    END LOOP;
    FOR attempt IN 1..attempts LOOP
        opens := openings[attempt];
        closes := coalesce(openings[attempt + 1] - 1, cardinality(steps));
        places := array_remove(taken[(attempt - 1) * size + 1:attempt * size], NULL);
        RETURN NEXT;
    END LOOP;
END
$$;

-- A work table with a row for each attempt and each step that it could take next: a trial.
--   converted                whether it took the step
--   events, steps, seconds   the attempt's events as hashes, the bits of their steps, and their times
--   size, weight             their number, up to a limit, and what each counts for within that limit
--   arrival, departure       the places in those arrays of the step before, and of the step
--   arrived, departed        their times
-- For each step it reads at most `max_journeys` journeys, chosen by hash from the `best` attempts (an
-- _attempts_query), and a limited number of each one's attempts, so that no single actor decides.
CREATE OR REPLACE FUNCTION spoor._funnel_trials(funnel spoor._funnel, best text, max_journeys integer)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    trials_per_journey CONSTANT integer := 20;
    size integer := cardinality(funnel.steps);
    chosen regclass;
    chosen_list text;
    step_bits text;
    given record;
    tie text;
    journeys regclass;
BEGIN
    -- A journey that is chosen for one step is chosen for the later ones too.
    chosen := spoor._work_table(spoor._fill($sql$
        WITH best AS MATERIALIZED (SELECT journey, furthest FROM ({best}) AS best), ranked AS (
            SELECT journey, step,
                   row_number() OVER (PARTITION BY step ORDER BY hashtextextended(journey::text, 0)) AS rank
            FROM (SELECT journey, generate_series(2, least(furthest + 1, {size})) AS step FROM best) AS eligible
        )
        SELECT journey, min(step) AS from_step FROM ranked WHERE rank <= {max_journeys} GROUP BY journey
    $sql$, 'best', best, 'size', size::text, 'max_journeys', max_journeys::text));
    EXECUTE format($sql$SELECT coalesce(array_agg(journey)::text, '{}') FROM %s$sql$, chosen) INTO chosen_list;

    SELECT string_agg(format('CASE WHEN %s THEN %s ELSE 0 END::bigint', test, 1::bigint << step::integer - 1), ' + ')
    INTO step_bits FROM unnest(funnel.tests) WITH ORDINALITY AS tests (test, step);
    given := spoor._journey_rows(funnel.events, format(
        'moment, turn, seconds, hashtextextended(event, 0) AS event, %s AS steps', step_bits));
    -- Where the steps at one instant are put in order, another event stays behind those that it followed.
    -- If the order of ids or rows means nothing, it goes behind them all, so that it is not taken for their cause.
    IF funnel.ties_by_step THEN
        tie := format('coalesce(nullif(steps, 0), max(steps) OVER (PARTITION BY journey, moment %s)), steps = 0,',
            CASE WHEN spoor._turns_follow_time(funnel.events) THEN 'ORDER BY turn' END);
    END IF;
    journeys := spoor._work_table(spoor._fill($sql$
        SELECT journey, events[opens:closes] AS events, steps[opens:closes] AS steps,
               seconds[opens:closes] AS seconds, opens, closes, places, ARRAY[{step_times}] AS step_times
        FROM (
            SELECT journey, array_agg(event) AS events, array_agg(steps) AS steps, array_agg(seconds) AS seconds
            FROM (SELECT * FROM {item} WHERE journey = ANY({chosen}) ORDER BY journey, moment, {tie} turn) AS ordered
            GROUP BY journey
        ) AS journeys, spoor._split_attempts(steps, {seconds}, {size}, {within})
    $sql$, 'item', given.item, 'chosen', quote_literal(chosen_list), 'size', size::text,
    'step_times', spoor._for_each('seconds[places[%s]]', size), 'tie', tie,
    'seconds', CASE WHEN (funnel.events).ts IS NULL THEN 'NULL' ELSE 'seconds' END,
    'within', quote_nullable(date_part('epoch', funnel.within))));
    PERFORM spoor._drop_tables(given.work);

    -- A trial counts only if the data go on for as long as nine in ten take over the step. Otherwise whatever is
    -- new would seem to hinder.
    RETURN spoor._work_table(spoor._fill($sql$
        WITH numbered AS MATERIALIZED (
            SELECT *, step_times[step - 1] AS arrived, step_times[step] AS departed,
                   row_number() OVER (PARTITION BY journey, step ORDER BY opens) AS nth
            FROM (SELECT *, generate_series(from_step, least(cardinality(places) + 1, {size})) AS step
                  FROM {journeys} JOIN {chosen} USING (journey)) AS trials
        ), deadlines AS (
            SELECT step, (SELECT max(seconds[cardinality(seconds)]) FROM {journeys})
                         - percentile_disc(0.9) WITHIN GROUP (ORDER BY departed - arrived) AS last_arrival
            FROM numbered GROUP BY step
        )
        SELECT row_number() OVER () AS trial, journey, step, places[step] IS NOT NULL AS converted,
               events, steps, seconds, places[step - 1] - opens + 1 AS arrival, places[step] - opens + 1 AS departure,
               arrived, departed,
               least(closes - opens + 1, 200)::float8 AS size, least(200 / (closes - opens + 1)::float8, 1) AS weight
        FROM numbered JOIN deadlines USING (step) WHERE nth <= {most} AND (arrived > last_arrival) IS NOT TRUE
    $sql$, 'journeys', journeys::text, 'chosen', chosen::text, 'size', size::text, 'most', trials_per_journey::text));
END
$$;
