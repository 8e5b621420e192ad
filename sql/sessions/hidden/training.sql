-- Training the hidden-boundary model without labels: level upon level.

-- Order and pauses agree on the first level, and it expects at most 15 wrong decisions in 100 boundaries.
CREATE OR REPLACE FUNCTION spoor._supports_first_level(level spoor._level_facts, least_agreement double precision)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT level.agreement >= least_agreement AND level.error_rate <= 0.15 $$;

-- A higher level is learnt from little data, so its agreement must be beyond chance and most of its sessions
-- likely right. Unless the agreement is strong, it must also do more than join a few neighbours, such as
-- a form and the page that it redirects to.
CREATE OR REPLACE FUNCTION spoor._supports_higher_level(
    level spoor._level_facts, below spoor._level_facts, actors bigint, least_agreement double precision
)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT level.agreement >= least_agreement AND level.z >= 3 AND level.sessions >= actors + 10
           AND level.expected_f >= 0.5 AND (level.agreement >= 0.75 OR level.sessions <= below.sessions / 2)
$$;

-- Whether an event helps to guess the next. Independent sessions form no higher level, even where each kind has
-- pauses of its own.
CREATE OR REPLACE FUNCTION spoor._has_order(stream spoor._stream)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._order_evidence(stream, 0)).predictability >= 0.02 IS TRUE $$;

-- A program goes from one step of a request to the next about as fast as it works within a step,
-- whereas between a task's requests it waits for the user or the network.
CREATE OR REPLACE FUNCTION spoor._joins_steps_of_a_request(level spoor._level_facts, below spoor._level_facts)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT level.inner_pause <= greatest(0.02, 5 * below.inner_pause) IS TRUE $$;

CREATE OR REPLACE FUNCTION spoor._median_inner_pause(gaps double precision[], scores double precision[])
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY gap)
    FROM (SELECT unnest(gaps) AS gap, unnest(scores) AS score) AS given WHERE score <= 0
$$;

-- About `most` events of a stream, in runs that are spread evenly over it.
CREATE OR REPLACE FUNCTION spoor._thinned(stream spoor._stream, most integer)
RETURNS spoor._stream
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN cardinality(stream.tokens) <= 1.1 * most THEN stream ELSE (
        SELECT (array_agg(token), array_agg(CASE WHEN place > 0 THEN gap END), array_agg(mark), array_agg(in_training),
                array_agg(known))::spoor._stream
        FROM (SELECT unnest(stream.tokens) AS token, unnest(stream.gaps) AS gap, unnest(stream.marks) AS mark,
                     unnest(stream.training_marks) AS in_training, unnest(stream.truth) AS known,
                     generate_series(0, cardinality(stream.tokens) - 1) % (cardinality(stream.tokens) / 8) AS place
             ) AS events
        WHERE place < most / 8) END
$$;

-- Fits levels until one is not supported and `wanted` is reached. Every fitted level is kept, so that
-- sessionize can be asked for another. `scores` and `facts` are those of the level that is chosen.
CREATE OR REPLACE FUNCTION spoor._train_levels(
    engine text, stream spoor._stream, size integer, wanted integer, is_query_log boolean,
    least_agreement double precision DEFAULT 0.6
)
RETURNS spoor._hidden_fit
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The model takes pauses and events to be independent, which overstates its odds.
    slope CONSTANT float8 := 0.5;
    -- EM reads its events 40 times. All the others are only scored, for the next level to learn from.
    most_fitted integer := CASE engine WHEN 'sql' THEN 12000 ELSE 40000 END;
    actors bigint := cardinality(array_positions(stream.marks, 2));
    segments spoor._stream := stream;
    depth integer := 0;
    steps integer := 0;   -- the levels below a query log's requests
    chosen integer;
    levels jsonb[];
    fitted spoor._level_facts[];
    facts spoor._level_facts;
    of_segments float8[];
    scores float8[];
    fit spoor._hidden_fit;
BEGIN
    LOOP
        depth := depth + 1;
        levels[depth] := spoor._fit_level(
            engine, spoor._thinned(segments, most_fitted), spoor._gap_edges(segments.gaps),
            CASE depth WHEN 1 THEN coalesce(size, 5) ELSE 3 END, 40, depth = 1);
        of_segments := spoor._level_scores(engine, levels[depth], segments);
        scores := CASE depth WHEN 1 THEN of_segments ELSE spoor._spread_scores(scores, of_segments) END;

        SELECT * INTO facts.agreement, facts.z FROM spoor._level_agreement(
            engine, levels[depth], CASE depth WHEN 1 THEN stream ELSE spoor._without_copies(segments) END, depth > 1);
        facts.sessions := spoor._cut_count(of_segments);
        facts.error_rate := levels[depth] ->> 'error_rate';
        facts.expected_f := spoor._expected_f(scores, spoor._log_odds(scores, slope));
        facts.inner_pause := CASE WHEN is_query_log THEN spoor._median_inner_pause(segments.gaps, of_segments) END;
        facts.is_supported := CASE depth WHEN 1 THEN spoor._supports_first_level(facts, least_agreement)
            ELSE spoor._supports_higher_level(facts, fitted[depth - 1], actors, least_agreement)
                 AND spoor._has_order(segments) END;
        fitted[depth] := facts;

        IF depth = steps + 2 AND facts.is_supported AND spoor._joins_steps_of_a_request(facts, fitted[depth - 1]) THEN
            steps := steps + 1;
        END IF;
        IF depth - steps = coalesce(wanted, 1) OR wanted IS NULL AND facts.is_supported AND NOT is_query_log THEN
            chosen := depth - steps;
            fit.facts := facts;
            fit.scores := scores;
        END IF;
        EXIT WHEN depth - steps >= greatest(wanted, 2) AND (NOT facts.is_supported OR depth >= 4);
        segments := spoor._segments(segments, of_segments);
    END LOOP;

    facts := fit.facts;
    fit.first_agreement := fitted[1].agreement;
    fit.candidate := (
        jsonb_build_object('method', 'hidden', 'levels', levels[steps + 1:], 'level', chosen, 'slope', slope)
        || CASE steps WHEN 0 THEN '{}' ELSE jsonb_build_object('lower_levels', levels[:steps]) END,
        format('the order of events and the pauses between them (hidden boundaries at level %s%s); a session has '
               'about %s events', chosen,
               CASE WHEN wanted IS NOT NULL THEN ', as asked'
                    WHEN NOT facts.is_supported THEN ', though no level stands out' END,
               round(cardinality(scores)::numeric / facts.sessions)),
        facts.sessions, NULL::float8,
        (SELECT jsonb_agg(jsonb_build_object(
                    'method', 'hidden', 'level', f.ordinality - steps, 'sessions', f.sessions,
                    'supported', f.is_supported, 'agreement', round(f.agreement::numeric, 2),
                    'error_rate', round(f.error_rate::numeric, 2), 'expected_f', round(f.expected_f::numeric, 3))
                ORDER BY f.ordinality)
         FROM unnest(fitted) WITH ORDINALITY AS f),
        facts.expected_f, NULL::bigint)::spoor._candidate;
    RETURN fit;
END
$$;
