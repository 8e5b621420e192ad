CREATE OR REPLACE FUNCTION spoor._trace_shape(shape jsonb)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._in_range(option, (shape ->> option)::float8, low, high)
    FROM (VALUES ('sessions', 0, 1e12), ('actors', 1, 1e7), ('kinds', 1, 1e4), ('steps', 1, 1000),
                 ('vocabulary', 1, 1e6), ('preamble', 0, 1000), ('optional', 0, 1), ('loops', 0, 1),
                 ('noise', 0, 1), ('self_repeat', 0, 1), ('gap', 0, 1e6), ('think', 0, 1e6), ('spread', 0, 3)
         ) AS limits (option, low, high);
    PERFORM spoor._require((shape ->> 'kinds')::bigint * (shape ->> 'steps')::bigint <= 100000,
                           'kinds times steps must be at most 100000');
    PERFORM spoor._require(shape ->> 'seed' IS NOT NULL, 'seed must not be NULL');
    RETURN shape - 'sessions' - 'seed';
END
$$;

-- Not pinned, so that the planner can inline it and the rows stream.
CREATE OR REPLACE FUNCTION spoor.generate_sessions(
    sessions bigint,
    actors integer DEFAULT 8,
    kinds integer DEFAULT 12,
    steps integer DEFAULT 8,
    vocabulary integer DEFAULT 60,
    preamble integer DEFAULT 2,
    optional double precision DEFAULT 0.2,
    loops double precision DEFAULT 0.15,
    noise double precision DEFAULT 0.01,
    self_repeat double precision DEFAULT 0,
    transactions boolean DEFAULT FALSE,
    gap interval DEFAULT '10 ms',
    think interval DEFAULT '80 ms',
    spread double precision DEFAULT 1,
    seed bigint DEFAULT 0
)
RETURNS TABLE (id bigint, actor text, ts timestamptz, event text, session bigint)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.unnest(chunk[1]::bigint[]), pg_catalog.unnest(chunk[2]::pg_catalog.text[]),
           pg_catalog.to_timestamp(pg_catalog.float8div(pg_catalog.unnest(chunk[3]::bigint[]), 1e6)),
           pg_catalog.unnest(chunk[4]::pg_catalog.text[]), pg_catalog.unnest(chunk[5]::bigint[])
    FROM (SELECT spoor._chunks(spoor._generator('generate_sessions'), (
        SELECT pg_catalog.to_jsonb(shape) FROM (
            SELECT sessions, actors, kinds, steps, vocabulary, preamble, optional, loops, noise, self_repeat,
                   transactions, spread, seed, pg_catalog.date_part('epoch', gap) AS gap,
                   pg_catalog.date_part('epoch', think) AS think
        ) AS shape))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_sessions IS
'A labelled trace. Each of `kinds` tasks is a shared preamble and then about `steps` steps from the
vocabulary, of which a share are optional and a share loop; transactions wraps each in begin and
commit. noise is the chance of a stray event, and self_repeat the chance that the first task is
followed by itself. Pauses are log-normal with sigma `spread`, and with median gap inside a session
and think before one.';
