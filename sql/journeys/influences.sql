-- What helps and hinders each step of a funnel. docs/methods/journeys.md gives the reasons for each test.
--
-- Cutting an attempt where it takes the step blames whatever comes late in a visit, and keeping it whole credits
-- whatever follows the step. So each direction is tested on the view that is biased against it:
-- "raises" on cut attempts, and "lowers" on whole ones.

-- A work table with a row for each trial and each of its events other than the funnel's own.
--   cut, whole   how often the event is in each view, scaled down in a very long attempt
--   size         the attempt's number of events, on the same scale
--   lead         the seconds from its last time before the step to the step
--   is_between   whether it came between the step before and the step
--   delay, took  the seconds from the step before to its first time, and to the step
-- The cut view also ends at the time by which nearly all who take the step have taken it.
CREATE OR REPLACE FUNCTION spoor._trial_events(trials regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH horizons AS (
            SELECT step, percentile_disc(0.99) WITHIN GROUP (ORDER BY departed - arrived) AS horizon
            FROM {trials} GROUP BY step
        ), listed AS (
            SELECT trial, journey, step, converted, arrival, departure, arrived, departed,
                   arrived + horizon AS deadline, size, weight, unnest(events) AS event,
                   unnest(steps) AS steps, unnest(seconds) AS seconds, generate_subscripts(events, 1) AS place
            FROM {trials} JOIN horizons USING (step)
        )
        SELECT trial, event, min(journey) AS journey, min(step) AS step, bool_or(converted) AS converted,
               sum(weight) FILTER (WHERE (place > departure OR seconds > deadline) IS NOT TRUE) AS cut,
               sum(weight) AS whole, min(size) AS size,
               min(departed - seconds) FILTER (WHERE place < departure) AS lead,
               bool_or(place > arrival AND place < departure) AS is_between,
               min(seconds - arrived) AS delay, min(departed - arrived) AS took
        FROM listed WHERE steps = 0 GROUP BY trial, event
    $sql$, 'trials', trials::text))
$$;

-- The signed root of the G statistic of a two-by-two table: how many standard errors the rate among the
-- exposed lies above that among the others.
CREATE OR REPLACE FUNCTION spoor._rate_difference_z(
    exposed_successes float8, exposed float8, successes float8, trials float8
)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT sign(exposed_successes * trials - successes * exposed)
           * sqrt(greatest(2 * sum(observed * ln(observed * trials / margins)), 0))
    FROM (VALUES (exposed_successes, exposed * successes),
                 (exposed - exposed_successes, exposed * (trials - successes)),
                 (successes - exposed_successes, (trials - exposed) * successes),
                 (trials - exposed - successes + exposed_successes, (trials - exposed) * (trials - successes))
         ) AS cells (observed, margins)
    WHERE observed > 0
$$;

-- Whether chance gives a z this high less often than `level`. The normal tail is at most density / z.
CREATE OR REPLACE FUNCTION spoor._is_significant(z float8, level float8)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT CASE WHEN z > 0 THEN -z * z / 2 - ln(z * sqrt(2 * pi())) < ln(level) ELSE FALSE END $$;

