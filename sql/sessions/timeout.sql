-- Timeouts: given, fitted from the gaps, or tuned on labels.

CREATE OR REPLACE FUNCTION spoor._timeout_scores(seconds double precision, stream spoor._stream)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT CASE WHEN mark > 0 THEN 30 ELSE coalesce(ln((gap + 1e-4) / (seconds + 1e-4)), -30) END
        FROM (SELECT unnest(stream.gaps) AS gap, unnest(stream.marks) AS mark) AS given)
$$;

-- The writer of sessions for spoor._apply_to_stream. A timeout judges each gap alone, so one query does it.
CREATE OR REPLACE FUNCTION spoor._timeout_sessions_query(version spoor._model_versions, query text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$
        SELECT id,
               spoor._last_value(id) FILTER (WHERE mark > 0 OR gap > {timeout}::float8)
                   OVER (PARTITION BY actor ORDER BY seconds, id ROWS UNBOUNDED PRECEDING),
               CASE WHEN mark > 0 THEN 1::real ELSE spoor._confidence(
                   coalesce(ln((gap + 1e-4) / ({timeout}::float8 + 1e-4)), -30), {slope}::float8) END
        FROM ({query}) AS gaps
    $sql$, 'timeout', quote_literal(version.parameters ->> 'timeout'),
    'slope', quote_nullable(version.parameters ->> 'slope'), 'query', query)
$$;

-- A slope of NULL makes every confidence 1: a timeout that the user chose defines the sessions.
CREATE OR REPLACE FUNCTION spoor._timeout_candidate(
    seconds double precision, slope double precision, why text, stream spoor._stream
)
RETURNS spoor._candidate
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object('method', 'timeout', 'timeout', seconds, 'slope', slope),
           format('a timeout of %s, %s', CASE
               WHEN seconds < 1 THEN trim_scale(round(seconds::numeric * 1000, 1)) || ' ms'
               WHEN seconds < 120 THEN trim_scale(round(seconds::numeric, 1)) || ' s'
               ELSE trim_scale(round(seconds::numeric / 60, 1)) || ' minutes' END, why),
           sessions, NULL::float8,
           jsonb_build_array(jsonb_build_object('method', 'timeout', 'timeout', seconds, 'sessions', sessions)),
           NULL::float8, NULL::bigint
    FROM spoor._cut_count(spoor._timeout_scores(seconds, stream)) AS sessions
$$;

