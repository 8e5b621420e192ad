-- Segments of sessions. A session's segment is how far it gets in a funnel, and its topic: the group of events
-- that it has most of. Both are learnt from a sample. docs/methods/journeys.md describes the steps.

-- A work table of (session, event, place): where each event first occurs in a sample of the sessions, and
-- `share`, the share of those that have the event. The sample does not depend on how sessions are numbered.
CREATE OR REPLACE FUNCTION spoor._sample_trails(trails spoor._trails, OUT sample regclass, OUT size integer)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    sample := spoor._work_table(spoor._fill($sql$
        WITH chosen AS MATERIALIZED (
            SELECT session, events[:200] AS events FROM {sessions}
            ORDER BY hash_array_extended(moments[:1], hash_array(events[:20])), session LIMIT 4000
        ), firsts AS (
            SELECT session, event, min(place) AS place
            FROM chosen, unnest(events) WITH ORDINALITY AS listed (event, place) GROUP BY session, event
        )
        SELECT *, count(*) OVER (PARTITION BY event) / (SELECT count(*) FROM chosen)::float8 AS share FROM firsts
    $sql$, 'sessions', trails.sessions::text));
    EXECUTE format('ANALYZE %s', sample);
    EXECUTE format('SELECT count(DISTINCT session) FROM %s', sample) INTO size;
END
$$;

-- An event in this share of the sessions, or more, tells none apart.
CREATE OR REPLACE FUNCTION spoor._ubiquitous_share()
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT 0.85::float8 $$;

-- A work table with a row for each two events that share sessions of the sample: the number of those that have
-- them `together`, and of those in which the `other` comes `earlier`. Only each session's commonest events count.
CREATE OR REPLACE FUNCTION spoor._event_pairs(sample regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH kept AS MATERIALIZED (
            SELECT session, event, place FROM (
                SELECT *, row_number() OVER (PARTITION BY session ORDER BY event) AS rank
                FROM {sample} WHERE share < spoor._ubiquitous_share() AND event <= 1000
            ) AS ranked WHERE rank <= 20
        )
        SELECT a.event, b.event AS other, count(*)::float8 AS together,
               count(*) FILTER (WHERE b.place < a.place) AS earlier
        FROM kept AS a JOIN kept AS b USING (session) GROUP BY a.event, b.event
    $sql$, 'sample', sample::text))
$$;