-- A work table of the claims that could be tested: a step, an event and a direction (1 raises, -1 lowers).
--   z, ratio   the evidence for the claim, and the log of how much more often converters do the event; both
--              are positive where they support it
--   precision  one over the ratio's variance: Poisson's, or the binomial's for an event that never repeats
--   longer_by  by what share the attempts in which it occurs are longer than usual, apart from the event itself
--   level      its share of the chance of any false claim. Common events get more, since they matter more.
CREATE OR REPLACE FUNCTION spoor._testable_claims(trials regclass, trial_events regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH totals AS (
            SELECT step, count(*)::float8 AS trials, count(*) FILTER (WHERE converted)::float8 AS successes,
                   avg(size) AS usual_size
            FROM {trials} GROUP BY step
        ), by_outcome AS (
            SELECT step, event, converted, ARRAY[count(cut), count(whole)] AS exposed,
                   ARRAY[sum(cut), sum(whole)] AS uses, sum(whole * (size - whole)) AS accompanying
            FROM {trial_events} GROUP BY step, event, converted
        ), counted AS (
            SELECT step, event, direction, sum(exposed[view])::float8 AS exposed,
                   coalesce(sum(exposed[view]) FILTER (WHERE converted), 0)::float8 AS exposed_successes,
                   coalesce(sum(uses[view]) FILTER (WHERE converted), 0) + 0.5 AS converters_uses,
                   coalesce(sum(uses[view]) FILTER (WHERE NOT converted), 0) + 0.5 AS others_uses,
                   sum(uses[2]) AS all_uses, sum(accompanying) AS accompanying
            FROM by_outcome, (VALUES (1, 1), (2, -1)) AS views (view, direction) GROUP BY step, event, direction
        ), testable AS (
            SELECT *, least(exposed, trials - exposed) / trials AS weight FROM counted JOIN totals USING (step)
            WHERE least(exposed, trials - exposed) >= {fewest} AND least(successes, trials - successes) >= {fewest}
        )
        SELECT step, event, direction, trials, successes, exposed, exposed_successes,
               direction * spoor._rate_difference_z(exposed_successes, exposed, successes, trials) AS z,
               direction * ln(converters_uses / successes / (others_uses / (trials - successes))) AS ratio,
               1 / (1 / converters_uses + 1 / others_uses)
               / (1 - exposed / trials * least(exposed / (converters_uses + others_uses - 1), 1) ^ 2) AS precision,
               accompanying / all_uses / nullif(usual_size - all_uses / trials, 0) - 1 AS longer_by,
               {false_claims} * weight / sum(weight) OVER () AS level
        FROM testable
    $sql$, 'trials', trials::text, 'trial_events', trial_events::text, 'fewest', '10', 'false_claims', '0.05'))
$$;

-- The part of a claim's ratio that the step's other events share: their median, weighted by precision, and a
-- margin for its error.
-- Where converters simply do more of everything, or less, that is no event's doing. This holds only for an
-- event that goes with long attempts as the others do: in full from half of their `longer_by` on.
CREATE OR REPLACE FUNCTION spoor._shared_ratio(
    claims regclass, step integer, event bigint, direction integer, longer_by float8
)
RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    median float8;
    usual_longer_by float8;
BEGIN
    -- An event that clearly goes the other way in this view alone shows the view's bias, and is no yardstick.
    -- Events with the very same counts come together, and count once.
    EXECUTE format($sql$
        SELECT min(ratio + least(ratio / 4, error)), min(longer_by) FROM (
            SELECT ratio, sum(precision) OVER (ORDER BY ratio) / sum(precision) OVER () AS rank,
                   count(*) OVER () AS others, 1.25 / sqrt(sum(precision) OVER ()) AS error,
                   sum(precision * longer_by) OVER () / sum(precision) OVER () AS longer_by
            FROM (
                SELECT DISTINCT ON (direction, exposed, exposed_successes, ratio) *,
                       sum(z) OVER (PARTITION BY event) - z AS opposite_z
                FROM %s WHERE step = $1 ORDER BY direction, exposed, exposed_successes, ratio, event <> $2, event
            ) AS claims
            WHERE event <> $2 AND direction = $3 AND (z > -3 OR opposite_z > 3)
        ) AS ranked WHERE rank >= 0.5 AND others > 1
    $sql$, claims) INTO median, usual_longer_by USING step, event, direction;
    RETURN greatest(median, 0) * CASE WHEN usual_longer_by < 0.1 THEN 1   -- The attempts hardly differ in length.
                                      ELSE greatest(least(2 * longer_by / usual_longer_by, 1), 0) END;
END
$$;

