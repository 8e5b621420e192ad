-- The arguments of train_sessions and sessionize, as spoor._resolve_task checks and completes them.
-- An option that is left open is NULL.
DROP TYPE IF EXISTS spoor._session_task CASCADE;
CREATE TYPE spoor._session_task AS (
    events spoor._event_source,
    cuts spoor._known_cuts,
    method text,
    level integer,
    timeout double precision,   -- seconds
    ngram_order integer,
    smoothing text,
    rule text,
    lookahead integer,
    threshold double precision,
    expected_sessions bigint,
    development oid,
    development_labels text,
    requests oid,               -- a request log
    seed bigint
);