-- EM for a mixture of normals on a histogram, from means spread evenly over its range.
CREATE OR REPLACE FUNCTION spoor._normal_mixture(
    points double precision[], counts double precision[], size integer,
    OUT weights double precision[], OUT means double precision[], OUT spreads double precision[],
    OUT bic double precision
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    total float8 := (SELECT sum(n) FROM unnest(counts) AS n);
    span float8 := points[cardinality(points)] - points[1];
    densities float8[] := array_fill(0, ARRAY[size]);
    density float8;
    share float8;
    mass float8[];
    sums float8[];
    squares float8[];
BEGIN
    weights := array_fill(1.0 / size, ARRAY[size]);
    means := ARRAY(SELECT points[1] + span * (generate_series(1, size) - 0.5) / size);
    spreads := array_fill(span / size / 2 + 0.35, ARRAY[size]);
    FOR round IN 1..60 LOOP
        mass := array_fill(1e-9, ARRAY[size]);
        sums := array_fill(0, ARRAY[size]);
        squares := sums;
        bic := (3 * size - 1) * ln(total);
        FOR i IN 1..cardinality(points) LOOP
            density := 0;
            FOR k IN 1..size LOOP
                densities[k] := weights[k] / spreads[k]
                                * exp(-least(((points[i] - means[k]) / spreads[k]) ^ 2 / 2, 100));
                density := density + densities[k];
            END LOOP;
            bic := bic - 2 * counts[i] * ln(density);
            FOR k IN 1..size LOOP
                share := counts[i] * densities[k] / density;
                mass[k] := mass[k] + share;
                sums[k] := sums[k] + share * points[i];
                squares[k] := squares[k] + share * points[i] ^ 2;
            END LOOP;
        END LOOP;
        FOR k IN 1..size LOOP
            weights[k] := mass[k] / total;
            means[k] := sums[k] / mass[k];
            -- The floor keeps a group from shrinking onto one tick of a coarse clock.
            spreads[k] := sqrt(greatest(squares[k] / mass[k] - means[k] ^ 2, 0.35 ^ 2));
        END LOOP;
    END LOOP;
END
$$;

-- The gap at which the longest group of gaps takes over from the one before, in a mixture on log gaps
-- (Halfaker et al., 2015). All NULL if the gaps form one group.
-- Groups that stand clearly apart come first, and are taken from the best mixture of up to four groups. Where none
-- do, a fourth group would only split the tail, so the best of up to three is used.
-- The slope is capped, since real pauses have heavier tails than these groups.
CREATE OR REPLACE FUNCTION spoor._gap_valley(
    gaps double precision[], OUT seconds double precision, OUT slope double precision, OUT is_clear boolean
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH known AS (
        SELECT gap FROM (SELECT unnest(gaps) AS gap) AS given WHERE gap IS NOT NULL
    ), clock AS MATERIALIZED (
        SELECT least(greatest(min(gap) FILTER (WHERE gap > 0), 1e-4), 1) AS tick FROM known
    ), histogram AS (
        SELECT array_agg(point ORDER BY point) AS points, array_agg(n::float8 ORDER BY point) AS counts
        FROM (SELECT round(4 * ln(gap + tick)) / 4 AS point, count(*) AS n FROM known, clock GROUP BY 1) AS bins
        HAVING count(*) > 1
    ), fits AS (
        SELECT size, fit.*
        FROM histogram, generate_series(1, 4) AS size, spoor._normal_mixture(points, counts, size) AS fit
    ), mixtures AS (
        SELECT DISTINCT ON (most) most, weights, means, spreads
        FROM fits JOIN generate_series(3, 4) AS most ON size <= most
        ORDER BY most, bic
    ), neighbours AS (
        -- The weight, mean and spread of each group, and with a 0 those of the next shorter one.
        SELECT most, w, m, s, lag(w) OVER by_mean AS w0, lag(m) OVER by_mean AS m0, lag(s) OVER by_mean AS s0
        FROM mixtures, unnest(weights, means, spreads) AS groups (w, m, s)
        WHERE w > 1e-4
        WINDOW by_mean AS (PARTITION BY most ORDER BY m)
    ), valleys AS (
        SELECT *, m - m0 > greatest(ln(30), 1.5 * (s + s0)) AS stand_apart,
               m - m0 > ln(30) AND w * cardinality(gaps) < 10 AS only_outliers_above
        FROM neighbours, clock
        -- Taking durations off a millisecond clock's gaps piles many up at zero. That is no group of its own.
        WHERE m0 IS NOT NULL AND NOT (m0 < ln(2 * tick) AND m < ln(0.02) AND tick < 0.001)
    )
    SELECT round(greatest(exp(x) - tick, 0) * 1e6) / 1e6, least((x - m0) / s0 ^ 2 + (m - x) / s ^ 2, 6), stand_apart
    FROM valleys, LATERAL (SELECT m0 + (m - m0) * generate_series(1, 99) / 100) AS between_means (x)
    ORDER BY stand_apart DESC, only_outliers_above, CASE WHEN stand_apart THEN -most ELSE most END, m DESC,
             abs(ln(w / s) - ((x - m) / s) ^ 2 / 2 - ln(w0 / s0) + ((x - m0) / s0) ^ 2 / 2)
    LIMIT 1
$$;

CREATE OR REPLACE FUNCTION spoor._has_short_actors(stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT cardinality(stream.marks) <= 20 * cardinality(array_positions(stream.marks, 2)) $$;

-- Whether each actor's events could have come at random times, at a rate of the actor's own. If they did, a gap's
-- share of its actor's n gaps has the distribution Beta(1, n - 1). This is a Kolmogorov-Smirnov test of that.
-- The fit must also be close, since a few gaps would pass any test.
CREATE OR REPLACE FUNCTION spoor._has_random_times(stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH gaps AS (
        SELECT gap, count(*) FILTER (WHERE mark = 2) OVER (ROWS UNBOUNDED PRECEDING) AS actor
        FROM (SELECT unnest(stream.gaps) AS gap, unnest(stream.marks) AS mark) AS given
    ), actors AS (
        SELECT actor, count(gap) AS n, sum(gap) AS total FROM gaps
        GROUP BY actor HAVING count(gap) > 1 AND sum(gap) > 0
    ), histogram AS (
        -- The chance of a longer gap, in percent. PostgreSQL treats underflow as an error.
        SELECT ceil(100 * exp(greatest((n - 1) * ln(greatest(1 - gap / total, 1e-9)), -30))) AS percent,
               count(*) AS gaps
        FROM gaps JOIN actors USING (actor) WHERE gap IS NOT NULL GROUP BY 1
    )
    SELECT max(greatest(abs(share_up_to - percent / 100), abs(share_up_to - share - (percent - 1) / 100)))
           < least(2 / sqrt(sum(gaps)), 0.1) IS TRUE
    FROM (SELECT *, gaps / sum(gaps) OVER () AS share,
                 sum(gaps) OVER (ORDER BY percent) / sum(gaps) OVER () AS share_up_to FROM histogram) AS cumulative
$$;

CREATE OR REPLACE FUNCTION spoor._fitted_timeout(stream spoor._stream)
RETURNS spoor._candidate
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    valley record;
    timeout spoor._candidate;
    scores float8[];
BEGIN
    SELECT * INTO valley FROM spoor._gap_valley(stream.gaps);
    IF NOT valley.is_clear AND spoor._has_random_times(stream) THEN
        RETURN spoor._timeout_candidate(1800, NULL, 'the default, since the events come at random times', stream);
    -- A mixture also splits the pauses within visits. So actors with only a few events are cut only at a clear valley.
    ELSIF valley.is_clear OR valley.seconds IS NOT NULL AND NOT spoor._has_short_actors(stream) THEN
        timeout := spoor._timeout_candidate(
            valley.seconds, valley.slope, 'which separates the long pauses from the short ones', stream);
        scores := spoor._timeout_scores(valley.seconds, stream);
        timeout.expected_f := spoor._expected_f(scores, spoor._log_odds(scores, valley.slope));
        timeout.parameters := timeout.parameters || jsonb_build_object('is_clear', valley.is_clear);
        timeout.considered := jsonb_set(
            timeout.considered, '{0, expected_f}', to_jsonb(round(timeout.expected_f::numeric, 3)));
        RETURN timeout;
    END IF;
    RETURN spoor._timeout_candidate(1800, NULL, 'the default, since the pauses form no separate groups', stream);
END
$$;

-- One number tuned on many sessions hardly overfits, so its F stands for the held-out F.
CREATE OR REPLACE FUNCTION spoor._tuned_timeout(stream spoor._stream)
RETURNS spoor._candidate
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    best record;
    found spoor._candidate;
BEGIN
    WITH labelled AS (
        SELECT * FROM (SELECT unnest(stream.gaps) AS gap, unnest(stream.truth) AS known) AS given
    ), boundary_gaps AS (
        SELECT DISTINCT unnest(percentile_disc(ARRAY(SELECT (generate_series(0, 19) / 22.0) ^ 2)::float8[])
                               WITHIN GROUP (ORDER BY gap)) AS long
        FROM labelled WHERE known = 1
    ), timeouts AS (
        -- Midway, by ratio, to the next shorter gap inside a session.
        SELECT DISTINCT round(sqrt(long * coalesce(
            (SELECT max(gap) FROM labelled WHERE known = 0 AND gap < long), 0)) * 1e6) / 1e6 AS seconds
        FROM boundary_gaps
    )
    SELECT coalesce(seconds, 1800) AS seconds, scores, spoor._known_session_f(scores, stream.truth) AS f INTO best
    FROM timeouts, spoor._timeout_scores(coalesce(seconds, 1800), stream) AS scores
    ORDER BY f DESC, seconds LIMIT 1;

    found := spoor._timeout_candidate(
        best.seconds, spoor._calibrated_slope(best.scores, stream.truth), 'tuned on the labels', stream);
    found.held_out_f := best.f;
    found.expected_f := best.f;
    found.considered := jsonb_set(found.considered, '{0, held_out_f}', to_jsonb(round(best.f::numeric, 3)));
    RETURN found;
END
$$;