-- A work table of the claims that hold, each with its `rank` by evidence and the trials that it is `exposed_in`.
CREATE OR REPLACE FUNCTION spoor._supported_claims(trials regclass, trial_events regclass, claims regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH likely AS MATERIALIZED (
            SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY step ORDER BY z DESC, event) AS rank
                           FROM {claims} WHERE ratio > 0 AND spoor._is_significant(z, level)) AS ranked
            WHERE rank <= 50
        ), compared AS MATERIALIZED (
            SELECT *, ratio - spoor._shared_ratio({claims_name}, step, event, direction, longer_by) AS excess
            FROM likely
        ), standing_out AS (
            -- How often it occurs must agree. That is the weaker test, by about a sixth, where only having it counts.
            SELECT *, least(z * excess / ratio, 1.2 * excess * sqrt(precision)) AS own_z FROM compared
        ), candidates AS MATERIALIZED (
            SELECT *, exposed / trials AS share, successes / trials AS rate
            FROM standing_out WHERE spoor._is_significant(own_z, level)
        ), exposures AS MATERIALIZED (
            SELECT step, event, direction, trial, journey, converted::integer - rate AS residual, lead, is_between
            FROM {trial_events} JOIN candidates USING (step, event)
            WHERE EXISTS (TABLE candidates) AND (direction = -1 OR cut IS NOT NULL)
        ), journeys AS MATERIALIZED (
            SELECT step, journey, sum(converted::integer - rate) AS total,
                   sum((converted::integer - rate) ^ 2) AS squares
            FROM {trials} JOIN (SELECT DISTINCT step, rate FROM candidates) AS rates USING (step) GROUP BY step, journey
        ), spreads AS (
            -- One actor's trials are not independent. These sums give the score's variance by journey and by trial.
            SELECT step, event, direction, sum(own * own) AS own_by_journey, sum(own * total) AS crossed,
                   sum(own_squares) AS own_by_trial
            FROM (SELECT step, event, direction, journey, sum(residual) AS own, sum(residual ^ 2) AS own_squares
                  FROM exposures GROUP BY step, event, direction, journey) AS own
            JOIN journeys USING (step, journey) GROUP BY step, event, direction HAVING count(*) >= {fewest}
        ), overall AS (
            SELECT step, sum(total ^ 2) AS all_by_journey, sum(squares) AS all_by_trial FROM journeys GROUP BY step
        ), timing AS (
            SELECT step, event, direction, array_agg(trial) AS exposed_in,
                   percentile_disc(0.5) WITHIN GROUP (ORDER BY lead) AS usual_lead,
                   count(*) FILTER (WHERE is_between) AS times_between
            FROM exposures GROUP BY step, event, direction
        ), pauses AS (
            SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY pause) AS usual_pause
            FROM (SELECT unnest(seconds[2:20]) - unnest(seconds[:19]) AS pause FROM {trials}) AS pauses WHERE pause > 0
        ), judged AS (
            SELECT *, sqrt(greatest(1, (own_by_journey - 2 * share * crossed + share ^ 2 * all_by_journey)
                                       / (own_by_trial * (1 - 2 * share) + share ^ 2 * all_by_trial))) AS inflation,
                   -- An event is part of a step if it leads up to it, and the step is all but impossible without
                   -- it, all but certain with it, or follows faster than anyone acts.
                   direction = 1 AND times_between > exposed_successes / 2
                   AND (exposed_successes >= 0.98 * successes OR exposed_successes >= 0.98 * exposed
                        OR usual_lead < (SELECT usual_pause FROM pauses) / 10) IS TRUE AS is_part_of_step
            FROM candidates JOIN spreads USING (step, event, direction) JOIN timing USING (step, event, direction)
            JOIN overall USING (step)
        )
        SELECT step, event, direction, trials, successes, exposed, exposed_successes, exposed_in,
               row_number() OVER (ORDER BY z / inflation DESC, step, event) AS rank
        FROM judged WHERE spoor._is_significant(own_z / inflation, level) AND NOT is_part_of_step
    $sql$, 'trials', trials::text, 'trial_events', trial_events::text, 'claims', claims::text,
    'claims_name', quote_literal(claims), 'fewest', '10'))
$$;

