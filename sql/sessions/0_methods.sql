-- The ways to find sessions, and what the other files need to know of each.

DROP TYPE IF EXISTS spoor._session_method CASCADE;
CREATE TYPE spoor._session_method AS (
    name text,
    -- It reads statements with their times, values and tags, and a session may span actors.
    -- The other methods cut each actor's events into runs.
    spans_actors boolean,
    needs_events boolean,
    -- Its expected F comes from the confidences in its output, rather than from training.
    is_judged_by_output boolean,
    -- The member of its parameters that holds a simpler model, on which it builds.
    inner_model text,
    -- The arguments that belong to it alone, and so select it.
    options text []
);

CREATE OR REPLACE FUNCTION spoor._session_methods()
RETURNS SETOF spoor._session_method
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    VALUES
    ('timeout', FALSE, FALSE, FALSE, NULL, '{timeout}'::text[]),
    ('entropy', FALSE, TRUE, FALSE, NULL, '{smoothing, rule, threshold, expected_sessions, lookahead, development}'),
    ('hidden', FALSE, TRUE, FALSE, NULL, '{level}'),
    ('linked', TRUE, TRUE, TRUE, NULL, '{requests}'),
    ('tag', TRUE, TRUE, TRUE, 'untagged', '{}'),
    ('tasks', TRUE, TRUE, TRUE, 'requests', '{}')
$$;

-- All NULL for 'auto'.
CREATE OR REPLACE FUNCTION spoor._session_method_named(method text)
RETURNS spoor._session_method
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT methods FROM spoor._session_methods() AS methods WHERE name = method $$;

-- Whether a model's sessions may span actors. A method that cuts does so too where it cuts by a pooler's clients.
CREATE OR REPLACE FUNCTION spoor._spans_actors(parameters jsonb)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT (spoor._session_method_named(parameters ->> 'method')).spans_actors IS TRUE
           OR parameters @> '{"by_client": true}'
$$;