-- The funnel that the sessions imply: the longest chain of three events or more, each of which nearly always has
-- the one before it earlier in its session, while a good part of the sessions with that one stop short of it.
-- The chain's first event is left out, since sessions that only get that far are better told apart by their topics.
CREATE OR REPLACE FUNCTION spoor._implied_steps(pairs regclass)
RETURNS integer[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    steps integer[];
BEGIN
    EXECUTE spoor._fill($sql$
        WITH RECURSIVE common AS MATERIALIZED (
            SELECT event, max(together) AS sessions, sum(earlier) / sum(together) AS lateness
            FROM {pairs} GROUP BY event HAVING max(together) >= 10 ORDER BY 2 DESC, event LIMIT 100
        ), links AS MATERIALIZED (
            -- Each event hangs from the rarest one that it needs.
            SELECT DISTINCT ON (p.event) p.event, other AS needs, later.lateness
            FROM {pairs} AS p JOIN common AS later USING (event) JOIN common AS needed ON needed.event = other
            WHERE earlier >= 0.95 * later.sessions AND later.sessions <= 0.9 * needed.sessions
            ORDER BY p.event, needed.sessions, earlier DESC, other DESC
        ), chains (events, lateness) AS (
            SELECT ARRAY[needs, event], lateness FROM links
            UNION ALL
            SELECT needs || events, chains.lateness FROM chains JOIN links ON event = events[1]
        )
        SELECT events[2:] FROM chains WHERE cardinality(events) >= 3
        ORDER BY cardinality(events) DESC, lateness DESC, events LIMIT 1
    $sql$, 'pairs', pairs::text) INTO steps;
    RETURN steps;
END
$$;

-- For each event's code, the number of its topic or 0. Each event moves to the topic with which it shares the most
-- sessions beyond chance, until none moves. It has no topic unless it clearly avoids the others, or one of them.
CREATE OR REPLACE FUNCTION spoor._event_topics(pairs regclass, sample_size integer)
RETURNS integer[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    neighbours text := format($sql$
        SELECT event, max(together) / %s AS share, array_agg(other) FILTER (WHERE other <> event) AS others,
               array_agg(together) FILTER (WHERE other <> event) AS counts
        FROM %s GROUP BY event HAVING max(together) >= 2 ORDER BY event
    $sql$, sample_size, pairs);
    topics integer[] := array_fill(0, '{1000}');
    masses float8[] := array_fill(0::float8, '{1000}');   -- the sum of the shares of a topic's events
    distinctive integer[] := topics;
    one record;
    best integer;
    moved boolean;
BEGIN
    neighbours := format('SELECT * FROM %s ORDER BY event', spoor._work_table(neighbours));
    FOR one IN EXECUTE neighbours LOOP
        topics[one.event] := one.event;
        masses[one.event] := one.share;
    END LOOP;
    FOR sweep IN 1..10 LOOP
        moved := FALSE;
        FOR one IN EXECUTE neighbours LOOP
            masses[topics[one.event]] := masses[topics[one.event]] - one.share;
            SELECT topic INTO best FROM (
                SELECT topics[other] AS topic, sum(together) - one.share * sample_size * masses[topics[other]] AS excess
                FROM unnest(one.others, one.counts) AS shared (other, together) GROUP BY 1
            ) AS choices WHERE excess > 0 ORDER BY excess DESC, topic LIMIT 1;
            moved := moved OR coalesce(best <> topics[one.event], FALSE);
            topics[one.event] := coalesce(best, topics[one.event]);
            masses[topics[one.event]] := masses[topics[one.event]] + one.share;
        END LOOP;
        EXIT WHEN NOT moved;
    END LOOP;

    FOR one IN EXECUTE neighbours LOOP
        PERFORM FROM (
            SELECT topic, one.share * sample_size * mass AS expected
            FROM unnest(masses) WITH ORDINALITY AS each (mass, topic) WHERE mass > 1e-9 AND topic <> topics[one.event]
        ) AS by_chance LEFT JOIN (
            SELECT topics[other] AS topic, sum(together) AS observed
            FROM unnest(one.others, one.counts) AS shared (other, together) GROUP BY 1
        ) AS seen USING (topic)
        HAVING coalesce(sum(observed), 0) + 3 < 0.6 * sum(expected)
            OR bool_or(coalesce(observed, 0) < least(expected / 3, expected - 5 * sqrt(expected)));
        IF FOUND THEN
            distinctive[one.event] := topics[one.event];
        END IF;
    END LOOP;
    RETURN distinctive;
END
$$;

-- For each event's code, the number of the first step that it takes, and the steps' names. Without a funnel, these
-- are the implied steps. A first step does not count if too few sessions lack it to make a segment.
CREATE OR REPLACE FUNCTION spoor._event_steps(
    trails spoor._trails, funnel spoor._funnel, sample regclass, pairs regclass, OUT numbers integer[], OUT names text[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    EXECUTE spoor._fill($sql$
        SELECT array_agg(CASE WHEN step > 1 OR step = 1 AND code <> ALL(universal) THEN step ELSE 0 END ORDER BY code),
               coalesce($2, array_agg(event COLLATE "default" ORDER BY step) FILTER (WHERE step IS NOT NULL))
        FROM (SELECT code, event, {step} AS step FROM {vocabulary}) AS coded,
             (SELECT ARRAY(SELECT DISTINCT event FROM {sample} WHERE share > 0.98)) AS everywhere (universal)
    $sql$, 'vocabulary', trails.vocabulary::text, 'sample', sample::text,
    'step', coalesce(funnel.first_step, 'array_position($1, code)'))
    INTO numbers, names USING CASE WHEN funnel.steps IS NULL THEN spoor._implied_steps(pairs) END, funnel.steps;
END
$$;

-- `members` is a query for each session and its segment. `segments` is a work table of segment, name, step (the
-- furthest, or NULL), is_last, the `events` that set it apart, and those of them that its name has, as `naming`.
CREATE OR REPLACE FUNCTION spoor._find_segments(
    trails spoor._trails, funnel spoor._funnel, OUT members text, OUT segments regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    sampled record := spoor._sample_trails(trails);
    pairs regclass := spoor._event_pairs(sampled.sample);
    steps record := spoor._event_steps(trails, funnel, sampled.sample, pairs);
    placed regclass;
    cells regclass;
BEGIN
    placed := spoor._work_table(spoor._fill($sql$
        SELECT session, step, coalesce(topic, 0) AS topic FROM {sessions}, LATERAL (
            SELECT max(({steps}::integer[])[event]) AS step,
                   mode() WITHIN GROUP (ORDER BY nullif(({topics}::integer[])[event], 0)) AS topic
            FROM (SELECT unnest(events) AS event) AS listed
        ) AS place
    $sql$, 'sessions', trails.sessions::text, 'steps', quote_nullable(steps.numbers),
    'topics', quote_literal(spoor._event_topics(pairs, sampled.size))));

    -- A topic is kept among the sessions that stop at one step only if it is large, and not alone there.
    cells := spoor._work_table(spoor._fill($sql$
        WITH counted AS (
            SELECT step, topic, count(*) AS sessions, count(*) / sum(count(*)) OVER () AS share,
                   row_number() OVER (ORDER BY count(*) DESC, step, topic) AS rank
            FROM {placed} GROUP BY step, topic
        ), sized AS (
            SELECT *, share >= 0.02 AND rank <= 10 AS is_large FROM counted
        ), merged AS (
            SELECT step, topic, sessions, CASE
                WHEN is_large AND (step = 0 OR count(*) FILTER (WHERE is_large) OVER (PARTITION BY step) > 1)
                THEN topic ELSE 0 END AS kept_topic
            FROM sized
        ), totals AS (
            SELECT *, sum(sessions) OVER (PARTITION BY step, kept_topic) AS total FROM merged
        )
        SELECT step, topic, kept_topic, dense_rank() OVER (ORDER BY total DESC, step, kept_topic)::integer AS segment
        FROM totals
    $sql$, 'placed', placed::text));
    EXECUTE format('ANALYZE %s, %s', placed, cells);
    members := format('SELECT session, segment FROM %s JOIN %s USING (step, topic)', placed, cells);
    segments := spoor._name_segments(trails, members, cells, sampled.sample, steps.numbers, steps.names);
END
$$;

-- An event sets a segment apart by how much commoner it is there than in the other sessions. Sessions without a
-- topic are what is left over, so an event names them only if most of them have it.
CREATE OR REPLACE FUNCTION spoor._name_segments(
    trails spoor._trails, members text, cells regclass, sample regclass, step_numbers integer[], step_names text[]
)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH sampled AS MATERIALIZED (
            SELECT session, segment, event, share FROM {sample} JOIN ({members}) AS members USING (session)
        ), sizes AS MATERIALIZED (
            SELECT segment, count(DISTINCT session)::float8 AS size FROM sampled GROUP BY segment
        ), rates AS (
            SELECT segment, event AS code, count(*) / size AS inside,
                   sqrt(min(share) * (1 / size + 1 / nullif((SELECT sum(size) FROM sizes) - size, 0))) AS error,
                   (sum(count(*)) OVER (PARTITION BY event) - count(*))
                   / nullif((SELECT sum(size) FROM sizes) - size, 0) AS outside
            FROM sampled JOIN sizes USING (segment)
            WHERE share < spoor._ubiquitous_share() AND ({step_numbers}::integer[])[event] = 0
            GROUP BY segment, event, size
        ), marks AS (
            SELECT segment, (array_agg(event COLLATE "default" ORDER BY inside - outside DESC, code))[:5] AS events,
                   (array_agg(inside ORDER BY inside - outside DESC, code))[1] > 0.5 AS is_typical
            FROM rates JOIN {vocabulary} USING (code)
            WHERE inside >= 2 * outside AND inside - outside >= 3 * error GROUP BY segment
        ), described AS (
            SELECT segment, ({step_names}::text[])[step] AS step, step = cardinality({step_names}::text[]) AS is_last,
                   coalesce(events, '{}') AS events,
                   CASE WHEN kept_topic <> 0 OR step = 0 AND is_typical THEN events[:2] END AS naming
            FROM (SELECT DISTINCT segment, step, kept_topic FROM {cells}) AS cells LEFT JOIN marks USING (segment)
        )
        SELECT *, coalesce(nullif(concat_ws(': ', CASE WHEN is_last THEN 'Reaches ' ELSE 'Stops at ' END || step,
                                            array_to_string(naming, ', ')), ''),
                           'Stops before ' || {first_step}, 'Nothing distinctive') AS name
        FROM described
    $sql$, 'sample', sample::text, 'members', members, 'cells', cells::text, 'vocabulary', trails.vocabulary::text,
    'step_numbers', quote_nullable(step_numbers), 'step_names', quote_nullable(step_names),
    'first_step', quote_nullable(step_names[(SELECT min(step) FROM unnest(step_numbers) AS step WHERE step > 0)])))
$$;

CREATE OR REPLACE FUNCTION spoor.session_segments(
    source regclass,
    sessions regclass,
    steps text[] DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (session bigint, segment integer, name text, step text, events text[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    stream spoor._event_source;
    funnel spoor._funnel;
    made record;
BEGIN
    PERFORM spoor._require(sessions IS NOT NULL, 'sessions must not be NULL', 'spoor.sessionize makes them.');
    stream := spoor._find_ordered_events(source, id, actor, ts, event, sessions);
    IF steps IS NOT NULL THEN
        funnel := spoor._define_funnel(stream, steps, NULL, 'id');
    END IF;
    made := spoor._find_segments(spoor._read_trails(stream), funnel);
    RETURN QUERY EXECUTE format(
        'SELECT session, segment, name, step, events FROM (%s) AS members JOIN %s USING (segment) ORDER BY session',
        made.members, made.segments);
END
$$;
COMMENT ON FUNCTION spoor.session_segments IS
'Sorts people''s sessions into a handful of segments, numbered by size, with a row for each session. Sessions
differ by `step`, the furthest of the funnel''s steps that they have, and by the group of events that they have
most of. Without steps, it uses the longest chain of events that each need the one before. `events` set the
segment apart, and events that are everywhere are ignored. For a query log''s requests, use spoor.session_kinds.';