-- A work table of the supported claims, less those of events that come too late to hinder. A reminder reaches only
-- those who have not yet taken the step, so it goes with missing it. An event hinders only if it still does so among
-- the trials that were waiting at the time when it usually comes.
CREATE OR REPLACE FUNCTION spoor._timely_claims(trials regclass, trial_events regclass, supported regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH hindrances AS MATERIALIZED (
            SELECT rank, step, converted, delay, took FROM {trial_events} JOIN {supported} USING (step, event)
            WHERE direction = -1 AND EXISTS (SELECT FROM {supported} WHERE direction = -1)
        ), delays AS MATERIALIZED (
            SELECT rank, step, percentile_disc(0.5) WITHIN GROUP (ORDER BY delay) AS usual_delay
            FROM hindrances WHERE NOT converted GROUP BY rank, step
        ), early AS (
            SELECT rank, count(*) AS early FROM {trials} JOIN delays USING (step)
            WHERE departed - arrived < usual_delay GROUP BY rank
        ), early_exposed AS (
            SELECT rank, count(*) AS early_exposed FROM hindrances JOIN delays USING (rank)
            WHERE took < usual_delay GROUP BY rank
        )
        SELECT claims.* FROM {supported} AS claims LEFT JOIN early USING (rank) LEFT JOIN early_exposed USING (rank)
        WHERE early IS NULL OR -2 > spoor._rate_difference_z(
            exposed_successes - coalesce(early_exposed, 0), exposed - coalesce(early_exposed, 0),
            successes - early, trials - early)
    $sql$, 'trials', trials::text, 'trial_events', trial_events::text, 'supported', supported::text))
$$;

-- A work table of the supported claims that add to every stronger one at their step, by a Mantel-Haenszel
-- test among the trials with and without the stronger event. Events that are in the same trials share a row.
CREATE OR REPLACE FUNCTION spoor._independent_claims(trials regclass, supported regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH exposures AS MATERIALIZED (
            SELECT trial, min(converted::integer) AS converted, array_agg(rank) AS ranks
            FROM (SELECT rank, unnest(exposed_in) AS trial FROM {supported}) AS claimed
            JOIN {trials} USING (trial) GROUP BY trial
        ), together AS MATERIALIZED (
            SELECT weaker, stronger, count(*)::float8 AS exposed, sum(converted)::float8 AS successes
            FROM exposures, unnest(ranks) AS weaker, unnest(ranks) AS stronger
            WHERE stronger < weaker GROUP BY weaker, stronger
        ), pairs AS (
            SELECT w.rank AS weaker, s.rank AS stronger, w.event,
                   w.direction * sum(own_successes - own * strata.successes / size)
                   > 2 * sqrt(sum(own * (1 - own / size) * strata.successes / size * (1 - strata.successes / size)))
                   AS adds,
                   bool_and(t.exposed >= 0.95 * greatest(w.exposed, s.exposed) AND w.direction = s.direction)
                   AS coincides
            FROM {supported} AS w JOIN {supported} AS s ON s.step = w.step AND s.rank < w.rank
            LEFT JOIN together AS t ON t.weaker = w.rank AND t.stronger = s.rank,
            LATERAL (VALUES
                (s.exposed, s.exposed_successes, coalesce(t.exposed, 0), coalesce(t.successes, 0)),
                (s.trials - s.exposed, s.successes - s.exposed_successes,
                 w.exposed - coalesce(t.exposed, 0), w.exposed_successes - coalesce(t.successes, 0))
            ) AS strata (size, successes, own, own_successes)
            GROUP BY w.rank, s.rank, w.event, w.direction
        )
        SELECT rank, step, event || ARRAY(SELECT event FROM pairs WHERE stronger = rank AND coincides) AS events,
               direction = 1 AS raises, exposed_successes / exposed AS rate_with,
               (successes - exposed_successes) / (trials - exposed) AS rate_without, exposed::bigint AS attempts_with
        FROM {supported} WHERE rank NOT IN (SELECT weaker FROM pairs WHERE NOT adds OR coincides)
    $sql$, 'trials', trials::text, 'supported', supported::text))
$$;

CREATE OR REPLACE FUNCTION spoor._event_with_hash(events spoor._event_source, hash bigint, OUT name text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE spoor._fill('SELECT {event} FROM {source} WHERE hashtextextended({event}, 0) = {hash} LIMIT 1',
        'event', (spoor._event_expressions(events)).event, 'source', events.source::text, 'hash', hash::text)
    INTO name;
END
$$;

-- The influences, strongest first, and then a row without events for each step that has none.
-- `visible_effect` is about the least difference in rates that the step's attempts would show, and NULL
-- where they are too few to show even a large one. `journeys` made those attempts.
-- `best` is an _attempts_query or its saved rows.
CREATE OR REPLACE FUNCTION spoor._influences(funnel spoor._funnel, best text, max_journeys integer DEFAULT 5000)
RETURNS TABLE (
    step integer, events text[], raises boolean, rate_with double precision, rate_without double precision,
    attempts bigint, attempts_with bigint, visible_effect double precision, journeys bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    trials regclass := spoor._funnel_trials(funnel, best, max_journeys);
    trial_events regclass := spoor._trial_events(trials);
    supported regclass := spoor._supported_claims(trials, trial_events, spoor._testable_claims(trials, trial_events));
    timely regclass := spoor._timely_claims(trials, trial_events, supported);
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH totals AS (
            -- An event in half of the attempts is found four times in five when it is worth 4 standard errors.
            SELECT step, count(trial) AS attempts, count(DISTINCT journey) AS journeys,
                   CASE WHEN least(count(*) FILTER (WHERE converted), count(*) FILTER (WHERE NOT converted)) >= 30
                        THEN 4 * 2 * stddev_pop(converted::integer)::float8 / sqrt(count(*)) END AS effect
            FROM generate_series(2, {size}) AS step LEFT JOIN {trials} USING (step) GROUP BY step
        )
        SELECT step, (SELECT array_agg(name ORDER BY name COLLATE "C")
                      FROM unnest(events) AS hash, spoor._event_with_hash($1, hash) AS name),
               raises, rate_with, rate_without, attempts, attempts_with, CASE WHEN effect <= 0.3 THEN effect END,
               journeys
        FROM totals LEFT JOIN {claims} USING (step) ORDER BY rank, step
    $sql$, 'size', cardinality(funnel.steps)::text, 'trials', trials::text,
    'claims', spoor._independent_claims(trials, timely)::text) USING funnel.events;
END
$$;

CREATE OR REPLACE FUNCTION spoor.funnel_influences(
    source regclass,
    steps text[],
    within interval DEFAULT NULL,
    sessions regclass DEFAULT NULL,
    ties text DEFAULT 'id',
    max_journeys integer DEFAULT 5000,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    step integer, events text[], raises boolean, rate_with double precision, rate_without double precision,
    attempts bigint, attempts_with bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    funnel spoor._funnel := spoor._define_funnel(
        spoor._find_ordered_events(source, id, actor, ts, event, sessions), steps, within, ties);
    best record;
    visible_effect float8;
BEGIN
    PERFORM spoor._require(cardinality(steps) > 1, 'steps must list at least two events'),
            spoor._in_range('max_journeys', max_journeys, 1, 1e7);
    best := spoor._attempts_query(funnel, NULL, FALSE);
    FOR step, events, raises, rate_with, rate_without, attempts, attempts_with, visible_effect IN
        SELECT i.step, i.events, i.raises, i.rate_with, i.rate_without, i.attempts, i.attempts_with, i.visible_effect
        FROM spoor._influences(funnel, best.query, max_journeys) AS i
    LOOP
        IF events IS NOT NULL THEN
            RETURN NEXT;
        ELSIF visible_effect IS NULL THEN
            RAISE NOTICE 'too few of the % attempts took or missed step % (%) to tell what helps it',
                attempts, step, steps[step];
        ELSE
            RAISE NOTICE 'no event stands out among the % attempts at step % (%); a common one worth % points would',
                attempts, step, steps[step], greatest(round(100 * visible_effect), 1);
        END IF;
    END LOOP;
    PERFORM spoor._drop_tables(best.work);
END
$$;
COMMENT ON FUNCTION spoor.funnel_influences IS
'The events that raise or lower the chance of a step of spoor.funnel, whose arguments it shares, surest first.
Of the `attempts` that reached the step before, attempts_with had the events, and took the step at rate_with;
the others did at rate_without. An attempt may span visits, and is left out if it is too recent to have taken
the step. Where nothing matters there are no rows, 19 times in 20, and a notice says what could have shown.
Events are left out that are part of a step, come too late to hinder it, or only go with being active or with
a stronger influence; those that always come together share a row. For each step it reads a sample of at most
max_journeys actors, or sessions if given.';
